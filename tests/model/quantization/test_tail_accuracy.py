"""Fixed point reproduces the tail quantiles of the float model."""

import logging
from dataclasses import replace

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.parameters import Column, Curve, Flag, Gate, Parameters, QuantileHead
from fractile.model.training_statistics import attach_training_statistics

BULK_AND_SPIKES = Curve(np.array([-1.0, 2, 3, 6]), np.array([0.7, 1.5, 185, 215]))
ZERO_OR_POSITIVE = Curve(np.array([-1.0, 2, 6]), np.array([0.0, 0, 16]))


def make_mixture(bias, weights, locations, widths, row_count, **head_options):
    """Return a network of one input whose neurons are all selected, and its training rows."""
    count = len(bias)
    gate = Gate(
        columns=(Column("x", -1.5, 1.5),),
        matrix=np.eye(1),
        offset=np.zeros(1),
        bias=np.array(bias, dtype=float),
        weights=np.array(weights, dtype=float)[:, None],
        curvature=np.zeros((count, 1)),
        keep=count,
    )
    locations, widths = np.array([locations, widths], dtype=float)[:, :, None]
    head = QuantileHead(locations, np.zeros((count, 1, 1)), widths, **head_options)
    parameters = Parameters(gate, head, ("y",))
    X = np.random.default_rng(0).uniform(-1, 1, (row_count, 1))
    y = FloatModel(parameters).sample(X, random_state=0)
    return attach_training_statistics(parameters, X, y, row_count), X, y


def compute_exceedance(parameters, X, thresholds):
    """Return the float model's probability that each row exceeds its threshold."""
    return 1 - FloatModel(parameters).cdf(X, thresholds)


@pytest.mark.parametrize("unwarp", [BULK_AND_SPIKES, ZERO_OR_POSITIVE], ids=["spikes", "zeros"])
@pytest.mark.parametrize("rare_weight", [0.003, 0.012])
def test_rare_large_targets_keep_their_exceedance_rate(unwarp, rare_weight):
    parameters, X, _ = make_mixture(
        [0, np.log(rare_weight)], [0, 0.3], [0, 4], [0.1, 0.3], 20_000, unwarp=unwarp
    )
    model = quantize(parameters, X)
    values, flags = model.answer(X, [0.999])
    assert not flags.any()
    assert compute_exceedance(parameters, X, values[:, 0]).mean() == pytest.approx(0.001, rel=0.25)


def test_wide_component_of_low_weight_survives_in_almost_every_row():
    parameters, X, _ = make_mixture([0, -8], [0, 4], [0, 0], [1, 12], 8000)
    values, flags = quantize(parameters, X).answer(X, [0.999])
    rate_factor = compute_exceedance(parameters, X, values[:, 0]) / 0.001
    assert not flags.any()
    assert np.mean((rate_factor > 1.75) | (rate_factor < 1 / 1.75)) < 0.002


def test_rare_rows_with_distant_targets_keep_their_accuracy():
    parameters, X, _ = make_mixture([0, -1998], [0, 2000], [0, 300], [1, 0.02], 40_000)
    rare_rows = X[X[:, 0] > 0.9995]
    values = quantize(parameters, X).predict(rare_rows, [0.99])
    expected = FloatModel(parameters).predict(rare_rows, [0.99])
    assert len(rare_rows) >= 5
    assert values == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("neuron_count", [1, 2])
def test_conservative_calibration_of_an_unsupported_level_survives(neuron_count):
    calibration = Curve(
        np.array([0, 1e-4, 1e-3, 0.999, 0.9999, 1]),
        np.array([0, 1e-5, 5e-4, 1 - 5e-4, 1 - 1e-5, 1]),
    )
    zeros, ones = [0] * neuron_count, [1] * neuron_count
    parameters, X, _ = make_mixture(zeros, zeros, zeros, ones, 500, calibration=calibration)
    lower, upper = quantize(parameters, X).predict(X, [1e-4, 0.9999]).T
    assert compute_exceedance(parameters, X, upper).mean() < 1.15e-4
    assert FloatModel(parameters).cdf(X, lower).mean() < 1.15e-4


def test_comparison_reports_tail_errors_that_the_loss_hides(caplog):
    parameters, X, y = make_mixture(
        [0, np.log(0.003)], [0, 0], [0, 4], [0.1, 0.3], 20_000, unwarp=BULK_AND_SPIKES
    )
    with caplog.at_level(logging.INFO, "fractile"):
        coarse = quantize(parameters, X, y, bits={"weights": 4})
    comparison = coarse.compare(X, y)
    assert comparison.fixed_loss == pytest.approx(comparison.float_loss, rel=0.01)
    assert comparison.tails.max_error > 150
    assert "100.0% of rows outside the tolerance" in caplog.text
    assert quantize(parameters, X).compare(X).tails.violating_fraction < 0.01


def test_model_without_statistics_keeps_rare_targets_too():
    parameters, X, _ = make_mixture(
        [0, np.log(0.012)], [0, 0], [0, 4], [0.1, 0.3], 20_000, unwarp=ZERO_OR_POSITIVE
    )
    values, flags = quantize(replace(parameters, statistics=None), X).answer(X, [0.999])
    assert not (flags & Flag.SATURATED).any()
    assert compute_exceedance(parameters, X, values[:, 0]).mean() == pytest.approx(0.001, rel=0.25)


@pytest.mark.parametrize("rare_weight", [0.017, 0.02, 0.023])
def test_mostly_zero_target_keeps_its_rate_at_the_level_099(rare_weight):
    parameters, X, _ = make_mixture(
        [0, np.log(rare_weight)], [0, 0.1], [0, 2.8], [0.1, 0.3], 20_000, unwarp=ZERO_OR_POSITIVE
    )
    values = quantize(parameters, X).predict(X, [0.99])
    relative_error = compute_exceedance(parameters, X, values[:, 0]) / 0.01 - 1
    assert abs(relative_error.mean()) < 0.05
    assert np.sqrt(np.mean(relative_error**2)) < 0.13
