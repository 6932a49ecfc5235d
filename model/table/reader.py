"""The public readers: a table to fit on, and the columns that a fitted model needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...utils.atomic import PathLike
from ...utils.errors import InputError
from ...utils.progress import log
from ..history import format_lagged_name
from ..limits import MAX_INPUTS
from ..missing import (
    Fill,
    apply_missing_policy,
    drop_incomplete_rows,
    fill_missing_values,
    list_measured_columns,
)
from ..parameters import Column
from ..validation import encode_categories, encode_classes
from .cells import check_category_count, convert_numeric_labels, is_numeric_column, merge_spellings
from .index_columns import check_not_index_column
from .layout import ColumnReference, TableLayout
from .missing_cells import MissingMarkers
from .parser import INFERENCE_ROWS, Columns, concatenate_batches, get_max_lag, parse_batches
from .source import Source
from .summary_rows import check_no_sum_row, check_no_summary_label


@dataclass(frozen=True, eq=False)
class Table:
    """Input columns by name, with the target's value for each row."""

    X: Columns
    y: np.ndarray  # floats, or a classifier's labels
    target: str
    groups: np.ndarray | None = None  # each row's group label, if a group column was named
    units: Mapping[str, str] = field(default_factory=dict)  # by the name in the file's header
    fills: Mapping[str, Fill] = field(default_factory=dict)  # of each input with a valid bit


@dataclass(frozen=True)
class Batches:
    """An iterator over a model's inputs, some thousands of rows at a time.

    Attributes:
        warm_up_row_count: The leading rows that yield no inputs, since their lags do not exist.
        drops_missing: Whether the caller is to leave out incomplete rows. They are in the batches,
            with NaN or "" for each missing value, so that rows stay aligned with the file.
    """

    iterator: Iterator[Columns]
    warm_up_row_count: int
    drops_missing: bool = False

    def __iter__(self) -> Iterator[Columns]:
        return self.iterator


def read_table(
    source: Source | PathLike,
    target: str,
    inputs: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    classes: bool = False,
    lags: int = 0,
    group: str | None = None,
    missing: str | None = None,
) -> Table:
    """Read a table to fit on.

    Parameters
    ----------
    source
        The file's path, or a `Source` with options for reading it.
    target
        The column to predict. ``state[-1]`` is the value of ``state`` one row earlier.
    inputs, ignore
        The columns to use, and to leave out. By default, every other named column is an input,
        and a timestamp or a row counter is refused.
    categories
        Columns to read as labels whatever they hold. Text columns are categories anyway.
    classes
        Whether the target holds class labels.
    lags
        The number of earlier values to add for each input, and for a numeric target.
    group
        The column that identifies each row's specimen. It becomes `Table.groups`, not an input.
    missing
        "drop" or "learn", in place of `Source.missing`.

    Raises
    ------
    InputError
        If the file is unreadable or ambiguous. The message names the row or the column.
    """
    group_names = [] if group is None else [group]
    layout = _open_table(source, [target, *inputs, *group_names])
    target_reference = layout.resolve_name(target)
    target_index, target_lag = target_reference
    target_name = format_lagged_name(layout.names[target_index], target_lag)
    if group is not None and layout.find_column(group) == target_index:
        raise InputError(f"the target {target!r} cannot also be the group column")

    allow_target = lags > target_lag and (bool(inputs) or not classes)
    input_indices = _select_inputs(
        layout, target_index, inputs, [*ignore, *group_names], allow_target
    )
    text_indices = {layout.find_column(name) for name in (*categories, *group_names)}
    if classes:
        text_indices.add(target_index)
    undeclared = [index for index in (*input_indices, target_index) if index not in text_indices]
    text_indices |= _find_text_columns(layout, undeclared)
    if target_index in text_indices and not classes:
        raise InputError(f"the target {target!r} holds labels, not numbers: add --classes")

    references = _build_references(layout, input_indices, target_reference, lags)
    if group is not None:
        group = layout.names[layout.find_column(group)]
        references[group] = layout.resolve_name(group)
    missing = missing or layout.source.missing
    batches = parse_batches(layout, references, text_indices, references if missing else ())
    X = concatenate_batches(layout, batches)
    first_row = 1 + get_max_lag(references)
    for name, (index, lag) in references.items():
        if index in text_indices:
            X[name] = merge_spellings(X[name], layout.names[index], first_row - lag)
            if index != target_index:  # a class of one row may have any label
                check_no_summary_label(X[name].tolist(), layout.names[index], first_row - lag)
    series_by_index = _restore_numeric_series(X, references, text_indices)
    for index, series in series_by_index.items():
        check_no_sum_row(series, layout.names[index])
    if not inputs:
        for index, series in series_by_index.items():
            if index != target_index:
                is_only_input = set(input_indices) <= {index, target_index}
                check_not_index_column(layout.names[index], series, is_only_input)

    outputs = [target_name] if group is None else [target_name, group]
    X, fills = apply_missing_policy(X, missing, outputs)
    y = X.pop(target_name)
    groups = None if group is None else X.pop(group)
    for name, cells in X.items():
        if name in references and references[name].column_index in text_indices:
            labels = sorted(set(cells))
            check_category_count(name, len(labels), len(y))
            log.info("Column %r holds the categories %s", name, labels)
    y = convert_numeric_labels(y) if classes else y
    return Table(X, y, target_name, groups, layout.units, fills)


