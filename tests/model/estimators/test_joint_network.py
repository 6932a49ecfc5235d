"""JNDDE: its densities, its samples and its gradient."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import norm

from fractile.model import JNDDE, quantize
from fractile.model.training.classification.joint import compute_log_likelihood
from fractile.utils.errors import InputError

CENTERS = np.array([[-1.0, 90], [1, 110], [-1, 110], [1, 90]])
STANDARD_DEVIATIONS = np.array([0.4, 4])


def make_blobs(row_count, seed=0):
    rng = np.random.default_rng(seed)
    blob = rng.choice(4, row_count, p=[0.15, 0.15, 0.35, 0.35])
    return rng.normal(CENTERS[blob], STANDARD_DEVIATIONS), np.where(blob < 2, "same", "other")


@pytest.fixture(scope="module", params=[(2, 1), ([3, 2], 4)], ids=str)
def fitted_model(request):
    return JNDDE(*request.param).fit(*make_blobs(2000))


def test_each_density_integrates_to_one(fitted_model):
    grid = np.stack(np.meshgrid(np.arange(-5, 5, 0.04), np.arange(50, 150, 0.4)), -1)
    mass = fitted_model.class_density(grid.reshape(-1, 2)).sum(axis=0) * 0.04 * 0.4
    assert mass == pytest.approx([1, 1], abs=1e-4)


def test_bayes_rule_recovers_network_outputs(fitted_model):
    X, _ = make_blobs(200, 1)
    joint = fitted_model.class_density(X) * fitted_model.class_prior_
    np.testing.assert_allclose(
        joint / joint.sum(1, keepdims=True), fitted_model.predict_proba(X), 1e-8
    )
    np.testing.assert_allclose(np.log(joint.sum(axis=1)), fitted_model.score_samples(X))


def test_density_is_close_to_true_density(fitted_model):
    X, _ = make_blobs(4000, 1)
    true_density = norm.pdf(X[:, None], CENTERS, STANDARD_DEVIATIONS).prod(axis=2) @ [
        0.15,
        0.15,
        0.35,
        0.35,
    ]
    assert abs(np.mean(np.log(true_density) - fitted_model.score_samples(X))) < 0.02


def test_samples_follow_the_densities(fitted_model):
    X, labels = fitted_model.sample(20_000, random_state=0)
    assert np.mean(labels == "same") == pytest.approx(0.3, abs=0.03)
    assert X.std(axis=0) == pytest.approx(make_blobs(20_000)[0].std(axis=0), rel=0.04)
    X, labels = fitted_model.sample(2000, "same", random_state=0)
    assert set(labels) == {"same"}
    assert np.corrcoef(X.T)[0, 1] == pytest.approx(1 / 1.16, abs=0.03)


def test_more_components_fit_heavy_tails_with_same_network_size():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    X = (rng.standard_t(4, 4000) + 0.2 * y)[:, None]
    one, three = (JNDDE(1, count).fit(X[:2000], y[:2000]) for count in (1, 3))
    assert three.parameters_.gate.neuron_count == 2
    assert three.score_samples(X[2000:]).mean() > one.score_samples(X[2000:]).mean() + 0.03


def test_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    z = np.column_stack([np.ones(20), rng.normal(size=(20, 3))])
    arguments = np.array([0, 1, 2, 0, 1]), z, rng.integers(3, size=20), rng.uniform(1, 2, 20)

    def evaluate_likelihood(vector):
        return compute_log_likelihood(
            vector[:20].reshape(5, 4), vector[20:].reshape(3, 5), *arguments
        )

    vector = rng.normal(0, 0.5, 35)
    exact = np.concatenate([part.ravel() for part in evaluate_likelihood(vector)[1:]])
    np.testing.assert_allclose(
        exact, approx_fprime(vector, lambda x: evaluate_likelihood(x)[0]), atol=2e-4
    )


def test_partial_fit_tracks_drift():
    X, y = make_blobs(9000)
    X += np.linspace(0, 2, len(X))[:, None] * [1, 5]
    model = JNDDE(2, 2).fit(X[:500], y[:500])
    assert model.score(X[-500:], y[-500:]) < 0.75
    model.partial_fit(X[500:-500], y[500:-500])
    assert model.score(X[-500:], y[-500:]) > 0.95
    assert model.score_samples(X[-500:]).mean() > -4.9  # the true density gives -4.6


def test_network_can_be_quantized(fitted_model):
    X, _ = make_blobs(300, 2)
    fixed = quantize(fitted_model, X, tolerance=9e-5)
    np.testing.assert_allclose(fixed.predict_proba(X), fitted_model.predict_proba(X), atol=0.02)


def test_categories_are_refused():
    with pytest.raises(InputError, match="'gear' holds categories"):
        JNDDE().fit({"gear": ["lo", "hi"] * 5}, [0, 1] * 5)
