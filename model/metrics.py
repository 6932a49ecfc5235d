"""Measures of the quality of predicted quantiles."""

import numpy as np

from ..utils.arrays import Floats

LEVELS = np.arange(1, 20) / 20  # 0.05, 0.10, … 0.95: the levels of every reported loss
FINE_LEVELS = np.arange(1, 40) / 40  # with a level on either side of each of those
MIN_TAIL_SAMPLES = 10  # rows beyond a level, which place it to within about a third of its rate


def has_enough_tail_samples(row_count: float, level: float) -> bool:
    """Return whether `row_count` rows can estimate the upper `level`, and so 1 − `level` too."""
    return round((1 - level) * row_count, 6) >= MIN_TAIL_SAMPLES


def compute_pinball_loss(
    y: Floats, quantiles: Floats, levels: Floats = LEVELS, weights: Floats | None = None
) -> float:
    """Return the mean pinball loss of `quantiles`, shape (rows, levels), in the units of `y`."""
    errors = y[:, None] - quantiles
    losses = np.maximum(levels * errors, (levels - 1) * errors).mean(axis=1)
    return float(np.average(losses, weights=weights))


def compute_coverage(
    y: Floats, quantiles: Floats, share: float, weights: Floats | None = None
) -> float:
    """Return how often `y` is in the central interval of probability `share`.

    `quantiles` are at evenly spaced levels. A y that equals several of its quantiles could lie at
    any of their levels, and counts by the part of them inside the interval. A correct model of
    integers then covers `share` too, given levels beyond the interval, as `FINE_LEVELS` has.
    """
    below_count = (quantiles < y[:, None]).sum(axis=1)
    at_most_count = (quantiles <= y[:, None]).sum(axis=1)
    # A run of ties ends, on average, half way to the next level.
    tie_margin, interval_count = 0.5 * (at_most_count > below_count), quantiles.shape[1] + 1
    start = (below_count + tie_margin * (below_count > 0)) / interval_count
    end = (at_most_count + 1 - tie_margin * (at_most_count < interval_count - 1)) / interval_count
    overlap = np.minimum(end, (1 + share) / 2) - np.maximum(start, (1 - share) / 2)
    return float(np.average(np.maximum(overlap, 0) / (end - start), weights=weights))
