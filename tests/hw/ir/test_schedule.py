"""Nodes, loops, counters and stages."""

from dataclasses import FrozenInstanceError

import pytest

from fractile.hw.ir.loops import sample_iteration
from fractile.hw.ir.schedule import InfeasibleScheduleError, Schedule
from fractile.hw.plan import Plan


def test_node_is_immutable(schedule):
    node = schedule.add_port(0, 7)
    with pytest.raises(FrozenInstanceError):
        node.high = 8


def test_nodes_compare_by_identity(schedule):
    assert len({schedule.add_port(0, 7), schedule.add_port(0, 7)}) == 2


@pytest.mark.parametrize(("low", "high", "bits"), [(0, 1, 1), (0, 8, 4), (-8, 7, 4), (-1, 8, 5)])
def test_node_width_holds_its_range(schedule, low, high, bits):
    assert schedule.add_port(low, high).bits == bits


@pytest.mark.parametrize(("iteration_count", "period"), [(1, 12), (2, 6), (5, 2), (7, 1), (12, 1)])
def test_inner_loop_has_longest_period_that_divides_parent(schedule, iteration_count, period):
    assert schedule.root.create_inner_loop(iteration_count).period == period


def test_back_to_back_loop_has_period_of_one(schedule):
    assert schedule.root.create_inner_loop(2, back_to_back=True).period == 1


def test_inner_loop_rejects_more_iterations_than_cycles(schedule):
    with pytest.raises(
        InfeasibleScheduleError, match="iteration_count 13 exceeds the period of 12"
    ):
        schedule.root.create_inner_loop(13)


@pytest.mark.parametrize(("item_count", "expected"), [(5, (5, 1)), (13, (7, 2)), (36, (12, 3))])
def test_fold_items_uses_fewest_lanes(schedule, item_count, expected):
    loop, lane_count = schedule.root.fold_items(item_count)
    assert (loop.iteration_count, lane_count) == expected


def test_hold_cycles_reach_last_iteration_of_nested_loops(schedule):
    inner = schedule.root.create_inner_loop(2).create_inner_loop(3)
    assert inner.get_hold_cycles(schedule.root) == 6 + 2 * 2 + 1


def test_strobes_of_equal_phase_are_shared(schedule):
    assert schedule.get_strobe(1, 6) is schedule.get_strobe(13, 6)
    assert schedule.get_strobe(1, 6) is not schedule.get_strobe(2, 6)


@pytest.mark.parametrize("back_to_back", [False, True])
def test_index_counts_iterations_of_every_query(make_circuit, back_to_back):
    def build(schedule, _):
        loop = schedule.root.create_inner_loop(3, back_to_back)
        return [sample_iteration(loop, loop.get_index(2), iteration) for iteration in range(3)]

    circuit = make_circuit(build, [(0, 3)], Plan(interval=8), result_count=3)
    circuit.assert_computes(lambda _: [0, 1, 2])


def test_high_fanout_stage_doubles_margin_until_it_ends():
    schedule = Schedule(Plan(routing_margin_ns=0.5))
    budget_ns = schedule.delay_budget_ns
    with schedule.enter_stage("scores", has_high_fanout=True):
        assert schedule.delay_budget_ns == budget_ns - 0.5
        assert schedule.add_port(0, 1).stage == "scores"
    assert schedule.delay_budget_ns == budget_ns
    assert schedule.add_port(0, 1).stage == "control"
