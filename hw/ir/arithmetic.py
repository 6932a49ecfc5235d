"""Exact shifts, bit fields and sums. Each result is as wide as its range needs."""

import heapq
import operator
from collections.abc import Iterable

from ...model.formats import compute_bit_width
from ..device import Family
from .pipeline import add_operation, add_view, pass_through
from .schedule import Logic, Node, NodeKind, Operand

_ZERO_BITS_OF_ZERO = 64  # more than any operand's width


def get_bounds(operand: Operand) -> tuple[int, int]:
    """Return the minimum and the maximum of `operand`."""
    return (operand.low, operand.high) if isinstance(operand, Node) else (operand, operand)


def count_zero_bits(operand: Operand) -> int:
    """Return the number of low bits of `operand` that are always 0."""
    if isinstance(operand, Node):
        return operand.zero_bit_count
    return (operand & -operand).bit_length() - 1 if operand else _ZERO_BITS_OF_ZERO


def get_family(*operands: Operand) -> Family:
    """Return the FPGA family that the first node among `operands` is scheduled for."""
    for operand in operands:
        if isinstance(operand, Node):
            return operand.loop.schedule.family
    raise ValueError(f"operands must include a node, got {operands}")


def shift_left(operand: Operand, amount: int) -> Operand:
    """Return ``floor(operand · 2**amount)``. A negative `amount` shifts right."""
    if isinstance(operand, int):
        return int(operand << amount if amount > 0 else operand >> -amount)
    if amount > 0:
        low, high = operand.low << amount, operand.high << amount
    else:
        low, high = operand.low >> -amount, operand.high >> -amount
    if low == high:
        return int(low)
    if amount == 0:
        return operand
    zero_bit_count = max(0, operand.zero_bit_count + amount)
    return add_view(operand, lambda value: value.shift_left(amount), low, high, zero_bit_count)


def shift_right(operand: Operand, amount: int) -> Operand:
    """Return ``floor(operand / 2**amount)``. A negative `amount` shifts left."""
    return shift_left(operand, -amount)


def assume_range(operand: Operand, low: int, high: int) -> Operand:
    """Return `operand` with its range narrowed to [low, high], at no cost.

    Nothing checks the assumption. A value outside the range gives an undefined result.
    """
    if isinstance(operand, int) or (operand.low >= low and operand.high <= high):
        return operand
    low, high = max(low, operand.low), min(high, operand.high)
    if low >= high:
        return int(low)
    return add_view(operand, pass_through, low, high, operand.zero_bit_count)


def assume_at_least(operand: Operand, low: int) -> Operand:
    """Return `operand` with its minimum raised to `low`. See `assume_range`."""
    return assume_range(operand, low, get_bounds(operand)[1])


def extract_bits(operand: Operand, offset: int, width: int, signed: bool = False) -> Operand:
    """Return `width` bits of the two's complement of `operand`, from bit `offset` up."""
    low = -(1 << width - 1) if signed else 0
    high = low + (1 << width) - 1
    shifted = shift_left(operand, -offset)
    if isinstance(shifted, int):
        return (shifted - low) % (1 << width) + low
    if shifted.low >= low and shifted.high <= high:
        return shifted
    return add_view(shifted, pass_through, low, high)


def add(a: Operand, b: Operand) -> Operand:
    """Return ``a + b``. Operands that have no bit position in common need no adder."""
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    if a == 0:
        return b
    if b == 0:
        return a
    (a_low, a_high), (b_low, b_high) = get_bounds(a), get_bounds(b)
    low, high = a_low + b_low, a_high + b_high
    # Only `lower` has bits below `upper_offset`.
    lower, upper = (a, b) if count_zero_bits(a) <= count_zero_bits(b) else (b, a)
    (lower_low, lower_high), upper_offset = get_bounds(lower), count_zero_bits(upper)
    if lower_low >= 0 and lower_high < 1 << upper_offset:
        zero_bit_count = count_zero_bits(lower)
        return add_operation(
            operator.or_, (a, b), low, high, luts=0, delay_ns=0, zero_bit_count=zero_bit_count
        )
    return _build_carry_chain(operator.add, a, b, low, high, upper_offset)


def subtract(a: Operand, b: Operand) -> Operand:
    """Return ``a - b``."""
    if isinstance(b, int):
        return add(a, -b)
    a_low, a_high = get_bounds(a)
    return _build_carry_chain(operator.sub, a, b, a_low - b.high, a_high - b.low, b.zero_bit_count)


def _build_carry_chain(
    logic: Logic, a: Operand, b: Operand, low: int, high: int, bypassed_bit_count: int
) -> Operand:
    """Add an adder or a subtracter, whose lowest `bypassed_bit_count` bits need no logic."""
    family = get_family(a, b)
    chain_length = max(1, compute_bit_width(low, high) - bypassed_bit_count)
    is_subtraction = logic is operator.sub and a != 0
    return add_operation(
        logic,
        (a, b),
        low,
        high,
        luts=family.estimate_adder_luts(chain_length, is_subtraction),
        delay_ns=family.estimate_adder_delay(chain_length),
        zero_bit_count=min(count_zero_bits(a), count_zero_bits(b)),
        kind=NodeKind.ADDER,
    )


def build_adder_tree(terms: Iterable[Operand]) -> Operand:
    """Return the sum of `terms`, always adding the two that are valid earliest."""
    constant = 0
    heap: list[tuple[int, float, int, Operand]] = []  # cycle, delay, unique tie-breaker, term
    for index, term in enumerate(terms):
        if isinstance(term, Node):
            heap.append((term.cycle, term.delay_ns, index, term))
        else:
            constant += term
    if constant:
        heap.append((-1, 0.0, -1, constant))
    heapq.heapify(heap)
    while len(heap) > 1:
        _, _, _, first = heapq.heappop(heap)
        _, _, index, second = heapq.heappop(heap)
        partial_sum = add(first, second)
        assert isinstance(partial_sum, Node)
        heapq.heappush(heap, (partial_sum.cycle, partial_sum.delay_ns, index, partial_sum))
    return heap[0][3] if heap else 0
