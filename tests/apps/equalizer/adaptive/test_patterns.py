"""The estimate of a channel's symbol patterns."""

import numpy as np
import pytest

from fractile.apps.equalizer import Channel
from fractile.apps.equalizer.adaptive.patterns import TrainingSeries, estimate_pattern_means
from fractile.apps.equalizer.channel import CHANNELS
from fractile.utils.errors import InputError


def send_series(channel, count=5000):
    received, symbols = channel.send(count)
    return TrainingSeries(received, np.searchsorted(channel.alphabet, symbols))


@pytest.mark.parametrize(
    ("channel", "delay", "expected_first_lag", "expected_length"),
    [
        (CHANNELS["nonlinear"], 1, 0, 3),
        (Channel(15, (0, 1, 0)), 1, 0, 3),  # room for interference on both sides
        (Channel(20, (0.3, 0.5, 0.7, 0.4, 0.3)), 2, 0, 5),
        (Channel(20, (0, 0, 0, 0, 0.3, 0.9, 0.3)), 5, 4, 3),
        (Channel(np.inf, (1, 0.5, 0.1, 0.003)), 0, 0, 3),
        (Channel(25, (0.9, 0.3), pam=4), 0, 0, 2),
    ],
)
def test_shortest_window_that_covers_the_channel_is_selected(
    channel, delay, expected_first_lag, expected_length
):
    patterns = estimate_pattern_means(send_series(channel), channel.pam, 4, delay)
    assert (patterns.first_lag, patterns.length) == (expected_first_lag, expected_length)


def test_means_and_noise_are_those_of_the_channel():
    channel = CHANNELS["nonlinear"]
    patterns = estimate_pattern_means(send_series(channel), 2, 4, 1)
    states, symbols = channel.enumerate_states(1)
    np.testing.assert_allclose(patterns.means[(symbols > 0) @ [1, 2, 4]], states[:, 0], atol=0.03)
    assert patterns.noise_std == pytest.approx(channel.noise_std, rel=0.03)


def test_pattern_that_never_occurs_gets_the_mean_of_a_linear_channel():
    channel, rng = Channel(25, (1, 0.5, 0.25)), np.random.default_rng(0)
    symbols = np.concatenate(
        [[[-1], [1, -1], [1, 1, -1]][run] for run in rng.integers(3, size=999)]
    )
    series = TrainingSeries(channel.transmit(symbols, rng), (symbols[2:] > 0).astype(np.int64))
    assert estimate_pattern_means(series, 2, 4, 1).means[0b111] == pytest.approx(1.75, abs=0.03)


def test_short_series_and_long_pattern_are_rejected():
    with pytest.raises(InputError, match="channel_taps=3 needs 32 training symbols"):
        estimate_pattern_means(send_series(Channel(15), 40), 2, 4, 1)
    with pytest.raises(InputError, match=r"channel_taps must be an integer in \[1, 8\], got 9"):
        estimate_pattern_means(send_series(Channel(15)), 2, 4, 1, length=9)
