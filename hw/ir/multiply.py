"""Multipliers: shift-and-add for a constant, else bit-serial, in a DSP block or in LUTs."""

import math
import operator
from collections.abc import Sequence

from amaranth.hdl import Mux, Value

from ...model.formats import compute_bit_width
from .arithmetic import (
    add,
    assume_range,
    build_adder_tree,
    count_zero_bits,
    extract_bits,
    get_bounds,
    shift_left,
    shift_right,
    subtract,
)
from .logic import invert_flag, mux, select_by_index
from .loops import build_loop
from .pipeline import (
    add_operation,
    align_inputs,
    delay_to_cycle,
    get_innermost_loop,
    get_registered_cycle,
)
from .schedule import Node, NodeKind, Operand

_MIN_RADIX4_BITS = 4  # a shorter operand has too few partial products to pay for recoding
_MIN_DSP_BIT_PRODUCT = 36  # a smaller product of the two widths is cheaper in LUTs
_MIN_SERIAL_CYCLES_PER_BIT = 2  # a bit-serial multiplier may take half of its loop's period
_RADIX4_FACTORS = (-2, -1, 0, 1)  # by recoded digit
_PARTIAL_PRODUCT_DELAY_FACTOR = 1.25  # in LUT delays: a digit drives every bit of its row


def multiply(a: Operand, b: Operand) -> Operand:
    """Return ``a · b`` from the cheapest multiplier that the schedule has time and DSPs for.

    Raises:
        InfeasibleScheduleError: The adder of a bit-serial multiplier exceeds one cycle.
    """
    if isinstance(a, int):
        return a * b if isinstance(b, int) else _multiply_by_constant(b, a)
    if isinstance(b, int):
        return _multiply_by_constant(a, b)
    if a.zero_bit_count or b.zero_bit_count:
        product = multiply(shift_right(a, a.zero_bit_count), shift_right(b, b.zero_bit_count))
        return shift_left(product, a.zero_bit_count + b.zero_bit_count)
    corners = a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high
    low, high = min(corners), max(corners)
    narrow, wide = (a, b) if a.bits <= b.bits else (b, a)
    schedule = a.loop.schedule
    is_small = narrow.bits < _MIN_RADIX4_BITS or narrow.bits * wide.bits < _MIN_DSP_BIT_PRODUCT
    serial_cycles = _MIN_SERIAL_CYCLES_PER_BIT * narrow.bits
    if not is_small and get_innermost_loop((a, b)).period >= serial_cycles:
        product = _build_serial_multiplier(wide, narrow)
    elif narrow.bits < _MIN_RADIX4_BITS:
        product = _build_radix2_multiplier(wide, narrow)
    elif is_small or not schedule.free_dsp_count:
        product = _build_radix4_multiplier(wide, narrow)
    elif (
        compute_bit_width(min(wide.low, -1), wide.high) > schedule.family.dsp_operand_bits
    ):  # ports are signed
        product = _build_split_multiplier(wide, narrow)
    else:
        product = _build_dsp_multiplier(a, b, low, high)
    return assume_range(product, low, high)


def _build_split_multiplier(wide: Node, narrow: Node) -> Operand:
    """Multiply in two parts, because `wide` exceeds the port of a DSP block."""
    split = min(wide.loop.schedule.family.dsp_operand_bits - 1, wide.bits - 1)
    lower, upper = extract_bits(wide, 0, split), shift_right(wide, split)
    return add(multiply(lower, narrow), shift_left(multiply(upper, narrow), split))


def _build_dsp_multiplier(a: Node, b: Node, low: int, high: int) -> Node:
    """Put a register on each side, because the tools do not time every family's DSP blocks."""
    schedule = a.loop.schedule
    schedule.free_dsp_count -= 1
    loop, cycle, inputs, _ = align_inputs((a, b), math.inf)
    product = schedule.add_node(
        NodeKind.LOGIC, loop, cycle, low, high, inputs, operator.mul,
        delay_ns=schedule.family.dsp_delay_ns, dsps=1,
    )  # fmt: skip
    return delay_to_cycle(product, cycle + 1)


