"""Lagged columns of a time series. ``load[-2]`` is the value of ``load`` two rows earlier."""

import re
from collections.abc import Collection, Mapping
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ..utils.errors import InputError
from .validation import check_not_masked

_LAGGED_NAME = re.compile(r"(.+)\[-([1-9][0-9]{0,5})\]", re.DOTALL)


def format_lagged_name(series_name: str, lag: int) -> str:
    """Return the name of the column that holds the series' value `lag` rows earlier."""
    return f"{series_name}[-{lag}]" if lag else series_name


def parse_lagged_name(name: str) -> tuple[str, int]:
    """Split a column name into the series' name and the lag, which is 0 if it has no suffix."""
    match = _LAGGED_NAME.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)


def history(
    series: Mapping[str, ArrayLike], lags: int, past_only: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Return each column with its `lags` earlier values. The first `lags` rows are dropped.

    `series` is a DataFrame or a dict of columns. For the columns named in `past_only`, such as a
    target, only the earlier values are returned.

    Raises `InputError` if a column is too short, or already has the name of a lagged column.
    """
    if not isinstance(lags, Integral) or lags < 0:
        raise InputError(f"lags must be a non-negative integer, got {lags!r}")
    for name in past_only:
        if name not in series:
            raise InputError(f"past_only names {name!r}, but there is no series {name!r}")
    columns = {}
    for name in series:
        check_not_masked(series[name], name)
        cells = np.asarray(series[name])
        if len(cells) <= lags:
            raise InputError(f"{lags} lags need more rows than that, and {name!r} has {len(cells)}")
        min_lag = 1 if name in past_only else 0
        for lag in range(min_lag, lags + 1):
            lagged_name = format_lagged_name(name, lag)
            if lag and lagged_name in series:
                raise InputError(f"there is a column {lagged_name!r} already: rename it")
            columns[lagged_name] = cells[lags - lag : len(cells) - lag]
    return columns
