"""Rare large targets keep their tails through `fit` and `quantize`."""

import numpy as np
import pytest

from fractile.model import QuantileNetwork, quantize
from fractile.model.metrics import LEVELS, compute_pinball_loss

pytestmark = pytest.mark.slow


def generate_spikes(rng, row_count):
    X = rng.random((row_count, 1))
    usual = 1 + 0.5 * X[:, 0] + rng.normal(0, 0.1, row_count)
    return X, np.where(rng.random(row_count) < 0.03, rng.normal(200, 5, row_count), usual)


def generate_dropouts(rng, row_count):
    X, y = generate_spikes(rng, row_count)
    return X, -y


def generate_mostly_zeros(rng, row_count):
    return rng.random((row_count, 1)), (rng.random(row_count) < 0.02) * rng.gamma(2, 2, row_count)


def fit_float_and_fixed(X, y, **options):
    network = QuantileNetwork(effort=0.4, novelty=False, **options).fit(X, y)
    return network, quantize(network, X)


@pytest.mark.parametrize(
    ("generate", "level"),
    [(generate_spikes, 0.99), (generate_dropouts, 0.01), (generate_mostly_zeros, 0.99)],
)
def test_tail_level_is_exceeded_at_its_rate(generate, level):
    rng = np.random.default_rng(0)
    models = fit_float_and_fixed(*generate(rng, 4000))
    X, y = generate(rng, 50_000)
    for model in models:
        limits = model.predict(X, [level])[:, 0]
        exceedance = np.mean(y > limits if level > 0.5 else y < limits)
        assert 0.01 / 1.5 < exceedance < 0.01 * 1.5
        true_limit = np.quantile(y, level)
        assert np.median(limits) == pytest.approx(true_limit, abs=0.2 * abs(true_limit))


def test_reported_loss_includes_the_spikes():
    X, y = generate_spikes(np.random.default_rng(0), 2000)
    network = QuantileNetwork(n_neurons=4, effort=0.2).fit(X, y)
    assert network.summary_.loss == pytest.approx(
        compute_pinball_loss(y, network.predict(X, LEVELS)), rel=0.05
    )


@pytest.mark.parametrize("mode_row_count", [6, 20])
def test_rare_mode_that_an_input_selects_is_predicted(mode_row_count):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(600), rng.permutation(600) < mode_row_count])
    y = 5 + X @ [1, 100] + rng.normal(0, 0.15, 600)
    for model in fit_float_and_fixed(X, y):
        assert model.predict([[0.5, 0], [0.5, 1]]) == pytest.approx([5.5, 105.5], abs=0.5)


def test_stray_value_beside_spikes_is_dropped_and_reported():
    X, y = generate_spikes(np.random.default_rng(0), 2000)
    y[0] = 1e12
    network, fixed = fit_float_and_fixed(X, y)
    assert "1 stray target value" in str(network.summary_)
    for model in (network, fixed):
        median, limit = model.predict([[0.5]], [0.5, 0.99])[0]
        assert median == pytest.approx(1.25, abs=0.03)
        assert limit == pytest.approx(202, abs=5)


def test_level_beyond_the_training_rows_errs_to_the_safe_side():
    rng = np.random.default_rng(0)
    X = rng.random((400_000, 1))
    y = X[:, 0] + rng.lognormal(0, 0.5, len(X))
    exceedances = []
    for start in range(0, 2000, 500):
        rows = slice(start, start + 500)
        network = QuantileNetwork(n_neurons=4, effort=0.2, novelty=False).fit(X[rows], y[rows])
        exceedances.append(np.mean(y > network.predict(X, [0.9999])[:, 0]))
    assert np.mean(exceedances) < 1e-4


def test_spikes_within_the_targets_range_are_kept():
    rng = np.random.default_rng(0)
    X = rng.random((52_500, 2))
    y = 2 * X[:, 0] + rng.normal(0, 0.1, len(X)) + 2 * (rng.random(len(X)) < 0.03)
    for model in fit_float_and_fixed(X[:2500], y[:2500]):
        exceedance = np.mean(y[2500:] > model.predict(X[2500:], [0.99])[:, 0])
        assert 0.01 / 1.5 < exceedance < 0.01 * 1.5


def test_rare_counts_among_zeros_are_kept():
    rng = np.random.default_rng(0)
    X = rng.random((54_000, 1))
    y = (rng.random(len(X)) < 0.025) * rng.poisson(20, len(X))
    for model in fit_float_and_fixed(X[:4000], y[:4000]):
        exceedance = np.mean(y[4000:] > model.predict(X[4000:], [0.99])[:, 0])
        assert 0.01 / 1.5 < exceedance < 0.01 * 1.5
