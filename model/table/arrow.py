"""Text cells in Arrow's memory, where whole columns are matched and parsed in compiled code.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas wherever it is installed, which
doubles a command's start-up time. So a clean file is read without them.
"""

from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...utils.arrays import Bools, Floats, Ints

type Row = Sequence[str]
# Consecutive rows as columns of strings. A null marks the end of a row that is shorter than others.
type Block = pa.Table

_ITERATION_CELLS = 256  # converted at a time, since most loops over a column end early


class Cells(Sequence[str]):
    """Consecutive cells of one column, without whitespace around them."""

    def __init__(self, strings: pa.StringArray) -> None:
        self._strings = strings

    @classmethod
    def from_column(cls, column: pa.ChunkedArray) -> Cells:
        """Return the cells of a column of a `Block`."""
        return cls(pc.utf8_trim_whitespace(column.combine_chunks()))

    def __len__(self) -> int:
        return len(self._strings)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Cells: ...
    def __getitem__(self, index: int | slice) -> str | Cells:
        item = self._strings[index]
        return Cells(item) if isinstance(index, slice) else item.as_py()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _ITERATION_CELLS):
            yield from self._strings.slice(start, _ITERATION_CELLS).to_pylist()

    def __add__(self, other: Cells) -> Cells:
        return Cells(pa.concat_arrays([self._strings, other._strings]))

    def match(self, pattern: str) -> Bools:
        """Return whether each cell contains the RE2 expression `pattern`."""
        return match_strings(self._strings, pattern)

    def replace(self, mask: Bools, text: str) -> Cells:
        """Return these cells with `text` wherever `mask` is set."""
        return Cells(pc.if_else(mask, text, self._strings)) if mask.any() else self

    def cast_to_floats(self, decimal_mark: str) -> Floats:
        """Return the cells as floats. Raises `ValueError` unless all are plain decimal numbers."""
        strings = self._strings
        if decimal_mark == ",":  # a point becomes "_", which no number contains
            strings = pc.replace_substring(pc.replace_substring(strings, ".", "_"), ",", ".")
        return np.from_dlpack(strings.cast(pa.float64())).astype(np.float64)

    def convert_to_labels(self) -> np.ndarray:
        """Return the cells as an object array, with one string for each label, not for each row."""
        encoded = self._strings.dictionary_encode()
        labels = np.array(encoded.dictionary.to_pylist(), object)
        return labels[np.from_dlpack(encoded.indices).astype(np.int64)]


def match_strings(strings: pa.StringArray, pattern: str) -> Bools:
    """Return whether each of `strings` contains the RE2 expression `pattern`. A null does not."""
    mask = np.zeros(len(strings), np.bool_)
    indices = pc.indices_nonzero(pc.match_substring_regex(strings, pattern))
    mask[np.from_dlpack(indices).astype(np.int64)] = True
    return mask


def take_rows(block: Block, indices: Ints) -> Block:
    """Return the rows of `block` at `indices`."""
    return block.take(convert_to_arrow(indices))


def convert_to_arrow(numbers: Floats | Ints) -> pa.Array:
    """Return a one-dimensional array of numbers as an Arrow array."""
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def list_rows(block: Block) -> list[list[str]]:
    """Return the rows of `block`, each with its own length."""
    rows = zip(*(column.to_pylist() for column in block.columns), strict=True)
    return [[cell for cell in row if cell is not None] for row in rows]
