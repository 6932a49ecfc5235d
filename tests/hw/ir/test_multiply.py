"""Each multiplier architecture is exact, and is chosen when it should be."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fractile.hw.ir.arithmetic import shift_left
from fractile.hw.ir.multiply import multiply
from fractile.hw.ir.schedule import NodeKind
from fractile.hw.plan import Plan

ranges = st.lists(st.integers(-200, 200), min_size=2, max_size=2, unique=True).map(sorted)


def build_product(_, a, b):
    return multiply(a, b)


def count_dsps(circuit):
    return sum(node.dsps for node in circuit.datapath.nodes)


@settings(max_examples=10)
@given(x_range=ranges, factors=st.lists(st.integers(-3000, 3000), min_size=1, max_size=8))
def test_constant_multiplier_is_exact(make_circuit, x_range, factors):
    circuit = make_circuit(
        lambda _, x: [multiply(x, factor) for factor in factors],
        [x_range],
        result_count=len(factors),
    )
    circuit.assert_computes(lambda x: [x * factor for factor in factors], 8)


def test_constant_multipliers_share_one_adder_per_odd_factor(make_circuit):
    factors = [3, 6, 5, 20, 43, 8]  # 43 = 3 + 8 · 5
    circuit = make_circuit(
        lambda _, x: [multiply(factor, x) for factor in factors], [(-8, 7)], result_count=6
    )
    circuit.assert_computes(lambda x: [x * factor for factor in factors])
    assert circuit.count_nodes(NodeKind.ADDER) == 3


@settings(max_examples=20)
@given(a_range=ranges, b_range=ranges)
def test_lut_multiplier_is_exact(make_circuit, a_range, b_range):
    make_circuit(build_product, [a_range, b_range]).assert_computes(operator.mul, 16)


@pytest.mark.parametrize("b_range", [(0, 1), (-4, 3), (0, 15), (-8, 7), (0, 31), (-16, 15)])
def test_lut_multiplier_is_exact_for_every_digit(make_circuit, b_range):
    make_circuit(build_product, [(-33, -31), b_range]).assert_computes(operator.mul, 96)


@pytest.mark.parametrize("b_range", [(0, 50), (-32, 31)])
def test_serial_multiplier_needs_one_accumulator_and_no_dsp(make_circuit, b_range):
    circuit = make_circuit(
        build_product, [(-200, 100), b_range], Plan(interval=12, dsps_per_lane=1)
    )
    circuit.assert_computes(operator.mul, 12)
    assert count_dsps(circuit) == 0 and circuit.count_nodes(NodeKind.ADDER) <= 2


@pytest.mark.parametrize(
    ("a_range", "dsp_count"),
    [((-8, 7), 0), ((-(2**17), 2**17 - 1), 1), ((-(2**22), 2**22 - 1), 2)],
)
def test_dsp_count_follows_operand_width(make_circuit, a_range, dsp_count):
    circuit = make_circuit(build_product, [a_range, (-128, 127)], Plan(dsps_per_lane=9))
    circuit.assert_computes(operator.mul, 12)
    assert count_dsps(circuit) == dsp_count


def test_products_beyond_dsp_limit_use_luts(make_circuit):
    circuit = make_circuit(
        lambda _, a, b: [multiply(a, b), multiply(a, a)],
        [(-128, 127)] * 2,
        Plan(dsps_per_lane=1),
        result_count=2,
    )
    circuit.assert_computes(lambda a, b: [a * b, a * a], 12)
    assert count_dsps(circuit) == 1


def test_zero_bits_do_not_widen_multiplier(make_circuit):
    circuit = make_circuit(
        lambda _, a, b: multiply(shift_left(a, 14), b), [(-128, 127)] * 2, Plan(dsps_per_lane=9)
    )
    circuit.assert_computes(lambda a, b: (a << 14) * b, 12)
    assert count_dsps(circuit) == 1
