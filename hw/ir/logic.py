"""Comparators, multiplexers and operations on flags. A flag is an operand that is 0 or 1."""

import itertools
import operator
from collections.abc import Iterable, Sequence
from functools import partial, reduce

from amaranth.hdl import Cat, Mux, Value

from ...model.formats import compute_bit_width
from .arithmetic import (
    add,
    assume_at_least,
    assume_range,
    count_zero_bits,
    extract_bits,
    get_bounds,
    get_family,
    shift_left,
    subtract,
)
from .pipeline import add_operation
from .schedule import TWO_LEVEL_DELAY_FACTOR, Node, Operand

LUT_INPUT_COUNT = 4
_MAX_TWO_LEVEL_OVERFLOW_BITS = 5  # a sign bit, and the inputs of one LUT
_COMPARATOR_LUTS_PER_BIT = 0.4  # against a constant
_MAX_COMPACT_COMPARATOR_BITS = 10  # a longer comparator takes one more level of LUTs
_MAX_COMPACT_MUX_LUTS = 12  # a wider multiplexer is slower, through its select signal's fan-out
_WIDE_MUX_DELAY_FACTOR = 1.25


def compare_greater_equal(a: Operand, b: Operand) -> Operand:
    """Return the flag ``a >= b``."""
    (a_low, a_high), (b_low, b_high) = get_bounds(a), get_bounds(b)
    if a_low >= b_high:
        return 1
    if a_high < b_low:
        return 0
    if isinstance(b, int):
        assert isinstance(a, Node)
        return _get_constant_comparator(a, b)
    if isinstance(a, int):
        return invert_flag(_get_constant_comparator(b, a + 1))
    # The sign of the difference: synthesis would build `>=` from a carry chain and an equality.
    return compare_greater_equal(subtract(a, b), 0)


def compare_less(a: Operand, b: Operand) -> Operand:
    """Return the flag ``a < b``."""
    return invert_flag(compare_greater_equal(a, b))


def compare_equal(a: Operand, b: Operand) -> Operand:
    """Return the flag ``a == b``."""
    if isinstance(a, int) and isinstance(b, int):
        return int(a == b)
    input_count = sum(operand.bits for operand in (a, b) if isinstance(operand, Node))
    luts = (input_count + 1) // (LUT_INPUT_COUNT - 1)
    delay_ns = get_family(a, b).lut_delay_ns * _count_lut_levels(input_count)
    return add_operation(operator.eq, (a, b), 0, 1, luts=luts, delay_ns=delay_ns)


def compare_outside(operand: Operand, low: Operand, high: Operand) -> Operand:
    """Return the flag ``operand < low or operand > high``."""
    return reduce_or([compare_less(operand, low), compare_less(high, operand)])


def _get_constant_comparator(node: Node, threshold: int) -> Node:
    comparators, key = node.loop.schedule.comparators, (node, threshold)
    if key not in comparators:
        comparator = _build_constant_comparator(node, threshold)
        assert isinstance(comparator, Node)
        comparators[key] = comparator
    return comparators[key]


def _build_constant_comparator(node: Node, threshold: int) -> Operand:
    """Build ``node >= threshold`` from AND and OR gates, in a third of a carry chain's LUTs."""
    schedule, family = node.loop.schedule, node.loop.schedule.family
    # With the sign bit inverted, a signed value compares like an unsigned one.
    unsigned_threshold = threshold + (1 << node.bits - 1) if node.low < 0 else threshold
    bit_count = node.bits - count_zero_bits(unsigned_threshold)
    luts = delay_ns = 0.0
    if bit_count > 1:
        luts = bit_count * _COMPARATOR_LUTS_PER_BIT
        level_count = _count_lut_levels(bit_count) + (bit_count > _MAX_COMPACT_COMPARATOR_BITS)
        delay_ns = family.lut_delay_ns * level_count
    if delay_ns > max(schedule.delay_budget_ns, family.estimate_adder_delay(bit_count)):
        return compare_greater_equal(add(node, -threshold), 0)
    logic = partial(_compare_bit_runs, unsigned_threshold, node.low < 0)
    return add_operation(logic, (node,), 0, 1, luts=luts, delay_ns=delay_ns)


