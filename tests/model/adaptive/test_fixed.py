"""The adaptive classifier in software."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.model import PosteriorNetwork, load, quantize
from fractile.model.adaptive.fixed import build_adaptive
from fractile.model.parameters import Flag
from fractile.utils.errors import InputError

CENTRES = np.array([[0.0, 0.0], [3.0, 4.0], [6.0, 1.0]])
LABELS = np.array(["a", "b", "c"])


def sample_rows(count, seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(len(CENTRES), size=count)
    noise = rng.normal(size=(count, 2)) @ [[0.8, 0.5], [0.0, 0.6]]
    return CENTRES[classes] + noise, LABELS[classes]


def compute_error_rate(prediction, y):
    return np.mean((LABELS[prediction.classes] != y)[len(y) // 2 :])


@pytest.fixture(scope="module")
def fixed():
    X, y = sample_rows(600, 0)
    return quantize(PosteriorNetwork(n_subclasses=1, novelty=False).fit(X, y), X, bits=10)


def test_initial_answers_are_those_of_the_trained_classifier(fixed):
    X, _ = sample_rows(2000, 1)
    model = build_adaptive(fixed)
    assert np.abs(model.predict_proba(X) - fixed.predict_proba(X)).max() < 0.05
    np.testing.assert_array_equal(
        model.evaluate(model.encode(X)), model.predictor.evaluate(fixed.encode(X))
    )


@pytest.mark.parametrize("has_labels", [True, False])
def test_learning_follows_a_drift(fixed, has_labels):
    X, y = sample_rows(6000, 1)
    stationary_rate = compute_error_rate(fixed.answer(X), y)
    X += np.linspace(0, 2, len(X)).clip(max=1)[:, None] * [1.5, -1.2]
    model = build_adaptive(fixed)
    prediction = model.learn(model.create_state(), X, y if has_labels else None)
    assert compute_error_rate(fixed.answer(X), y) > 0.1
    assert compute_error_rate(prediction, y) < stationary_rate + 0.01


def test_classes_without_spread_keep_their_decisions():
    classes = np.arange(90) % 3
    X = classes[:, None] * 1.0
    network = PosteriorNetwork(n_subclasses=1, novelty=False, ordered=False).fit(X, classes)
    model = build_adaptive(quantize(network, X, bits=16))
    np.testing.assert_array_equal(model.learn(model.create_state(), X).classes, classes)


def test_labels_override_decisions(fixed):
    X, y = sample_rows(2000, 1)
    rotated = np.roll(LABELS, 1)[np.searchsorted(LABELS, y)]
    model = build_adaptive(fixed)
    assert compute_error_rate(model.learn(model.create_state(), X, rotated), rotated) < 0.03


def test_state_and_file_continue_a_stream(fixed, tmp_path):
    X, y = sample_rows(300, 1)
    y = [None if index % 3 else label for index, label in enumerate(y)]
    model = build_adaptive(fixed, time_constant=4)
    expected = model.learn(model.create_state(), X, y).probabilities
    model.save(tmp_path / "model.npz")
    loaded = build_adaptive(load(tmp_path / "model.npz"))
    state = loaded.create_state()
    parts = [loaded.learn(state, X[rows], y[rows]) for rows in (slice(7), slice(7, None))]
    np.testing.assert_array_equal(np.vstack([part.probabilities for part in parts]), expected)


@pytest.mark.parametrize("limit", ["low", "high"])
def test_prototype_saturates_at_its_range(fixed, limit):
    model = build_adaptive(fixed, time_constant=2)
    low, high = model.prototype_range
    model = replace(
        model, offsets=np.full_like(model.offsets, 4 * (high if limit == "low" else low))
    )
    state = model.create_state()
    model.learn(state, np.zeros((200, 2)), ["b"] * 200)
    assert (state.accumulators[:, 1] >> 1 == (low if limit == "low" else high)).all()


def test_label_code_of_no_class_is_flagged_and_not_learned(fixed):
    model = build_adaptive(fixed)
    queries = model.encode(np.zeros((100, 2)))
    queries[:, -3:] = 3, 1, 1
    state = model.create_state()
    assert (model.step(state, queries)[:, -1] == Flag.OUT_OF_RANGE).all()
    np.testing.assert_array_equal(state.accumulators, model.create_state().accumulators)


def test_invalid_arguments_are_rejected(fixed, make_network):
    with pytest.raises(InputError, match="power of two"):
        build_adaptive(fixed, time_constant=100)
    with pytest.raises(InputError, match="no subclass statistics"):
        build_adaptive(replace(fixed, source=replace(fixed.source, subclasses=None)))
    table_gate = make_network(extras=["tables"])[0].gate
    with pytest.raises(InputError, match="lookup tables cannot adapt"):
        build_adaptive(replace(fixed, source=replace(fixed.source, gate=table_gate)))
    with pytest.raises(InputError, match="adapts with --monitor"):
        build_adaptive(quantize(*make_network(), bits=6))
    model = build_adaptive(fixed)
    with pytest.raises(InputError, match="2 rows of inputs but 1 values"):
        model.learn(model.create_state(), np.zeros((2, 2)), ["a"])
    with pytest.raises(InputError, match="'d'"):
        model.learn(model.create_state(), np.zeros((2, 2)), ["a", "d"])
