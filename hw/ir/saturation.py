"""Saturation of a signed number to a width, which needs only a test of its upper bits."""

from amaranth.hdl import Cat, Mux, Value

from .pipeline import add_operation
from .schedule import Node, Operand

SATURATION_LUT_LEVELS = 2  # the test of the upper bits, and then each result bit
OVERFLOW_TEST_LUTS = 3


def saturate_signed(code: Value, bits: int) -> Value:
    """Return the signed `code`, saturated to `bits` bits."""
    if len(code) <= bits:
        return code
    extreme = Cat((~code[-1]).replicate(bits - 1), code[-1])
    return Mux(_has_overflow(code, bits), extreme, code[:bits]).as_signed()


def build_magnitude(node: Node, maximum: int) -> Operand:
    """Return ``min(max(node, ~node), maximum)``. `maximum` is one less than a power of two."""
    bits = min(maximum.bit_length(), node.bits - 1)

    def compute_magnitude(code: Value) -> Value:
        magnitude = code[:bits] ^ code[-1].replicate(bits)
        if len(code) == bits + 1:
            return magnitude
        return magnitude | _has_overflow(code, bits + 1).replicate(bits)

    delay_ns = SATURATION_LUT_LEVELS * node.loop.schedule.family.lut_delay_ns
    luts = bits + OVERFLOW_TEST_LUTS
    return add_operation(
        compute_magnitude, (node,), 0, (1 << bits) - 1, luts=luts, delay_ns=delay_ns
    )


def _has_overflow(code: Value, bits: int) -> Value:
    """Return whether the signed `code` needs more than `bits` bits."""
    return (code[bits - 1 : -1] ^ code[-1].replicate(len(code[bits - 1 : -1]))).any()
