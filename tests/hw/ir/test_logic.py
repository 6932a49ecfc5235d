"""Comparators and multiplexers."""

import pytest

from fractile.hw.ir.logic import (
    clamp,
    compare_greater_equal,
    compare_less,
    compare_outside,
    find_maximum,
    find_maximum_index,
    invert_bits_if,
    mux,
    reduce_or,
    select_by_index,
)
from fractile.hw.plan import Plan


@pytest.mark.parametrize("x_range", [(0, 31), (-16, 15), (-5, 22), (-20, -3)])
def test_comparison_with_every_constant(make_circuit, x_range):
    thresholds = range(x_range[0] - 1, x_range[1] + 2)

    def build(_, x):
        return [compare_greater_equal(*pair) for t in thresholds for pair in ((x, t), (t, x))]

    circuit = make_circuit(build, [x_range], result_count=2 * len(thresholds))
    circuit.assert_computes(lambda x: [flag for t in thresholds for flag in (x >= t, t >= x)])


def test_slow_constant_comparator_becomes_carry_chain(make_circuit):
    plan, threshold = Plan(clock_mhz=250), 0x55555
    circuit = make_circuit(lambda _, x: compare_greater_equal(x, threshold), [(0, 2**20 - 1)], plan)
    assert circuit.simulate([[threshold - 1], [threshold], [0]]) == [[0], [1], [0]]
    assert any(node.low == -threshold for node in circuit.datapath.nodes)


def test_constant_comparator_is_shared(schedule):
    port = schedule.add_port(0, 15)
    assert compare_greater_equal(port, 5) is compare_greater_equal(port, 5)


def test_comparison_of_nodes(make_circuit):
    def build(_, x, low, high):
        return [compare_less(x, low), compare_outside(x, low, high)]

    circuit = make_circuit(build, [(-2, 2), (-2, 0), (-1, 1)], result_count=2)
    circuit.assert_computes(lambda x, low, high: [x < low, not low <= x <= high], 45)


def test_mux_selects_nodes_and_constants(make_circuit):
    def build(_, flag, x):
        return [mux(flag, x, -9), mux(flag, 12, 4), mux(flag, 1, 0), mux(0, x, 3), mux(flag, x, x)]

    circuit = make_circuit(build, [(0, 1), (0, 7)], result_count=5)
    circuit.assert_computes(lambda flag, x: [x if flag else -9, 12 if flag else 4, flag, 3, x])


@pytest.mark.parametrize("option_count", [2, 3, 5, 8])
def test_select_by_index(make_circuit, option_count):
    circuit = make_circuit(
        lambda _, index, *options: select_by_index(index, options),
        [(0, option_count - 1), *[(-50, 50)] * option_count],
    )
    circuit.assert_computes(lambda index, *options: options[index], 64)


def test_invert_bits_if(make_circuit):
    circuit = make_circuit(
        lambda _, x, flag, clear: invert_bits_if(x, flag, 3, clear), [(0, 5), (0, 1), (0, 1)]
    )
    circuit.assert_computes(lambda x, flag, clear: (0 if clear else x) ^ (7 * flag))


def test_reduce_or(make_circuit):
    circuit = make_circuit(lambda _, *flags: reduce_or([0, *flags]), [(0, 1)] * 6)
    circuit.assert_computes(lambda *flags: any(flags), 64)


def test_reduce_or_of_constants(schedule):
    assert (reduce_or([]), reduce_or([0, 0]), reduce_or([schedule.add_port(0, 1), 1])) == (0, 0, 1)


@pytest.mark.parametrize(("low", "high"), [(-3, 4), (-20, 2), (0, 20), (-20, 20), (12, 15)])
def test_clamp(make_circuit, low, high):
    circuit = make_circuit(lambda _, x: clamp(x, low, high), [(-10, 10)])
    circuit.assert_computes(lambda x: min(max(x, low), high))


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_find_maximum_prefers_lowest_index(make_circuit, count):
    circuit = make_circuit(lambda _, *x: find_maximum(x), [(-1, 1)] * count, result_count=2)
    circuit.assert_computes(lambda *x: [max(x), x.index(max(x))], 64)


@pytest.mark.parametrize("count", range(1, 8))
def test_maximum_index_is_the_lowest_on_a_tie(make_circuit, count):
    circuit = make_circuit(lambda _, *values: find_maximum_index(values), [(-1, 1)] * count)
    circuit.assert_computes(lambda *values: values.index(max(values)), query_count=250)


@pytest.mark.parametrize(("low", "high"), [(-5, 5), (-100, 100), (0, 200)])
def test_clamp_to_a_whole_number_of_bits(make_circuit, low, high):
    circuit = make_circuit(lambda _, x: clamp(x, 0, 7), [(low, high)])
    circuit.assert_computes(lambda x: min(max(x, 0), 7), query_count=256)
