"""Quantiles, CDF, density, samples and decisions all describe one distribution, for any network."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid

from fractile.model import QuantileNetwork
from fractile.model.floating.mixture import Mixture
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.metrics import LEVELS
from fractile.utils.errors import InputError

GATE_PARTS = ("curves", "categories", "mix", "squares", "tree")


def draw_network_arguments(*head_parts):
    """Return a strategy for the arguments of the `network` fixture."""
    return st.fixed_dictionaries(
        {
            "seed": st.integers(0, 1000),
            "inputs": st.integers(1, 4),
            "neurons": st.integers(4, 20),
            "keep": st.integers(1, 4),
            "extras": st.sets(st.sampled_from(GATE_PARTS + head_parts)),
        }
    )


@given(draw_network_arguments("flat", "unwarp", "level", "lattice"), st.sampled_from([1, 1e9]))
def test_quantiles_and_cdfs_are_monotonic(make_network, arguments, distance):
    parameters, X, y = make_network(**arguments)
    model, X = FloatModel(parameters), X[:20]
    X[:, 1:] *= distance
    adjacent_levels = 0.3 + np.arange(5) * 1e-16
    levels = np.sort([1e-300, 1e-12, *np.linspace(0.01, 0.99, 99), *adjacent_levels, 1 - 1e-16])
    quantiles = model.predict(X, levels)
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
    thresholds = np.concatenate([[-1e300], np.linspace(y.min(), y.max(), 50), [1e300]])
    cdf = model.cdf(X.repeat(len(thresholds), axis=0), np.tile(thresholds, len(X))).reshape(
        len(X), -1
    )
    assert (np.diff(cdf) >= -1e-15).all()
    assert cdf[:, [0, -1]] == pytest.approx(np.tile([0, 1], (len(X), 1)), abs=1e-12)


@given(draw_network_arguments("flat", "unwarp", "level", "lattice"), st.floats(0.001, 0.999))
def test_quantile_is_the_smallest_value_whose_cdf_reaches_its_level(make_network, arguments, p):
    parameters, X, _ = make_network(**arguments)
    model = FloatModel(parameters)
    quantile = model.predict(X, [p])[:, 0]
    assert (model.cdf(X, quantile + 1e-8) >= p - 1e-9).all()
    assert (model.cdf(X, quantile - 1e-5) <= p + 1e-9).all()


@settings(max_examples=40)
@given(draw_network_arguments("flat", "unwarp", "level"))
def test_the_density_integrates_to_the_cdf(make_network, arguments):
    parameters, X, _ = make_network(**arguments)
    model = FloatModel(parameters)
    y = np.linspace(-2.99, 3, 6000)  # above the point mass that `unwarp` has at −3
    rows = X[:1].repeat(len(y), axis=0)
    cdf = model.cdf(rows, y)
    assert cumulative_trapezoid(model.pdf(rows, y), y) == pytest.approx(cdf[1:] - cdf[0], abs=0.01)


def test_on_a_lattice_the_density_is_each_steps_probability(make_network):
    parameters, X, _ = make_network(extras=["lattice", "level"])
    model, y = FloatModel(parameters), np.arange(-80, 80) / 4
    rows = X[:1].repeat(len(y), axis=0)
    assert np.cumsum(model.pdf(rows, y) / 4) == pytest.approx(model.cdf(rows, y), abs=1e-9)


@pytest.mark.parametrize("extras", [[], ["unwarp"], ["level"], ["unwarp", "level", "lattice"]])
def test_samples_follow_the_cdf_and_the_seed(make_network, extras):
    parameters, X, _ = make_network(extras=extras)
    model, rows = FloatModel(parameters), X[:1].repeat(20_000, axis=0)
    samples = model.sample(rows, random_state=1)
    thresholds = np.quantile(samples, LEVELS, method="nearest")
    empirical_cdf = (samples[:, None] <= thresholds).mean(axis=0)
    assert empirical_cdf == pytest.approx(model.cdf(rows[: len(thresholds)], thresholds), abs=0.012)
    assert np.array_equal(samples, model.sample(rows, random_state=1))
    assert not np.array_equal(samples, model.sample(rows, random_state=2))


def test_decide_minimizes_the_expected_cost(make_network):
    parameters, X, _ = make_network(extras=["level"])
    model = FloatModel(parameters)
    y = model.sample(X[:1].repeat(50_000, axis=0), random_state=0)
    estimates = model.decide(X[:1], under=9, over=2) + np.linspace(-0.5, 0.5, 11)
    error = y[:, None] - estimates
    assert np.maximum(9 * error, -2 * error).mean(axis=0).argmin() == 5
    with pytest.raises(InputError, match="positive"):
        model.decide(X, under=0)


def test_quantiles_invert_the_cdf_of_distant_components_with_unequal_widths():
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.full(6, 0.3), 500)
    location, width = rng.normal(0, 100, (500, 6, 1)), 10 ** rng.uniform(-5, 2, (500, 6, 1))
    mixture, levels = Mixture(weights, location, width), np.array([1e-6, *LEVELS, 1 - 1e-6])
    for p, quantile in zip(levels, mixture.compute_quantiles(levels[None]).T, strict=True):
        assert mixture.cdf(quantile[:, None]) == pytest.approx(p, abs=1e-7)


def test_quantiles_follow_the_order_of_the_levels(make_network):
    parameters, X, _ = make_network()
    model = FloatModel(parameters)
    assert np.array_equal(model.predict(X, [0.9, 0.1]), model.predict(X, [0.1, 0.9])[:, ::-1])
    assert np.array_equal(model.predict(X), model.predict(X, [0.5])[:, 0])
    for level in (0, 1, np.nan):
        with pytest.raises(InputError, match="between 0 and 1"):
            model.predict(X, [level])


@pytest.mark.slow
def test_kernel_model_memory_does_not_grow_as_rows_times_neurons():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (40_000, 2))
    y = np.sin(2 * X[:500, 0]) + X[:500, 1] / 2 + rng.normal(0, 0.3, 500)
    network = QuantileNetwork("kernel").fit(X[:500], y)
    peaks = []
    for rows in (X[:10], X[:10_000], X):
        tracemalloc.start()
        network.predict(rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 30_000 * 500 * 8 / 10
