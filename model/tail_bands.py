"""The tolerance within which fixed point must reproduce the tail quantiles of a float model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..utils.arrays import Bools, Floats
from .floating.quantile_model import FloatModel
from .parameters import Parameters

TAIL_LEVELS = np.array([0.001, 0.01, 0.99, 0.999])
MAX_RATE_FACTOR = 1.5  # by which a quantile's exceedance probability may be off
_MARGIN_PER_INTERQUARTILE_RANGE = 1 / 16  # allows for the step of the answer's format
_MIN_RELATIVE_SPREAD = 1 / 8  # of the mean over all rows, for rows with an almost certain target
_RELATIVE_EPSILON = 1e-12  # allows for floating-point error at a point mass


@dataclass(frozen=True)
class TailBands:
    """For each row and tail level, the interval in which a fixed-point quantile should lie.

    It reaches from the float quantile at `MAX_RATE_FACTOR` times the level's tail probability to
    the one at that probability divided by the factor, plus a small margin.
    """

    levels: Floats
    expected: Floats  # (rows, levels): the float quantiles
    low: Floats
    high: Floats

    @classmethod
    def from_rows(cls, parameters: Parameters, rows: Floats, levels: Floats) -> Self:
        """Compute the bands of validated `rows` at `levels`, which lie outside the quartiles."""
        is_lower = levels < 0.5
        tail_masses = np.minimum(levels, 1 - levels)
        smaller, larger = tail_masses / MAX_RATE_FACTOR, tail_masses * MAX_RATE_FACTOR
        low_levels = np.where(is_lower, smaller, 1 - larger)
        high_levels = np.where(is_lower, larger, 1 - smaller)
        all_levels = np.concatenate([low_levels, levels, high_levels, [0.25, 0.75]])
        quantiles = FloatModel(parameters).compute_quantiles(rows, all_levels)
        low, expected, high = np.split(quantiles[:, :-2], 3, axis=1)

        spread = np.diff(quantiles[:, -2:], axis=1)
        margin = _MARGIN_PER_INTERQUARTILE_RANGE * spread.clip(_MIN_RELATIVE_SPREAD * spread.mean())
        margin += _RELATIVE_EPSILON * np.abs(quantiles).max()
        return cls(levels, expected, low - margin, high + margin)

    def estimate_rate_errors(self, quantiles: Floats) -> Floats:
        """Return the approximate relative error of each quantile's tail probability, up to ±1."""
        distance_per_error = (self.high - self.low).clip(1e-300) / (2 * np.log(MAX_RATE_FACTOR))
        distance = np.clip(quantiles - self.expected, -distance_per_error, distance_per_error)
        return np.asarray(distance / distance_per_error)

    def find_violations(self, quantiles: Floats) -> Bools:
        """Return whether each row of `quantiles`, shape (rows, levels), leaves any of its bands."""
        return np.asarray(((quantiles < self.low) | (quantiles > self.high)).any(axis=1))


def select_tail_levels(min_level: float, max_level: float) -> Floats:
    """Return those of `TAIL_LEVELS` that lie in a range of levels."""
    return TAIL_LEVELS[(min_level <= TAIL_LEVELS) & (max_level >= TAIL_LEVELS)]
