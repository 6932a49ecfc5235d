"""The trained equalizer against the Bayes and the best linear equalizer."""

import numpy as np
import pytest

from fractile.apps.equalizer import Channel, Equalizer
from fractile.apps.equalizer.baselines import build_bayes_equalizer, compute_linear_error_rate
from fractile.apps.equalizer.channel import CHANNELS
from fractile.apps.equalizer.error_counting import count_errors
from fractile.utils.errors import InputError


@pytest.mark.slow
@pytest.mark.parametrize(
    ("channel", "taps", "delay"),
    [(CHANNELS["nonlinear"].with_snr(14), 4, 1), (Channel(20, (0.9, 0.3), pam=4), 2, 0)],
)
def test_fixed_point_equalizer_is_near_bayes_and_beats_linear(channel, taps, delay):
    received, symbols = channel.send(5000)
    equalizer = Equalizer.fit(received, symbols, taps, delay, n_neurons=64).quantize(received)
    bayes = build_bayes_equalizer(channel, taps, delay)
    (bayes_error_count, error_count), symbol_count = count_errors([bayes, equalizer], channel, 200)
    assert 0.9 * bayes_error_count < error_count < 1.2 * bayes_error_count
    assert error_count / symbol_count < compute_linear_error_rate(channel, taps, delay)


def test_fit_rejects_complex_or_too_few_samples():
    received, symbols = Channel(15).send(50)
    with pytest.raises(InputError, match="real numbers"):
        Equalizer.fit(received * 1j, symbols)
    with pytest.raises(InputError, match="too few"):
        Equalizer.fit(received[:3], symbols)


def test_fit_names_the_delay_of_a_channel_with_latency():
    received, symbols = Channel(15).send(1200)
    delayed = np.append(np.zeros(10), received)
    with pytest.raises(InputError, match="pass delay=11"):
        Equalizer.fit(delayed, symbols, n_neurons=4)
    decisions = Equalizer.fit(delayed, symbols, delay=11, n_neurons=4).predict(delayed)
    assert np.mean(decisions != symbols[:-1]) < 0.1


def test_fit_rejects_symbols_that_start_before_the_samples():
    received, symbols = Channel(15).send(1200)
    with pytest.raises(InputError, match="drop the first 20 symbols"):
        Equalizer.fit(received[20:], symbols, n_neurons=4)


def test_fit_rejects_oversampled_signal():
    received, symbols = Channel(15).send(1200)
    with pytest.raises(InputError, match="one sample per symbol"):
        Equalizer.fit(np.repeat(received, 2), symbols, n_neurons=4)


def test_fit_accepts_aligned_signal_at_low_snr():
    received, symbols = Channel(-6).send(1200)
    decisions = Equalizer.fit(received, symbols, n_neurons=4).predict(received)
    assert 0.25 < np.mean(decisions != symbols[:-1]) < 0.4
