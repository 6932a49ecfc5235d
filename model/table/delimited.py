"""Splits delimited text into cells with Arrow's CSV parser."""

import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from pyarrow import csv

from .arrow import Block, take_rows

_QUOTED_TEXT = r'"(?:[^"]++|"")*+"'
_SPACED_CELL = re.compile(r'(?:"[^"]*"|\S)+')


def remove_padding(text: str, delimiter: str) -> str:
    """Return `text` without the spaces that Arrow would read as cells, or that hide a quote."""
    if delimiter == " ":
        return "\n".join(
            " ".join(_SPACED_CELL.findall(line) if '"' in line else line.split())
            for line in text.split("\n")
        )
    padded_cell = rf"(?<![^\n{re.escape(delimiter)}]) *({_QUOTED_TEXT})"
    return re.sub(padded_cell, r"\1", text) if ' "' in text else text


def find_unmatched_quote(text: str, delimiter: str) -> int | None:
    """Return the index of the first quoted cell that does not end with its closing quote.

    Arrow accepts such a cell, and would join rows without an error.
    """
    if '"' not in text:
        return None
    separators = rf"\n{re.escape(delimiter)}"
    quoted_cell = rf"{_QUOTED_TEXT} *(?![^{separators}])"
    match = re.match(rf'(?:[^"]++|(?<=[^{separators}])"|{quoted_cell})*+', text)
    return match.end() if match and match.end() < len(text) else None


def split_cells(text: str, delimiter: str, keep_blank_lines: bool = False) -> Block:
    """Return the rows of `text`, which may differ in length."""
    rows_by_length = defaultdict[int, list[csv.InvalidRow]](list)

    def defer_row(row: csv.InvalidRow) -> str:
        rows_by_length[row.actual_columns].append(row)
        return "skip"

    # Arrow parses rows of one length at a time. The last row is the least likely to be a preamble.
    usual_length = text.rstrip("\n").rpartition("\n")[2].count(delimiter) + 1
    blocks = [_parse_rows(text, delimiter, usual_length, keep_blank_lines, defer_row)]
    if not rows_by_length:
        return blocks[0]
    deferred_indices = []
    for length, rows in rows_by_length.items():
        blocks.append(_parse_rows("\n".join(row.text for row in rows), delimiter, length))
        deferred_indices += [row.number - 1 for row in rows]
    block = pa.concat_tables(blocks, promote_options="default")
    usual_indices = np.delete(np.arange(len(block)), deferred_indices)
    return take_rows(block, np.argsort(np.concatenate([usual_indices, deferred_indices])))


def _parse_rows(
    text: str,
    delimiter: str,
    length: int,
    keep_blank_lines: bool = False,
    on_other_length: Callable[[csv.InvalidRow], str] | None = None,
) -> Block:
    names = [str(index) for index in range(length)]
    # A copy that Arrow owns: its I/O thread must not release a Python object during shutdown.
    stream = pa.BufferOutputStream()
    size = stream.write((text if text.endswith("\n") else text + "\n").encode())
    return csv.read_csv(
        stream.getvalue(),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=size),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=not keep_blank_lines,
            invalid_row_handler=on_other_length,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
