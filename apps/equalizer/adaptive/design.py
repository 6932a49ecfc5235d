"""Chooses the formats, the score table and the initial prototypes of an adaptive equalizer."""

import math

import numpy as np

from ....model.adaptive.fixed import check_time_constant
from ....model.formats import Field
from ....model.parameters import ClassHead, Label
from ....model.quantization.maps import round_to_int64
from ....utils.errors import InputError
from .fixed import MIN_STEP_SHIFT, SCORE_STEP, AdaptiveEqualizer
from .patterns import TrainingSeries, compute_symbol_radius, estimate_pattern_means

_DEFAULT_TIME_CONSTANT = 64  # the prototypes' jitter then adds 1/128 to the noise power
_MIN_CODES_PER_STD = 3  # of z: rounding it and the prototypes adds at most 2% to the noise power
_MIN_TABLE_STDS = 5  # the score table covers this much noise, and at least a symbol's radius


def design_adaptive_equalizer(
    series: TrainingSeries,
    labels: tuple[Label, ...],
    taps: int,
    delay: int,
    sample_format: Field,
    time_constant: int | None = None,
    channel_taps: int | None = None,
) -> AdaptiveEqualizer:
    """Return the equalizer that starts at the channel of `series`. See `Equalizer.quantize`."""
    check_time_constant(time_constant, MIN_STEP_SHIFT)
    step_shift = int(time_constant or _DEFAULT_TIME_CONSTANT).bit_length() - 1
    codes = sample_format.encode(series.samples).astype(np.float64)  # every size is in codes
    if not np.ptp(codes):
        raise InputError(f"every training sample has the same code in the format {sample_format}")
    patterns = estimate_pattern_means(
        series._replace(samples=codes), len(labels), taps, delay, channel_taps
    )
    sample_shift = math.floor(math.log2(patterns.noise_std / _MIN_CODES_PER_STD))
    z_step = 2.0**sample_shift

    radius = max(_MIN_TABLE_STDS * patterns.noise_std, compute_symbol_radius(codes, len(labels)))
    errors = (np.arange(1 << math.ceil(math.log2(radius / z_step))) + 0.5) * z_step
    log_densities = -((errors / patterns.noise_std) ** 2) / 2

    # Dropping bits lowers the mean of z, and an accumulator settles one step of z above that.
    means = patterns.means.clip(sample_format.low, sample_format.high)
    z_means = (means - max(z_step - 1, 0) / 2) / z_step
    return AdaptiveEqualizer(
        head=ClassHead(labels, np.arange(len(labels))),
        taps=taps,
        delay=delay,
        sample_format=sample_format,
        sample_shift=sample_shift,
        channel_taps=patterns.length,
        decision_lag=delay - patterns.first_lag,
        initial_accumulators=round_to_int64((z_means + 1) * 2 ** (step_shift + 1)),
        score_table=round_to_int64((log_densities - log_densities[-1]) / SCORE_STEP),
        step_shift=step_shift,
    )
