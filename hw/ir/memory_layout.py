"""How a table of loadable parameters is packed into the 32-bit words of an image."""

import math
from dataclasses import dataclass

import numpy as np

from ...utils.arrays import Ints

WORD_BITS = 32
WORD_MASK = (1 << WORD_BITS) - 1


@dataclass(frozen=True, eq=False)
class MemoryLayout:
    """The assignment of loadable weights to the rows of one memory.

    `weight_indices`, of shape (rows, columns), indexes the flat array of a model's loadable
    weights. `column_bits` has the width of each column; column 0 is in the lowest bits of a row.
    """

    weight_indices: Ints
    column_bits: tuple[int, ...]

    @property
    def depth(self) -> int:
        """The row count, rounded up to a power of two."""
        return 1 << (len(self.weight_indices) - 1).bit_length()

    @property
    def row_bits(self) -> int:
        return sum(self.column_bits)

    @property
    def words_per_row(self) -> int:
        return math.ceil(self.row_bits / WORD_BITS)

    @property
    def word_count(self) -> int:
        """The number of image words that the memory takes."""
        return self.depth * self.words_per_row

    def pack_words(self, weight_values: Ints) -> list[int]:
        """Return bits 31:0 of every row, then bits 63:32 of every row, and so on."""
        rows = np.zeros(self.depth, dtype=object)  # a row can be wider than 64 bits
        offset = 0
        columns = weight_values[self.weight_indices].T
        for column, bits in zip(columns, self.column_bits, strict=True):
            rows[: len(column)] |= (column.astype(object) & ((1 << bits) - 1)) << offset
            offset += bits
        low_bits = range(0, self.row_bits, WORD_BITS)
        return [(row >> low_bit) & WORD_MASK for low_bit in low_bits for row in rows]
