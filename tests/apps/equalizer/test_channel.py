"""The input checks of the simulated channel and of its baselines."""

import numpy as np
import pytest

from fractile.apps.equalizer import Channel
from fractile.apps.equalizer.baselines import build_bayes_equalizer, compute_linear_error_rate
from fractile.utils.errors import InputError


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Channel(np.nan), "snr_db must be a number above -inf, got nan"),
        (lambda: Channel(15, pam=1), "pam must be an integer of at least 2, got 1"),
        (lambda: Channel(15, pam=2.5), "pam must be an integer"),
        (lambda: Channel(15, impulse_response=(0.0, 0.0)), "impulse_response must"),
        (lambda: Channel(15, polynomial=(0.0, np.nan)), "polynomial must"),
        (lambda: Channel(15).send(0), "count must be an integer of at least 1, got 0"),
        (lambda: build_bayes_equalizer(Channel(15), delay=-1), r"delay .* \[0, 5\], got -1"),
        (lambda: compute_linear_error_rate(Channel(15), delay=6), r"delay .* \[0, 5\], got 6"),
    ],
)
def test_invalid_parameters_are_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_long_impulse_response_has_the_requested_snr():
    impulse_response = tuple(0.8 ** np.arange(40))
    received, symbols = Channel(10, impulse_response, pam=4).send(50_000)
    clean = np.convolve(symbols, impulse_response, "valid")
    noise = received[-len(clean) :] - clean
    assert np.mean(clean**2) / np.mean(noise**2) == pytest.approx(10, rel=0.05)
