"""The head that adds logarithms: variable widths, non-crossing quantiles, tails and reloading."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.hw.plan import Plan
from fractile.hw.planning.estimate import estimate_resources
from fractile.model import load, quantize
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.metrics import LEVELS
from fractile.model.parameters import VariableWidth
from fractile.model.refit import quantize_for_core
from fractile.utils.errors import InputError

LOG_WIDTH_UNIT = np.log(2) / 16


def add_variable_width(parameters, seed=0, low=-1.0, high=0.8):
    slopes = np.random.default_rng(seed).normal(size=parameters.head.slopes[:, 0].shape)
    head = replace(parameters.head, variable_width=VariableWidth(slopes, low, high))
    return replace(parameters, head=head)


@pytest.mark.parametrize("keep", [1, 2, 3])
def test_variable_width_keeps_the_levels_and_the_cdf(make_network, tmp_path, keep):
    parameters, X, y = make_network(1, 2, 3, keep, ["level"])
    reference = FloatModel(add_variable_width(parameters))
    quantize(reference, X, tolerance=1e-3).save(tmp_path / "fixed.npz")
    model = load(tmp_path / "fixed.npz")
    for level in (0.001, 0.003, 0.3, 0.5, 0.99, 0.999):
        probabilities = reference.cdf(X, model.predict(X, level))
        tail_mass = min(level, 1 - level)
        assert abs(probabilities.mean() - level) < 0.08 * tail_mass
        assert np.median(np.abs(probabilities - level)) < 0.15 * tail_mass
    assert np.abs(model.cdf(X, y) - reference.cdf(X, y)).mean() < 0.01


@pytest.mark.parametrize("keep", [1, 2, 3, 9])
@pytest.mark.parametrize("sigmoid_bits", [7, 9])
def test_quantiles_do_not_cross_at_any_level_code(make_network, keep, sigmoid_bits):
    parameters, X, _ = make_network(keep, 1, 9, keep, ["level"])
    names = ["x0", "weights", "exp", "scores", "score_weights", "slopes", "widths", "locations"]
    bits = dict.fromkeys(names, 8) | {"grid": 12, "sigmoid": sigmoid_bits}
    model = quantize(add_variable_width(parameters), X, bits=bits, level_range=(0.002, 0.998))
    gate_output = model.gate(model.encode(X[:40], 0.5)[:, :1])
    grid_codes = model.head.search(gate_output, np.arange(model.head.level.high + 1)[None])
    assert (np.diff(grid_codes) >= 0).all()
    assert (grid_codes[:, 1] < grid_codes[:, -2]).all()


@pytest.mark.parametrize("keep", [1, 2, 3])
def test_retrained_model_fits_the_core_and_keeps_its_quantiles(make_network, keep):
    parameters, X, _ = make_network(2, 2, 3, keep)
    model = quantize(add_variable_width(parameters), X, bits=12)
    head = replace(parameters.head, width=parameters.head.width * [[0.6], [1], [1.3]])
    retrained = add_variable_width(replace(parameters, head=head), seed=1)
    errors = quantize_for_core(model, retrained, X).predict(X, LEVELS)
    errors -= FloatModel(retrained).predict(X, LEVELS)
    assert np.median(np.abs(errors)) < 0.01
    with pytest.raises(InputError, match="variable_width"):
        quantize_for_core(model, parameters, X)


@pytest.mark.parametrize(("keep", "max_ratio"), [(2, 1 / 3), (4, 0.45)])
def test_bisection_is_smaller_than_with_multipliers(make_network, keep, max_ratio):
    parameters, X, _ = make_network(1, 3, keep, keep, ["level"])
    log, linear = (
        estimate_resources(quantize(parameters, X, tolerance=2e-3, log_domain=option), Plan())
        for option in (True, False)
    )
    assert log.luts_by_stage["bisect"] < max_ratio * linear.luts_by_stage["bisect"]
    assert log.flipflops < linear.flipflops


def test_sums_of_tables_reach_the_head_without_a_multiplier(make_network):
    parameters, X, _ = make_network(0, 2, 2, 2, ["tables"])
    sum_units = np.diag(parameters.gate.matrix)
    slopes = (np.eye(len(sum_units)) * LOG_WIDTH_UNIT / sum_units)[-2:]
    head = replace(parameters.head, variable_width=VariableWidth(slopes, -1.0, 1.0))
    head = quantize(replace(parameters, head=head), X, bits=10).head
    assert head.variable_width.fraction_bits == 4
    for affine in (head.location, head.variable_width.log_factor):
        assert np.bitwise_count(affine.weights).sum(axis=1).tolist() == [1, 1]


def test_invalid_variable_width_is_named_in_the_error(make_network):
    parameters, X, _ = make_network()
    with pytest.raises(InputError, match=r"low=-inf and high=0\.8"):
        quantize(add_variable_width(parameters, low=-np.inf), X, bits=8)
    with pytest.raises(InputError, match="needs log_domain=True"):
        quantize(add_variable_width(parameters), X, bits=8, log_domain=False)
