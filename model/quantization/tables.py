"""The exp and sigmoid tables. The integer model and the hardware both use these entries."""

import numpy as np

from ...utils.arrays import Ints
from .maps import round_to_int64

# A table ends where its function is 1 / (2.001 · full scale), which just rounds to 0.
_END_FACTOR = 2.001


def build_exp_table(
    value_bits: int, address_bits: int, score_unit: float | None = None
) -> tuple[Ints, float]:
    """Return the table of exp(−x), and the step of x between its entries in nats.

    With a `score_unit`, the step is rounded up to that unit times a power of two.
    """
    full_scale = 2**value_bits - 1
    step = np.log(_END_FACTOR * full_scale) / (2**address_bits - 1)
    if score_unit:
        step = score_unit * 2 ** np.ceil(np.log2(step / score_unit))
    return round_to_int64(full_scale * np.exp(-step * np.arange(2**address_bits))), step


def build_sigmoid_table(value_bits: int, address_bits: int) -> tuple[Ints, float]:
    """Return the table of sigmoid(x), centred on x = 0, and the step of x between its entries."""
    full_scale = 2**value_bits - 1
    distances = np.arange(2 ** (address_bits - 1))[::-1] + 0.5
    step = np.log(_END_FACTOR * full_scale) / distances[0]
    lower_half = round_to_int64(full_scale / (1 + np.exp(step * distances)))
    return np.append(lower_half, full_scale - lower_half[::-1]), step


def get_table_widths(table: Ints) -> tuple[int, int]:
    """Return the value bits and the address bits with which `table` was built."""
    return int(table.max()).bit_length(), len(table).bit_length() - 1
