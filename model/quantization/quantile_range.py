"""Chooses the range of the search grid, and the precision of levels and probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...utils.arrays import Floats
from ...utils.errors import InputError
from ..parameters import Curve, Parameters
from ..training_statistics import compute_latent_quantiles
from .context import QuantizationContext, subsample_rows

_MIN_LEVEL = 1e-6
_MIN_LEVEL_BITS = 10
_ALARM_LEVEL = 0.001  # this level and its complement must survive calibration and rounding
_CODES_AT_ALARM_LEVEL = 4
_CODES_AT_RANGE_END = 1.5
_CALIBRATED_CODES_AT_RANGE_END = 0.75  # a smaller mass is raised to one code, which is less safe

# A wide neuron of low weight must not stretch the grid far beyond all likely targets. Those
# reach to the level beyond which a few training rows lie, so that they include rare spikes.
_MAX_LIKELY_TAIL_MASS = 0.02
_ROWS_BEYOND_LIKELY_RANGE = 5
_MAX_EXTENSION = 1.5  # on each side, in widths of the likely range
_GRID_MARGIN = 1 / 16  # on each side, as a fraction of the range


@dataclass(frozen=True)
class QuantileRange:
    """The levels that a core accepts, and the range of their quantiles before `unwarp`."""

    levels: tuple[float, float]
    low: float
    high: float
    level_bits: int
    probability_bits: int  # of the sigmoid table's entries

    @classmethod
    def from_context(cls, parameters: Parameters, context: QuantizationContext) -> Self:
        """Measure the range. Raises `InputError` if `context.level_range` is invalid."""
        levels = context.level_range
        if not _MIN_LEVEL <= levels[0] < levels[1] <= 1 - _MIN_LEVEL:
            raise InputError(
                f"level_range must be increasing and within 1e-6 to 0.999999, got {levels}"
            )
        level_bits = _count_bits(_CODES_AT_RANGE_END, min(levels[0], 1 - levels[1]))
        level_bits = max(_MIN_LEVEL_BITS, level_bits)
        probability_bits = max(level_bits, _compute_probability_bits(parameters, context))
        return cls(levels, *_compute_grid_range(parameters, context), level_bits, probability_bits)


def _count_bits(code_count: float, probability: float) -> int:
    """Return the number of fraction bits with which `probability` is `code_count` codes or more."""
    return int(np.ceil(np.log2(code_count / probability)))


def _compute_probability_bits(parameters: Parameters, context: QuantizationContext) -> int:
    """Return the bits that resolve the tail levels, which calibration may move far out."""
    calibration = parameters.head.calibration
    if not calibration or not context.is_automatic:
        return 0

    def count_tail_bits(levels: Floats, code_count: float) -> int:
        lower, upper = calibration(levels)
        return _count_bits(code_count, max(min(lower, 1 - upper), _MIN_LEVEL))

    alarm_levels = np.clip([_ALARM_LEVEL, 1 - _ALARM_LEVEL], *context.level_range)
    return max(
        count_tail_bits(alarm_levels, _CODES_AT_ALARM_LEVEL),
        count_tail_bits(np.array(context.level_range), _CALIBRATED_CODES_AT_RANGE_END),
    )


def _compute_grid_range(
    parameters: Parameters, context: QuantizationContext
) -> tuple[float, float]:
    min_level, max_level = context.level_range
    tail_mass = _MAX_LIKELY_TAIL_MASS
    if context.is_automatic:
        tail_mass = min(tail_mass, _ROWS_BEYOND_LIKELY_RANGE / context.row_count)
    levels = np.array([min_level, tail_mass, 1 - tail_mass, max_level])
    minima, maxima = _compute_quantile_extremes(parameters, context, levels)

    extension = _MAX_EXTENSION * (maxima[2] - minima[1])
    low, high = max(minima[0], minima[1] - extension), min(maxima[3], maxima[2] + extension)
    margin = max((high - low) * _GRID_MARGIN, 1e-12 * abs(low), 1e-300)
    low, high = low - margin, high + margin
    if parameters.head.unwarp:
        low, high = _clip_to_target_bounds(parameters.head.unwarp, low, high, margin)
    return float(low), float(high)


def _compute_quantile_extremes(
    parameters: Parameters, context: QuantizationContext, levels: Floats
) -> tuple[Floats, Floats]:
    """Return the minimum and maximum quantile at each level, over the given and training rows."""
    target = parameters.statistics.target if parameters.statistics else None
    rows = subsample_rows(context.given_rows if target else context.rows, parameters.gate)
    quantiles = compute_latent_quantiles(parameters, rows, levels)
    minima, maxima = quantiles.min(axis=0), quantiles.max(axis=0)
    if target:
        logits, stored_logits = (np.log(each / (1 - each)) for each in (levels, target.levels))
        minima = np.minimum(minima, np.interp(logits, stored_logits, target.latent_low))
        maxima = np.maximum(maxima, np.interp(logits, stored_logits, target.latent_high))
    return minima, maxima


def _clip_to_target_bounds(
    unwarp: Curve, low: float, high: float, margin: float
) -> tuple[float, float]:
    """Cut the range short where `unwarp` has a flat end, since all codes there give one value."""
    if len(unwarp.x) <= 2:
        return low, high
    margin = min(margin, (unwarp.x[-2] - unwarp.x[1]) * _GRID_MARGIN or margin)
    if unwarp.y[0] == unwarp.y[1]:
        low = max(low, min(unwarp.x[1], high) - margin)
    if unwarp.y[-1] == unwarp.y[-2]:
        high = min(high, max(unwarp.x[-2], low) + margin)
    return low, high
