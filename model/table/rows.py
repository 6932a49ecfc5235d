"""Reads a text file, a Parquet file or a workbook as blocks of text cells."""

import codecs
import io
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched, islice, zip_longest
from typing import NamedTuple, TextIO

import pyarrow as pa

from ...utils.errors import InputError
from ...utils.progress import log
from .arrow import Block, Row, list_rows
from .delimited import find_unmatched_quote, remove_padding, split_cells
from .source import Source

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_DELIMITERS = ("\t", ";", ",", "|", " ")  # on a tie, the one that cells contain least often wins
_HEAD_LINES = 1000  # searched for the header; --skip-rows passes a longer preamble
_MAX_CELL_LENGTH = 1 << 26  # characters; bounds the memory that an unclosed quote takes
_BLOCK_CHARACTERS, _BLOCK_ROWS = 1 << 18, 1 << 13  # bound the memory of a prediction
_MIN_BLOCK_ROWS = 1000  # the first block must be enough to infer the column types


class HeadRow(NamedTuple):
    """One of a file's leading rows, without whitespace around its cells."""

    cells: list[str]
    end_line: int  # the number of lines up to the end of this row
    starts_with_quote: bool = False


class RowReader(ABC):
    """All rows of a file, including any preamble and the header. It can be read repeatedly."""

    delimiters: Sequence[str | None] = (None,)  # the candidates; None unless the file is text

    def __init__(self, source: Source) -> None:
        self.source = source

    @abstractmethod
    def read_head(self, delimiter: str | None) -> list[HeadRow]:
        """Return the leading rows that follow `source.skip_rows`."""

    @abstractmethod
    def read_blocks(self, delimiter: str | None, start_line: int) -> Iterator[Block]:
        """Yield the rows that follow the first `start_line` lines, some thousands at a time."""


def open_rows(source: Source) -> RowReader:
    """Return the reader for the format that the file name of `source` implies."""
    suffix = source.get_seekable_path().suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        return _SheetReader(source)
    return _ParquetReader(source) if suffix in _PARQUET_SUFFIXES else _TextReader(source)


class _TextReader(RowReader):
    """One parser serves both the search for the table and its rows, so the two cannot disagree."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.delimiters = (source.delimiter,) if source.delimiter else _DELIMITERS
        with self._open_text(source.skip_rows) as file:
            self._head_lines = list(islice(file, _HEAD_LINES))

    def read_head(self, delimiter: str | None) -> list[HeadRow]:
        # Quotes are not checked, since a preamble is free text, and `delimiter` may be wrong.
        text = remove_padding("".join(self._head_lines), str(delimiter))
        block = split_cells(text, str(delimiter), keep_blank_lines=True)
        rows, line_count = [], 0
        for cells in list_rows(block) if text else ():
            starts_with_quote = self._head_lines[line_count].startswith('"')
            line_count += 1 + "".join(cells).count("\n")
            end_line = self.source.skip_rows + line_count
            rows.append(HeadRow([cell.strip() for cell in cells], end_line, starts_with_quote))
        return rows

    def read_blocks(self, delimiter: str | None, start_line: int) -> Iterator[Block]:
        text, quote_index = "", None
        with self._open_text(start_line) as file:
            while len(text) < _MAX_CELL_LENGTH and (new_text := _read_whole_lines(file)):
                text += remove_padding(new_text, str(delimiter))
                # A quoted cell may continue in the next lines.
                if (quote_index := find_unmatched_quote(text, str(delimiter))) is None:
                    yield split_cells(text, str(delimiter))
                    start_line += text.count("\n")
                    text = ""
        if text:
            line = start_line + text.count("\n", 0, quote_index) + 1
            raise InputError(
                f"{self.source} has an unmatched quote, at line {line}: a quoted cell must end "
                f"with its quote, within {_MAX_CELL_LENGTH:,} characters"
            )

    @contextmanager
    def _open_text(self, start_line: int) -> Iterator[TextIO]:
        source, path = self.source, self.source.get_seekable_path()
        try:
            is_utf8 = codecs.lookup(source.encoding).name == "utf-8"
            encoding = "utf-8-sig" if is_utf8 else source.encoding
            with io.TextIOWrapper(pa.input_stream(path, compression="detect"), encoding) as file:
                next(islice(file, start_line, start_line), None)
                yield file
        except LookupError as error:
            raise InputError(
                f"--encoding takes a text codec's name, such as cp1252, got {source.encoding!r}"
            ) from error
        except UnicodeError as error:
            raise InputError(
                f"{source} is not {source.encoding} text: name its codec with --encoding, such as "
                "cp1252 or utf-16, or decompress it unless it is a .gz, .bz2, .zst or .lz4 file"
            ) from error
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {source}: {error}") from error


def _read_whole_lines(file: TextIO) -> str:
    return file.read(_BLOCK_CHARACTERS) + "".join(islice(file, _MIN_BLOCK_ROWS))


class _ParquetReader(RowReader):
    """The column names count as the first line."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        if source.skip_rows or not source.header:
            raise InputError(f"{source} is a Parquet file: omit --skip-rows and --no-header")

    def read_head(self, delimiter: str | None) -> list[HeadRow]:
        with self._open_file() as file:
            return [HeadRow([name.strip() for name in file.schema_arrow.names], 1)]

    def read_blocks(self, delimiter: str | None, start_line: int) -> Iterator[Block]:
        with self._open_file() as file:
            for batch in file.iter_batches(_BLOCK_ROWS, use_threads=False):
                columns = list(map(_format_parquet_column, batch.columns))
                yield pa.Table.from_arrays(columns, batch.schema.names)

    @contextmanager
    def _open_file(self) -> Iterator[pa.parquet.ParquetFile]:
        from pyarrow.parquet import ParquetFile  # slow to import

        try:
            with ParquetFile(self.source.get_seekable_path(), pre_buffer=False) as file:
                yield file
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {self.source}: {error}") from error


