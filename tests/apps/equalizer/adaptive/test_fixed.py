"""The adaptive equalizer in software."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.signal import lfilter

from fractile.apps.equalizer import Channel, Equalizer
from fractile.apps.equalizer.adaptive.stimulus import generate_test_queries
from fractile.apps.equalizer.baselines import build_bayes_equalizer
from fractile.apps.equalizer.channel import CHANNELS
from fractile.apps.equalizer.drift import DriftingChannel
from fractile.model.parameters import Flag
from fractile.utils.errors import InputError


@pytest.fixture(scope="module")
def trained_and_samples():
    received, symbols = Channel(20, (0.9, 0.3)).send(500)
    return Equalizer.fit(received, symbols, taps=2, n_neurons=2), received


@pytest.mark.parametrize(
    ("channel", "taps", "delay"),
    [
        (Channel(8), 4, 1),
        (Channel(8), 5, 6),
        (Channel(8), 1, 0),
        (Channel(9, (1, 0.4), pam=3), 3, 2),
    ],
)
def test_scores_equal_those_of_one_neuron_per_state(make_adaptive, channel, taps, delay):
    model, received = make_adaptive(channel, taps, delay)
    codes = model.sample_format.encode(received[:200])
    answers = model.step(model.create_state(), np.pad(codes[:, None], ((0, 0), (0, 3))))

    errors = model.scale_samples(codes)[:, None] - (
        model.initial_accumulators >> model.fraction_bits
    )
    pattern_scores = model.score_table.take(np.maximum(errors, ~errors), mode="clip")
    states = np.array(list(product(range(channel.pam), repeat=taps + model.channel_taps - 1)))
    digit_weights, times = channel.pam ** np.arange(model.channel_taps), np.arange(taps, len(codes))
    neuron_scores = sum(
        pattern_scores[times - tap][:, states[:, tap : tap + model.channel_taps] @ digit_weights]
        for tap in range(taps)
    )
    classes = states[:, model.decision_lag]
    scores = np.array(
        [neuron_scores[:, classes == each].max(axis=1) for each in range(channel.pam)]
    )
    has_bit = model.head.gray_codes[:, 0]
    np.testing.assert_array_equal(answers[times, 0], scores.argmax(axis=0))
    np.testing.assert_array_equal(
        answers[times, 1], scores[~has_bit].max(0) - scores[has_bit].max(0)
    )


@pytest.mark.parametrize("final_taps", [(0.59, 0.74, 0.34), (-0.35, 0.87, -0.35)])
def test_own_decisions_track_states_that_cross_or_merge(make_adaptive, final_taps):
    start = CHANNELS["nonlinear"].with_snr(13)
    end = replace(start, impulse_response=final_taps)
    errors = DriftingChannel.from_endpoints(start, end, 20, 20).compare_equalizers(
        build_bayes_equalizer(start), make_adaptive(start)[0], seed=1
    )
    assert errors["fixed"][20_000:].mean() > 0.1
    assert errors["adaptive, own decisions"].mean() < errors["Bayes − 1 dB"].mean()


@pytest.mark.parametrize("sample_bits", [6, 14])
def test_prototypes_stay_where_they_start_on_the_training_channel(make_adaptive, sample_bits):
    channel = CHANNELS["nonlinear"]
    model, _ = make_adaptive(channel, sample_bits=sample_bits, time_constant=256)
    codes, state = model.sample_format.encode(channel.send(30_000, 1)[0]), model.create_state()
    model.step(state, np.column_stack([codes, np.tile([0, 0, 1], (len(codes), 1))]))
    moves = (state.accumulators - model.initial_accumulators) / 2**model.fraction_bits
    assert 0 < abs(moves.mean()) < 0.25


def test_probabilities_are_near_those_of_the_bayes_equalizer(make_adaptive):
    channel = Channel(10)
    received, _ = channel.send(3000, 1)
    prediction = make_adaptive(channel)[0].answer(received)
    expected = build_bayes_equalizer(channel).answer(received)
    assert np.abs(prediction.probabilities - expected.probabilities).mean() < 0.015
    assert np.median(prediction.log_ratios / expected.log_ratios) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("time_constant", [4, 64])
def test_accumulators_reach_both_ends_and_stay_in_range(make_adaptive, time_constant):
    model, received = make_adaptive(Channel(15), time_constant=time_constant)
    state, values = model.create_state(), []
    for query in generate_test_queries(model, received[:50], np.random.default_rng(0)):
        model.step(state, query[None])
        values += state.accumulators.tolist()
    (low, high), margin = model.accumulator_range, 2 << model.fraction_bits
    assert low <= min(values) < low + margin
    assert high - margin < max(values) <= high


def test_clipped_sample_is_flagged(make_adaptive):
    model, _ = make_adaptive(Channel(15), delay=0)
    assert model.answer([0.5, 1e9, 0.5]).flags.tolist() == [0, Flag.OUT_OF_RANGE, 0]


def test_preamble_teaches_an_inverted_channel(trained_and_samples):
    trained, training_samples = trained_and_samples
    adaptive = trained.quantize(training_samples, adaptive=True)
    received, symbols = Channel(20, (-0.9, -0.3)).send(5000)
    assert np.mean(adaptive.predict(received)[3000:] != symbols[3000:-1]) > 0.99
    assert np.mean(adaptive.predict(received, symbols[:3000])[3000:] != symbols[3000:-1]) < 0.01


def test_stored_model_starts_from_its_own_decisions(trained_and_samples):
    trained, received = trained_and_samples
    expected = trained.quantize(received, adaptive=True).initial_accumulators
    adaptive = Equalizer(trained.model).quantize(received, adaptive=True)
    np.testing.assert_array_equal(adaptive.initial_accumulators, expected)


def test_coloured_noise_that_training_removes_gives_a_warning(caplog):
    rng = np.random.default_rng(0)
    symbols = rng.choice([-1, 1], 2000)
    received = symbols + lfilter([0.2], [1, -0.98], rng.normal(size=len(symbols)))
    Equalizer.fit(received, symbols, taps=5, delay=2, n_neurons=2).quantize(received, adaptive=True)
    assert "its noise is not white" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adaptive": True, "bits": 8}, "bits=8 needs adaptive=False"),
        ({"channel_taps": 3}, "channel_taps=3 needs adaptive=True"),
        ({"adaptive": True, "time_constant": 2}, r"power of two in \[4, 4096\], got 2"),
    ],
)
def test_quantize_rejects_options(trained_and_samples, options, message):
    trained, received = trained_and_samples
    with pytest.raises(InputError, match=message):
        trained.quantize(received, **options)
