"""Shifts, bit fields and adders equal Python's integer arithmetic."""

from hypothesis import given, settings
from hypothesis import strategies as st

from fractile.hw.ir.arithmetic import (
    add,
    assume_at_least,
    assume_range,
    build_adder_tree,
    count_zero_bits,
    extract_bits,
    get_bounds,
    shift_left,
    shift_right,
    subtract,
)
from fractile.hw.ir.schedule import NodeKind
from fractile.hw.plan import Plan

ranges = st.lists(st.integers(-300, 300), min_size=2, max_size=2, unique=True).map(sorted)


@settings(max_examples=15)
@given(a_range=ranges, b_range=ranges, constant=st.integers(-99, 99), shift=st.integers(0, 10))
def test_add_and_subtract_are_exact(make_circuit, a_range, b_range, constant, shift):
    def build(_, a, b):
        b = shift_left(b, shift)
        return [add(a, b), subtract(a, b), add(constant, a), subtract(constant, b)]

    def compute(a, b):
        b <<= shift
        return [a + b, a - b, constant + a, constant - b]

    make_circuit(build, [a_range, b_range], result_count=4).assert_computes(compute, 12)


@settings(max_examples=15)
@given(x_range=ranges, offset=st.integers(0, 9), width=st.integers(1, 11))
def test_shifts_and_bit_fields_are_exact(make_circuit, x_range, offset, width):
    def build(_, x):
        fields = [extract_bits(x, offset, width, signed) for signed in (False, True)]
        return [shift_left(x, offset), shift_right(x, offset), *fields]

    def compute(x):
        field = (x >> offset) % 2**width
        signed_field = field - 2**width if field >= 2 ** (width - 1) else field
        return [x << offset, x >> offset, field, signed_field]

    make_circuit(build, [x_range], result_count=4).assert_computes(compute, 12)
    assert build(None, x_range[0]) == compute(x_range[0])


def test_ranges_and_zero_bits_propagate(schedule):
    a, b = shift_left(schedule.add_port(-3, 5), 2), shift_left(schedule.add_port(1, 2), 3)
    assert get_bounds(add(a, b)) == (-4, 36)
    assert get_bounds(subtract(a, b)) == (-28, 12)
    assert count_zero_bits(add(a, b)) == 2


def test_disjoint_bits_need_no_adder(schedule):
    upper = shift_left(schedule.add_port(-4, 3), 3)
    assert add(upper, schedule.add_port(0, 7)).luts == 0
    assert add(upper, schedule.add_port(0, 8)).kind is NodeKind.ADDER


def test_assume_range_only_narrows(schedule):
    port = schedule.add_port(-8, 7)
    assert assume_range(port, -100, 100) is port
    assert get_bounds(assume_range(port, -100, 2)) == (-8, 2)
    assert get_bounds(assume_at_least(port, 1)) == (1, 7)
    assert assume_range(port, 7, 9) == 7


def test_adder_tree_is_exact_and_balanced(make_circuit):
    plan = Plan(clock_mhz=250)  # one adder per cycle
    circuit = make_circuit(lambda _, *x: build_adder_tree([5, *x, -2]), [(-9, 20)] * 7, plan)
    circuit.assert_computes(lambda *x: sum(x) + 3)
    assert max(node.cycle for node in circuit.datapath.nodes if node.kind is NodeKind.ADDER) == 3


def test_adder_tree_of_constants_is_constant():
    assert (build_adder_tree([]), build_adder_tree([2, 3])) == (0, 5)
