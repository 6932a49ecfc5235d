"""The adaptive scheme's step sizes and time constants, and their rounding to an `Adaptation`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ....model.quantization.maps import round_to_int64
from ....utils.arrays import Floats, Ints
from .parameters import (
    CEPSTRUM_LENGTH,
    FRACTION_BITS,
    ONE,
    SIGNAL_FRACTION_BITS,
    SQUARING_COUNT,
    Adaptation,
)


@dataclass(frozen=True)
class Settings:
    """The floating-point values behind an `Adaptation`, which describes the fields of equal name.

    A `*_time` is a time constant in samples. Reconstruction levels are in units of the scale.
    """

    level_spacing: float  # of the inner reconstruction levels
    tail_expansion: float  # how much the spacing grows towards the outer levels
    value_compression: float  # how much a large level is attenuated in the correlations
    typical_magnitude: float  # the magnitude of a level that leaves the scale unchanged
    cepstrum_bias_ratio: float  # the cepstrum for a zero state, over the recordings' mean cepstrum
    idle_scale_ratio: float  # the scale for a zero state, over the recordings' typical scale
    cepstrum_step: float
    cepstrum_slope: float  # the step decreases with this power of the lag
    cepstrum_time: float
    slow_step_ratio: float
    slow_time: float
    pitch_step: float
    pitch_time: float
    pitch_neighbor_weight: float
    pitch_threshold: float
    pitch_gain: float
    pitch_feedback: float
    volume_step: float
    volume_time: float
    syllable_step: float
    syllable_time: float
    attack_step: float
    attack_time: float
    burst_step: float
    burst_time: float
    voicing_gain: float
    envelope_gain: float
    envelope_feedback: float
    envelope_lead: float

    def compute_reconstruction_levels(self, bits: int) -> Floats:
        """Return the residual that each of the 2^`bits` codes stands for, in units of the scale."""
        normal_scores = ndtri((np.arange(1 << bits) + 0.5) / (1 << bits))
        expansion = self.tail_expansion
        return np.sinh(expansion * self.level_spacing * normal_scores) / expansion

    def build_adaptation(self, bits: int, mean_cepstrum: Floats) -> Adaptation:
        """Return the integer coefficients for `bits` bits per sample.

        `mean_cepstrum` is that of the training recordings. Its first term is their log variance.
        """
        levels = self.compute_reconstruction_levels(bits)
        lags = np.arange(1, CEPSTRUM_LENGTH + 1)
        idle_scale = self.idle_scale_ratio * np.exp(mean_cepstrum[0] / 2)
        idle_scale /= 2 ** (FRACTION_BITS - SIGNAL_FRACTION_BITS)
        scale_steps = self.volume_step, self.syllable_step, self.attack_step, self.burst_step
        scale_times = self.volume_time, self.syllable_time, self.attack_time, self.burst_time
        return Adaptation(
            code_values=_round_to_words(levels / (1 + self.value_compression * np.abs(levels))),
            code_magnitudes=_round_to_words(np.abs(levels) - self.typical_magnitude),
            cepstrum_bias=_round_to_words(self.cepstrum_bias_ratio * lags * mean_cepstrum[lags]),
            cepstrum_step=_round_to_words(self.cepstrum_step * lags ** (1 - self.cepstrum_slope)),
            cepstrum_decay=_round_to_words(1 - 1 / np.array([self.cepstrum_time, self.slow_time])),
            slow_step_ratio=round(ONE * self.slow_step_ratio),
            pitch_step=round(ONE * self.pitch_step),
            pitch_decay=round(ONE * (1 - 1 / self.pitch_time)),
            pitch_neighbor_weight=round(ONE * self.pitch_neighbor_weight),
            pitch_threshold=round(ONE * self.pitch_threshold * self.pitch_gain),
            pitch_gain=round(ONE * self.pitch_gain),
            pitch_feedback=round(ONE * self.pitch_feedback),
            scale_root=round(ONE * idle_scale ** (0.5**SQUARING_COUNT)),
            scale_step=_round_to_words(scale_steps),
            scale_decay=_round_to_words(1 - 1 / np.array(scale_times)),
            voicing_gain=round(ONE * self.voicing_gain),
            envelope_gain=round(ONE * self.envelope_gain * self.voicing_gain),
            envelope_feedback=round(ONE * self.envelope_feedback),
            envelope_lead=round(ONE * self.envelope_lead),
        )


def _round_to_words(values: ArrayLike) -> Ints:
    return round_to_int64(ONE * np.asarray(values))


# The columns are for 2, 3, 4 and 5 bits per sample. benchmarks/codec_settings.py finds them.
_VALUES_BY_FIELD = {
    "level_spacing": (2.45, 2.03, 2.33, 2.18),
    "tail_expansion": (0.177, 0.399, 0.411, 0.525),
    "value_compression": (0.0947, 0.0996, 0.139, 0.088),
    "typical_magnitude": (1.34, 0.996, 1.13, 1.04),
    "cepstrum_bias_ratio": (0.627, 0.715, 0.736, 0.645),
    "idle_scale_ratio": (1.15, 1.99, 2.35, 2.34),
    "cepstrum_step": (0.00799, 0.0243, 0.0235, 0.0262),
    "cepstrum_slope": (0.814, 0.955, 1.01, 0.844),
    "cepstrum_time": (243, 131, 113, 113),
    "slow_step_ratio": (0.143, 0.0264, 0.0158, 0.00904),
    "slow_time": (372, 265, 321, 346),
    "pitch_step": (0.00568, 0.00968, 0.0091, 0.00979),
    "pitch_time": (73.8, 66.6, 71.2, 69.5),
    "pitch_neighbor_weight": (0.762, 0.382, 0.413, 0.368),
    "pitch_threshold": (0.161, 0.101, 0.125, 0.114),
    "pitch_gain": (5.22, 4.92, 6.04, 5.32),
    "pitch_feedback": (0.311, 0.277, 0.129, 0.152),
    "volume_step": (0.00142, 0.000452, 0.000485, 0.000331),
    "volume_time": (400, 400, 400, 400),
    "syllable_step": (0.0943, 0.122, 0.0987, 0.0897),
    "syllable_time": (144, 104, 89, 87.1),
    "attack_step": (0.0185, 0.0482, 0.0529, 0.0489),
    "attack_time": (17.8, 6.8, 2.8, 5.06),
    "burst_step": (0.0975, 0.0694, 0.0697, 0.0657),
    "burst_time": (1.95, 2.13, 3.13, 2.31),
    "voicing_gain": (0.295, 0.293, 0.298, 0.316),
    "envelope_gain": (0.453, 0.448, 0.348, 0.399),
    "envelope_feedback": (1.1, 1.23, 1.34, 1.29),
    "envelope_lead": (0.159, 0.171, 0.114, 0.132),
}
SETTINGS_BY_BITS = {
    bits: Settings(**{name: values[column] for name, values in _VALUES_BY_FIELD.items()})
    for column, bits in enumerate(range(2, 6))
}
