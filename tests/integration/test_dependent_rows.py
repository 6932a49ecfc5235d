"""Intervals hold on later rows when the training rows depend on each other."""

import numpy as np
import pytest
from scipy.signal import lfilter

from fractile.model import QuantileNetwork, quantize
from fractile.model.training.data.dataset import build_dataset
from fractile.utils.errors import InputError


def generate_autoregression(rng, shape, coefficient):
    noise = rng.normal(size=(shape[0] + 1000, *shape[1:]))
    return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], noise, axis=0)[1000:]


def generate_slow_log(rng, row_count):
    X = generate_autoregression(rng, (row_count, 3), 0.98)
    drift = generate_autoregression(rng, (row_count,), 0.97)
    return X, np.sin(X[:, 0]) + 0.5 * X[:, 1] + 0.4 * drift + rng.normal(0, 0.05, row_count)


def generate_repeated_readings(rng, row_count):
    X = rng.random((row_count // 10, 3))
    means = 3 * X[:, 0] + np.sin(4 * X[:, 1]) + rng.normal(0, 0.3, len(X))
    return X.repeat(10, axis=0), means.repeat(10) + rng.normal(0, 0.01, row_count)


def generate_shuffled_noisy_readings(rng, row_count):
    X, y = generate_repeated_readings(rng, row_count)
    order = rng.permutation(row_count)
    return (X + rng.normal(0, 0.003, X.shape))[order], y[order]


def generate_sorted_sweep(rng, row_count):
    X = np.column_stack([np.linspace(0, 1, row_count), rng.random(row_count)])
    return X, np.sin(9 * X[:, 0]) + 0.1 * X[:, 1] + rng.normal(0, 0.01, row_count)


def generate_replicated_grid(rng, row_count):
    X = np.indices((row_count // 100, 20)).reshape(2, -1).T.repeat(5, axis=0).astype(float)
    return X, np.sin(X[:, 0] * X[:, 1]) + rng.normal(0, 0.01, row_count)


def generate_independent_rows(rng, row_count):
    X = rng.normal(size=(row_count, 2)).round(1)
    return X, np.sin(3 * X[:, 0]) + rng.normal(0, 0.1, row_count)


def generate_rows_sorted_by_target(rng, row_count):
    X, y = generate_independent_rows(rng, row_count)
    return X[np.argsort(y)], np.sort(y)


@pytest.mark.parametrize(
    ("generate", "expected_kind"),
    [
        (generate_slow_log, "serial"),
        (generate_repeated_readings, "grouped"),
        (generate_shuffled_noisy_readings, "grouped"),
        (generate_sorted_sweep, "independent"),
        (generate_replicated_grid, "independent"),
        (generate_independent_rows, "independent"),
        (generate_rows_sorted_by_target, "independent"),
    ],
)
def test_dependence_is_detected_unless_declared_absent(generate, expected_kind):
    for seed in range(3):
        X, y = generate(np.random.default_rng(seed), 1500)
        assert build_dataset(X, y, ordered=None).dependence.kind == expected_kind
        assert build_dataset(X, y, ordered=False).dependence.kind == "independent"


@pytest.mark.slow
@pytest.mark.parametrize("generate", [generate_slow_log, generate_repeated_readings])
def test_interval_covers_later_rows_as_reported(generate):
    X, y = generate(np.random.default_rng(0), 12_000)
    network = QuantileNetwork(effort=0.5, novelty=False).fit(X[:2000], y[:2000])
    assert "--no-ordered" in str(network.summary_)
    for model in (network, quantize(network, X[:2000], bits=12)):
        low, high = model.predict(X[2000:], [0.05, 0.95]).T
        covered = np.mean((low <= y[2000:]) & (y[2000:] <= high))
        assert 0.8 <= covered <= 0.98
        assert network.summary_.coverage_90 == pytest.approx(covered, abs=0.1)


def test_declared_groups_are_never_split():
    X, y = generate_independent_rows(np.random.default_rng(0), 300)
    labels = np.array([f"unit {index % 12}" for index in range(300)])
    rows = build_dataset(X, y, groups=labels)
    fold_labels = [set(labels[rows.source_indices[fold]]) for fold in rows.make_folds()]
    assert sorted(map(len, fold_labels)) == [2, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("ordered", "groups", "cause"),
    [(None, [1, 2], "shape"), (None, [7, 7, 7], "at least 2"), (True, [1, 2, 3], "exclude")],
)
def test_invalid_groups_are_rejected(ordered, groups, cause):
    with pytest.raises(InputError, match=cause):
        QuantileNetwork(ordered=ordered).fit([[0], [1], [2]], [0, 1, 2], groups=groups)
