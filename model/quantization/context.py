"""The inputs that the quantizers of all gates and heads share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...utils.arrays import Floats
from ..floating.gate import select_neurons
from ..formats import Field
from ..parameters import Gate, TrainingStatistics

# A small table also has few test rows, over which rounding errors average out less.
_TOLERANCE_PER_ROW = 3e-7
MIN_DEFAULT_TOLERANCE, MAX_DEFAULT_TOLERANCE = 5e-5, 2e-3

_MAX_SAMPLED_COMPONENTS = 2_000_000  # rows × selected neurons, which bounds time and memory
_PRIOR_WEIGHT = 1e-9  # puts a neuron that no row selects at the mean of all rows


def compute_default_tolerance(row_count: float) -> float:
    """Return the fraction of the loss that rounding may add, for a training set of this size."""
    return min(max(_TOLERANCE_PER_ROW * row_count, MIN_DEFAULT_TOLERANCE), MAX_DEFAULT_TOLERANCE)


def subsample_rows(rows: Floats, gate: Gate) -> Floats:
    """Return evenly spaced `rows`, few enough to evaluate the float network on all at once."""
    return rows[:: 1 + len(rows) * gate.keep // _MAX_SAMPLED_COMPONENTS]


@dataclass(frozen=True)
class ActivationStatistics:
    """The distribution of the float gate's scaled inputs z."""

    low: Floats  # the minimum of each z
    high: Floats
    centres: Floats  # (neurons, len(z)): the mean z, weighted by the neuron's mixture weight

    @classmethod
    def from_rows(
        cls, gate: Gate, rows: Floats, statistics: TrainingStatistics | None = None
    ) -> Self:
        """Measure z on validated `rows`, extending its range to that of `statistics`."""
        z = gate.scale_inputs(rows)
        sample = subsample_rows(z, gate)
        neurons, weights = select_neurons(gate, sample)
        weights = weights / weights.sum(axis=1, keepdims=True)

        def sum_by_neuron(values: Floats) -> Floats:
            weighted = (weights * values[:, None]).ravel()
            return np.asarray(np.bincount(neurons.ravel(), weighted, gate.neuron_count), np.float64)

        totals = sum_by_neuron(np.ones(len(sample)))[:, None]
        moments = np.column_stack([sum_by_neuron(values) for values in sample.T])
        centres = (moments + _PRIOR_WEIGHT * z.mean(axis=0)) / (totals + _PRIOR_WEIGHT)
        low, high = z.min(axis=0), z.max(axis=0)
        if statistics:
            low, high = np.minimum(low, statistics.z_low), np.maximum(high, statistics.z_high)
        return cls(low, high, centres)

    def encode_centres(self, z_step: Floats, z_offset: Floats) -> Floats:
        """Return `centres` in units of the integer z. A row of `z_step` has one entry at most."""
        return (self.centres - z_offset) @ z_step / (z_step**2).sum(axis=0).clip(1e-300)


@dataclass(frozen=True)
class QuantizationContext:
    """The data and the options of one call to `quantize`."""

    given_rows: Floats  # the validated inputs that the caller passed
    rows: Floats  # the same, then any synthetic rows: errors are measured on these
    row_count: float  # the size of the training set
    activations: ActivationStatistics
    formats: Mapping[str, Field]  # by column name, including each lag of a series
    level_range: tuple[float, float]
    tolerance: float
    # False for a network without training statistics whose word lengths are all given. Its caller
    # has sized it by hand, and its ranges follow from the given rows alone.
    is_automatic: bool
    log_domain: bool = True  # whether a quantile head adds logarithms instead of multiplying


def is_dense_kernel_model(gate: Gate, row_count: float) -> bool:
    """Return whether all neurons are selected, and there is one for most training rows."""
    return 4 * gate.neuron_count > row_count and gate.keep == gate.neuron_count > 1
