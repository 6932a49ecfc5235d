"""Formats columns of predictions as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TextIO

import numpy as np

from ..model.parameters import Label
from ..model.table.arrow import convert_to_arrow
from ..model.table.cells import is_number_like
from .prediction_columns import CLASS_COLUMN

# A spreadsheet runs a cell that starts with one of these as a formula, or drops the apostrophe.
_FORMULA_PREFIXES = tuple("=+-@\t\r'")


def write_csv(
    file: TextIO,
    column_names: Sequence[str],
    batches: Iterable[Sequence[np.ndarray]],
    skipped_row_count: int,
) -> None:
    """Write a header, `skipped_row_count` placeholder rows, and the columns of each batch.

    Nothing is written until the first batch is computed, so an early error leaves no output.
    """
    header = ",".join(map(_escape_label, column_names)) + "\n"
    placeholder_row = ",".join("" if name == CLASS_COLUMN else "nan" for name in column_names)
    is_header_written = False
    for columns in batches:
        if not is_header_written:
            file.write(header + f"{placeholder_row}\n" * skipped_row_count)
            is_header_written = True
        cells = [
            _escape_labels(column) if name == CLASS_COLUMN else column
            for name, column in zip(column_names, columns, strict=True)
        ]
        file.write(format_csv_rows(cells))
    if not is_header_written:
        file.write(header)


def format_csv_rows(columns: Sequence[np.ndarray]) -> str:
    """Return `columns` as CSV rows. Each number has the fewest digits that parse back exactly."""
    rows = zip(*map(_format_column, columns), strict=True)
    return "\n".join([*map(",".join, rows), ""])


def _format_column(column: np.ndarray) -> list[str]:
    """Return `str` of each value. Arrow finds a float's digits several times as fast as Python."""
    if column.dtype != np.float64:
        return list(map(str, column.tolist()))
    texts: list[str] = convert_to_arrow(column).cast("string").to_pylist()
    # Arrow omits ".0", and switches to an exponent at other magnitudes.
    magnitudes = np.abs(column)
    differs = (magnitudes < 1e-4) | (magnitudes >= 1e9) | (column == np.rint(column))
    for index, value in zip(
        np.flatnonzero(differs).tolist(), column[differs].tolist(), strict=True
    ):
        texts[index] = str(value)
    return texts


def _escape_labels(labels: np.ndarray) -> np.ndarray:
    return np.array(list(map(_escape_label, labels)), dtype=object)


@lru_cache(maxsize=4096, typed=True)
def _escape_label(label: Label) -> str:
    """Return `label` as a CSV cell. A leading apostrophe stops a spreadsheet from running it."""
    text = str(label)
    if not text:  # the placeholder of a row without a prediction
        return text
    if text.startswith(_FORMULA_PREFIXES) and not is_number_like(text):
        text = "'" + text
    line = io.StringIO()
    csv.writer(line).writerow([text])
    return line.getvalue().removesuffix("\r\n")
