"""Tables that a level addresses like a floating-point number.

Their relative resolution is the same in the tails as in the middle. Each has the shape
(2, exponents, mantissas), whose sizes are powers of two.
"""

from dataclasses import dataclass

import numpy as np

from ...utils.arrays import Ints
from ..storage_keys import stored_as
from .interfaces import LoadableArray


def compute_level_address(levels: Ints, bits: int, table_shape: tuple[int, ...]) -> Ints:
    """Return the flat table index of level codes that have `bits` bits.

    It joins the level's top bit with the leading zero count and the mantissa of the level's
    distance from the nearer end.
    """
    _, exponent_count, mantissa_count = table_shape
    is_upper = levels >> (bits - 1)
    distance = np.where(is_upper, (1 << bits) - 1 - levels, levels)
    fraction, bit_length = np.frexp(distance)
    leading_zeros = np.where(distance, bits - 1 - bit_length, exponent_count - 1)
    mantissa = (2 * mantissa_count * fraction).astype(np.int64) % mantissa_count
    return (is_upper * exponent_count + leading_zeros) * mantissa_count + mantissa


@stored_as("LevelTable")
@dataclass(frozen=True, eq=False)
class LevelTable:
    """The logit of each calibrated level, as a sign and a code of its magnitude."""

    magnitudes: Ints
    is_upper: Ints  # 1 where the logit is positive, 0 where it is negative
    max_magnitude: int  # in any table that a reloadable core accepts

    def look_up_logits(self, levels: Ints, bits: int) -> tuple[Ints, Ints]:
        """Return the entries of `magnitudes` and of `is_upper` for level codes of `bits` bits."""
        addresses = compute_level_address(levels, bits, self.magnitudes.shape)
        return self.magnitudes.take(addresses), self.is_upper.take(addresses)

    def list_loadable_arrays(self, key: str) -> list[LoadableArray]:
        """Return both arrays, under the table's `key`."""
        return [
            LoadableArray(f"{key}.magnitudes", self.magnitudes, (0, self.max_magnitude)),
            LoadableArray(f"{key}.is_upper", self.is_upper, (0, 1)),
        ]