def _build_serial_multiplier(a: Node, b: Node) -> Operand:
    """Multiply on one adder, one bit of `b` per cycle, from the most significant bit down.

    A signed `b` is made unsigned by adding `offset`, and ``a · offset`` is subtracted afterwards.
    """
    loop = get_innermost_loop((a, b)).create_inner_loop(b.bits, back_to_back=True)
    bits = [extract_bits(b, index, 1) for index in reversed(range(b.bits))]
    offset = 0
    if b.low < 0:
        offset = 1 << b.bits - 1
        bits[0] = invert_flag(bits[0])
    current_bit = select_by_index(loop.get_index(get_registered_cycle(a, *bits)), bits)
    partial_product = mux(current_bit, a, 0)
    max_factor = b.high + offset
    bounds = min(a.low * max_factor, 0), max(a.high * max_factor, 0)

    def accumulate(accumulator: Operand) -> list[Operand]:
        return [assume_range(add(shift_left(accumulator, 1), partial_product), *bounds)]

    (product,) = build_loop(loop, [0], [bounds], accumulate, get_registered_cycle(partial_product))
    return subtract(product, multiply(a, offset))


def _build_radix2_multiplier(a: Node, b: Node) -> Operand:
    """Sum one partial product per bit of `b`."""
    rows = [shift_left(mux(extract_bits(b, bit, 1), a, 0), bit) for bit in range(b.bits)]
    if b.low < 0:
        return subtract(build_adder_tree(rows[:-1]), rows[-1])
    return build_adder_tree(rows)


