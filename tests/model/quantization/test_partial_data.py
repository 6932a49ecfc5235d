"""The result of `quantize` depends little on which rows it is given, or on their column order."""

from dataclasses import fields, replace

import numpy as np
import pytest

from fractile.model import load, quantize
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.parameters import Column, Curve, Gate, Parameters, QuantileHead
from fractile.model.training_statistics import attach_training_statistics

NOISE_WIDTH = 0.05


@pytest.fixture(scope="module")
def sweep():
    """A network that is constant in the first quarter of a sweep of x, and oscillates after it."""
    centres = np.array([0.1, 0.45, 0.6, 0.75, 0.9])[:, None]
    gate = Gate(
        columns=(Column("x", -0.25, 1.25),),
        matrix=np.eye(1),
        offset=np.zeros(1),
        bias=-200 * centres[:, 0] ** 2,
        weights=400 * centres,
        curvature=np.zeros((5, 1)),
        keep=5,
    )
    slopes = np.array([0.0, 1, -1, 1, -1])[:, None, None]
    calibration = Curve(np.array([0, 1e-3, 0.999, 1]), np.array([0, 2e-5, 1 - 2e-5, 1]))
    head = QuantileHead(
        -slopes[:, 0] * centres, slopes, np.full((5, 1), NOISE_WIDTH), calibration=calibration
    )
    parameters = Parameters(gate, head, ("y",))
    X = np.linspace(0, 1, 12_000)[:, None]
    y = FloatModel(parameters).sample(X, random_state=0)
    return attach_training_statistics(parameters, X, y, len(X)), X


@pytest.mark.parametrize("has_statistics", [True, False])
def test_first_quarter_of_a_sweep_gives_accurate_answers_on_all_of_it(sweep, has_statistics):
    parameters, X = sweep
    if not has_statistics:
        parameters = replace(parameters, statistics=None)
    levels = [0.05, 0.5, 0.999]
    values, flags = quantize(parameters, X[:3000]).answer(X, levels)
    assert not flags.any()
    assert np.abs(values - FloatModel(parameters).predict(X, levels)).max() < NOISE_WIDTH


def test_ranges_and_tail_bits_come_from_the_stored_statistics(sweep, tmp_path):
    parameters, X = sweep
    FloatModel(parameters).save(tmp_path / "model.npz")
    from_subset = quantize(load(tmp_path / "model.npz"), X[:50], bits={"grid": 12}).head
    from_all = quantize(parameters, X, bits={"grid": 12}).head
    assert from_subset.grid.scale == pytest.approx(from_all.grid.scale, rel=0.01)
    assert from_subset.sigmoid_table[-1] == from_all.sigmoid_table[-1]


def test_statistics_hold_no_training_row(make_network):
    parameters, X, y = make_network(inputs=3)
    statistics = attach_training_statistics(parameters, X, y, len(X)).statistics
    matrices = [getattr(statistics, field.name) for field in fields(statistics)]
    stored_rows = np.vstack([each for each in matrices if np.ndim(each) == 2])
    assert not (stored_rows[:, None] == X).all(axis=2).any()


@pytest.mark.parametrize(("neuron_count", "keep", "row_count"), [(8, 2, 200), (60, 60, 30)])
def test_reversed_columns_give_the_same_predictions(make_network, neuron_count, keep, row_count):
    parameters, X, _ = make_network(7, 4, neuron_count, keep)
    gate, head = parameters.gate, parameters.head
    reversed_gate = replace(
        gate, columns=gate.columns[::-1], offset=gate.offset[::-1], weights=gate.weights[:, ::-1]
    )
    reversed_head = replace(head, slopes=head.slopes[:, :, ::-1])
    reversed_parameters = replace(parameters, gate=reversed_gate, head=reversed_head)
    expected = quantize(parameters, X[:row_count]).predict(X, [0.1, 0.9])
    actual = quantize(reversed_parameters, X[:row_count, ::-1]).predict(X[:, ::-1], [0.1, 0.9])
    assert actual == pytest.approx(expected, abs=1e-9)
