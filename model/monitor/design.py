"""Rounds a `SeriesProfile` to the integer constants of a tracker, for given levels and formats."""

import math

import numpy as np

from ...utils.arrays import Floats
from ..formats import Field
from ..series_profile import SeriesProfile
from .kernel import GAIN_FRACTION_BITS
from .profiles import average_over_levels, compute_unit, interpolate_offsets
from .tracker import LevelOffset, RunningMean, Tracker

# Sizes are in units of a typical residual, `profiles.compute_unit`.
_MIN_STEPS_PER_UNIT = 6  # of the corrections: rounding them adds under 0.1% to the loss
_MAX_QUANTILE_SHIFT = 4  # bounds the resolution where the model predicts no spread
_LOCATION_CLIP = 4
_SCALE_CLIP = 16
_MAX_DEVIATION = 32
_MIN_OFFSET_BOUND = 16
_MAX_GAIN = 8

# An offset's step is `_OFFSET_RATE` / (p · (1 − p)), so that all levels move inwards at a similar
# rate. In the far tails, one miss widens the limit by the larger of the next two amounts.
_OFFSET_RATE = 1 / 256
_MAX_OFFSET_STEP = 0.5
_MAX_RELATIVE_OFFSET_STEP = 1 / 8  # of the limit's distance from the median
_MIN_HIT_STEP, _MIN_MISS_STEP = 2, 64  # in codes: their ratio sets the miss rate to within 1%


def compute_correction_exponent(profile: SeriesProfile, value: Field) -> int:
    """Return the base-2 logarithm of the corrections' step, relative to the step of `value`."""
    steps = compute_unit(profile) / value.scale / _MIN_STEPS_PER_UNIT
    return math.floor(math.log2(max(steps, 2.0**-_MAX_QUANTILE_SHIFT)))


def design_tracker(
    profile: SeriesProfile, levels: Floats, value: Field, target: Field, persistence: int = 1
) -> Tracker:
    """Return the tracker of `profile`.

    Args:
        profile: The step sizes, the drift limits and the model's typical distribution.
        levels: Two or more increasing levels.
        value: The format of the model's quantiles.
        target: The format of a target: the offset of `value`, and its step times a power of two.
        persistence: The consecutive samples outside the band that raise the alarm.
    """
    exponent = compute_correction_exponent(profile, value)
    quantile_shift, step = max(-exponent, 0), value.scale * 2.0**exponent
    target_exponent = round(math.log2(target.scale / value.scale))
    min_quantile, max_quantile = (_shift(code, -exponent) for code in (value.low, value.high))
    min_target, max_target = (
        _shift(code, target_exponent - exponent) for code in (target.low, target.high)
    )

    # From here on, sizes are in steps of the corrections.
    unit = max(compute_unit(profile) / step, _MIN_STEPS_PER_UNIT)
    residuals, distances = profile.offsets / step, interpolate_offsets(profile, levels) / step
    centre_indices = _find_centre_indices(levels)
    location_clip = _round_to_power_of_two(_LOCATION_CLIP * unit) * profile.clips_location
    max_deviation = _round_to_power_of_two(_MAX_DEVIATION * unit) - 1

    # Each mean starts where it would settle if the model's distribution were exact.
    clipped = residuals.clip(-location_clip, location_clip) if location_clip else residuals
    mean_residual = average_over_levels(profile, clipped)
    deviations = np.abs(residuals - mean_residual).clip(max=max_deviation)
    deviation = max(average_over_levels(profile, deviations), 1.0)
    spread = distances[-1] - distances[0]
    spread_shift = max(0, round(math.log2(max(spread, 1.0) / deviation)))
    location = _create_mean(
        profile.location_shift,
        location_clip,
        (min_target - max_quantile, max_target - min_quantile),
        mean_residual - distances[list(centre_indices)].mean(),
    )
    scale = _create_mean(
        profile.scale_shift,
        _round_to_power_of_two(_SCALE_CLIP * unit),
        (-((max_quantile - min_quantile) >> spread_shift), max_deviation),
        deviation - spread / 2**spread_shift,
    )

    offsets = []
    for level, distance in zip(levels.tolist(), distances.tolist(), strict=True):
        gain = _round_gain(distance / deviation, is_band=len(levels) == 2)
        widening = int(np.sign(gain)) * (scale.initial * abs(gain) >> GAIN_FRACTION_BITS)
        offsets.append(_design_offset(level, distance, unit, gain, -location.initial - widening))
    max_location = math.ceil(max(profile.max_location / step, unit))
    return Tracker(
        quantile_shift=quantile_shift,
        correction_shift=max(exponent, 0),
        target_shift=target_exponent + quantile_shift,
        centre_indices=centre_indices,
        spread_shift=spread_shift,
        max_deviation=max_deviation,
        location=location,
        scale=scale,
        offsets=tuple(offsets),
        location_limits=(location.initial - max_location, location.initial + max_location),
        max_scale=scale.initial + math.ceil(max(profile.max_scale / step, unit)),
        persistence=persistence,
    )


def _create_mean(
    shift: int, clip: int, input_range: tuple[int, int], initial: float
) -> RunningMean:
    low, high = input_range
    return RunningMean(shift, clip, low, high, initial=min(max(round(initial), low), high))


def _find_centre_indices(levels: Floats) -> tuple[int, int]:
    """Return the nearest level on each side of 0.5, or twice the nearest if a side has none."""
    below = int(np.searchsorted(levels, 0.5, side="right")) - 1
    above = int(np.searchsorted(levels, 0.5))
    return max(below, 0), min(above, len(levels) - 1)


def _round_gain(gain: float, is_band: bool) -> int:
    """Return the gain's code. A band of two levels gets powers of two, which need no multiplier."""
    code = round(min(abs(gain), _MAX_GAIN) * 2**GAIN_FRACTION_BITS)
    if is_band and code:
        code = _round_to_power_of_two(code)
    return code if gain > 0 else -code


def _design_offset(
    level: float, distance: float, unit: float, gain: int, initial: int
) -> LevelOffset:
    miss_rate = min(level, 1 - level)
    max_step = max(_MAX_OFFSET_STEP * unit, _MAX_RELATIVE_OFFSET_STEP * abs(distance))
    step = min(_OFFSET_RATE * unit / (level * (1 - level)), max_step)
    min_factor = max(_MIN_HIT_STEP / miss_rate, _MIN_MISS_STEP / (1 - miss_rate)) / step
    fraction_bits = max(1, math.ceil(math.log2(min_factor)))
    hit_step = round(step * miss_rate * 2**fraction_bits)
    bound = max(_MIN_OFFSET_BOUND * unit, 2 * abs(distance), 2 * abs(initial))
    return LevelOffset(
        is_upper=level >= 0.5,
        gain=gain,
        fraction_bits=fraction_bits,
        miss_step=round(hit_step * (1 - miss_rate) / miss_rate),
        hit_step=hit_step,
        bound=1 << (math.ceil(math.log2(bound)) + fraction_bits),
        initial=(2 * initial + 1) << (fraction_bits - 1),  # in the middle of its code
    )


def _round_to_power_of_two(value: float) -> int:
    return 1 << round(math.log2(value))


def _shift(code: int, amount: int) -> int:
    return code << amount if amount >= 0 else code >> -amount
