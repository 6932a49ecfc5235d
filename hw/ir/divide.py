"""A pipelined restoring divider."""

from .arithmetic import (
    add,
    assume_range,
    extract_bits,
    get_bounds,
    shift_left,
    shift_right,
    subtract,
)
from .logic import compare_greater_equal, mux
from .schedule import Operand


def divide(numerator: Operand, denominator: Operand, quotient_bits: int) -> Operand:
    """Return ``numerator // denominator``, with one subtracter per quotient bit.

    The caller guarantees a numerator of at least 0, a denominator of at least 1, and a quotient
    below ``2**quotient_bits``.
    """
    max_remainder = get_bounds(denominator)[1] - 1
    quotient: Operand = 0
    remainder = assume_range(shift_right(numerator, quotient_bits), 0, max_remainder)
    for bit in reversed(range(quotient_bits)):
        remainder = add(shift_left(remainder, 1), extract_bits(numerator, bit, 1))
        difference = subtract(remainder, denominator)
        quotient_bit = compare_greater_equal(difference, 0)
        remainder = mux(
            quotient_bit,
            assume_range(difference, 0, max_remainder),
            assume_range(remainder, 0, max_remainder),
        )
        quotient = add(shift_left(quotient, 1), quotient_bit)
    return quotient
