"""The number formats, dimensions and stored parameters of the adaptive scheme.

Every value is a signed word of `WORD_BITS` bits. Signals (samples, predictions and the scale) have
`SIGNAL_FRACTION_BITS` fraction bits, and all other values have `FRACTION_BITS`. Stored codecs
depend on every constant here.
"""

from dataclasses import dataclass

import numpy as np

from ....model.fixed import FixedModel
from ....model.formats import Field
from ....model.storage_keys import stored_as
from ....utils.arrays import Ints

WORD_BITS = 24
FRACTION_BITS = 18
SIGNAL_FRACTION_BITS = 8
ONE = 1 << FRACTION_BITS
MAX_WORD = (1 << WORD_BITS - 1) - 1

CEPSTRUM_LENGTH = 16
PREDICTOR_ORDER = 20  # of the linear predictor that is derived from the cepstrum
PITCH_LAG_COUNT = 128  # the pitch lags start after the last lag of the cepstrum
HISTORY_LENGTH = CEPSTRUM_LENGTH + PITCH_LAG_COUNT
ENVELOPE_LEAD_SAMPLES = 3  # how early a pitch pulse may arrive
SCALE_COMPONENT_COUNT = 4  # the log scale is the sum of: volume, syllable, attack, burst
SQUARING_COUNT = 6  # the scale is (1 + t)^64, which approximates exp(64 t)
SERIES_DOUBLING_COUNT = 6  # the geometric series for 1 / voicing has 2^6 terms
MIN_SCALE = 1 << SIGNAL_FRACTION_BITS - 2  # a quarter of a sample's least significant bit
MAX_MEDIAN_OFFSET = ONE // 2  # between the network's median and the prediction, in scales
NEGATIVE_RECIPROCALS = -ONE // np.arange(1, PREDICTOR_ORDER + 1)

CONTEXT_NAMES = ("code1", "code2", "code3", "envelope", "voicing", "attack", "burst", "echo")
SIGNED_CONTEXT_INDICES = [0, 1, 2, 7]  # the inputs that change sign with the signal's polarity
CONTEXT_BITS = 11  # the network's inputs are the top bits of a word
RESIDUAL_BITS = 14  # and so is its output


def make_port_format(name: str, bits: int) -> Field:
    """Return the format of the top `bits` bits of a word with `FRACTION_BITS` fraction bits."""
    return Field(name, bits, True, 2.0 ** (WORD_BITS - FRACTION_BITS - bits))


@stored_as(
    "Adaptation",
    code_values="value",
    code_magnitudes="size",
    cepstrum_bias="cepstrum",
    cepstrum_decay="cepstrum_keep",
    slow_step_ratio="slow_share",
    pitch_decay="pitch_keep",
    pitch_neighbor_weight="pitch_neighbours",
    scale_root="base",
    scale_decay="scale_keep",
)
@dataclass(frozen=True, eq=False)
class Adaptation:
    """The coefficients that update the state from each code.

    Each state variable is a leaky integrator: ``state = decay · state + step · input``.
    """

    code_values: Ints  # (codes,): each code's value in the correlations
    code_magnitudes: Ints  # (codes,): each code's magnitude minus the typical magnitude
    cepstrum_bias: Ints  # (CEPSTRUM_LENGTH,): for a zero state; coefficient k is multiplied by k
    cepstrum_step: Ints  # (CEPSTRUM_LENGTH,)
    cepstrum_decay: Ints  # (2,): of the fast and the slow component
    slow_step_ratio: int  # the slow component's step divided by the fast component's
    pitch_step: int
    pitch_decay: int
    pitch_neighbor_weight: int  # of adjacent lags, in the sum that must exceed the threshold
    pitch_threshold: int
    pitch_gain: int
    pitch_feedback: int  # of the pitch prediction into the excitation history
    scale_root: int  # the 64th root of the scale for a zero state
    scale_step: Ints  # (SCALE_COMPONENT_COUNT,): slowest component first
    scale_decay: Ints  # (SCALE_COMPONENT_COUNT,)
    voicing_gain: int
    envelope_gain: int  # of the magnitudes of one pitch period earlier, in the log scale
    envelope_feedback: int  # of the fast scale components into the magnitude history
    envelope_lead: int  # the fraction of a magnitude added to the ENVELOPE_LEAD_SAMPLES before it


@stored_as("Coder")
@dataclass(frozen=True, eq=False)
class Coder:
    """The parameters of the adaptive scheme at one bit rate.

    With n codes, cell c spans the network's levels c / n to (c + 1) / n, and decodes to the level
    at its center. The network's calibration curve spaces the cells for minimum error, so they are
    not equiprobable.
    """

    adaptation: Adaptation
    network: FixedModel

    @property
    def bits(self) -> int:
        """The bits per sample."""
        return len(self.adaptation.code_values).bit_length() - 1