def read_for_model(
    source: Source | PathLike, columns: Sequence[Column], target: str, labels: Sequence[object] = ()
) -> Table:
    """Read a fitted model's input `columns` and its `target`, by name.

    `labels` are a classifier's classes. Raises `InputError` for a missing column or a bad cell.
    """
    layout, batches = _read_model_columns(source, columns, target, labels)
    X = concatenate_batches(layout, batches)
    if not batches.warm_up_row_count:
        for name, values in X.items():
            if values.dtype != object:
                check_no_sum_row(values, name)
    if batches.drops_missing:
        X = drop_incomplete_rows(X, [c.name for c in columns if c.fill is not None])
    y = X.pop(target)
    if labels:
        y = np.array(labels, dtype=object)[encode_classes(y, labels, target)]
    return Table(fill_missing_values(X, columns), y, target)


def read_batches(
    source: Source | PathLike,
    columns: Sequence[Column],
    target: str | None = None,
    labels: Sequence[object] = (),
) -> Batches:
    """Read a fitted model's input `columns`, and its `target` if given, in bounded batches.

    `labels` are a classifier's classes. Raises `InputError` at once for a missing column, and
    during iteration for a bad cell.
    """
    return _read_model_columns(source, columns, target, labels)[1]


def _open_table(source: Source | PathLike, required_names: Sequence[str]) -> TableLayout:
    return TableLayout(source if isinstance(source, Source) else Source(source), required_names)


def _select_inputs(
    layout: TableLayout,
    target_index: int,
    inputs: Sequence[str],
    ignore: Sequence[str],
    allow_target: bool,
) -> list[int]:
    """Return the input columns' indices. With `allow_target`, the target's past is an input."""
    ignored = {index for name in ignore for index in layout.find_columns(name)}
    if inputs:
        named_indices = dict.fromkeys(map(layout.find_column, inputs))
        indices = [index for index in named_indices if index not in ignored]
        if target_index in indices and not allow_target:
            raise InputError(f"the target {layout.names[target_index]!r} cannot also be an input")
    else:
        if not allow_target:
            ignored.add(target_index)
        names = [name for index, name in enumerate(layout.names) if index not in ignored]
        indices = [layout.find_column(name) for name in names if name]
        if "" in names:
            log.warning("Left out %d column(s) with no name", names.count(""))
    if not indices:
        raise InputError(f"{layout.source} has no input column beside the target")
    return indices


