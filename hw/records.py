"""Records: queries and answers as the buses carry them, in the layout of a little-endian struct."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..model.formats import Field
from ..utils.arrays import Ints

BUS_WORD_BYTES = 4  # the data width of AXI4-Lite, and so the minimum size of a record


@dataclass(frozen=True)
class Slot:
    """The `size` bytes at byte `offset` that hold the sign- or zero-extended code of `field`."""

    field: Field
    offset: int
    size: int

    @property
    def bit_slice(self) -> slice:
        """The bits of the record that the slot occupies."""
        return slice(8 * self.offset, 8 * (self.offset + self.size))

    @property
    def c_type(self) -> str:
        """The <stdint.h> type of the slot."""
        return f"{'int' if self.field.signed else 'uint'}{8 * self.size}_t"

    @property
    def dtype(self) -> np.dtype[np.integer]:
        """The NumPy type of the slot."""
        return np.dtype(f"<{'i' if self.field.signed else 'u'}{self.size}")


class Record:
    """The layout of `fields`: in order, each in 1, 2 or 4 bytes, aligned to its own size.

    Attributes:
        slots: One `Slot` per field.
        unpadded_size: The bytes up to the end of the last field.
        size: The bytes of a whole record. A power of two, as DMA engines require.
        word_count: The 32-bit words that cover `unpadded_size`.
    """

    def __init__(self, fields: Sequence[Field]) -> None:
        self.slots: list[Slot] = []
        self.unpadded_size = 0
        for field in fields:
            slot_size = _round_up_to_power_of_two(math.ceil(field.bits / 8))
            offset = math.ceil(self.unpadded_size / slot_size) * slot_size
            self.slots.append(Slot(field, offset, slot_size))
            self.unpadded_size = offset + slot_size
        self.size = max(BUS_WORD_BYTES, _round_up_to_power_of_two(self.unpadded_size))
        self.word_count = math.ceil(self.unpadded_size / BUS_WORD_BYTES)

    @property
    def dtype(self) -> np.dtype[np.void]:
        """The record as a NumPy structured type, for a DMA buffer."""
        return np.dtype(
            {
                "names": [slot.field.name for slot in self.slots],
                "formats": [slot.dtype for slot in self.slots],
                "offsets": [slot.offset for slot in self.slots],
                "itemsize": self.size,
            }
        )

    def pack(self, codes: Ints) -> bytes:
        """Return one record for each row of `codes`, which has shape (rows, fields)."""
        records = np.zeros(len(codes), self.dtype)
        for slot, column in zip(self.slots, codes.T, strict=True):
            records[slot.field.name] = column
        return records.tobytes()

    def unpack(self, data: bytes) -> Ints:
        """Return the codes in `data`, shape (rows, fields).

        Raises `ValueError` if the length of `data` is not a multiple of `size`.
        """
        records = np.frombuffer(data, self.dtype)
        return np.column_stack([records[slot.field.name] for slot in self.slots]).astype(np.int64)


def _round_up_to_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()
