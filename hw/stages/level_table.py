"""Reads the tables that a level addresses like a floating-point number."""

import numpy as np

from ...model.integer.level_table import LevelTable
from ..ir.arithmetic import add, extract_bits, shift_left, shift_right
from ..ir.logic import compare_less, invert_bits_if, mux
from ..ir.parameter_store import open_parameters
from ..ir.schedule import Operand, Schedule


def read_level_table(
    schedule: Schedule, table: LevelTable, key_prefix: str, level: Operand, level_bits: int
) -> list[Operand]:
    """Return the magnitude and the flag `is_upper` of `level`. See `open_parameters`."""
    reader, columns = open_parameters(
        schedule, key_prefix, {"magnitudes": table.magnitudes, "is_upper": table.is_upper}
    )
    address = build_logit_address(level, level_bits, *table.magnitudes.shape[1:])
    return reader.read_row(np.column_stack([column.ravel() for column in columns]), address)


def build_logit_address(
    level: Operand, level_bits: int, exponent_count: int, mantissa_count: int
) -> Operand:
    """Return the address of `level` in the logit table, as the integer model computes it.

    From the top, the address has the level's top bit, and then the leading-zero count and the
    mantissa of the level's distance from the nearer end of its range. Both counts are powers of
    two. The distance is normalized by shifts that halve in length, and each step keeps only the
    bits that can still reach the mantissa.
    """
    width = level_bits - 1
    mantissa_bits = mantissa_count.bit_length() - 1
    address = shift_right(level, width)
    distance = invert_bits_if(extract_bits(level, 0, width), address, width)
    for step in range(1, exponent_count.bit_length()):
        shift = exponent_count >> step
        has_leading_zeros = compare_less(distance, 1 << width - shift)
        next_width = mantissa_bits + shift
        address = add(shift_left(address, 1), has_leading_zeros)
        shifted = extract_bits(distance, width - next_width - shift, next_width)
        unshifted = extract_bits(distance, width - next_width, next_width)
        distance, width = mux(has_leading_zeros, shifted, unshifted), next_width
    return add(shift_left(address, mantissa_bits), extract_bits(distance, 0, mantissa_bits))
