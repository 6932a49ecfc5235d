"""`kernel`, `lvq` and `fit_grid_points` have the properties that the paper proves."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import multivariate_normal, norm

from fractile.model import QuantileNetwork, quantize
from fractile.model.training.quantile.prototypes import fit_grid_points
from fractile.utils.errors import InputError

QUERIES = np.linspace(-0.7, 0.7, 15).repeat(21)[:, None]
TARGETS = np.tile(np.linspace(-2, 2, 21), 15)


def generate_line(row_count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, row_count)
    return x[:, None], x + rng.normal(0, 0.5, row_count)


@pytest.mark.parametrize("shift", [False, True])
def test_kernel_network_matches_paper_formula(shift):
    X, y = generate_line(60)
    r = 0.3
    network = QuantileNetwork("kernel", bandwidth=r, shift=shift).fit(X, y)
    gate, head = network.parameters_.gate, network.parameters_.head
    assert gate.neuron_count == gate.keep == 60
    assert gate.scale_inputs(X).std() == pytest.approx(1, abs=0.05)
    share = softmax(-((gate.scale_inputs(QUERIES) - gate.scale_inputs(X).T) ** 2) / r**2, axis=1)
    sigmoids = expit(((TARGETS[:, None] - y) / y.std() + shift * np.sqrt(r)) / r)
    assert network.cdf(QUERIES, TARGETS) == pytest.approx((share * sigmoids).sum(axis=1), abs=1e-9)
    assert not head.slopes.any()


def test_kernel_cdf_converges_with_more_rows():
    expected = norm.cdf(TARGETS, QUERIES[:, 0], 0.5)
    errors = [
        np.abs(
            QuantileNetwork("kernel").fit(*generate_line(row_count)).cdf(QUERIES, TARGETS)
            - expected
        ).mean()
        for row_count in (50, 500, 5000)
    ]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.012


def test_only_shifted_cdf_converges_at_a_jump():
    def compute_error(row_count, shift):
        """At y = 0, where the CDF of max(y, 0) jumps from 0 to about a half."""
        X, y = generate_line(row_count)
        network = QuantileNetwork("kernel", bandwidth=2 * row_count**-0.5, shift=shift)
        actual = network.fit(X, np.maximum(y, 0)).cdf(QUERIES, 0.0)
        return np.abs(actual - norm.cdf(0, QUERIES[:, 0], 0.5)).mean()

    errors = [compute_error(row_count, shift=True) for row_count in (100, 2000, 40_000)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.03
    assert compute_error(40_000, shift=False) == pytest.approx(0.25, abs=0.02)  # half of the jump


@pytest.mark.parametrize("method", ["lvq", "grid"])
def test_compressed_network_converges_to_kernel_network(method):
    def compute_cdf(method, neurons=None):
        network = QuantileNetwork(method, neurons, bandwidth=0.25).fit(*generate_line(3000))
        assert network.parameters_.gate.keep == (neurons or 3000)
        return network.cdf(QUERIES, TARGETS)

    full = compute_cdf("kernel")
    errors = [np.abs(compute_cdf(method, neurons) - full).mean() for neurons in (9, 64, 625)]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.008


def test_equal_weight_prototypes_overdisperse():
    X, y = generate_line(8000)

    def compute_upper_offset(equal_weights):
        network = QuantileNetwork("lvq", 128, equal_weights=equal_weights).fit(X, y)
        return np.mean(network.predict(QUERIES, [0.95]) - QUERIES) / 0.5

    assert compute_upper_offset(False) == pytest.approx(norm.ppf(0.95), abs=0.12)
    assert compute_upper_offset(True) > compute_upper_offset(False) + 0.15


def test_grid_points_are_marginal_and_conditional_quantiles():
    rng = np.random.default_rng(0)
    points = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 20_000)
    x, y = fit_grid_points(points, np.ones(len(points)), 4).T
    scores = norm.ppf([1 / 8, 3 / 8, 5 / 8, 7 / 8])
    assert x == pytest.approx(scores.repeat(4), abs=0.03)
    assert y == pytest.approx(0.6 * x + 0.8 * np.tile(scores, 4), abs=0.08)


def test_oversized_grid_is_rejected_with_its_neuron_count():
    X = np.random.default_rng(0).normal(size=(100, 16))
    with pytest.raises(InputError, match="131,072 neurons"):
        QuantileNetwork("grid").fit(X, X[:, 0])


@pytest.mark.parametrize("method", ["kernel", "lvq", "grid"])
def test_each_method_fits_and_quantizes(wave, method):
    X, y = wave.generate_rows(400)
    network = QuantileNetwork(method).fit(X, y)
    fixed = quantize(network, X, bits=12)
    assert fixed.keep == fixed.neuron_count == network.parameters_.gate.neuron_count
    assert wave.compute_loss_ratio(network.predict) < 1.6  # the inputs ignored: 2.9
    assert fixed.predict(X, [0.1, 0.9]) == pytest.approx(network.predict(X, [0.1, 0.9]), abs=0.05)


@pytest.mark.parametrize("method", ["kernel", "lvq", "tuned"])
def test_several_targets_have_joint_cdf(method):
    rng, covariance = np.random.default_rng(0), 0.25 * np.array([[1, 0.8], [0.8, 1]])
    X = rng.uniform(-1, 1, (4000, 1))
    y = X * [1, -1] + rng.multivariate_normal([0, 0], covariance, len(X))
    size = {"kernel": None, "lvq": 256, "tuned": 16}[method]
    network = QuantileNetwork(method, size, effort=0.3).fit(X, y)
    offsets = rng.normal(0, 0.4, (len(QUERIES), 2))
    expected = multivariate_normal([0, 0], covariance).cdf(offsets)
    independent = norm.cdf(offsets, 0, 0.5).prod(axis=1)
    error = np.abs(network.cdf(QUERIES, QUERIES * [1, -1] + offsets) - expected).mean()
    assert error < np.abs(independent - expected).mean() / 2
    noise = network.sample(X, random_state=0) - X * [1, -1]
    assert np.corrcoef(noise.T)[0, 1] == pytest.approx(0.8, abs=0.25)
    with pytest.raises(InputError, match="one column"):
        network.predict(X)
