"""Converts a `data` argument, which is a file or columns in memory, to a table."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..model.history import format_lagged_name, parse_lagged_name
from ..model.missing import (
    MISSING_HINT,
    apply_missing_policy,
    fill_missing_values,
    find_missing_values,
    format_valid_bit_name,
    get_fills,
    list_measured_columns,
    mask_more_values,
)
from ..model.parameters import Column
from ..model.table import Batches, Source, Table, read_batches, read_for_model, read_table
from ..model.table.index_columns import check_not_index_column
from ..model.table.summary_rows import check_no_sum_row
from ..model.validation import validate_numbers
from ..utils.atomic import PathLike
from ..utils.errors import InputError
from .models import Model
from .options import ReadOptions

type Columns = dict[str, np.ndarray]


class DataFrame(Protocol):
    """The part of a pandas or Polars data frame that the flow uses."""

    @property
    def columns(self) -> Iterable[str]: ...
    def __getitem__(self, name: str, /) -> ArrayLike: ...


type InMemoryData = DataFrame | Mapping[str, ArrayLike]
type Data = PathLike | Source | Table | InMemoryData


def get_data_path(data: Data | None) -> PathLike | None:
    """Return the file that `data` refers to, or None for data in memory."""
    if isinstance(data, Source):
        return data.path
    return data if isinstance(data, str | os.PathLike) else None


def resolve_source(data: Data, missing: str | None) -> Data:
    """Return a path as a `Source` with the policy `missing`, which can read a pipe repeatedly."""
    return Source(data, missing=missing) if isinstance(data, str | os.PathLike) else data


def read_training_table(
    data: Data, target: str | None, options: ReadOptions, classes: bool
) -> Table:
    """Return the table to fit on. With `classes`, the column `target` holds labels.

    Raises:
        InputError: If a column is missing or invalid, or `options` cannot apply to `data`.
    """
    if isinstance(data, Table):
        if target not in (None, data.target):
            raise InputError(f"target is {target!r}, but the Table's target is {data.target!r}")
        if options != ReadOptions():
            raise InputError(f"a Table's columns are already selected, but got {options}")
        return data
    if target is None:
        raise InputError("DATA needs --target, the name of the column to predict")
    if isinstance(data, str | os.PathLike | Source):
        return read_table(
            data,
            target,
            options.inputs,
            options.ignore,
            options.categories,
            classes,
            options.lags,
            group=options.group,
            missing=options.missing,
        )
    return _build_training_table(_get_columns(data), target, options, classes)


def read_model_table(data: Data, model: Model) -> Table:
    """Return the inputs and the target of `model`, found by name in `data`."""
    if isinstance(data, Table):
        _check_table_target(data, model.target)
        return data
    if isinstance(data, str | os.PathLike | Source):
        return read_for_model(data, model.columns, model.target, getattr(model, "labels", ()))
    (inputs,) = read_data_batches(data, model.columns, model.target)
    targets = inputs.pop(model.target)
    return Table(fill_missing_values(inputs, model.columns), targets, model.target)


def read_retraining_table(data: Data, model: Model) -> Table:
    """Return `read_model_table`, with enough missing values to train each valid bit on."""
    table = read_model_table(data, model)
    inputs = fill_missing_values(table.X, model.columns)
    return replace(table, X=mask_more_values(inputs, get_fills(model.columns)))


def read_column_batches(data: Data, columns: Sequence[Column]) -> tuple[Iterator[Columns], int]:
    """Return `columns` in batches, and the number of leading rows that are skipped.

    A row is skipped if a column is lagged and the row's history is not in `data`.
    """
    batches = read_data_batches(data, columns)
    return iter(batches), batches.warm_up_row_count


def read_data_batches(
    data: Data, columns: Sequence[Column], target: str | None = None, labels: Sequence[object] = ()
) -> Batches:
    """Return a model's input `columns`, and `target` if given. `labels` are its classes."""
    if isinstance(data, str | os.PathLike | Source):
        return read_batches(data, columns, target, labels)
    if isinstance(data, Table):
        if target is None:
            return Batches(iter([data.X]), 0)
        _check_table_target(data, target)
        return Batches(iter([_get_columns({**data.X, target: data.y})]), 0)
    given_columns = _get_columns(data)
    names = [column.name for column in list_measured_columns(columns)]
    names += given_columns.keys() & map(format_valid_bit_name, get_fills(columns))
    batch, skipped_row_count = _select_columns(given_columns, [*names, target] if target else names)
    return Batches(iter([batch]), skipped_row_count)


def _check_table_target(table: Table, target: str) -> None:
    if table.target != target:
        raise InputError(
            f"the model predicts {target!r}, but the Table's target is {table.target!r}"
        )


def _get_columns(data: InMemoryData) -> Columns:
    if not isinstance(data, Mapping) and not hasattr(data, "columns"):
        raise InputError(
            "data must be a path, a Source, a Table, a DataFrame or a dict of columns, "
            f"got {type(data).__name__}"
        )
    columns: Columns = {}
    for key in data if isinstance(data, Mapping) else data.columns:
        name, cells = str(key), data[key]
        values = np.asanyarray(cells)  # keeps a mask, so that validation can refuse it
        if name in columns or values.ndim != 1:
            raise InputError(f"data must have exactly one 1-dimensional column named {name!r}")
        is_categorical = str(getattr(cells, "dtype", "")) == "category"
        columns[name] = _convert_to_labels(values) if is_categorical else values
    row_counts = {len(values) for values in columns.values()}
    if len(row_counts) > 1:
        raise InputError(f"the columns of data differ in length: {sorted(row_counts)}")
    return columns


