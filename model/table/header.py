"""Finds the table among a file's leading rows: its delimiter, its header and its units."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from ...utils.errors import InputError
from ...utils.progress import log
from ..history import parse_lagged_name
from .arrow import Row
from .cells import SPREADSHEET_ERRORS, is_date_or_time, is_missing_cell, is_number_like
from .rows import HeadRow, RowReader
from .source import Source

_SAMPLE_ROWS = 20  # below a header: enough to tell the table's width and its numeric columns
_MAX_CANDIDATES = 100  # rows with equally many required names that are tried as the header
_MAX_STRAY_NUMERIC_ROWS = 2  # more rows of numbers in a preamble are another table
_MAX_UNIT_LENGTH = 24
_COMMENT_PREFIX = re.compile(r"(#+|%|//)(\s+(?!of\s)|$)")  # "# of cycles" is a name
_COMMENT_COLUMN_NAMES = {"comment", "comments", "note", "notes", "remark", "remarks"}
_BRACKETED_UNIT = re.compile(r"\((.*)\)|\[(.*)\]")
_KNOWN_UNIT = re.compile(
    r"[pnµμumcdhkMG]?([VAWNKJSFHTLgms]|Hz|Pa|Wh|Ah|Nm|bar|Ohm|Ω|rad)|dB\w*|(°|deg).*|%.*|\w+/\w+"
    r"|(?i:volts?|amps?|amperes?|seconds?|sec|counts?|rpm|ppm|psi|lsb)"
)


@dataclass(frozen=True)
class Header:
    """Where a table's rows start, and what its columns are called.

    Attributes:
        names: The name of each column; empty for a column without one.
        delimiter: None unless the file is text.
        start_line: The number of lines above the first data row.
        units: The units that a row below the names gives, by column name.
        has_comment_column: Whether a row may end with one more cell, which is not read.
    """

    names: list[str]
    delimiter: str | None
    start_line: int
    units: dict[str, str] = field(default_factory=dict)
    has_comment_column: bool = False


class _Candidate(NamedTuple):
    score: tuple[int, bool, int]
    delimiter: str | None
    rows: list[HeadRow]
    row_index: int


def find_header(reader: RowReader, required_names: Sequence[str]) -> Header:
    """Return the header: the row with the most of `required_names` that fits the rows below it.

    Raises `InputError` if the file is empty, or if its table is ambiguous.
    """
    source = reader.source
    keys = {normalize_name(name) for name in required_names}
    keys |= {normalize_name(parse_lagged_name(name)[0]) for name in required_names}
    heads = {delimiter: reader.read_head(delimiter) for delimiter in reader.delimiters}
    candidates = [
        _select_header_row(rows, delimiter, keys if source.header else None)
        for delimiter, rows in heads.items()
        if any(any(row.cells) for row in rows)
    ]
    if not candidates:
        below = f" below the {source.skip_rows} skipped line(s)" if source.skip_rows else ""
        raise InputError(f"{source} is empty{below}")
    _, delimiter, rows, index = max(candidates, key=lambda candidate: candidate.score)
    sample = _sample_rows_below(rows, index)
    if not source.header:
        width = max(_count_cells(row.cells) for row in (rows[index], *sample))
        start_line = rows[index - 1].end_line if index else source.skip_rows
        return Header([str(number) for number in range(1, width + 1)], delimiter, start_line)

    names = _parse_names(rows[index].cells, delimiter)
    _check_names_are_not_data(source, names, sample, keys)
    _check_preamble(source, rows[:index], names)
    unit_rows = _find_unit_rows(sample, delimiter, source)
    data_rows = sample[len(unit_rows) :]
    units = _parse_units(names, unit_rows[0].cells, delimiter) if unit_rows else {}
    if unit_rows:
        log.info("Read the units %s below the header", list(units.values()))
    has_comment_column = _has_comment_column(names) and any(
        len(row.cells) == len(names) - 1 for row in data_rows
    )
    if has_comment_column:
        names.pop()
    elif _has_row_names(names, data_rows):
        names.insert(0, "")
    start_line = (unit_rows[-1] if unit_rows else rows[index]).end_line
    return Header(names, delimiter, start_line, units, has_comment_column)


def normalize_name(name: str) -> str:
    """Return a key that is equal for all spellings of the column name `name`."""
    text = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    return text.lstrip("# ") or text


def is_comment(cells: Row, column_count: int) -> bool:
    """Return whether a row is a comment. A label such as "#1" may start a data row."""
    first = cells[0].strip() if cells else ""
    if not first.startswith("#") or first in SPREADSHEET_ERRORS:
        return False
    if len(cells) < column_count:
        return True
    is_prose = bool(_COMMENT_PREFIX.match(first))
    return is_prose and (len(cells) > column_count or not any(map(is_number_like, cells)))


def _select_header_row(
    rows: list[HeadRow], delimiter: str | None, keys: Collection[str] | None
) -> _Candidate:
    """Return the best of `rows`. If `keys` is None there is no header, so return the first."""
    indices = [index for index, row in enumerate(rows) if any(row.cells)]
    match_count = 0
    if keys is None:
        uncommented = (i for i in indices if not _COMMENT_PREFIX.match(rows[i].cells[0]))
        indices = [next(uncommented, indices[0])]
    else:
        counts = [len(set(map(normalize_name, rows[i].cells)).intersection(keys)) for i in indices]
        match_count = max(counts)
        indices = [i for i, count in zip(indices, counts, strict=True) if count == match_count]

    def score_row(index: int) -> tuple[bool, int, int]:
        names = _parse_names(rows[index].cells, delimiter)
        below = [row.cells for row in _sample_rows_below(rows, index)] or [names]
        is_split = len(names) > 1 and median_high(map(len, below)) > 1
        width = median_high(map(_count_cells, below))
        is_exact = width in (len(names), len(names) - _has_comment_column(names))
        word_count = sum(1 for name in names if name and not is_number_like(name))
        return is_split, 0 if is_exact else -min(abs(len(names) - width), 2), word_count

    index = max(indices[:_MAX_CANDIDATES], key=score_row)
    is_split, fit, _ = score_row(index)
    return _Candidate((match_count, is_split, fit), delimiter, rows, index)


def _sample_rows_below(rows: list[HeadRow], index: int) -> list[HeadRow]:
    width = _count_cells(rows[index].cells)
    below = (row for row in rows[index + 1 :] if any(row.cells))
    return list(islice((row for row in below if not is_comment(row.cells, width)), _SAMPLE_ROWS))


def _count_cells(cells: Row) -> int:
    """Return the length of a row without its trailing empty cells."""
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


def _parse_names(cells: Row, delimiter: str | None) -> list[str]:
    """Return a header row's names, without the comment prefix that `numpy.savetxt` writes."""
    names = list(cells[: _count_cells(cells)])
    if delimiter and names and (prefix := _COMMENT_PREFIX.match(names[0])):
        if prefix.end() < len(names[0]) and prefix[1] != "%":
            names[0] = names[0][prefix.end() :]
        elif delimiter == " " and len(names) > 1:
            del names[0]
    return names