def _build_radix4_multiplier(a: Node, b: Node) -> Operand:
    """Sum one partial product per two bits of `b`.

    Adding 2 to each base-4 digit below the top one lets it stand for −2, −1, 0 or 1, so each bit
    of a partial product is one LUT. A negative partial product is a one's complement; the 1 that
    completes each negation goes into a separate row of carries.
    """
    digit_count = (b.bits - 1) // 2
    recoded = add(b, (4**digit_count - 1) // 3 * 2)
    top = shift_right(recoded, 2 * digit_count)
    digits: list[tuple[Operand, Sequence[int]]] = [
        (extract_bits(recoded, 2 * index, 2), _RADIX4_FACTORS) for index in range(digit_count)
    ]
    rows = [_build_partial_product(a, digit, factors) for digit, factors in digits]
    top_low, top_high = get_bounds(top)
    if top_high - top_low < 4 and top_low >= -2 and top_high <= 2:
        # The low two bits identify the top digit. Patterns that cannot occur get the factor 0.
        values = [(pattern - top_low) % 4 + top_low for pattern in range(4)]
        top_factors = [value if value <= top_high else 0 for value in values]
        digits.append((extract_bits(top, 0, 2), top_factors))
        rows.append(_build_partial_product(a, *digits[-1]))
    else:
        rows.append(multiply(a, top))
    carries = build_adder_tree(
        shift_left(_build_negation_carry(digit, factors), 2 * index)
        for index, (digit, factors) in enumerate(digits)
    )
    rows = [shift_left(row, 2 * index) for index, row in enumerate(rows)]
    return build_adder_tree([add(carries, rows[0]), *rows[1:]])


def _select_by_digit(digit: Value, options: Sequence[Value | int]) -> Value:
    low_bit, high_bit = digit & 1, digit >> 1
    return Mux(high_bit, Mux(low_bit, options[3], options[2]), Mux(low_bit, options[1], options[0]))


def _build_partial_product(a: Node, digit: Operand, factors: Sequence[int]) -> Operand:
    """Return ``a · factors[digit]``, minus 1 if that factor is negative."""
    if isinstance(digit, int):
        return add(_multiply_by_constant(a, factors[digit]), -1 if factors[digit] < 0 else 0)

    def select_multiple(value: Value, digit_value: Value) -> Value:
        signed = value if a.low < 0 else (value + 0).as_signed()
        multiples = [0, signed, signed.shift_left(1)]
        options = [~multiples[-factor] if factor < 0 else multiples[factor] for factor in factors]
        return _select_by_digit(digit_value, options)

    extremes = [bound * factor - (factor < 0) for bound in (a.low, a.high) for factor in factors]
    delay_ns = a.loop.schedule.family.lut_delay_ns * _PARTIAL_PRODUCT_DELAY_FACTOR
    low, high = min(extremes), max(extremes)
    return add_operation(select_multiple, (a, digit), low, high, luts=a.bits + 1, delay_ns=delay_ns)


def _build_negation_carry(digit: Operand, factors: Sequence[int]) -> Operand:
    """Return the flag ``factors[digit] < 0``."""
    is_negative = [int(factor < 0) for factor in factors]
    if isinstance(digit, int):
        return is_negative[digit]
    if not any(is_negative):
        return 0
    return add_operation(
        lambda value: _select_by_digit(value, is_negative), (digit,), 0, 1, luts=0.5, delay_ns=0
    )


def _multiply_by_constant(node: Node, factor: int) -> Operand:
    """Shift an odd multiple of `node`. Each odd multiple takes one adder, which its users share."""
    if factor == 0:
        return 0
    shift = count_zero_bits(factor)
    odd_factor = factor >> shift
    if odd_factor == 1:
        return shift_left(node, shift)
    multiples = node.loop.schedule.odd_multiples.setdefault(node, {})
    if odd_factor not in multiples:
        multiple = _build_odd_multiple(node, odd_factor, multiples)
        assert isinstance(multiple, Node)
        multiples[odd_factor] = multiple
    return shift_left(multiples[odd_factor], shift)


def _build_odd_multiple(node: Node, factor: int, multiples: dict[int, Node]) -> Operand:
    """Combine two simpler multiples of `node`. `multiples` has those that exist, by factor."""
    first = _choose_first_summand(factor, [1, *multiples])
    second = factor - first
    if second < 0:
        product = subtract(_multiply_by_constant(node, first), _multiply_by_constant(node, -second))
    elif first < 0 and first not in multiples:
        product = subtract(_multiply_by_constant(node, second), _multiply_by_constant(node, -first))
    else:
        product = add(_multiply_by_constant(node, first), _multiply_by_constant(node, second))
    return assume_range(product, *sorted((node.low * factor, node.high * factor)))


def _choose_first_summand(factor: int, existing_factors: Sequence[int]) -> int:
    """Split the odd `factor` into two summands, and return the odd one.

    A pair of existing multiples needs no further adder. Otherwise each summand gets half of the
    signed digits, which keeps the adder tree shallow.
    """
    digits = compute_signed_digits(factor)
    if len(digits) > 2:
        simpler_factors = {
            existing
            for existing in existing_factors
            if abs(existing) < abs(factor) and len(compute_signed_digits(existing)) < len(digits)
        }
        for existing in sorted(simpler_factors):
            for sign in (1, -1):
                remainder = factor - sign * existing
                odd_remainder = abs(remainder) >> count_zero_bits(remainder)
                # One adder cannot negate both of its operands.
                if odd_remainder in simpler_factors and (sign > 0 or remainder > 0):
                    return sign * existing
    return sum(digits[: len(digits) // 2])


def compute_signed_digits(number: int) -> list[int]:
    """Return the canonical signed digits of `number` as signed powers of two, smallest first."""
    digits = []
    while number:
        lowest_bit = number & -number
        digits.append(-lowest_bit if number & (lowest_bit << 1) else lowest_bit)
        number -= digits[-1]
    return digits
