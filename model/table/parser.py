"""Parses batches of text cells into named, possibly lagged, arrays."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from ...utils.errors import InputError
from .arrow import Cells
from .cells import (
    check_no_thousands_separator,
    detect_decimal_mark,
    has_decimal_evidence,
)
from .layout import CellBatch, ColumnReference, TableLayout
from .missing_cells import MissingMarkers
from .summary_rows import SUMMARY_WORD_PATTERN, check_no_summary_label

# Arrays by column name: floats, or labels as objects.
Columns = dict[str, np.ndarray]

INFERENCE_ROWS = 1000  # the leading rows that decide the column types and the decimal mark


def parse_batches(
    layout: TableLayout,
    references: dict[str, ColumnReference],
    text_indices: Collection[int],
    optional_names: Collection[str],
) -> Iterator[Columns]:
    """Yield the columns in `references`, from the first row for which every lag exists.

    The file's columns in `text_indices` are parsed as labels, and the others as numbers. A missing
    value becomes "" or NaN in the columns `optional_names`, and is refused in the others.
    """
    max_lag = get_max_lag(references)
    used_indices = {reference.column_index for reference in references.values()}
    numeric_indices = sorted(used_indices - set(text_indices))
    unused_indices = sorted(set(range(len(layout.names))) - used_indices)
    decimal_mark, is_mark_doubtful = layout.source.decimal, False
    markers = MissingMarkers(layout.source.na_values)
    cell_batches = _overlap_batches(layout, layout.read_cells(bool(optional_names)), max_lag)
    for first_row, columns in cell_batches:
        if not decimal_mark:
            sample = [cell for i in numeric_indices for cell in columns[i][:INFERENCE_ROWS]]
            decimal_mark = detect_decimal_mark(sample, layout.delimiter)
            if decimal_mark == "." and layout.delimiter == ";":  # usually a decimal-comma locale
                leading_cells = (cell for column in columns for cell in column[:INFERENCE_ROWS])
                is_mark_doubtful = not has_decimal_evidence(leading_cells, decimal_mark)
        for index in unused_indices:
            if columns[index].match(SUMMARY_WORD_PATTERN).any():
                check_no_summary_label(columns[index], layout.names[index], first_row)
        if not layout.source.decimal and layout.delimiter:  # other formats store typed numbers
            for index in numeric_indices:
                cells = markers.blank_markers(columns[index])
                check_no_thousands_separator(
                    cells, layout.names[index], first_row, decimal_mark, is_mark_doubtful
                )
        batch = {}
        for name, (index, lag) in references.items():
            start = max_lag - lag
            cells = columns[index][start : len(columns[index]) - lag]
            position = layout.names[index], first_row + start
            is_optional = name in optional_names
            if index in text_indices:
                batch[name] = markers.parse_labels(cells, *position, is_optional)
            else:
                batch[name] = markers.parse_numbers(cells, *position, is_optional, decimal_mark)
        yield batch


def get_max_lag(references: dict[str, ColumnReference]) -> int:
    """Return the largest lag, which is the number of leading rows without a full history."""
    return max(reference.lag for reference in references.values())


def concatenate_batches(layout: TableLayout, batches: Iterable[Columns]) -> Columns:
    """Join `batches` into whole columns. Raises `InputError` if there are no rows."""
    parts = list(batches)
    if not parts:
        raise InputError(f"{layout.source} has no rows below its header")
    # Popping frees each column's parts once it is joined.
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def _overlap_batches(
    layout: TableLayout, batches: Iterable[CellBatch], overlap: int
) -> Iterator[CellBatch]:
    """Yield batches that each start with the last `overlap` rows of the previous one."""
    carried: list[Cells] = []
    row_count = 0
    for first_row, columns in batches:
        if carried:
            first_row -= len(carried[0])
            columns = [old + new for old, new in zip(carried, columns, strict=True)]
        row_count = len(columns[0])
        if row_count > overlap:
            yield CellBatch(first_row, columns)
        carried = [column[-overlap:] for column in columns if overlap]
    if 0 < row_count <= overlap:
        raise InputError(f"{overlap} lags need more rows than the {row_count} of {layout.source}")
