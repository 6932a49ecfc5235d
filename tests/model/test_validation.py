"""Missing values and label spellings in the arrays that a caller passes."""

import numpy as np
import pandas as pd
import pytest

from fractile.model import PosteriorNetwork
from fractile.model.history import history
from fractile.model.parameters import Column
from fractile.model.validation import encode_classes, validate_inputs
from fractile.utils.errors import InputError

COLUMNS = [Column("x0", 0, 1), Column("x1", 0, 1)]
MASKED = np.ma.masked_equal([[1.0, 2.0], [3.0, -9999.0]], -9999.0)
DURATIONS = np.array([1, "NaT"], "timedelta64[s]")


@pytest.mark.parametrize("X", [MASKED, list(MASKED), {"x0": MASKED[:, 0], "x1": MASKED[:, 1]}])
def test_masked_cell_is_refused(X):
    with pytest.raises(InputError, match="row 2, column 'x1': the cell is masked"):
        validate_inputs(X, COLUMNS)


def test_masked_array_without_masked_cell_is_accepted():
    assert validate_inputs(MASKED[:1], COLUMNS).tolist() == [[1, 2]]


def test_masked_series_is_refused():
    with pytest.raises(InputError, match="row 2, column 'load'"):
        history({"load": MASKED[:, 1]}, 1)


@pytest.mark.parametrize("argument", ["X", "y", "sample_weight"])
def test_classifier_refuses_masked_argument(argument):
    arguments = {"X": np.arange(4.0)[:, None], "y": np.arange(4) % 2, "sample_weight": np.ones(4)}
    arguments[argument] = np.ma.array(arguments[argument])
    arguments[argument][2] = np.ma.masked
    with pytest.raises(InputError, match=r"row 3, .* masked"):
        PosteriorNetwork().partial_fit(**arguments)


@pytest.mark.parametrize(
    "cells", [DURATIONS, pd.Series(DURATIONS), np.datetime64("2026-01-01") + DURATIONS]
)
def test_nat_is_refused(cells):
    with pytest.raises(InputError, match="row 2, column 'x0': 'NaT'"):
        validate_inputs({"x0": cells}, COLUMNS[:1])


@pytest.mark.parametrize(
    ("stored", "cell"),
    [
        ("1", 1.0),
        ("1.0", "1"),
        ("0", -0.0),
        ("2.5", "2,5"),
        ("100", "100.00"),
        ("true", True),
        ("True", "TRUE"),
        ("é", "e\u0301"),
        ("e\u0301", "é"),
    ],
)
def test_label_matches_in_any_spelling(stored, cell):
    assert validate_inputs({"c": [cell]}, [Column("c", 0, 1, ("other", stored))]).tolist() == [[1]]
    assert encode_classes([cell], ["other", stored], "y").tolist() == [1]


@pytest.mark.parametrize(
    ("stored", "cell"),
    [("7", "007"), ("1", "10"), ("1", "1,000"), ("a", "A"), ("9" * 40, "9" * 39 + "8")],
)
def test_different_labels_do_not_match(stored, cell):
    with pytest.raises(InputError, match="never seen"):
        validate_inputs({"c": [cell]}, [Column("c", 0, 1, (stored,))])


def test_stored_model_with_two_spellings_keeps_both():
    column = Column("c", 0, 1, ("1", "1.0"))
    assert validate_inputs({"c": ["1.0", "1"]}, [column]).tolist() == [[1], [0]]


def test_fit_merges_spellings_of_categories_and_classes():
    X = {"gear": ["1", "1.0", "2", "2.0"]}
    network = PosteriorNetwork().partial_fit(X, ["é", "e\u0301", "true", "True"])
    assert network.parameters_.gate.columns[0].categories == ("1", "2")
    assert list(network.classes_) == ["True", "é"]
