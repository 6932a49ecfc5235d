"""Converts the rows, labels and quantile levels that a caller passes into validated arrays.

Error messages count rows from `first_row`, which is 1 unless the cells are a later batch.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..utils.arrays import Floats, Ints, TableLike
from ..utils.errors import InputError
from .labels import choose_spellings, match_labels
from .missing import MISSING_HINT, MISSING_VALUE_TEXTS, fill_missing_values, list_measured_columns
from .parameters import Column

_NAT_AS_FLOAT = float(np.iinfo(np.int64).min)  # what NumPy casts NaT to


def check_not_masked(values: object, name: str, first_row: int = 1) -> None:
    """Raise `InputError` if `values` has a masked entry, which `np.asarray` would unmask.

    `values` may be a masked array, a dict of masked columns or a list of masked rows.
    """
    if isinstance(values, Mapping):
        for column_name, cells in values.items():
            check_not_masked(cells, str(column_name), first_row)
    elif isinstance(values, list | tuple):
        if any(issubclass(row_type, np.ma.MaskedArray) for row_type in set(map(type, values))):
            for row_number, row in enumerate(values, first_row):
                if isinstance(row, np.ma.MaskedArray):
                    check_not_masked(row[np.newaxis], name, row_number)
    elif isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        row, *column = np.argwhere(np.atleast_1d(values.mask))[0]
        column_name = f"{name.lower()}{column[0]}" if column else name
        raise InputError(
            f"row {row + first_row}, column {column_name!r}: the cell is masked ({MISSING_HINT})"
        )


def validate_numbers(cells: ArrayLike, name: str, first_row: int = 1) -> Floats:
    """Return the column `name` as floats. Raises `InputError` for a cell that is not finite."""
    check_not_masked(cells, name, first_row)
    try:
        values = np.asarray(cells, dtype=np.float64)
    except TypeError, ValueError:
        values = np.array([_parse_float(cell) for cell in np.asarray(cells, dtype=object)])
    is_invalid = ~np.isfinite(values) | (values == _NAT_AS_FLOAT)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        is_nat = values.flat[row] == _NAT_AS_FLOAT
        cell = "NaT" if is_nat else str(np.asarray(cells, dtype=object).flat[row])
        raise InputError(
            f"row {row + first_row}, column {name!r}: {cell!r} is not a finite number "
            f"(NaN and inf are refused; {MISSING_HINT})"
        )
    return values


def _parse_float(cell: Any) -> float:
    """Return `cell` as a float, or NaN if it is not a number."""
    try:
        return float(cell)
    except TypeError, ValueError:
        return np.nan


def find_categories(cells: Iterable[object], name: str) -> tuple[str, ...]:
    """Return the sorted labels of the column `name`, with one spelling of each.

    Raises `InputError` for an empty or missing cell.
    """
    check_not_masked(cells, name)
    labels = set()
    for row_number, cell in enumerate(cells, 1):
        label = str(cell)
        if not label or (not isinstance(cell, str) and label in MISSING_VALUE_TEXTS):
            raise InputError(
                f"row {row_number}, column {name!r}: the cell is empty ({MISSING_HINT})"
            )
        labels.add(label)
    return tuple(sorted(set(choose_spellings(labels).values())))


def encode_categories(cells: Iterable[object], column: Column, first_row: int = 1) -> Floats:
    """Return each cell's index in `column.categories`. Raises `InputError` if it has none."""
    check_not_masked(cells, column.name, first_row)
    labels = [str(cell) for cell in cells]
    index_by_label = match_labels(labels, column.categories)
    indices = np.array([index_by_label[label] for label in labels], dtype=np.float64)
    if (indices < 0).any():
        row = int(indices.argmin())
        raise InputError(
            f"row {row + first_row}, column {column.name!r}: the model has never seen the "
            f"category {labels[row]!r}"
        )
    return indices


