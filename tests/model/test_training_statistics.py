"""What float and fixed-point predictions gain from the statistics of the training set."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.metrics import LEVELS
from fractile.model.parameters import Curve
from fractile.model.training_statistics import attach_training_statistics, count_decimal_places


@pytest.fixture(params=["float", "fixed"])
def make_model(request):
    """Return a function from parameters and their training set to a model of either kind."""

    def make_from_training_set(parameters, X, y, row_count):
        parameters = attach_training_statistics(parameters, X, y, row_count)
        if request.param == "float":
            return FloatModel(parameters)
        return quantize(parameters, X, bits=12)

    return make_from_training_set


def parse_as_text(values, decimal_places):
    """Return the doubles that `values` become in a file with so many decimal places."""
    return np.vectorize(lambda value: float(f"{value:.{decimal_places}f}"))(values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1, 20], 0), ([8.8, 0.3], 1), ([1.25e-9, 0], 11), ([1.7e9 + 0.25], 2), ([np.pi, 1], None)],
)
def test_decimal_places_are_counted(values, expected):
    assert count_decimal_places(np.array(values, dtype=float)) == expected


@pytest.mark.parametrize(("step", "origin", "places"), [(0.1, -3.3, 1), (0.05, 0.01, 2)])
def test_lattice_predictions_equal_the_parsed_text(make_network, make_model, step, origin, places):
    parameters, X, _ = make_network()
    parameters = replace(parameters, head=replace(parameters.head, step=step, origin=origin))
    y = parse_as_text(FloatModel(parameters).sample(X, random_state=0), places)
    values = make_model(parameters, X, y, len(X)).predict(X, LEVELS)
    np.testing.assert_array_equal(values, parse_as_text(values, places))


def test_point_mass_is_predicted_exactly(make_network, make_model):
    parameters, X, y = make_network()
    unwarp = Curve(np.array([-1.0, 0, 0.7, 2]), np.array([-1.9, 0.3, 0.3, 2.3]))
    parameters = replace(parameters, head=replace(parameters.head, unwarp=unwarp))
    values = make_model(parameters, X, y, len(X)).predict(X, LEVELS)
    assert set(values[np.abs(values - 0.3) < 1e-9]) == {0.3}


@pytest.mark.parametrize("level", [0.9999, 0.0001])
def test_unsupported_level_logs_the_required_row_count_once(
    make_network, make_model, level, caplog
):
    parameters, X, y = make_network()
    model = make_model(parameters, X, y, 500)
    model.predict(X, [0.02, 0.98])
    assert not caplog.records
    model.predict(X[:100], [0.5, level])
    model.answer(X[100:], [0.5, level])
    (record,) = caplog.records
    assert f"{level} needs at least 100,000 training rows, and this model had 500" in record.message


def test_flags_have_one_entry_for_each_row(make_network, make_model):
    parameters, X, y = make_network()
    assert make_model(parameters, X, y, len(X)).flags(X, [0.1, 0.9]).shape == (len(X),)
