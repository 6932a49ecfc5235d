import numpy as np

from fractile.flow.prediction_csv import format_csv_rows


def test_floats_are_written_as_python_writes_them():
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-20, 20, 20_000)
    edges = [0.0, -0.0, 3.0, 1e-4, 1e9 - 0.5, 1e16, 5e-324, np.nan, np.inf, -np.inf]
    values = np.concatenate([values, values.round(2), edges])
    strided = np.column_stack([values, values])[:, 1]
    lines = format_csv_rows([strided, np.arange(len(values))]).splitlines()
    assert lines == [f"{value!r},{index}" for index, value in enumerate(values.tolist())]


def test_empty_columns_give_no_line():
    assert format_csv_rows([np.empty(0), np.empty(0, np.int64)]) == ""