def _compare_bit_runs(unsigned_threshold: int, signed: bool, value: Value) -> Value:
    """Compare from the lowest 1 up: an AND for each run of 1 bits, an OR for each run of 0 bits."""
    unsigned = Cat(value[:-1], ~value[-1]) if signed else value
    positions = range(count_zero_bits(unsigned_threshold), len(value))
    result = None
    for bit, run in itertools.groupby(positions, lambda index: unsigned_threshold >> index & 1):
        indices = list(run)
        bits = unsigned[indices[0] : indices[-1] + 1]
        if result is None:
            result = bits.all()
        elif bit:
            result = bits.all() & result
        else:
            result = bits.any() | result
    assert result is not None
    return result


def _count_lut_levels(input_count: int) -> int:
    """Return the depth of a tree of four-input LUTs."""
    return max(1, ((input_count - 1).bit_length() + 1) // 2)


def invert_flag(flag: Operand) -> Operand:
    """Return ``1 - flag``. The inverter is free, because it merges into a neighbouring LUT."""
    if isinstance(flag, int):
        return 1 - flag
    return add_operation(operator.invert, (flag,), 0, 1, luts=0, delay_ns=0)


def invert_bits_if(operand: Operand, flag: Operand, width: int, clear: Operand = 0) -> Operand:
    """Return the unsigned `operand` with its `width` bits inverted if `flag` is 1.

    If the flag `clear` is 1, 0 replaces the operand before the inversion.
    """
    mask = (1 << width) - 1
    if isinstance(flag, int) and isinstance(operand, int):
        return mux(clear, mask * flag, operand ^ (mask * flag))
    return add_operation(
        lambda value, invert, cleared: Mux(cleared, 0, value) ^ Mux(invert, mask, 0),
        (operand, flag, clear),
        0,
        mask,
        luts=width,
        delay_ns=get_family(operand, flag).lut_delay_ns,
    )


def reduce_or(flags: Iterable[Operand]) -> Operand:
    """Return the flag that any of `flags` is 1, combining the earliest flags first."""
    pending = [flag for flag in flags if flag != 0]
    if not pending:
        return 0
    if 1 in pending:
        return 1
    while len(pending) > 1:
        pending.sort(key=lambda flag: flag.cycle if isinstance(flag, Node) else 0)
        group, pending = pending[:LUT_INPUT_COUNT], pending[LUT_INPUT_COUNT:]
        delay_ns = get_family(*group).lut_delay_ns
        pending.append(add_operation(_or_values, group, 0, 1, luts=1, delay_ns=delay_ns))
    return pending[0]


def _or_values(*values: Value) -> Value:
    return reduce(operator.or_, values)


def mux(flag: Operand, if_true: Operand, if_false: Operand) -> Operand:
    """Return `if_true` where `flag` is 1, else `if_false`, like Amaranth's `Mux`."""
    if isinstance(flag, int):
        return if_true if flag else if_false
    if if_true == if_false:
        return if_true
    if if_true == 1 and if_false == 0:
        return flag
    (true_low, true_high), (false_low, false_high) = get_bounds(if_true), get_bounds(if_false)
    low, high = min(true_low, false_low), max(true_high, false_high)
    zero_bit_count = min(count_zero_bits(if_true), count_zero_bits(if_false))
    luts = 0  # between constants, each bit is a constant, the flag or its inverse
    if isinstance(if_true, Node) or isinstance(if_false, Node):
        luts = compute_bit_width(low, high) - zero_bit_count
    delay_ns = flag.loop.schedule.family.lut_delay_ns
    if luts > _MAX_COMPACT_MUX_LUTS:
        delay_ns *= _WIDE_MUX_DELAY_FACTOR
    operands = flag, if_true, if_false
    return add_operation(
        Mux, operands, low, high, luts=luts, delay_ns=delay_ns, zero_bit_count=zero_bit_count
    )


def select_by_index(index: Operand, options: Sequence[Operand]) -> Operand:
    """Return ``options[index]`` from a multiplexer tree. A larger index gives any option."""
    for bit in range((len(options) - 1).bit_length()):
        flag, last = extract_bits(index, bit, 1), len(options) - 1
        options = [
            mux(flag, options[min(even + 1, last)], options[even]) for even in range(0, last + 1, 2)
        ]
    return options[0]


def clamp(operand: Operand, low: int, high: int) -> Operand:
    """Return `operand`, saturated to [low, high]."""
    if isinstance(operand, int):
        return min(max(operand, low), high)
    is_below, is_above = compare_less(operand, low), compare_greater_equal(operand, high + 1)
    if is_below == 1:
        return low
    if is_above == 1:
        return high
    if is_below == 0 and is_above == 0:
        return operand
    is_format_range = low == 0 and high > 0 and (high + 1).bit_count() == 1
    if is_format_range and 0 < operand.bits - high.bit_length() <= _MAX_TWO_LEVEL_OVERFLOW_BITS:
        return _saturate_to_bits(operand, high.bit_length())
    low, high = max(low, operand.low), min(high, operand.high)
    return add_operation(
        lambda below, above, value: Mux(below, low, Mux(above, high, value)),
        (is_below, is_above, assume_range(operand, low, high)),
        low,
        high,
        luts=compute_bit_width(low, high),
        delay_ns=get_family(operand).lut_delay_ns,
    )


def _saturate_to_bits(node: Node, width: int) -> Operand:
    """Return `node`, saturated to `width` unsigned bits by the few bits that it has above them."""
    high = (1 << width) - 1

    def saturate(value: Value) -> Value:
        limited = Mux(value[width:].any(), high, value[:width])
        return Mux(value[-1], 0, limited) if node.low < 0 else limited

    is_two_level = node.bits - width >= LUT_INPUT_COUNT
    level_factor = TWO_LEVEL_DELAY_FACTOR if is_two_level else _WIDE_MUX_DELAY_FACTOR
    delay_ns = node.loop.schedule.family.lut_delay_ns * level_factor
    return add_operation(saturate, (node,), 0, high, luts=width + is_two_level, delay_ns=delay_ns)


def find_maximum_index(operands: Sequence[Operand]) -> Operand:
    """Return the index that `find_maximum` does, without the maximum.

    Where that saves a round of the tournament, the last round compares three winners at once.
    """
    group_bits = ((len(operands) - 1) // 3).bit_length()
    groups = list(itertools.batched(operands, 1 << group_bits, strict=False))
    if len(groups) < 3:
        return find_maximum(operands)[1]
    maxima, indices = zip(*map(find_maximum, groups), strict=True)
    flags = [compare_greater_equal(a, b) for a, b in itertools.combinations(maxima, 2)]
    if not any(isinstance(flag, Node) for flag in flags):
        return find_maximum(operands)[1]

    def select_index(a_over_b: Value, a_over_c: Value, b_over_c: Value, *members: Value) -> Value:
        a, b, c = (member | group << group_bits for group, member in enumerate(members))
        return Mux(a_over_b & a_over_c, a, Mux(b_over_c, b, c))

    delay_ns = get_family(*flags).lut_delay_ns * (TWO_LEVEL_DELAY_FACTOR if group_bits else 1)
    max_index, luts = len(operands) - 1, 2 + 2 * group_bits
    return add_operation(
        select_index, [*flags, *indices], 0, max_index, luts=luts, delay_ns=delay_ns
    )


def find_maximum(operands: Sequence[Operand]) -> tuple[Operand, Operand]:
    """Return the maximum of `operands` and its index, which is the lowest index on a tie."""
    if len(operands) == 1:
        return operands[0], 0
    top_bit = (len(operands) - 1).bit_length() - 1
    left, left_index = find_maximum(operands[: 1 << top_bit])
    right, right_index = find_maximum(operands[1 << top_bit :])
    is_left = compare_greater_equal(left, right)
    low = max(get_bounds(left)[0], get_bounds(right)[0])
    maximum = assume_at_least(mux(is_left, left, right), low)
    index = add(shift_left(invert_flag(is_left), top_bit), mux(is_left, left_index, right_index))
    return maximum, index
