"""Piecewise-linear maps: input curves, level calibration and the target's transform."""

import numpy as np

from ...model.formats import compute_bit_width
from ...model.integer.maps import Segments
from ...utils.arrays import Ints
from ..ir.arithmetic import add, assume_range, shift_right
from ..ir.multiply import multiply
from ..ir.parameter_store import open_parameters
from ..ir.schedule import Node, Operand
from ..ir.tables import count_block_rams, look_up_value
from .tree_search import build_tree_search

# When one table of all results is smaller than a search and a multiplier.
_MIN_TABULATED_BREAKS = 3
_ALWAYS_TABULATED_BITS = 8  # of the input
_MAX_TABULATED_BITS = 13
_MAX_TABLE_LUTS = 600  # with block RAMs counted at the plan's exchange rate


def build_piecewise_linear(curve: Segments, x: Operand, key_prefix: str | None = None) -> Operand:
    """Return ``curve(x)``, from one table if that is small, else by a search and a product.

    `key_prefix` names a curve that is loadable in a reloadable core. Such a curve must start at 0,
    and end at a value of the same width in every image, as calibration curves do.
    """
    if isinstance(x, int):
        return curve.compute_output_range(x, x)[0]
    low, high = curve.compute_output_range(x.low, x.high)
    result_bits = compute_bit_width(low, high)
    reader, lines = open_parameters(
        x.loop.schedule, key_prefix, {"intercept": curve.intercept, "slope": curve.slope}
    )
    if reader.is_loadable:
        low, high = 0, (1 << result_bits) - 1
    elif _is_identity(curve):
        return x

    def build_product() -> Operand:
        segment = _find_segment(x, curve.breaks, key_prefix)
        intercept, slope = reader.read_row(np.column_stack(lines), segment)
        return assume_range(shift_right(add(intercept, multiply(slope, x)), curve.shift), low, high)

    def build_table() -> Operand:
        return look_up_value(curve(np.arange(x.low, x.high + 1)), x, first_address=x.low)

    if reader.is_loadable or not _is_table_candidate(curve, x, result_bits):
        return build_product()
    if x.bits <= _ALWAYS_TABULATED_BITS:
        return build_table()
    return x.loop.schedule.build_smallest([build_table, build_product])


def _is_identity(curve: Segments) -> bool:
    return curve.shift == 0 and not curve.intercept.any() and bool((curve.slope == 1).all())


def _is_table_candidate(curve: Segments, x: Node, result_bits: int) -> bool:
    if len(curve.breaks) < _MIN_TABULATED_BREAKS or x.bits > _MAX_TABULATED_BITS:
        return False
    schedule = x.loop.schedule
    table_luts = (
        count_block_rams(schedule.family, 1 << x.bits, result_bits)
        * schedule.plan.min_luts_per_bram
    )
    return x.bits <= _ALWAYS_TABULATED_BITS or table_luts <= _MAX_TABLE_LUTS


def _find_segment(x: Node, breaks: Ints, key_prefix: str | None) -> Operand:
    """Return how many of the increasing `breaks` are at most `x`, by binary search.

    Loadable breaks must fill the search tree, because its padding is a value and not an index.
    """
    if len(breaks) == 0:
        return 0
    reader, (breaks,) = open_parameters(x.loop.schedule, key_prefix, {"breaks": breaks})
    depth = len(breaks).bit_length()
    padded = np.append(breaks, np.full((1 << depth) - 1 - len(breaks), x.high + 1))
    levels = [padded[(1 << height) - 1 :: 2 << height] for height in reversed(range(depth))]
    thresholds = np.concatenate(levels)
    leaf = build_tree_search(reader, [x], np.zeros_like(thresholds), thresholds)
    return assume_range(leaf, 0, len(breaks))