def _find_text_columns(layout: TableLayout, indices: Sequence[int]) -> set[int]:
    """Return those of `indices` whose leading rows hold labels rather than numbers."""
    batch = next(layout.read_cells(), None)
    if batch is None:
        return set()
    markers = MissingMarkers(layout.source.na_values)
    samples = {i: markers.blank_markers(batch.columns[i][:INFERENCE_ROWS]) for i in indices}
    return {i for i, cells in samples.items() if not is_numeric_column(layout.names[i], cells)}


def _build_references(
    layout: TableLayout, input_indices: Sequence[int], target: ColumnReference, lags: int
) -> dict[str, ColumnReference]:
    """Return each input at each lag, followed by the target, by name."""
    if len(input_indices) * lags > MAX_INPUTS:
        raise InputError(f"{lags} lags make more inputs than the limit of {MAX_INPUTS}")
    references = []
    for index in input_indices:
        min_lag = target.lag + 1 if index == target.column_index else 0
        references += [ColumnReference(index, lag) for lag in range(min_lag, lags + 1)]
    references_by_name = {}
    for reference in (*references, target):
        name = format_lagged_name(layout.names[reference.column_index], reference.lag)
        if reference.lag and name in layout.names:
            raise InputError(f"{layout.source} has a column {name!r} already: rename it")
        references_by_name[name] = reference
    return references_by_name


def _restore_numeric_series(
    X: Columns, references: dict[str, ColumnReference], text_indices: set[int]
) -> dict[int, np.ndarray]:
    """Return each numeric column of the file by index, with the leading rows that lags drop."""
    max_lag = get_max_lag(references)
    arrays = {reference: X[name] for name, reference in references.items()}
    series_by_index = {}
    for (index, lag), values in arrays.items():
        earliest = arrays.get(ColumnReference(index, max_lag))
        if lag == 0 and earliest is not None and index not in text_indices:
            series_by_index[index] = np.concatenate([earliest[:max_lag], values])
    return series_by_index


def _read_model_columns(
    source: Source | PathLike,
    model_columns: Sequence[Column],
    target: str | None,
    labels: Sequence[object],
) -> tuple[TableLayout, Batches]:
    columns = list_measured_columns(model_columns)
    is_text = {column.name: bool(column.categories) for column in columns}
    if target is not None:
        is_text[target] = bool(labels)
    layout = _open_table(source, list(is_text))
    references = {name: layout.resolve_name(name) for name in is_text}
    for name, reference in references.items():
        header_name = layout.names[reference.column_index]
        is_exact_match = name == format_lagged_name(header_name, reference.lag)
        if not is_exact_match and list(references.values()).count(reference) > 1:
            raise InputError(f"{layout.source} has no column {name!r} beside {header_name!r}")
    text_indices = {references[name].column_index for name in is_text if is_text[name]}
    max_lag = get_max_lag(references)
    optional_names = {column.name for column in columns if column.fill is not None}
    if layout.source.missing == "drop":
        optional_names = set(references)
    elif layout.source.missing == "learn" and target is not None:
        optional_names.add(target)

    def generate_batches() -> Iterator[Columns]:
        first_row = 1 + max_lag
        for batch in parse_batches(layout, references, text_indices, optional_names):
            # The model checks labels too, but would count rows from the start of the batch.
            for column in columns:
                if column.categories:
                    cells = _replace_missing_labels(batch[column.name], column.categories[0])
                    encode_categories(cells, column, first_row)
            if target is not None and labels:
                cells = _replace_missing_labels(batch[target], str(labels[0]))
                encode_classes(cells, labels, target, first_row)
            first_row += len(batch[columns[0].name])
            yield batch

    return layout, Batches(generate_batches(), max_lag, layout.source.missing is not None)


def _replace_missing_labels(cells: np.ndarray, label: str) -> np.ndarray:
    return np.where(cells == "", label, cells)
