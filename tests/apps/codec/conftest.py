"""Small codecs of both schemes, trained once on synthetic speech."""

import pytest

from fractile.apps.codec.synthetic_speech import SPEECH_SAMPLE_RATE, synthesize_speech
from fractile.apps.codec.training import train_adaptive_codec, train_paper_codec


@pytest.fixture(scope="session")
def adaptive_codec():
    return train_adaptive_codec([synthesize_speech(4)], SPEECH_SAMPLE_RATE, neurons=4)


@pytest.fixture(scope="session")
def paper_codec():
    return train_paper_codec([synthesize_speech(4)], SPEECH_SAMPLE_RATE, neurons=16)
