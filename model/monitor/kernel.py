"""The tracker's recurrence. `tracker.Tracker` documents the arithmetic and the constants."""

from typing import NamedTuple

import numpy as np

from ...utils.arrays import Ints
from ...utils.jit import jit_exact, jit_inline

SCALE_FRACTION_BITS = 3  # of the scale, where it is multiplied by a level's gain
GAIN_FRACTION_BITS = 3
DRIFT_SAMPLE_COUNT = 7  # consecutive samples; an outlier or a short burst is an alarm, not drift


class KernelConstants(NamedTuple):
    """The constants of a `Tracker`, in types that Numba accepts."""

    location_shift: int
    location_clip: int  # 0 for none
    scale_shift: int
    scale_clip: int
    max_deviation: int
    correction_shift: int
    comparison_shift: int
    min_location: int
    max_location: int
    max_scale: int
    persistence: int
    gains: Ints
    is_upper: Ints
    fraction_bits: Ints
    offset_bounds: Ints
    miss_steps: Ints
    hit_steps: Ints


class TrackerState(NamedTuple):
    """The registers of a tracker, as arrays that the kernel updates in place."""

    location: Ints  # the accumulator, then its two pending updates, the newer first
    scale: Ints  # likewise
    offsets: Ints  # (levels, 3), likewise
    run_lengths: Ints  # the consecutive samples outside the band, and beyond a drift limit


@jit_inline
def _advance_accumulator(registers: Ints, update: int, is_enabled: bool) -> None:
    """Apply the oldest pending update if `is_enabled`, and queue `update`."""
    if is_enabled:
        registers[0] += registers[2]
    registers[2] = registers[1]
    registers[1] = update


@jit_exact
def track_samples(
    constants: KernelConstants,
    state: TrackerState,
    is_adapting: bool,
    quantiles: Ints,
    targets: Ints,
    errors: Ints,
    spreads: Ints,
    is_out_of_range: Ints,
) -> tuple[Ints, Ints]:
    """Return the ordered limits, and the columns alarm, drift, location, scale."""
    c = constants
    row_count, level_count = quantiles.shape
    limits = np.empty((row_count, level_count), np.int64)
    status = np.empty((row_count, 4), np.int64)
    for row in range(row_count):
        location = state.location[0] >> c.location_shift
        scale = state.scale[0] >> c.scale_shift
        fine_scale = state.scale[0] >> (c.scale_shift - SCALE_FRACTION_BITS)

        residual = errors[row] - location
        if c.location_clip:
            update = min(max(residual, -c.location_clip), c.location_clip - 1)
            _advance_accumulator(state.location, update, is_adapting)
        elif is_adapting:
            state.location[0] += residual
        deviation = min(max(residual, ~residual), c.max_deviation)
        update = min(max(deviation - spreads[row] - scale, -c.scale_clip), c.scale_clip - 1)
        _advance_accumulator(state.scale, update, is_adapting)

        for index in range(level_count):
            offset, gain = state.offsets[index], c.gains[index]
            widening = (fine_scale * abs(gain)) >> (SCALE_FRACTION_BITS + GAIN_FRACTION_BITS)
            correction = location + (widening if gain > 0 else -widening)
            correction += offset[0] >> c.fraction_bits[index]
            limits[row, index] = quantiles[row, index] + (correction << c.correction_shift)

            direction = 1 if c.is_upper[index] else -1
            is_miss = direction * (targets[row] - (limits[row, index] << c.comparison_shift)) > 0
            step = direction * (c.miss_steps[index] if is_miss else -c.hit_steps[index])
            bound = c.offset_bounds[index]
            is_saturated = offset[0] >= bound if offset[2] > 0 else offset[0] < -bound
            _advance_accumulator(offset, step, is_adapting and not is_saturated)

        runs = state.run_lengths
        is_outside = (
            targets[row] < limits[row, 0] << c.comparison_shift
            or targets[row] > limits[row, level_count - 1] << c.comparison_shift
        )
        runs[0] = min(runs[0] + 1, c.persistence) if is_outside else 0
        is_beyond = location < c.min_location or location > c.max_location or scale > c.max_scale
        runs[1] = min(runs[1] + 1, DRIFT_SAMPLE_COUNT) if is_beyond or is_out_of_range[row] else 0
        status[row, 0] = runs[0] == c.persistence
        status[row, 1] = runs[1] == DRIFT_SAMPLE_COUNT
        status[row, 2] = location
        status[row, 3] = scale

        highest = max(limits[row, 0], limits[row, level_count - 1])
        for index in range(1, level_count):
            limits[row, index] = min(max(limits[row, index], limits[row, index - 1]), highest)
    return limits, status
