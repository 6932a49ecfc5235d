"""Each input's range, gap compression and knots, chosen so that outliers stretch none of them."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ....utils.arrays import Floats
from ...history import parse_lagged_name
from ...parameters import Column, Curve

RANGE_MARGIN = 0.25  # of the span of the training values, on either side
OUTLIER_GAP_RATIO = 8.0  # an outlier's gap ÷ the span of all values nearer to the centre
OUTLIER_DIVISOR = 20  # at most 1 row in this many, on either side, is an outlier
MIN_DISTINCT_VALUES = 8  # with fewer, a wide gap is part of an experiment's design
MAX_COMPRESSED_GAPS = 2  # a sentinel at either end
MAX_COMPRESSION_RATIO = 2000.0  # a wider gap would take 11 of an input's 24 bits
MIN_SEGMENT_SHARE = 1e-3  # a shorter segment needs a steep slope, and so a long input word


def find_tail_gaps(tail: Floats, origin: float, ratio: float) -> list[int]:
    """Return each index of `tail` whose value a wide gap separates from the one before.

    `tail` is sorted away from `origin`. A gap is wide if it exceeds `ratio` times the distance
    from `origin` to its start.
    """
    is_wide = np.abs(np.diff(tail)) > ratio * np.abs(tail[:-1] - origin)
    return [int(index) + 1 for index in np.flatnonzero(is_wide)]


def compute_inlier_range(values: Floats) -> tuple[float, float]:
    """Return the least and the greatest of `values` that is not an outlier."""
    ordered = np.sort(values)
    first = len(ordered) // OUTLIER_DIVISOR
    last = len(ordered) - 1 - first
    if ordered[first] == ordered[last]:  # nearly constant: the rare values are the signal
        distinct = np.unique(ordered)
        return compute_inlier_range(distinct) if len(distinct) > 2 else (distinct[0], distinct[-1])

    def find_end(tail: Floats, origin: float) -> float:
        gaps = find_tail_gaps(tail, origin, OUTLIER_GAP_RATIO)
        return float(tail[gaps[0] - 1] if gaps else tail[-1])

    return find_end(ordered[first::-1], ordered[last]), find_end(ordered[last:], ordered[first])


def compute_input_range(values: Floats) -> tuple[float, float]:
    """Return the inlier range of `values`, with a margin for future rows."""
    low, high = compute_inlier_range(values)
    margin = RANGE_MARGIN * (high - low) or 1e-3 * abs(low) or 1.0
    return low - margin, high + margin


def fit_columns(columns: tuple[Column, ...], X: Floats) -> tuple[Column, ...]:
    """Return `columns`, each fitted to its values in `X`.

    The numeric lags of a series are fitted together, so that they get the same port format.
    """
    groups = defaultdict[str | int, list[int]](list)
    for index, column in enumerate(columns):
        groups[index if column.categories else parse_lagged_name(column.name)[0]].append(index)
    fitted = list(columns)
    for indices in groups.values():
        shared = fit_column(columns[indices[0]], X[:, indices].ravel())
        for index in indices:
            fitted[index] = replace(shared, name=columns[index].name, fill=columns[index].fill)
    return tuple(fitted)


def fit_column(column: Column, values: Floats) -> Column:
    """Return `column` with the range of `values`, and with a curve that closes any wide gap.

    A frequent sentinel such as -9999, or an idle state, would otherwise squeeze the other values
    into a sliver of the scaled input.
    """
    if column.categories:
        return replace(column, low=0.0, high=column.entry_count - 1.0)
    low, high = compute_inlier_range(values)
    distinct = np.unique(values[(values >= low) & (values <= high)])
    clusters = _split_at_wide_gaps(distinct)
    if len(clusters) == 1:
        low, high = compute_input_range(values)
        return replace(column, low=low, high=high)

    span = sum(np.ptp(cluster) for cluster in clusters)
    if len(clusters[0]) == 1 and clusters[1][0] - low > MAX_COMPRESSION_RATIO * span:
        return fit_column(column, values[values > low])
    if len(clusters[-1]) == 1 and high - clusters[-2][-1] > MAX_COMPRESSION_RATIO * span:
        return fit_column(column, values[values < high])
    margin = RANGE_MARGIN * span
    x = np.ravel([(cluster[0] - margin, cluster[-1] + margin) for cluster in clusters])
    rises = np.diff(x)
    rises[1::2] = margin
    curve = Curve(x, np.append(0, np.cumsum(rises)))
    return replace(column, low=float(x[0]), high=float(x[-1]), curve=curve)


def _split_at_wide_gaps(distinct: Floats) -> list[Floats]:
    """Split sorted values at the gaps that are far wider than all the other gaps together."""
    if len(distinct) >= MIN_DISTINCT_VALUES:
        gaps = np.diff(distinct)
        widest = np.argsort(-gaps)
        for count in range(MAX_COMPRESSED_GAPS, 0, -1):
            if gaps[widest[count - 1]] > OUTLIER_GAP_RATIO * gaps[widest[count:]].sum():
                return np.split(distinct, np.sort(widest[:count]) + 1)
    return [distinct]


def choose_knots(values: Floats, segment_count: int) -> Floats:
    """Return at most `segment_count` + 1 of `values`, ends included, at about equal quantiles."""
    knots = distinct = np.unique(values)
    if len(distinct) > segment_count + 1:
        knots = np.quantile(values, np.linspace(0, 1, segment_count + 1), method="nearest")
    min_length = MIN_SEGMENT_SHARE * np.ptp(np.quantile(distinct, [0.1, 0.9]))
    is_kept = (np.diff(knots[:-1]) > min_length) & (knots[-1] - knots[1:-1] > min_length)
    return np.concatenate([knots[:1], knots[1:-1][is_kept], knots[-1:]])