def encode_classes(y: object, labels: Sequence[object], name: str, first_row: int = 1) -> Ints:
    """Return each cell's index in `labels`. Raises `InputError` if it has none.

    A cell that equals no label is compared as text in any spelling, and then as a number.
    """
    check_not_masked(y, name, first_row)
    cells = to_label_list(y)
    index_by_label: dict[object, int] = {str(label): index for index, label in enumerate(labels)}
    index_by_label |= {label: index for index, label in enumerate(labels)}
    indices = np.array([index_by_label.get(cell, -1) for cell in cells], dtype=np.int64)
    unmatched_rows = np.flatnonzero(indices < 0)
    index_by_text = match_labels((str(cells[row]) for row in unmatched_rows), labels)
    for row in unmatched_rows:
        cell = cells[row]
        index = index_by_text[str(cell)]
        if index < 0:
            index = index_by_label.get(_parse_float(cell), -1)
        if index < 0:
            raise InputError(
                f"row {row + first_row}, column {name!r}: the model has no class {cell!r}"
            )
        indices[row] = index
    return indices


def to_label_list(y: object) -> list[object]:
    """Return the labels `y` as a flat list, with NumPy scalars converted to Python's types."""
    if isinstance(y, list | tuple) and not any(isinstance(cell, list | np.ndarray) for cell in y):
        return [cell.item() if isinstance(cell, np.generic) else cell for cell in y]
    cells = np.asarray(y).ravel()
    is_temporal = cells.dtype.kind in "Mm"  # `tolist` would turn some units into integers
    return list(cells) if is_temporal else cells.tolist()


def validate_inputs(X: TableLike, columns: Sequence[Column], first_row: int = 1) -> Floats:
    """Return `X` as a matrix of shape (rows, columns), with categories as their indices.

    A DataFrame or a dict of columns is read by name, anything else by position. A model that was
    fitted without names has the columns x0, x1, … and takes any DataFrame by position.

    A model's valid bits may be left out. They are 0 wherever their inputs are missing.

    Raises `InputError` for a missing column, a wrong shape or an invalid cell.
    """
    if any(column.fill is not None for column in columns):
        given_columns = _list_given_columns(X, columns)
        pairs = zip(given_columns, _select_columns(X, given_columns), strict=True)
        X = fill_missing_values({column.name: cells for column, cells in pairs}, columns)
    return np.column_stack(
        [
            encode_categories(cells, column, first_row)
            if column.categories
            else validate_numbers(cells, column.name, first_row)
            for cells, column in zip(_select_columns(X, columns), columns, strict=True)
        ]
    )


def _list_given_columns(X: Any, columns: Sequence[Column]) -> list[Column]:
    """Return the measured `columns`, and those of the valid bits that `X` has."""
    measured_columns = list_measured_columns(columns)
    names = list(X) if isinstance(X, dict) else list(getattr(X, "columns", ()))
    has_all_columns = not names and np.asarray(X).shape[1:] == (len(columns),)
    return [
        column
        for column in columns
        if has_all_columns or column in measured_columns or column.name in names
    ]


def _select_columns(X: Any, columns: Sequence[Column]) -> list[Any]:
    names = list(X) if isinstance(X, dict) else list(getattr(X, "columns", ()))
    missing_names = [column.name for column in columns if column.name not in names]
    if not missing_names:
        return [X[column.name] for column in columns]
    model_has_names = any(column.name != f"x{index}" for index, column in enumerate(columns))
    data_has_names = any(isinstance(name, str) for name in names)
    if isinstance(X, dict) or (model_has_names and data_has_names):
        raise InputError(f"the model needs the column {missing_names[0]!r}, which the data lacks")
    if not isinstance(X, np.ndarray):  # a masked array's columns are checked one by one
        check_not_masked(X, "X")
    table = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
    if table.ndim != 2 or table.shape[1] != len(columns):
        raise InputError(
            f"the model takes rows of {len(columns)} inputs, not an array of shape {table.shape}"
        )
    return list(table.T)


def validate_levels(quantiles: ArrayLike) -> Floats:
    """Return `quantiles` as a flat array. Raises `InputError` for a level outside (0, 1)."""
    check_not_masked(quantiles, "quantiles")
    levels = np.atleast_1d(np.asarray(quantiles, dtype=np.float64))
    if levels.ndim != 1 or not len(levels):
        raise InputError("quantiles must be one level or a flat list of levels")
    invalid_levels = levels[~((levels > 0) & (levels < 1))]
    if len(invalid_levels):
        raise InputError(f"the level {invalid_levels[0]:g} is not strictly between 0 and 1")
    return levels
