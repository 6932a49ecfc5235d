"""A table's columns by name, and its data rows in batches, checked against the header."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...utils.arrays import Ints
from ...utils.errors import InputError
from ...utils.progress import log
from ..history import parse_lagged_name
from .arrow import Block, Cells, Row, list_rows, match_strings, take_rows
from .header import find_header, is_comment, normalize_name
from .rows import open_rows
from .source import Source


class ColumnReference(NamedTuple):
    """A column of the file, delayed by `lag` rows."""

    column_index: int
    lag: int


class CellBatch(NamedTuple):
    """Consecutive data rows as text. `first_row` counts from 1, below the header."""

    first_row: int
    columns: list[Cells]


class TableLayout:
    """A table's column names, and access to the cells below them.

    Raises `InputError` if the file is empty or lacks one of `required_names`.
    """

    def __init__(self, source: Source, required_names: Sequence[str]) -> None:
        self.source = source
        self._reader = open_rows(source)
        self._header = header = find_header(self._reader, required_names)
        self.names, self.delimiter, self.units = header.names, header.delimiter, header.units
        self._max_row_length = len(self.names) + header.has_comment_column
        for name in required_names:
            self.resolve_name(name)

    def find_columns(self, name: str) -> list[int]:
        """Return the indices of the columns called `name`, ignoring case if none is exact."""
        indices = [index for index, other in enumerate(self.names) if other == name]
        if not indices:
            key = normalize_name(name)
            indices = [i for i, other in enumerate(self.names) if normalize_name(other) == key]
        if not indices:
            listing = ", ".join(repr(other[:60]) for other in self.names[:20])
            has_delimiter = any(delimiter in "".join(self.names) for delimiter in ",;\t|")
            is_unsplit = has_delimiter or len(self.names) == 1
            hint = " (--delimiter sets what separates cells)" if is_unsplit else ""
            raise InputError(f"{self.source} has no column {name!r}; it has {listing}{hint}")
        return indices

    def find_column(self, name: str) -> int:
        """Return the index of the only column called `name`."""
        indices = self.find_columns(name)
        if len(indices) > 1:
            raise InputError(f"{self.source} has {len(indices)} columns named {name!r}")
        return indices[0]

    def resolve_name(self, name: str) -> ColumnReference:
        """Return the column and the lag that a name such as ``load[-2]`` refers to."""
        is_in_header = normalize_name(name) in map(normalize_name, self.names)
        series_name, lag = (name, 0) if is_in_header else parse_lagged_name(name)
        return ColumnReference(self.find_column(series_name), lag)

    def read_cells(self, keep_empty_rows: bool = False) -> Iterator[CellBatch]:
        """Yield the data rows in batches, without blank lines and comments.

        With `keep_empty_rows`, a full row of empty cells is a data row whose values are missing.
        """
        column_count = len(self.names)
        first_row, skipped_count = 1, 0
        for block in self._reader.read_blocks(self.delimiter, self._header.start_line):
            indices, skipped_indices = self._find_irregular_rows(block), list[int]()
            for index, row in zip(indices, list_rows(take_rows(block, indices)), strict=True):
                is_kept_empty = keep_empty_rows and len(row) >= column_count
                if not is_comment(row, column_count) and (_has_content(row) or is_kept_empty):
                    self._check_row_length(row, first_row + index - len(skipped_indices))
                else:
                    skipped_indices.append(index)
            if skipped_indices:
                block = take_rows(block, np.delete(np.arange(len(block)), skipped_indices))
                skipped_count += len(skipped_indices)
            if len(block):
                yield CellBatch(first_row, [*map(Cells.from_column, block.columns[:column_count])])
            first_row += len(block)
        if skipped_count:
            log.info("Skipped %d row(s) of comments or empty cells", skipped_count)

    def _find_irregular_rows(self, block: Block) -> Ints:
        """Return the indices of the rows that may be blank, comments, too short or too long."""
        if block.num_columns < len(self.names) or not len(block):
            return np.arange(len(block))
        is_regular = match_strings(block[0], r"^\s*[^#\s\xa0]")
        if (last_column := block[len(self.names) - 1]).null_count:
            is_regular &= match_strings(last_column, "")
        for column in block.columns[self._max_row_length :]:
            is_regular &= ~match_strings(column, r"\S")
        return np.flatnonzero(~is_regular)

    def _check_row_length(self, row: Row, row_number: int) -> None:
        if len(row) < len(self.names) or _has_content(row[self._max_row_length :]):
            hint = " (--skip-rows and --delimiter locate the table)" if row_number == 1 else ""
            raise InputError(
                f"row {row_number} of {self.source} has the wrong length: {len(row)} cell(s), "
                f"where the table has {len(self.names)} column(s){hint}"
            )


def _has_content(cells: Row) -> bool:
    return any(map(str.strip, cells))