def _format_parquet_column(column: pa.Array) -> pa.StringArray:
    try:
        strings = column.cast(pa.string())
    except pa.ArrowException:  # lists, structures or bytes, in a column that may be unused
        strings = pa.array([str(value) for value in column.to_pylist()])
    return strings.fill_null("NaN") if strings.null_count else strings


class _SheetReader(RowReader):
    """Holds one whole sheet in memory."""

    def __init__(self, source: Source) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, CellError  # slow to import

        super().__init__(source)
        try:
            with CalamineWorkbook.from_path(source.get_seekable_path()) as workbook:
                name = source.sheet or workbook.sheet_names[0]
                if name not in workbook.sheet_names:
                    raise InputError(f"{source} has no sheet {name!r}, only {workbook.sheet_names}")
                if source.sheet is None and len(workbook.sheet_names) > 1:
                    log.info("Reading the first sheet, %r; --sheet chooses another", name)
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                rows = sheet.to_python(preserve_errors=True)
                empty_row_count = sheet.start[0] if sheet.start else 0
        except CalamineError as error:
            raise InputError(f"cannot read {source}: {error}") from error
        self._rows: list[Row] = [[""]] * empty_row_count  # --skip-rows counts as the sheet does
        # An error such as #N/A keeps its text, so that a row of errors is not skipped as blank.
        self._rows += [
            [cell.value if isinstance(cell, CellError) else _format_cell(cell) for cell in row]
            for row in rows
        ]

    def read_head(self, delimiter: str | None) -> list[HeadRow]:
        start_line = self.source.skip_rows
        rows = enumerate(self._rows[start_line : start_line + _HEAD_LINES], start_line + 1)
        return [HeadRow([cell.strip() for cell in row], line) for line, row in rows]

    def read_blocks(self, delimiter: str | None, start_line: int) -> Iterator[Block]:
        for rows in batched(self._rows[start_line:], _BLOCK_ROWS, strict=False):
            yield pa.table({str(index): cells for index, cells in enumerate(zip_longest(*rows))})


def _format_cell(cell: object) -> str:
    # A workbook stores the label 3 as the number 3.0.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
