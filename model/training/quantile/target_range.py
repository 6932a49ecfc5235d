"""Tells a target's rare large values, which are the point of an alarm, from stray ones."""

import numpy as np

from ....utils.arrays import Floats
from ..data.columns import OUTLIER_GAP_RATIO, compute_inlier_range, find_tail_gaps

MIN_MODE_ROWS = 4  # fewer rows beyond a wide gap are stray values
SUPPORTED_MODE_ROWS = 20  # this many rows are a mode at any distance
MAX_SMALL_MODE_GAP_RATIO = 1e5  # a fixed-point answer cannot resolve both sides of a wider gap


def compute_target_range(y: Floats) -> tuple[float, float]:
    """Return the least and the greatest value of `y` that is not a stray value."""
    low, high = compute_inlier_range(y)
    ordered = np.sort(y)
    return (
        _extend_range(ordered[ordered < low][::-1], low, high),
        _extend_range(ordered[ordered > high], high, low),
    )


def _extend_range(outliers: Floats, end: float, origin: float) -> float:
    """Move `end` over the sorted `outliers`, up to the first wide gap with few rows beyond it."""
    tail = np.append(end, outliers)
    far_gaps = find_tail_gaps(tail, origin, MAX_SMALL_MODE_GAP_RATIO)
    for index in find_tail_gaps(tail, origin, OUTLIER_GAP_RATIO):
        if len(tail) - index < (SUPPORTED_MODE_ROWS if index in far_gaps else MIN_MODE_ROWS):
            return float(tail[index - 1])
    return float(tail[-1])
