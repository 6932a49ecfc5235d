"""The calibration curve, for networks whose errors are known."""

import numpy as np
import pytest
from scipy import stats

from fractile.model import quantize
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.parameters import Curve, Gate, Parameters, QuantileHead
from fractile.model.training.data.dataset import build_dataset
from fractile.model.training.quantile.calibration import Evaluation, fit_calibration
from fractile.model.training.quantile.target import TargetTransform

IDENTITY = TargetTransform(Curve(np.array([0.0, 1.0]), np.array([0.0, 1.0])), -np.inf, np.inf)
TAIL_LEVELS = np.array([0.001, 0.01, 0.99, 0.999])
RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (100_000, 1))
DATASET = build_dataset(X, 3 * X[:, 0] + RNG.normal(size=len(X)))


def make_linear_network(*widths):
    """y = 3x, plus an equal mixture of logistic noises of these widths."""
    zeros = np.zeros((len(widths), 1))
    gate = Gate(DATASET.columns, np.eye(1), np.zeros(1), zeros[:, 0], zeros, zeros, len(widths))
    return Parameters(gate, QuantileHead(zeros, zeros[:, None] + 3, np.c_[list(widths)]), ("y",))


def calibrate_in_sample(network, rows):
    in_sample = Evaluation(IDENTITY, [(network, rows)])
    return fit_calibration(Evaluation(IDENTITY, []), in_sample, 1).apply(network)


def compute_exceedance_ratios(model):
    """Return each tail level's true exceedance ÷ its nominal one."""
    below = stats.norm.cdf(model.predict(X[:5000], TAIL_LEVELS) - 3 * X[:5000]).mean(axis=0)
    return np.minimum(below, 1 - below) / np.minimum(TAIL_LEVELS, 1 - TAIL_LEVELS)


def test_in_sample_rows_correct_tails_that_folds_do_not_share():
    final, fold = make_linear_network(0.55, 0.55), make_linear_network(0.4, 0.7)

    def calibrate_tails(in_sample, in_sample_weight):
        held_out = Evaluation(IDENTITY, [(fold, DATASET)])
        calibration = fit_calibration(held_out, Evaluation(IDENTITY, in_sample), in_sample_weight)
        return compute_exceedance_ratios(FloatModel(calibration.apply(final)))

    assert (calibrate_tails([], 0)[[0, -1]] > 1.5).all()
    for in_sample_weight in (0, 0.5, 1):
        assert calibrate_tails([(final, DATASET)], in_sample_weight) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("width", [0.5, 0.55, 0.6])
def test_quantization_does_not_bias_alarm_levels(width):
    network = calibrate_in_sample(make_linear_network(width, width), DATASET)
    ratio = compute_exceedance_ratios(quantize(network, X)) / compute_exceedance_ratios(
        FloatModel(network)
    )
    assert ratio == pytest.approx(1, abs=0.12)


def test_heavy_tails_are_calibrated_in_fixed_point():
    rows = build_dataset(X, 3 * X[:, 0] + np.random.default_rng(1).standard_t(3, len(X)))
    network = calibrate_in_sample(make_linear_network(0.75, 0.75), rows)
    for model in (FloatModel(network), quantize(network, X)):
        above = stats.t(3).sf(model.predict(X[:5000], [0.99, 0.999]) - 3 * X[:5000]).mean(axis=0)
        assert above == pytest.approx([0.01, 0.001], rel=0.3)
