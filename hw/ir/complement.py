"""The one's complement of a signed operand, which negates it without a carry chain."""

from .arithmetic import assume_range, extract_bits, get_bounds
from .logic import invert_bits_if, mux
from .schedule import Operand


def invert_signed_if(operand: Operand, flag: Operand, clear: Operand = 0) -> Operand:
    """Return ``~operand``, which is ``−operand − 1``, if `flag` is 1, else `operand`.

    If the flag `clear` is 1, 0 replaces the operand before the inversion.
    """
    if flag == 0:
        return mux(clear, 0, operand)
    low, high = get_bounds(operand)
    limit = max(high, ~low)
    width = limit.bit_length() + 1
    inverted = invert_bits_if(extract_bits(operand, 0, width), flag, width, clear)
    return assume_range(extract_bits(inverted, 0, width, signed=True), ~limit, limit)
