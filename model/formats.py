"""Number formats at the core's ports, and the packing of their codes into one word."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..utils.arrays import Floats, Ints
from ..utils.errors import InputError
from .storage_keys import stored_as

MAX_FIELD_BITS = 32

# The largest offset, in steps, after which a value on a grid still rounds to itself despite
# floating-point error. Subtracting it turns rounding to nearest into rounding down.
ROUND_DOWN_OFFSET = 0.4999

_MIN_LOADABLE_BITS = 8  # leaves room for retraining even where all weights are near 0


@stored_as("Field")
@dataclass(frozen=True)
class Field:
    """The format of one number of a query or an answer: ``value = code · scale + offset``.

    Attributes:
        name: An identifier that is valid in Verilog and C.
        bits: The width of a code, 1 to 32.
        signed: Whether codes are in two's complement.
        scale: The value of one step, in the column's units; positive.
        offset: The value of code 0.
        label: The column's name as the user wrote it.

    Raises:
        InputError: If `bits`, `scale` or `offset` is out of range.
    """

    name: str
    bits: int
    signed: bool = False
    scale: float = 1.0
    offset: float = 0.0
    label: str = ""

    def __post_init__(self) -> None:
        subject = f"the format of {self.label or self.name!r}"
        if not 1 <= self.bits <= MAX_FIELD_BITS:
            raise InputError(f"{subject} has {self.bits} bits, not 1 to {MAX_FIELD_BITS}")
        if not (0 < self.scale < np.inf and np.isfinite(self.offset)):
            raise InputError(
                f"{subject} needs a finite scale above 0 and a finite offset, "
                f"got scale={self.scale:g} and offset={self.offset:g}"
            )

    @property
    def low(self) -> int:
        """The minimum code."""
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def high(self) -> int:
        """The maximum code."""
        return self.low + (1 << self.bits) - 1

    def to_code_units(self, values: ArrayLike) -> Floats:
        """Return `values` in units of codes, neither rounded nor saturated."""
        with np.errstate(over="ignore"):
            return (np.asarray(values, dtype=np.float64) - self.offset) / self.scale

    def encode(self, values: ArrayLike) -> Ints:
        """Return the nearest codes. A value beyond the format saturates."""
        return np.floor(np.clip(self.to_code_units(values), self.low, self.high) + 0.5).astype(
            np.int64
        )

    def decode(self, codes: ArrayLike) -> Floats:
        """Return the values of `codes`."""
        return np.asarray(codes, dtype=np.float64) * self.scale + self.offset

    def __str__(self) -> str:
        sign = "signed" if self.signed else "unsigned"
        return f"{self.bits} bits {sign}, step {self.scale:.6g}, offset {self.offset:.10g}"


def compute_bit_width(low: int | np.integer, high: int | np.integer) -> int:
    """Return the width that holds `low` to `high`, in two's complement if `low` is negative."""
    if low >= 0:
        return max(1, int(high).bit_length())
    return max(int(~low).bit_length(), max(int(high), 0).bit_length()) + 1


def compute_signed_range(values: Ints, spare_bits: int = 2) -> tuple[int, int]:
    """Return the inclusive signed range that has `spare_bits` more bits than `values` need."""
    bits = max(
        _MIN_LOADABLE_BITS, compute_bit_width(values.min(initial=-1), values.max()) + spare_bits
    )
    return -(1 << (bits - 1)), (1 << (bits - 1)) - 1


def sum_field_bits(fields: Iterable[Field]) -> int:
    """Return the total number of bits of `fields`."""
    return sum(field.bits for field in fields)


def pack_fields(fields: Sequence[Field], codes: Ints) -> list[int]:
    """Return one word for each row of `codes`, with the first field in the lowest bits."""
    words = np.zeros(len(codes), dtype=object)
    for field, column in reversed(list(zip(fields, codes.T, strict=True))):
        mask = (1 << field.bits) - 1
        words = (words << field.bits) | (column & mask).astype(object)
    return list(words)


def unpack_fields(fields: Sequence[Field], words: Sequence[int]) -> Ints:
    """Return the codes in `words`, shape (rows, fields). This is the inverse of `pack_fields`."""
    remaining = np.array(words, dtype=object)
    codes = np.empty((len(remaining), len(fields)), dtype=np.int64)
    for index, field in enumerate(fields):
        mask = (1 << field.bits) - 1
        codes[:, index] = ((remaining - field.low) & mask) + field.low
        remaining = remaining >> field.bits
    return codes
