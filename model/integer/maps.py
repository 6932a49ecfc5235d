"""The affine and piecewise-linear integer maps from which the stages are built."""

from dataclasses import dataclass

import numpy as np

from ...utils.arrays import Ints
from ..formats import compute_bit_width
from ..storage_keys import stored_as
from . import kernels

# Tabulating a map beats searching its breaks when there are many inputs for each distinct code.
_MIN_TABULATED_INPUTS = 256
_MIN_INPUTS_PER_CODE = 4


@stored_as("Affine", product_shifts="drops")
@dataclass(frozen=True, eq=False)
class Affine:
    """``out_i = (bias_i + Σ_j (weights_ij · in_j >> product_shifts_j)) >> shift``.

    Each product is truncated separately, so the adders stay narrow and their order is free.
    """

    weights: Ints  # (outputs, inputs)
    product_shifts: Ints  # (inputs,)
    bias: Ints  # (outputs,)
    shift: int

    @property
    def kernel_arguments(self) -> tuple[Ints, Ints, Ints, int]:
        """The leading arguments of `kernels.apply_affine`, with the weights transposed."""
        return np.ascontiguousarray(self.weights.T), self.product_shifts, self.bias, self.shift

    def __call__(self, inputs: Ints) -> Ints:
        """Return all outputs for `inputs` of shape (rows, inputs)."""
        return kernels.apply_affine_to_rows(*self.kernel_arguments, np.ascontiguousarray(inputs))

    def compute_selected(self, inputs: Ints, indices: Ints) -> Ints:
        """Return only the outputs `indices[row]` of each row."""
        weights, inputs = np.ascontiguousarray(self.weights), np.ascontiguousarray(inputs)
        return kernels.compute_selected_outputs(
            weights, self.product_shifts, self.bias, self.shift, inputs, indices
        )

    def describe_weights(self) -> str:
        """Return the number of nonzero weights and their width, as text."""
        bits = compute_bit_width(self.weights.min(initial=0), self.weights.max(initial=0))
        return f"{np.count_nonzero(self.weights)} of up to {bits} bits"


@stored_as("Segments")
@dataclass(frozen=True, eq=False)
class Segments:
    """A non-decreasing piecewise-linear map: ``(intercept_k + slope_k · x) >> shift``.

    The segment index k is the number of `breaks` at or below x.
    """

    breaks: Ints
    intercept: Ints  # one more than there are breaks
    slope: Ints
    shift: int

    def __call__(self, x: Ints) -> Ints:
        """Return the map's value at each code of `x`."""
        if x.size > _MIN_TABULATED_INPUTS and x.size > _MIN_INPUTS_PER_CODE * np.ptp(x):
            low = x.min()
            return self(np.arange(low, x.max() + 1))[x - low]
        segment = np.searchsorted(self.breaks, x, side="right")
        return (self.intercept[segment] + self.slope[segment] * x) >> self.shift

    def compute_output_range(self, low: int, high: int) -> tuple[int, int]:
        """Return the minimum and maximum result for x from `low` to `high`."""
        minimum, maximum = self(np.array([low, high]))
        return int(minimum), int(maximum)
