"""The curve that brings a target's far tails and rare modes within reach of gradient descent.

Distances are in units: about one standard deviation of the bulk, measured from its median.
"""

import numpy as np

from ....utils.arrays import Floats
from ...parameters import Curve
from ..data.columns import find_tail_gaps
from .target_range import MIN_MODE_ROWS

DECILE_RANGE_UNITS = 2.5  # from the first to the last decile of a normal variable, roughly
LINEAR_UNITS = 6.0  # the curve is linear up to here, and logarithmic beyond
KNOT_RATIO = 4.0  # between the distances of consecutive knots
MAX_TAIL_KNOTS = 6
MODE_GAP_RATIO = 2.0  # a gap this many times the span of all nearer values sets a mode apart
GUARD_UNITS = 3.0  # beyond the last value before a gap, so that a logistic tail stays out of it
GAP_LENGTH = 1.0  # in u


def fit_tail_compression(
    y: Floats, low: float, high: float, fallback_unit: float
) -> tuple[Curve, bool]:
    """Return the curve from u to `y`, and whether it closes a gap before a rare mode.

    The curve covers [`low`, `high`]. `fallback_unit` is used if the deciles of `y` coincide.
    """
    first, centre, last = np.quantile(y, [0.1, 0.5, 0.9])
    unit = (last - first) / DECILE_RANGE_UNITS or fallback_unit
    distances = np.sort(y - centre) / unit
    upper_u, upper, has_upper_mode = _compress_tail(
        distances, (first - centre) / unit, (high - centre) / unit
    )
    lower_u, lower, has_lower_mode = _compress_tail(
        -distances[::-1], (centre - last) / unit, (centre - low) / unit
    )
    u, knots = np.append(-lower_u[::-1], upper_u), np.append(-lower[::-1], upper)
    return Curve(u, centre + unit * knots), has_upper_mode or has_lower_mode


def _compress_logarithmically(end: float) -> tuple[Floats, Floats]:
    """Return the knots up to the distance `end`, in u and in units."""
    knots = LINEAR_UNITS * KNOT_RATIO ** np.arange(MAX_TAIL_KNOTS)
    knots = knots[: np.sum(knots < end / 2) + 1]
    return LINEAR_UNITS * (1 + np.log(knots / LINEAR_UNITS)), knots


def _compress_tail(distances: Floats, origin: float, end: float) -> tuple[Floats, Floats, bool]:
    """Return the upper knots in u and in units, and whether they close a gap before a rare mode."""
    tail = distances[len(distances) * 9 // 10 - 1 :]
    for index in find_tail_gaps(tail, origin, MODE_GAP_RATIO):
        mode = tail[index:]
        if len(mode) < MIN_MODE_ROWS:
            break
        first, mode_centre, last = np.quantile(mode, [0.1, 0.5, 0.9])
        mode_unit = max((last - first) / DECILE_RANGE_UNITS, 1.0)
        gap_start = tail[index - 1] + GUARD_UNITS
        gap_end = max(mode[0] - GUARD_UNITS / 2 * mode_unit, (gap_start + mode[0]) / 2)
        if gap_end - gap_start < 2 * GAP_LENGTH:
            continue
        bulk_u, bulk = _compress_logarithmically(gap_start)
        start_u = Curve(np.append(0, bulk), np.append(0, bulk_u))(np.array([gap_start]))[0]
        is_inner = bulk < gap_start - 1
        mode_u, mode_knots = _compress_logarithmically((end - mode_centre) / mode_unit)
        centre_u = start_u + GAP_LENGTH + (mode_centre - gap_end) / mode_unit
        u = np.concatenate([bulk_u[is_inner], [start_u, start_u + GAP_LENGTH], centre_u + mode_u])
        knots = [bulk[is_inner], [gap_start, gap_end], mode_centre + mode_unit * mode_knots]
        return u, np.concatenate(knots), True
    return *_compress_logarithmically(end), False
