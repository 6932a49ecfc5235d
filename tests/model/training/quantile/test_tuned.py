"""The `tuned` method, against distributions that are known."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from fractile.model import QuantileNetwork, quantize
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.metrics import LEVELS, compute_coverage, compute_pinball_loss
from fractile.model.parameters import Flag
from fractile.model.training.quantile.retraining import retrain_network

pytestmark = pytest.mark.slow


def test_default_fit_is_sharp_calibrated_and_small(wave, default_estimator):
    X, y = wave.generate_rows(100_000, seed=1)
    assert default_estimator.parameters_.gate.neuron_count <= 64
    assert default_estimator.parameters_.gate.keep <= 4
    fixed = quantize(default_estimator, X[:20_000])
    assert wave.compute_loss_ratio(default_estimator.predict) < 1.05
    assert default_estimator.summary_.estimated_luts < 4000
    assert wave.compute_loss_ratio(fixed.predict) < 1.01 * wave.compute_loss_ratio(
        default_estimator.predict
    )
    for model in (default_estimator, fixed):
        quantiles = model.predict(X[:20_000], LEVELS)
        for share in (0.5, 0.9):
            assert compute_coverage(y[:20_000], quantiles, share) == pytest.approx(share, abs=0.02)
        tails = np.array([0.001, 0.01, 0.99, 0.999])
        below = wave.get_distribution(X).cdf(model.predict(X, tails)).mean(axis=0)
        ratio = np.minimum(below, 1 - below) / np.minimum(tails, 1 - tails)
        # Only 20 of the training rows lie beyond each outer level, give or take 9.
        assert (np.abs(np.log(ratio)) < np.log(1.5)).all()
        assert (np.diff(model.predict(X[:2000], np.arange(1, 100) / 100)) >= 0).all()


def test_four_kept_neurons_come_within_two_percent_of_the_true_quantiles(wave):
    network = QuantileNetwork(keep=4, novelty=False).fit(*wave.generate_rows(20_000))
    assert wave.compute_loss_ratio(network.predict) < 1.02


def test_summary_estimates_test_loss_and_coverage(wave, default_estimator):
    summary, (X, y) = default_estimator.summary_, wave.generate_rows(20_000, seed=1)
    assert summary.loss == pytest.approx(
        compute_pinball_loss(y, default_estimator.predict(X, LEVELS)), rel=0.05
    )
    assert summary.unconditional_loss == pytest.approx(
        compute_pinball_loss(y, np.quantile(y, LEVELS)), rel=0.05
    )
    assert 1.5 * summary.loss < summary.linear_loss < summary.unconditional_loss
    assert (summary.coverage_50, summary.coverage_90) == pytest.approx((0.5, 0.9), abs=0.03)
    assert summary.unsupported == (0.9999,)
    assert "from 0.9999 up and from 0.0001 down" in str(summary)


def compute_bimodal_quantiles(x, p):
    return x + 0.3 * stats.norm.ppf(2 * p % 1 + 1e-9) + 4 * (p >= 0.5)


def compute_count_quantiles(x, p):
    zeros = expit(-2 * x)
    return stats.poisson.ppf(np.clip((p - zeros) / (1 - zeros), 1e-12, 1), np.exp(1 + x))


QUANTILE_FUNCTIONS = {
    "heavy tails": lambda x, p: np.sin(3 * x) + 0.3 * stats.t.ppf(p, 2),
    "counts with many zeros": compute_count_quantiles,
    "ratings": lambda x, p: np.clip(np.round(3 + 2 * x + 0.5 * stats.norm.ppf(p)), 1, 5),
    "bimodal": compute_bimodal_quantiles,
    "rain": lambda x, p: np.maximum(x + stats.norm.ppf(p), 0) ** 2,
    "skewed": lambda x, p: np.exp(3 * x + 0.5 * stats.norm.ppf(p)),
}


@pytest.mark.parametrize("kind", QUANTILE_FUNCTIONS)
def test_defaults_fit_each_kind_of_target(kind):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (16_000, 2))
    y = QUANTILE_FUNCTIONS[kind](X[:, 0], rng.random(len(X)))
    best = compute_pinball_loss(y[6000:], QUANTILE_FUNCTIONS[kind](X[6000:, :1], LEVELS))
    X[:, 0] = np.exp(2 * X[:, 0])
    network = QuantileNetwork(effort=0.25, novelty=False).fit(X[:6000], y[:6000])
    for model in (network, quantize(network, X[:6000], bits=12)):
        quantiles = model.predict(X[6000:], LEVELS)
        assert compute_pinball_loss(y[6000:], quantiles) < 1.05 * best
        for share in (0.5, 0.9):
            assert compute_coverage(y[6000:], quantiles, share) == pytest.approx(share, abs=0.025)
        if kind in ("counts with many zeros", "ratings"):
            assert np.array_equal(quantiles, quantiles.round())
        if kind in ("counts with many zeros", "ratings", "rain"):
            assert model.predict(X[:500], [0.001]).min() == pytest.approx(y.min(), abs=1e-9)


def test_hundred_rows_do_not_overfit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5100, 3))
    mean = X @ [1, -2, 0.5]
    y = mean + rng.normal(size=len(X))
    network = QuantileNetwork(effort=0.5).fit(X[:100], y[:100])
    quantiles = network.predict(X[100:], LEVELS)
    best = compute_pinball_loss(y[100:], mean[100:, None] + stats.norm.ppf(LEVELS))
    assert compute_pinball_loss(y[100:], quantiles) < 1.12 * best
    assert compute_coverage(y[100:], quantiles, 0.9) == pytest.approx(0.9, abs=0.06)


def test_uninformative_inputs_are_dropped(make_small_estimator, wave):
    X, y = wave.generate_rows(1000)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(1000, 18))])
    used = make_small_estimator(effort=0.3).fit(X, y).parameters_.gate.matrix.any(axis=0)
    assert used[:2].all()
    assert used.sum() <= 5


def test_novelty_flags_stuck_sensor_and_few_ordinary_rows(make_small_estimator):
    rng = np.random.default_rng(0)
    state = rng.normal(size=(68_000, 2))
    X = np.column_stack([state, state @ [1, 0.5] + rng.normal(0, 0.05, len(state))])
    y = X[:, 0] + X[:, 2] + rng.normal(size=len(X))
    network = make_small_estimator().fit(X[:8000], y[:8000])
    stuck = X[8000:12_000] * [1, 1, 0]
    for model in (network, quantize(network, X[:8000], bits=12)):
        assert 0.0003 < np.mean(model.flags(X[8000:]) & Flag.NOVEL > 0) < 0.003
        assert np.mean(model.flags(stuck) == Flag.NOVEL) > 0.75
    assert (
        make_small_estimator(novelty=False).fit(X[:500], y[:500]).parameters_.gate.novelty is None
    )


def test_series_loss_is_measured_on_last_block(make_small_estimator):
    rng = np.random.default_rng(0)
    X = rng.random((500, 1))
    y = X[:, 0] + rng.normal(0, 0.1, 500) + (np.arange(500) >= 400)
    ordered, shuffled = (
        make_small_estimator(ordered=flag).fit(X, y).summary_ for flag in (True, False)
    )
    assert ordered.held_out == 100
    assert ordered.loss > 2 * shuffled.loss


def test_tree_gate_is_calibrated(wave):
    network = QuantileNetwork(gate="tree").fit(*wave.generate_rows(5000))
    gate, (X, y) = network.parameters_.gate, wave.generate_rows(10_000, seed=1)
    assert (gate.neuron_count, gate.keep, gate.weights.any()) == (256, 1, False)
    assert wave.compute_loss_ratio(network.predict) < 1.15
    assert compute_coverage(y, network.predict(X, LEVELS), 0.9) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("options", [{"curves": True}, {"gate": "tree", "n_neurons": 64}], ids=str)
@pytest.mark.parametrize("bounded", [False, True])
def test_retraining_keeps_shape_and_fits_new_rows(make_small_estimator, wave, options, bounded):
    def transform_target(y):
        return np.maximum(np.round(4 * y), 0) if bounded else y

    (X, y), (new_X, new_y), (test_X, test_y) = (wave.generate_rows(4000, seed) for seed in range(3))
    old = make_small_estimator(**options).fit(X, transform_target(y)).parameters_
    new, summary = retrain_network(old, new_X, transform_target(-new_y))
    assert new.gate.columns == old.gate.columns
    assert np.array_equal(new.gate.matrix, old.gate.matrix)
    assert (new.gate.neuron_count, new.gate.keep) == (old.gate.neuron_count, old.gate.keep)
    assert (new.gate.tree is None) == (old.gate.tree is None)
    assert (new.head.unwarp, new.head.step) == (old.head.unwarp, old.head.step)
    assert np.array_equal(new.gate.novelty.projections, old.gate.novelty.projections)
    assert len(new.gate.novelty.low) <= len(old.gate.novelty.low)
    loss = compute_pinball_loss(transform_target(-test_y), FloatModel(new).predict(test_X, LEVELS))
    assert loss < 1.2 * compute_pinball_loss(
        transform_target(test_y), FloatModel(old).predict(test_X, LEVELS)
    )
    assert summary.loss == pytest.approx(loss, rel=0.1)
