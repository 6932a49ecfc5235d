"""The input checks of codec training."""

import numpy as np
import pytest

from fractile.apps.codec.synthetic_speech import SPEECH_SAMPLE_RATE, synthesize_speech
from fractile.apps.codec.training import train_adaptive_codec, train_paper_codec
from fractile.utils.errors import InputError


def test_training_rejects_silence():
    with pytest.raises(InputError, match="silent or too short"):
        train_adaptive_codec([np.zeros(SPEECH_SAMPLE_RATE, int)], SPEECH_SAMPLE_RATE)


@pytest.mark.parametrize("train_codec", [train_adaptive_codec, train_paper_codec])
@pytest.mark.parametrize(
    ("sample_rate", "seed", "message"),
    [
        (0, 0, "sample rate must be an integer of at least 1, got 0"),
        (float("nan"), 0, "sample rate must be an integer"),
        (SPEECH_SAMPLE_RATE, -1, r"seed must be an integer in \[0, 4294967295\], got -1"),
    ],
)
def test_training_rejects_invalid_sample_rate_or_seed(train_codec, sample_rate, seed, message):
    with pytest.raises(InputError, match=message):
        train_codec([synthesize_speech(0.25)], sample_rate, neurons=2, seed=seed)


def test_training_rejects_recording_that_is_not_in_a_list():
    with pytest.raises(InputError, match=r"pass \[samples\]"):
        train_adaptive_codec(synthesize_speech(0.25), SPEECH_SAMPLE_RATE)