def _convert_to_labels(values: np.ndarray) -> np.ndarray:
    """Return `values` as text, which the estimators treat as categories, and "" where missing."""
    labels = np.array([str(value) for value in values], dtype=object)
    labels[find_missing_values(values)] = ""
    return labels


def _build_training_table(
    columns: Columns, target: str, options: ReadOptions, classes: bool
) -> Table:
    """Select the same inputs from `columns` as `read_table` selects from a file."""
    target_series, target_lag = _find_series(columns, target)
    input_series = _select_input_series(columns, target, options, classes)
    for name in options.categories:
        columns[name] = _convert_to_labels(columns[name])
    _check_numeric_series(columns, input_series, target_series, options)

    input_names = []
    for series in input_series:
        first_lag = target_lag + 1 if series == target_series else 0
        for lag in range(first_lag, options.lags + 1):
            name = format_lagged_name(series, lag)
            if lag and name in columns:
                raise InputError(f"data already has a column {name!r}: rename it")
            input_names.append(name)

    inputs, skipped_row_count = _select_columns(columns, [*input_names, target])
    if classes:  # earlier labels are categories, even if they are numbers
        for name in input_names:
            if _find_series(columns, name)[0] == target_series:
                inputs[name] = _convert_to_labels(inputs[name])
    output_names = [target]
    if options.group is not None:
        inputs[options.group] = _convert_to_labels(columns[options.group])[skipped_row_count:]
        output_names.append(options.group)
    if options.missing is None:
        for name in [*output_names, *(name for name in options.categories if name in inputs)]:
            _check_complete(inputs[name], name, 1 + skipped_row_count)
    inputs, fills = apply_missing_policy(inputs, options.missing, output_names)
    targets = inputs.pop(target)
    groups = None if options.group is None else inputs.pop(options.group)
    return Table(inputs, targets, target, groups, fills=fills)


def _check_complete(cells: np.ndarray, name: str, first_row: int) -> None:
    is_missing = find_missing_values(cells)
    if is_missing.any():
        row_number = is_missing.argmax() + first_row
        raise InputError(f"row {row_number}, column {name!r}: the cell is empty ({MISSING_HINT})")


def _select_input_series(
    columns: Columns, target: str, options: ReadOptions, classes: bool
) -> list[str]:
    """Return the names of the columns that give inputs. With lags, the target can be one."""
    target_series, target_lag = _find_series(columns, target)
    excluded = list(options.ignore)
    if options.group is not None:
        excluded.append(options.group)
    for name in (*options.inputs, *options.categories, *excluded):
        _check_column_exists(columns, name)
    if options.group == target_series:
        raise InputError(f"the target {target!r} cannot also be the group column")

    uses_target_history = options.lags > target_lag and (bool(options.inputs) or not classes)
    if not uses_target_history:
        if target_series in options.inputs:
            raise InputError(f"the target {target_series!r} cannot also be an input")
        excluded.append(target_series)
    names = [name for name in options.inputs or columns if name not in excluded]
    if not names:
        raise InputError(f"data has no input column besides the target {target!r}")
    return names


def _check_numeric_series(
    columns: Columns, input_series: list[str], target_series: str, options: ReadOptions
) -> None:
    """Refuse a row of totals, and a timestamp or a row counter that `options.inputs` omits."""
    for name in dict.fromkeys([*input_series, target_series]):
        if columns[name].dtype.kind not in "iufMm":
            continue
        is_missing = find_missing_values(columns[name]) & (options.missing is not None)
        values = np.full(len(is_missing), np.nan)
        values[~is_missing] = validate_numbers(columns[name][~is_missing], name)
        check_no_sum_row(values, name)
        if name != target_series and not options.inputs:
            is_only_input = set(input_series) <= {name, target_series}
            check_not_index_column(name, values, is_only_input)


def _select_columns(columns: Columns, names: Sequence[str]) -> tuple[Columns, int]:
    """Return the columns `names`, which may be lagged, and the number of rows lost to lags."""
    sources = {name: _find_series(columns, name) for name in names}
    max_lag = max(lag for _, lag in sources.values())
    row_count = len(next(iter(columns.values())))
    if max_lag and row_count <= max_lag:
        raise InputError(f"{max_lag} lags need more rows than the {row_count} of data")
    selected = {
        name: columns[series][max_lag - lag : row_count - lag]
        for name, (series, lag) in sources.items()
    }
    return selected, max_lag


def _find_series(columns: Columns, name: str) -> tuple[str, int]:
    """Return the column that `name` is taken from, and its lag in rows."""
    series, lag = (name, 0) if name in columns else parse_lagged_name(name)
    _check_column_exists(columns, series)
    return series, lag


def _check_column_exists(columns: Columns, name: str) -> None:
    if name not in columns:
        raise InputError(f"data has no column {name!r}; it has {', '.join(map(repr, columns))}")
