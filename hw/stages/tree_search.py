"""A pipelined search of a complete binary tree of comparisons."""

from collections.abc import Sequence

import numpy as np

from ...utils.arrays import Ints
from ..ir.arithmetic import add, shift_left
from ..ir.logic import compare_greater_equal, select_by_index
from ..ir.parameter_store import ParameterReader
from ..ir.schedule import Operand

# In this many top levels, each constant threshold has its own comparator, so no comparison waits
# for the level above. Deeper levels have too many nodes, and read their threshold from a table.
_PARALLEL_LEVEL_COUNT = 4


def build_tree_search(
    reader: ParameterReader, values: Sequence[Operand], axes: Ints, thresholds: Ints
) -> Operand:
    """Return the index of the leaf that `values` reach.

    Tree node j leads to node 2j + 2 if ``values[axes[j]] >= thresholds[j]``, else to node 2j + 1.
    `reader`, `axes` and `thresholds` come from `open_parameters`.
    """
    path: Operand = 0  # the index of the current tree node within its level
    for level in range(len(thresholds).bit_length()):
        level_nodes = slice((1 << level) - 1, (2 << level) - 1)
        level_axes, level_thresholds = axes[level_nodes], thresholds[level_nodes]
        if not reader.is_loadable and level < _PARALLEL_LEVEL_COUNT:
            comparisons = [
                compare_greater_equal(values[axis], threshold)
                for axis, threshold in zip(level_axes, level_thresholds.tolist(), strict=True)
            ]
            goes_right = select_by_index(path, comparisons)
        else:
            candidates = values
            if not reader.is_loadable:  # multiplex only the values that this level compares
                used_axes, level_axes = np.unique(level_axes, return_inverse=True)
                candidates = [values[axis] for axis in used_axes]
            axis, threshold = reader.read_row(np.column_stack([level_axes, level_thresholds]), path)
            goes_right = compare_greater_equal(select_by_index(axis, candidates), threshold)
        path = add(shift_left(path, 1), goes_right)
    return path
