"""Reductions over a loop, and vectors that pass from one loop to another."""

import pytest

from fractile.hw.ir.folding import TimeMultiplexedVector, find_maximum_over_loop, sum_over_loop
from fractile.hw.ir.loops import sample_iteration
from fractile.hw.ir.schedule import NodeKind
from fractile.hw.plan import Plan

FOLDINGS = [(1, 1, 3), (3, 3, 2), (12, 5, 1)]  # interval, iterations, lanes


def serialize(schedule, elements, lane_count, back_to_back=False):
    """Return a loop, and the lanes in which `elements` pass through it."""
    loop = schedule.root.create_inner_loop(len(elements) // lane_count, back_to_back)
    return loop, TimeMultiplexedVector(elements, lane_count).read_lanes(loop)


@pytest.mark.parametrize(("interval", "iteration_count", "lane_count"), FOLDINGS)
@pytest.mark.parametrize("element_range", [(-20, 9), (3, 12)])
def test_sum_over_loop(make_circuit, interval, iteration_count, lane_count, element_range):
    circuit = make_circuit(
        lambda schedule, *x: sum_over_loop(*serialize(schedule, x, lane_count)),
        [element_range] * (iteration_count * lane_count),
        Plan(interval=interval),
    )
    circuit.assert_computes(lambda *x: sum(x), 12)


@pytest.mark.parametrize(("interval", "iteration_count", "lane_count"), FOLDINGS)
def test_maximum_over_loop_prefers_lowest_index(
    make_circuit, interval, iteration_count, lane_count
):
    circuit = make_circuit(
        lambda schedule, *x: find_maximum_over_loop(*serialize(schedule, x, lane_count)),
        [(-2, 1)] * (iteration_count * lane_count),
        Plan(interval=interval),
        result_count=2,
    )
    circuit.assert_computes(lambda *x: [max(x), x.index(max(x))], 24)


@pytest.mark.parametrize(("iteration_count", "buffer_count"), [(3, 0), (6, 1)])
@pytest.mark.parametrize("is_writer_faster", [False, True])
@pytest.mark.parametrize("read_cycle", [0, 40])  # 40 keeps several queries in flight
def test_vector_passes_between_loops_of_different_periods(
    make_circuit, iteration_count, buffer_count, is_writer_faster, read_cycle
):
    def build(schedule, *elements):
        vector = TimeMultiplexedVector.from_loop(
            *serialize(schedule, elements, 1, back_to_back=is_writer_faster)
        )
        reader = schedule.root.create_inner_loop(iteration_count, back_to_back=not is_writer_faster)
        (lane,) = vector.read_lanes(reader, read_cycle)
        return [sample_iteration(reader, lane, index) for index in range(iteration_count)]

    ranges = [(-100, 100)] * iteration_count
    circuit = make_circuit(build, ranges, Plan(interval=12), result_count=iteration_count)
    circuit.assert_computes(lambda *elements: elements, 10)
    assert circuit.count_nodes(NodeKind.MEMORY) == buffer_count
