"""Validates the arguments of `fit`: inputs, targets, sample weights and groups."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, column_or_1d

from ....utils.arrays import Floats, Ints
from ....utils.errors import InputError
from ...labels import normalize_label
from ...limits import MAX_CATEGORIES, MAX_INPUTS, MAX_TARGETS
from ...parameters import Column
from ...validation import check_not_masked, find_categories, validate_inputs, validate_numbers

MAX_MAGNITUDE = 1e100  # a square must not overflow


def check_matrix(X: object) -> NDArray[np.generic]:
    """Return `X` as a matrix of cells. Another shape raises scikit-learn's message."""
    check_not_masked(X, "X")
    try:
        return np.asarray(check_array(X, dtype=None, ensure_all_finite=False))
    except ValueError as error:
        cause, *details = str(error).splitlines()  # the details print the whole array
        advice = [line for line in details if "Reshape" in line]
        raise InputError(" ".join([cause, *advice])) from error


def get_column_names(X: object) -> list[object]:
    """Return the column names of a dict or a DataFrame, and no names for an array."""
    return list(X if isinstance(X, dict) else getattr(X, "columns", ()))


def read_inputs(X: Any) -> tuple[Floats, tuple[Column, ...]]:
    """Return an array, a DataFrame or a dict of columns as a matrix, and its columns.

    A named column that holds text, or has pandas' categorical type, is a category. The columns
    have no ranges yet.
    """
    names = get_column_names(X)
    if names and all(isinstance(name, str) for name in names):
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"two columns have the name {name!r}")
        if len({np.shape(X[name]) for name in names}) > 1 or np.ndim(X[names[0]]) != 1:
            raise InputError("the input columns must be one-dimensional and of one length")
        columns = [Column(str(name), 0, 0, _read_categories(X[name], str(name))) for name in names]
    else:
        X = check_matrix(X)
        if X.dtype == object and not any(isinstance(cell, str) for cell in X.flat):
            X = X.astype(np.float64)
        columns = [Column(f"x{index}", 0, 0) for index in range(X.shape[1])]
    input_count = sum(column.entry_count for column in columns)
    if input_count > MAX_INPUTS:
        raise InputError(
            f"{input_count} inputs, counting each category, exceed the limit of {MAX_INPUTS}"
        )
    return validate_inputs(X, columns), tuple(columns)


def _read_categories(cells: Any, name: str) -> tuple[str, ...]:
    """Return the labels of a categorical column, and none for a numeric one."""
    values = np.asarray(cells)
    if values.dtype.kind in "Mmc":
        raise InputError(f"column {name!r} holds {values.dtype}, not measurements: leave it out")
    is_text = values.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in values)
    if not is_text and str(getattr(cells, "dtype", "")) != "category":
        return ()
    categories = find_categories(cells, name)
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"column {name!r} holds {len(categories)} distinct labels, more than the limit of "
            f"{MAX_CATEGORIES} categories: leave it out"
        )
    return categories


def read_targets(y: object, row_count: int, name: str | None) -> tuple[Floats, tuple[str, ...]]:
    """Return `y` as a matrix of shape (`row_count`, targets), and the names of its columns."""
    check_not_masked(y, name or "y")
    cells = np.asarray(y)
    if cells.dtype.kind == "c":
        raise InputError("Complex data not supported")  # the words that scikit-learn checks for
    if cells.ndim not in (1, 2) or len(cells) != row_count or not cells.size:
        raise InputError(f"y must have {row_count} rows, as X has, got the shape {cells.shape}")
    if cells.shape[1:] == (1,):
        column_or_1d(cells, warn=True)  # raises scikit-learn's usual warning
    cells = cells.reshape(row_count, -1)
    target_count = cells.shape[1]
    if target_count > MAX_TARGETS:
        raise InputError(f"{target_count} targets exceed the limit of {MAX_TARGETS}")
    stem = str(name or getattr(y, "name", None) or "y")
    names = [stem] if target_count == 1 else [f"{stem}{index}" for index in range(target_count)]
    if name is None:
        names = [str(label) for label in getattr(y, "columns", names)]
    columns = [
        validate_numbers(column, label) for column, label in zip(cells.T, names, strict=True)
    ]
    return np.column_stack(columns), tuple(names)


def read_weights(sample_weight: ArrayLike | None, row_count: int) -> Floats:
    """Return a non-negative weight for each row. None gives every row the weight 1."""
    check_not_masked(sample_weight, "sample_weight")
    cells = np.asarray(1.0 if sample_weight is None else sample_weight)
    if cells.shape not in ((), (row_count,)):
        raise InputError(f"sample_weight must have the shape ({row_count},), got {cells.shape}")
    weights = validate_numbers(np.broadcast_to(cells, row_count), "sample_weight")
    if (weights < 0).any():
        row = np.argmax(weights < 0)
        raise InputError(f"row {row + 1}: the sample weight {weights[row]:g} is negative")
    if not weights.any():
        raise InputError("every sample weight is zero")
    return weights


def read_groups(groups: ArrayLike, used_rows: Ints, row_count: int) -> Ints:
    """Return the group index of each of `used_rows`, from a label for each row."""
    check_not_masked(groups, "groups")
    labels = np.asarray(groups)
    if labels.shape != (row_count,):
        raise InputError(f"groups must have the shape ({row_count},), got {labels.shape}")
    spellings, spelling_indices = np.unique(labels[used_rows].astype(str), return_inverse=True)
    names, indices = np.unique([normalize_label(text) for text in spellings], return_inverse=True)
    if len(names) < 2:
        raise InputError(f"groups must have at least 2 distinct labels, got only {str(names[0])!r}")
    return indices[spelling_indices]


def check_magnitudes(table: Floats, names: tuple[str, ...]) -> None:
    """Raise `InputError` if a value of `table` exceeds `MAX_MAGNITUDE`."""
    is_too_large = (table > MAX_MAGNITUDE) | (table < -MAX_MAGNITUDE)
    if is_too_large.any():
        row, column = np.argwhere(is_too_large)[0]
        raise InputError(
            f"row {row + 1}, column {names[column]!r}: {table[row, column]:g} exceeds the limit "
            f"of ±{MAX_MAGNITUDE:g}"
        )
