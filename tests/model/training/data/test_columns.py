"""The ranges of the input columns."""

import numpy as np

from fractile.model.parameters import Column
from fractile.model.training.data.columns import fit_columns


def test_lags_of_one_series_share_a_range_that_covers_each():
    columns = tuple(Column(name, -np.inf, np.inf) for name in ("load", "speed", "load[-2]"))
    load = np.arange(102.0)
    newest, other, oldest = fit_columns(columns, np.column_stack([load[2:], load[2:], load[:-2]]))
    assert (newest.low, newest.high) == (oldest.low, oldest.high) == (-25.25, 126.25)
    assert (other.name, other.low, oldest.name) == ("speed", -22.75, "load[-2]")
