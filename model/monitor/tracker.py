"""The tracker, which corrects a model's quantile codes from the targets that it has seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...utils.arrays import Ints
from ..storage_keys import stored_as
from .kernel import (
    GAIN_FRACTION_BITS,
    SCALE_FRACTION_BITS,
    KernelConstants,
    TrackerState,
    track_samples,
)

UPDATE_DELAY = 3  # samples from a target until the limits that its delayed update changes


@stored_as("RunningMean")
@dataclass(frozen=True)
class RunningMean:
    """An exponentially weighted mean, ``accumulator >> shift``, of inputs from `low` to `high`.

    Each sample adds ``input − mean`` to the accumulator. If `clip` is not 0, that update is clamped
    to [−clip, clip − 1], and has the delay `UPDATE_DELAY`.
    """

    shift: int
    clip: int  # a power of two, or 0
    low: int
    high: int
    initial: int  # the mean after a reset

    @property
    def restorable_range(self) -> tuple[int, int]:
        """The accumulator's values at which the mean is within the range of the inputs."""
        return self.low << self.shift, ((self.high + 1) << self.shift) - 1

    @property
    def accumulator_range(self) -> tuple[int, int]:
        """The values that the accumulator can reach, since delayed updates overshoot."""
        low, high = self.restorable_range
        return low - UPDATE_DELAY * self.clip, high + UPDATE_DELAY * self.clip


@stored_as("LevelOffset")
@dataclass(frozen=True)
class LevelOffset:
    """The tracking of one level, whose offset is ``accumulator >> fraction_bits``.

    A miss is a target above an upper limit, or below a lower one. It moves the limit outwards by
    `miss_step`, and any other target moves it inwards by `hit_step`, with the delay `UPDATE_DELAY`.
    The miss rate therefore tends to hit_step / (hit_step + miss_step) on any series.
    """

    is_upper: bool
    gain: int  # the scale's factor in this limit, with `GAIN_FRACTION_BITS`
    fraction_bits: int
    miss_step: int
    hit_step: int
    bound: int  # a power of two: outside [−bound, bound), the accumulator moves only towards 0
    initial: int  # the accumulator after a reset

    @property
    def accumulator_range(self) -> tuple[int, int]:
        """The values that the accumulator can reach."""
        return -self.bound - self.miss_step, self.bound + self.miss_step - 1


class Tracking(NamedTuple):
    """The tracker's outputs for each sample, and the means that corrected its limits."""

    limits: Ints  # (rows, levels)
    alarm: Ints
    drift: Ints
    location: Ints
    scale: Ints


@stored_as("Tracker")
@dataclass(frozen=True)
class Tracker:
    """Corrects the quantiles of two or more increasing levels. With shifts left out::

        error     = target − (quantile[centre_indices[0]] + quantile[centre_indices[1]]) / 2
        location  = running mean of error
        deviation = min(|error − location|, max_deviation)
        scale     = running mean of deviation − ((quantile[-1] − quantile[0]) >> spread_shift)
        limit[j]  = quantile[j] + location + gain[j] · scale + offset[j]

    The initial offsets cancel the initial means, so the first limits are the model's quantiles.
    The limits are then ordered: each is raised to the one before it, and lowered to the last.

    Attributes:
        quantile_shift: A quantile's step is 2**quantile_shift steps of a limit.
        correction_shift: Likewise the step of errors, means and offsets.
        target_shift: Likewise a target's step. It is negative if that is finer than a limit's.
        location_limits: The range of the location that is not drift.
        max_scale: The largest scale that is not drift.
        persistence: The consecutive samples outside the outer limits that raise the alarm.
    """

    quantile_shift: int
    correction_shift: int
    target_shift: int
    centre_indices: tuple[int, int]
    spread_shift: int
    max_deviation: int  # one less than a power of two
    location: RunningMean
    scale: RunningMean
    offsets: tuple[LevelOffset, ...]
    location_limits: tuple[int, int]
    max_scale: int
    persistence: int

    @property
    def restorable_ranges(self) -> list[tuple[int, int]]:
        """The values that may be written to the location, the scale and each offset."""
        offset_ranges = [offset.accumulator_range for offset in self.offsets]
        return [self.location.restorable_range, self.scale.restorable_range, *offset_ranges]

    def compute_limit_range(self, min_quantile: int, max_quantile: int) -> tuple[int, int]:
        """Return the least and the greatest limit, in any state, for that range of quantiles."""
        locations = np.array(self.location.accumulator_range) >> self.location.shift
        scales = np.array(self.scale.accumulator_range) >> self.scale.shift - SCALE_FRACTION_BITS
        corrections = []
        for offset in self.offsets:
            widenings = scales * abs(offset.gain) >> SCALE_FRACTION_BITS + GAIN_FRACTION_BITS
            offsets = np.array(offset.accumulator_range) >> offset.fraction_bits
            corrections += [*(locations + np.sort(np.sign(offset.gain) * widenings) + offsets)]
        return (
            (min_quantile << self.quantile_shift)
            + (int(min(corrections)) << self.correction_shift),
            (max_quantile << self.quantile_shift)
            + (int(max(corrections)) << self.correction_shift),
        )

    def create_state(self) -> TrackerState:
        """Return the state after a reset."""
        initial_values = [mean.initial << mean.shift for mean in (self.location, self.scale)]
        initial_values += [offset.initial for offset in self.offsets]
        registers = np.zeros((len(initial_values), UPDATE_DELAY), np.int64)
        registers[:, 0] = initial_values
        return TrackerState(registers[0], registers[1], registers[2:], np.zeros(2, np.int64))

    def track(
        self,
        state: TrackerState,
        quantiles: Ints,
        targets: Ints,
        is_out_of_range: Ints,
        is_adapting: bool = True,
    ) -> Tracking:
        """Process consecutive samples, and advance `state` in place.

        Args:
            state: The result of `create_state`, after any earlier samples.
            quantiles: The model's codes, shape (rows, levels).
            targets: The code of each row's target.
            is_out_of_range: 1 for each row that counts as drift whatever the means are, else 0.
            is_adapting: False holds every accumulator.
        """
        comparison_shift = max(-self.target_shift, 0)
        quantiles = np.ascontiguousarray(quantiles << self.quantile_shift)
        targets = targets << max(self.target_shift, 0)
        coarse = quantiles >> self.correction_shift
        first, second = self.centre_indices
        centres = (coarse[:, first] + coarse[:, second]) >> 1
        limits, status = track_samples(
            self._build_constants(comparison_shift),
            state,
            is_adapting,
            quantiles,
            targets,
            (targets >> comparison_shift + self.correction_shift) - centres,
            (coarse[:, -1] - coarse[:, 0]) >> self.spread_shift,
            np.ascontiguousarray(is_out_of_range),
        )
        return Tracking(limits, *status.T)

    def _build_constants(self, comparison_shift: int) -> KernelConstants:
        columns = np.array(
            [
                (o.gain, o.is_upper, o.fraction_bits, o.bound, o.miss_step, o.hit_step)
                for o in self.offsets
            ],
            dtype=np.int64,
        ).T.copy()
        return KernelConstants(
            self.location.shift,
            self.location.clip,
            self.scale.shift,
            self.scale.clip,
            self.max_deviation,
            self.correction_shift,
            comparison_shift,
            *self.location_limits,
            self.max_scale,
            self.persistence,
            *columns,
        )
