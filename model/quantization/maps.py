"""Rounds real affine and piecewise-linear maps into their integer forms."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ...utils.arrays import Floats, Ints
from ..integer.maps import Affine, Segments

_MAX_ACCUMULATOR_BITS = 60  # leaves headroom in an int64


def round_to_int64(values: ArrayLike) -> Ints:
    """Return `values` rounded to the nearest integers."""
    return np.rint(values).astype(np.int64)


def round_affine(
    weights: Floats,
    bias: Floats,
    input_limits: Floats | Ints,
    precision: int | Affine,
    centres: Floats | float = 0.0,
) -> Affine:
    """Return the `Affine` nearest to ``weights · in + bias``.

    Args:
        weights: Shape (outputs, inputs).
        bias: Shape (outputs,).
        input_limits: The maximum magnitude of each input.
        precision: The signed width of the weights, or an `Affine` whose shifts to reuse.
        centres: For each output, the input at which it matters most. Its bias cancels the
            rounding error of its weights there.
    """
    if isinstance(precision, Affine):
        product_shifts, shift = precision.product_shifts, precision.shift
    else:
        shift = (int(weights.any(axis=0).sum()).bit_length() + 1) // 2
        fraction_bits = _compute_fraction_bits(weights, input_limits, precision) - shift
        # A weight needs no step finer than the one that moves its product by one unit.
        fraction_bits = np.minimum(fraction_bits, np.log2(input_limits) + 1)
        product_shifts = np.maximum(fraction_bits, 0).astype(np.int64)
    gain = 2.0 ** (product_shifts + shift)
    rounded = round_to_int64(weights * gain)
    error_at_centres = ((weights - rounded / gain) * centres).sum(axis=1)
    product_steps = (rounded & -rounded).clip(1, 1 << product_shifts) / 2.0**product_shifts
    mean_truncation = np.where(rounded != 0, (1 - product_steps) / 2, 0).sum(axis=1)
    rounded_bias = round_to_int64(
        (bias + error_at_centres + 0.5) * 2**shift + mean_truncation - 0.5
    )
    return Affine(rounded, product_shifts, rounded_bias, shift)


def _compute_fraction_bits(weights: Floats, input_limits: Floats | Ints, bits: int) -> Floats:
    """Return fraction bits for each column that give the largest product's weight `bits` bits.

    Rounding then causes the same maximum error in every column.
    """
    max_product = max(np.abs(weights * input_limits).max(initial=0), 1e-9)
    return np.floor(np.log2((2 ** (bits - 1) - 0.5) * input_limits / max_product))


def round_segments(
    function: Callable[[Floats], Floats],
    knots: ArrayLike,
    low: int,
    high: int,
    guard_bits: int = 1,
) -> Segments:
    """Return the `Segments` nearest to a non-decreasing `function` of the codes `low` to `high`.

    `function` is linear between `knots`, and may jump at them. Slopes and intercepts are rounded
    down, so that no segment ends above the start of the next. That makes the result too low by up
    to 2^−`guard_bits` of a code.
    """
    breaks = np.unique(np.ceil(np.clip(knots, low, high + 1))).astype(np.int64)
    breaks = breaks[(breaks > low) & (breaks <= high)]
    first_codes, last_codes = np.append(low, breaks), np.append(breaks - 1, high)
    endpoints = function(np.column_stack([first_codes, last_codes]).ravel().astype(np.float64))
    endpoints = np.maximum.accumulate(np.round(endpoints, 6))  # removes floating-point noise
    starts, ends = endpoints.reshape(-1, 2).T + 0.5

    output_bits = int(max(abs(starts[0]), abs(ends[-1]), 1)).bit_length()
    shift = int((last_codes - first_codes).max()).bit_length() + guard_bits
    shift = min(shift, _MAX_ACCUMULATOR_BITS - output_bits)
    scaled_starts = np.floor(starts * 2.0**shift).astype(np.int64)
    scaled_ends = np.floor(ends * 2.0**shift).astype(np.int64)
    slope = (scaled_ends - scaled_starts) // np.maximum(last_codes - first_codes, 1)
    intercept = scaled_starts - slope * first_codes

    used_bits = int(np.bitwise_or.reduce(slope)) | (1 << shift)
    trailing_zeros = (used_bits & -used_bits).bit_length() - 1
    return Segments(
        breaks, intercept >> trailing_zeros, slope >> trailing_zeros, shift - trailing_zeros
    )
