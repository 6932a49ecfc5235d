"""Loop-carried state, for one query at a time and for interleaved queries."""

import pytest

from fractile.hw.ir.arithmetic import add, extract_bits, shift_left
from fractile.hw.ir.loops import (
    StateVariable,
    build_interleaved_loop,
    build_loop,
    create_interleaved_loop,
    sample_iteration,
)
from fractile.hw.ir.pipeline import delay_to_cycle, get_registered_cycle
from fractile.hw.ir.schedule import InfeasibleScheduleError, NodeKind
from fractile.hw.plan import Plan


def build_step(state, addend):
    return extract_bits(add(shift_left(state, 1), addend), 0, 8)


def compute_steps(state, addend, step_count):
    for _ in range(step_count):
        state = (2 * state + addend) % 256
    return state


@pytest.mark.parametrize(("interval", "iteration_count"), [(1, 1), (3, 3), (8, 3), (12, 2)])
def test_loop_carries_state_between_iterations(make_circuit, interval, iteration_count):
    def build(schedule, initial, addend):
        loop = schedule.root.create_inner_loop(iteration_count)
        return build_loop(loop, [initial], [(0, 255)], lambda x: [build_step(x, addend)], 1)

    circuit = make_circuit(build, [(0, 255), (0, 255)], Plan(interval=interval))
    circuit.assert_computes(lambda x, addend: compute_steps(x, addend, iteration_count), 12)


def test_nested_loops_restart_in_each_outer_iteration(make_circuit):
    def build(schedule, addend):
        outer = schedule.root.create_inner_loop(2)

        def run_inner_loop(state):
            inner = outer.create_inner_loop(3, back_to_back=True)
            return build_loop(inner, [state], [(0, 255)], lambda x: [build_step(x, addend)], 1)

        return build_loop(outer, [1], [(0, 255)], run_inner_loop, 1)

    circuit = make_circuit(build, [(0, 255)], Plan(interval=12))
    circuit.assert_computes(lambda addend: compute_steps(1, addend, 6), 12)


def test_schedule_maps_feedback_node_to_register(schedule):
    loop = schedule.root.create_inner_loop(3)
    build_loop(loop, [0], [(0, 255)], lambda x: [build_step(x, 3)], 1)
    ((feedback, register),) = schedule.feedback_registers.items()
    assert (feedback.kind, feedback.inputs) == (NodeKind.FEEDBACK, ())
    assert (register.kind, register.cycle) == (NodeKind.REGISTER, feedback.cycle)


def test_loop_rejects_body_longer_than_period(schedule):
    loop = schedule.root.create_inner_loop(12)
    with pytest.raises(InfeasibleScheduleError, match="takes 2 cycles, but the period is 1"):
        build_loop(loop, [0], [(0, 255)], lambda x: [delay_to_cycle(x, x.cycle + 1)], 1)


@pytest.mark.parametrize(
    ("interval", "min_period", "pass_count", "body_cycles"),
    [(4, 1, 4, 5), (6, 1, 3, 3), (6, 2, 3, 7), (12, 2, 4, 11), (2, 1, 1, 3)],
)
def test_interleaved_queries_do_not_collide(
    make_circuit, interval, min_period, pass_count, body_cycles
):
    def build_pass(state, addend):
        state = build_step(state, addend)
        return [delay_to_cycle(state, get_registered_cycle(state) + body_cycles), addend]

    def build(schedule, initial, addend):
        slots = create_interleaved_loop(schedule.root, min_period, pass_count)
        variables = [StateVariable(slots, 0, 255)] * 2
        state, _ = build_interleaved_loop(
            slots, variables, [initial, addend], build_pass, pass_count
        )
        return sample_iteration(slots, state, 0)

    circuit = make_circuit(build, [(0, 255), (0, 255)], Plan(interval=interval))
    circuit.assert_computes(lambda x, addend: compute_steps(x, addend, pass_count), 16)


def test_interleaved_loop_rejects_more_passes_than_slots(schedule):
    with pytest.raises(
        InfeasibleScheduleError, match="3 passes of 6 cycles exceed the interval of 12"
    ):
        create_interleaved_loop(schedule.root, min_period=5, pass_count=3)
