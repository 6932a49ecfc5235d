"""Comparators of one operand against many constants, which share their LUTs.

One LUT decides a comparison from three ranges of the operand's bits: it reads the middle range
directly, and the results of comparisons on the ranges above and below. Those have few distinct
thresholds, so a large bank needs little more than one LUT per comparator.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from .arithmetic import count_zero_bits
from .bits import (
    FANOUT_DELAY_FACTOR,
    SHORT_ROUTE_DELAY_FACTOR,
    Bit,
    BitOperand,
    concatenate_bits,
    invert_bit,
    look_up_bit,
    reduce_or_bits,
)
from .logic import LUT_INPUT_COUNT
from .schedule import Node, Operand

_MAX_CHAINED_BITS = 2 * LUT_INPUT_COUNT - 1  # what two LUTs in series can read
_LUTS_PER_LEVEL = 8  # the saving that justifies one more level of latency and registers


class _Comparison(NamedTuple):
    """Whether the bits from `start` up to `stop`, exclusive, are at least the odd `threshold`."""

    start: int
    stop: int
    threshold: int


class _Decomposition(NamedTuple):
    """``is_above or (is_not_below and (direct bits, is_lower_reached) >= threshold)``."""

    is_above: _Comparison | int
    is_not_below: _Comparison | int
    direct_positions: range
    direct_threshold: int
    is_lower_reached: _Comparison | int

    @property
    def parts(self) -> tuple[_Comparison | int, ...]:
        return self.is_above, self.is_not_below, self.is_lower_reached


def compare_thresholds(operand: Operand, thresholds: Sequence[int]) -> list[BitOperand]:
    """Return the bit ``operand >= threshold`` for each of `thresholds`."""
    if isinstance(operand, int):
        return [int(operand >= threshold) for threshold in thresholds]
    width, is_signed = operand.bits, operand.low < 0
    bits = _list_offset_bits(operand)
    comparisons = [
        _create_comparison(0, width, threshold + (is_signed << width - 1))
        if operand.low < threshold <= operand.high
        else int(threshold <= operand.low)
        for threshold in thresholds
    ]
    results: dict[_Comparison | int, BitOperand] = {0: 0, 1: 1}
    plan = _plan_bank(tuple(comparisons), width)
    levels = _compute_levels(plan)
    # Few LUTs feed the last level, so the two levels before it can share one cycle.
    depth = max(levels.values(), default=0)
    for comparison, parts in plan.items():
        direct_bits = [bits[position] for position in parts.direct_positions]
        if comparison.stop - comparison.start == 1:
            results[comparison] = direct_bits[0]
            continue
        address = [*(results[part] for part in parts.parts), *direct_bits]
        entries = _tabulate_comparison(len(direct_bits), parts.direct_threshold)
        is_early = depth > 2 and levels[comparison] < depth
        delay_factor = SHORT_ROUTE_DELAY_FACTOR if is_early else FANOUT_DELAY_FACTOR
        results[comparison] = look_up_bit(entries, address, delay_factor)
    return [results[comparison] for comparison in comparisons]


def compare_outside_in_luts(operand: Operand, low: int, high: int) -> Operand:
    """Return the flag ``operand < low or operand > high``, with no carry chain at any clock."""
    if isinstance(operand, Node) and operand.bits > 1:
        minimum = -(1 << operand.bits - 1) if operand.low < 0 else 0
        if (low, high) == (minimum + 1, minimum + (1 << operand.bits) - 2):
            mismatches = _list_mismatches(_list_offset_bits(operand))
            return concatenate_bits([reduce_or_bits(mismatches, is_inverted=True)])
        if minimum < 0 and (low, high) == (-1, 0):
            bits = [Bit(operand, index) for index in range(operand.bits)]
            return concatenate_bits([reduce_or_bits(_list_mismatches(bits))])
    is_not_below, is_above = compare_thresholds(operand, [low, high + 1])
    return concatenate_bits([reduce_or_bits([invert_bit(is_not_below), is_above])])


def _list_offset_bits(node: Node) -> list[Bit]:
    """Return the bits of `node` with a sign bit inverted, which compare like an unsigned value."""
    return [Bit(node, index, node.low < 0 and index == node.bits - 1) for index in range(node.bits)]


def _list_mismatches(bits: Sequence[Bit]) -> list[BitOperand]:
    """Return flags that are all 0 if `bits` are equal. Each tests four bits, and shares one."""
    starts = range(0, len(bits) - 1, LUT_INPUT_COUNT - 1)
    groups = [bits[start : start + LUT_INPUT_COUNT] for start in starts]
    return [
        look_up_bit([0, *[1] * ((1 << len(group)) - 2), 0], group, SHORT_ROUTE_DELAY_FACTOR)
        for group in groups
    ]


@lru_cache
def _tabulate_comparison(direct_bit_count: int, threshold: int) -> tuple[int, ...]:
    """Return the truth table of a `_Decomposition`, addressed by its parts and its direct bits."""
    return tuple(
        int(is_above or (is_not_below and direct + is_lower_reached > threshold))
        for direct in range(1 << direct_bit_count)
        for is_lower_reached in (0, 1)
        for is_not_below in (0, 1)
        for is_above in (0, 1)
    )


def _create_comparison(start: int, stop: int, threshold: int) -> _Comparison | int:
    """Return the comparison without the bits that cannot affect it, or its constant result."""
    if not 0 < threshold < 1 << stop - start:
        return int(threshold <= 0)
    zero_bit_count = count_zero_bits(threshold)
    return _Comparison(start + zero_bit_count, stop, threshold >> zero_bit_count)


@lru_cache(maxsize=1024)
def _plan_bank(
    comparisons: tuple[_Comparison | int, ...], width: int
) -> dict[_Comparison, _Decomposition]:
    """Return the cheapest decompositions of `comparisons`, each one after those of its parts."""
    plans = [_decompose_all(comparisons, pivot) for pivot in (None, *range(1, width - 1))]
    return min(plans, key=_estimate_cost)


def _compute_levels(plan: dict[_Comparison, _Decomposition]) -> dict[_Comparison | int, int]:
    """Return the number of LUTs in series for each comparison that needs any."""
    levels: dict[_Comparison | int, int] = {}
    for comparison, decomposition in plan.items():
        if comparison.stop - comparison.start > 1:
            levels[comparison] = 1 + max(levels.get(part, 0) for part in decomposition.parts)
    return levels


def _estimate_cost(plan: dict[_Comparison, _Decomposition]) -> int:
    levels = _compute_levels(plan)
    return len(levels) + _LUTS_PER_LEVEL * max(levels.values(), default=0)


def _decompose_all(
    comparisons: Iterable[_Comparison | int], pivot: int | None
) -> dict[_Comparison, _Decomposition]:
    plan: dict[_Comparison, _Decomposition] = {}

    def add_comparison(comparison: _Comparison, pivot: int | None) -> None:
        if comparison in plan:
            return
        decomposition = _decompose(comparison, pivot)
        for part in decomposition.parts:
            if isinstance(part, _Comparison):
                is_short = part.stop - part.start <= _MAX_CHAINED_BITS
                add_comparison(part, None if is_short else part.stop - LUT_INPUT_COUNT - 1)
        plan[comparison] = decomposition

    for comparison in comparisons:
        if isinstance(comparison, _Comparison):
            add_comparison(comparison, pivot)
    return plan


def _decompose(comparison: _Comparison, pivot: int | None) -> _Decomposition:
    """Read the bit `pivot` directly, or without a pivot the top three bits."""
    start, stop, threshold = comparison
    if stop - start <= LUT_INPUT_COUNT:
        direct = range(start, stop)
    elif pivot is None or pivot < start:
        direct = range(stop - LUT_INPUT_COUNT + 1, stop)
    else:
        direct = range(pivot, pivot + 1)
    upper, remainder = divmod(threshold, 1 << direct.stop - start)
    middle, lower = divmod(remainder, 1 << direct.start - start)
    return _Decomposition(
        is_above=_create_comparison(direct.stop, stop, upper + 1),
        is_not_below=_create_comparison(direct.stop, stop, upper),
        direct_positions=direct,
        direct_threshold=middle,
        is_lower_reached=_create_comparison(start, direct.start, lower),
    )
