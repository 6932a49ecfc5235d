"""Adaptive equalizers without a trained network."""

import numpy as np
import pytest

from fractile.apps.equalizer.adaptive.design import design_adaptive_equalizer
from fractile.apps.equalizer.adaptive.patterns import TrainingSeries
from fractile.model.formats import Field


@pytest.fixture(scope="session")
def make_adaptive():
    """A function that returns the adaptive equalizer of a channel, and its training samples."""

    def make_adaptive(channel, taps=4, delay=1, sample_bits=11, **options):
        received, symbols = channel.send(3000)
        series = TrainingSeries(received, np.searchsorted(channel.alphabet, symbols))
        scale = 4 * np.abs(received).max() / 2**sample_bits
        sample_format = Field("received", sample_bits, True, scale)
        labels = tuple(channel.alphabet.tolist())
        model = design_adaptive_equalizer(series, labels, taps, delay, sample_format, **options)
        return model, received

    return make_adaptive
