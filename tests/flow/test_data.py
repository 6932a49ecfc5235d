"""Columns in memory must give the same tables as the equivalent file."""

import numpy as np
import pandas as pd
import pytest

from fractile.flow import ReadOptions
from fractile.flow.data import read_training_table
from fractile.utils.errors import InputError


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.normal(size=30).round(3),
            "gear": rng.integers(1, 4, 30),
            "y": rng.integers(0, 3, 30),
            "mode": rng.choice(["hot", "cold"], 30),
        }
    )


@pytest.mark.parametrize(
    ("target", "classes", "options"),
    [
        ("y", False, ReadOptions()),
        ("y", False, ReadOptions(ignore=["mode"], categories=["gear"])),
        ("y", False, ReadOptions(inputs=["gear", "x"])),
        ("y", False, ReadOptions(lags=2)),
        ("y", False, ReadOptions(inputs=["y"], lags=3)),
        ("y", False, ReadOptions(group="gear", lags=1)),
        ("y", True, ReadOptions(lags=2)),
        ("y[-1]", True, ReadOptions(inputs=["x", "y"], lags=2)),
    ],
)
def test_data_frame_and_dict_match_file(frame, tmp_path, target, classes, options):
    frame.to_csv(tmp_path / "data.csv", index=False)
    expected = read_training_table(tmp_path / "data.csv", target, options, classes)
    for data in (frame, frame.to_dict("list")):
        table = read_training_table(data, target, options, classes)
        assert (list(table.X), table.target) == (list(expected.X), expected.target)
        for name, values in expected.X.items():
            assert table.X[name].tolist() == values.tolist()
        assert table.y.tolist() == expected.y.tolist()
        np.testing.assert_array_equal(table.groups, expected.groups)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"x": [1, 2]}, ReadOptions(), "no column 'y'"),
        ({"x": [1, 2], "y": [1, 2]}, ReadOptions(ignore=["z"]), "no column 'z'"),
        ({"x": [1, 2], "y": [1, 2]}, ReadOptions(inputs=["y"]), "cannot also be an input"),
        ({"x": [1, 2], "y": [1, 2]}, ReadOptions(lags=2), "2 lags need more rows"),
        ({"x": [1, np.nan], "y": [1, 2]}, ReadOptions(categories=["x"]), "row 2, column 'x'"),
        ({"x": [1, 2, 3], "y": [1, 2]}, ReadOptions(), "differ in length"),
        ({"Unnamed: 0": [0, 1], "y": [1, 2]}, ReadOptions(), "saved row index"),
        ({"x": [3, 1, 4, 1, 5, 9, 2], "y": [1, 2, 3, 2, 1, 2, 11]}, ReadOptions(), "row 7"),
        ({"y": [1, 2]}, ReadOptions(), "no input column"),
        (np.zeros((2, 2)), ReadOptions(), "got ndarray"),
    ],
)
def test_invalid_columns_are_rejected(data, options, message):
    with pytest.raises(InputError, match=message):
        read_training_table(data, "y", options, classes=False)


def test_table_rejects_column_selection(motor_table):
    with pytest.raises(InputError, match="already selected"):
        read_training_table(motor_table, None, ReadOptions(lags=1), classes=False)
    with pytest.raises(InputError, match="'winding_c'"):
        read_training_table(motor_table, "torque", ReadOptions(), classes=False)
