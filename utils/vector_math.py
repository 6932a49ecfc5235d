"""Elementary functions that compile to vector instructions, which the C library's do not."""

import math

import numpy as np

from .jit import jit_fastmath

_EXP_COEFFICIENTS_64 = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_EXP_COEFFICIENTS_32 = tuple(np.float32(coefficient) for coefficient in _EXP_COEFFICIENTS_64[-7:])
_ATANH_COEFFICIENTS_32 = tuple(np.float32(2 / n) for n in (11, 9, 7, 5, 3, 1))
_LN2 = math.log(2)


@jit_fastmath
def compute_negative_exp(x: float) -> float:
    """Return exp(−x) for x ≥ 0, to double precision. The result is at least 1e-300."""
    x = min(x, 690.0)
    exponent = np.floor(x / _LN2 + 0.5)
    remainder, total = exponent * _LN2 - x, 0.0
    for coefficient in _EXP_COEFFICIENTS_64:
        total = total * remainder + coefficient
    return total * np.int64((1023 - np.int32(exponent)) << 52).view(np.float64)


@jit_fastmath
def compute_negative_exp32(x: np.float32) -> np.float32:
    """Return exp(−x) for x ≥ 0, to single precision. A floor of 1e-13 avoids subnormals."""
    x = min(x, np.float32(30))
    exponent = np.floor(x * np.float32(1 / _LN2) + np.float32(0.5))
    remainder, total = exponent * np.float32(_LN2) - x, np.float32(0)
    for coefficient in _EXP_COEFFICIENTS_32:
        total = total * remainder + coefficient
    return total * np.int32((127 - np.int32(exponent)) << 23).view(np.float32)


@jit_fastmath
def compute_log1p32(x: np.float32) -> np.float32:
    """Return log(1 + x) for 0 ≤ x ≤ 1, to single precision."""
    ratio = x / (x + np.float32(2))
    square, total = max(ratio * ratio, np.float32(1e-12)), np.float32(0)
    for coefficient in _ATANH_COEFFICIENTS_32:
        total = total * square + coefficient
    return total * ratio
