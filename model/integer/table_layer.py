"""The ranges of the entries and the sums of a `TableLayer`."""

import numpy as np

from ...utils.arrays import Ints
from ..parameters import TableLayer


def count_entry_bits(layer: TableLayer) -> Ints:
    """Return the width of each table's entries, which is also what a reloadable core holds."""
    return np.frexp(layer.entries.max(axis=1, initial=1))[1].astype(np.int64)


def compute_sum_limits(layer: TableLayer, code_limits: Ints) -> Ints:
    """Return a bound on the magnitude of each sum, for codes of at most `code_limits`."""
    feature_limits = np.append(code_limits, np.abs(layer.projections) @ code_limits)
    outputs, features, _, shifts = layer.linear_terms.T
    limits = np.zeros(layer.output_count, dtype=np.int64)
    np.add.at(limits, outputs, np.ceil(feature_limits[features] * 2.0**shifts).astype(np.int64))
    np.add.at(limits, layer.outputs, (1 << count_entry_bits(layer)) - 1 << layer.shifts)
    return limits.clip(1)