def _has_comment_column(names: Row) -> bool:
    return len(names) > 1 and names[-1].casefold() in _COMMENT_COLUMN_NAMES


def _has_row_names(names: Row, data_rows: list[HeadRow]) -> bool:
    """Return whether each row starts with a quoted name that the header omits, as R writes it."""
    return len({row.cells[0] for row in data_rows}) == len(data_rows) > 1 and all(
        row.starts_with_quote and len(row.cells) == len(names) + 1 and row.cells[-1]
        for row in data_rows
    )


def _is_value(cell: str) -> bool:
    return is_number_like(cell) or is_date_or_time(cell)


def _check_names_are_not_data(
    source: Source, names: Row, sample: list[HeadRow], keys: Collection[str]
) -> None:
    """Raise `InputError` if the header is a data row. Names such as 0, 1, 2 are accepted."""
    if any(names == [str(start + offset) for offset in range(len(names))] for start in (0, 1)):
        return
    is_value = [_is_value(name) for name in names]
    is_matched = not set(map(normalize_name, names)).isdisjoint(keys)
    has_data_pattern = any(list(map(_is_value, row.cells)) == is_value for row in sample)
    if has_data_pattern and (all(is_value) or (any(is_value) and not is_matched)):
        raise InputError(
            f"{source} has no header with the required columns: if it has none at all, "
            "--no-header names the columns 1, 2 and so on; --skip-rows passes a long preamble"
        )


def _check_preamble(source: Source, rows: list[HeadRow], names: Row) -> None:
    """Raise `InputError` if skipping the `rows` above the header might lose data."""
    is_numeric = [
        _count_cells(row.cells) == len(names)
        and _is_value(row.cells[0])
        and 2 * sum(map(_is_value, row.cells)) > len(names)
        for row in rows
    ]
    if any(is_numeric[-1:]) or sum(is_numeric) > _MAX_STRAY_NUMERIC_ROWS:
        raise InputError(
            f"{source} has rows of numbers above its header: if they are not data, pass them "
            f"with --skip-rows {rows[-1].end_line}"
        )
    if row_count := sum(any(row.cells) for row in rows):
        log.info("Skipped %d row(s) above the header", row_count)


def _find_unit_rows(sample: list[HeadRow], delimiter: str | None, source: Source) -> list[HeadRow]:
    """Return the row of units below the header, and a row of annotations below that, if any."""
    last_cells = sample[-1].cells if sample else []
    numeric_indices = [index for index, cell in enumerate(last_cells) if is_number_like(cell)]
    # A word that recurs further down is a label, such as the gear "N" among numbered ones.
    data_words = {*map(str, source.na_values), *(cell for row in sample[2:] for cell in row.cells)}

    def list_words(row: HeadRow) -> list[str]:
        """Return the cells of `row` in numeric columns, unless it could be a data row."""
        cells = row.cells[1:] if delimiter == " " and row.cells[0] == "#" else row.cells
        words = [cells[index] for index in numeric_indices if index < len(cells)]
        words = [word for word in words if word not in ("", "-", "1")]  # dimensionless
        is_data = any(is_missing_cell(word) or word in data_words for word in words)
        return [] if is_data or any(_is_value(cell) and cell != "1" for cell in cells) else words

    words = list_words(sample[0]) if sample else []
    has_unit = any(_BRACKETED_UNIT.fullmatch(word) or _KNOWN_UNIT.fullmatch(word) for word in words)
    if not has_unit or max(map(len, words)) > _MAX_UNIT_LENGTH:
        return []
    is_annotated = len(sample) > 2 and list_words(sample[1]) and not sample[1].cells[0]
    return sample[:2] if is_annotated else sample[:1]


def _parse_units(names: Row, cells: Row, delimiter: str | None) -> dict[str, str]:
    units = {}
    for name, cell in zip(names, _parse_names(cells, delimiter), strict=False):
        unit = match[1] or match[2] if (match := _BRACKETED_UNIT.fullmatch(cell)) else cell
        if name and unit and unit not in ("-", "1"):
            units[name] = unit
    return units
