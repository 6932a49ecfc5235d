"""The inner loop of `parameters.TableLayer`, which the float and the integer model share."""

import numpy as np

from ..utils.arrays import Ints
from ..utils.jit import jit_exact

_BLOCK_ROWS = 256  # evaluated side by side, so that the loops over rows vectorise


@jit_exact
def sum_tables(
    features: Ints,
    comparator_features: Ints,
    thresholds: Ints,
    addresses: Ints,
    shifted_entries: Ints,
    outputs: Ints,
    linear_terms: Ints,
    output_count: int,
) -> Ints:
    """Return the sums for `features` of shape (rows, features), with the shape (rows, outputs)."""
    sums = np.zeros((output_count, len(features)), np.int64)
    bits = np.empty((len(thresholds), _BLOCK_ROWS), np.uint8)
    indices = np.empty(_BLOCK_ROWS, np.uint8)
    for start in range(0, len(features), _BLOCK_ROWS):
        block = np.ascontiguousarray(features[start : start + _BLOCK_ROWS].T)
        row_count = block.shape[1]
        for comparator in range(len(thresholds)):
            values, threshold = block[comparator_features[comparator]], thresholds[comparator]
            for row in range(row_count):
                bits[comparator, row] = values[row] >= threshold
        for table in range(len(addresses)):
            indices[:] = 0
            for position in range(addresses.shape[1] - 1, -1, -1):
                address_bits = bits[addresses[table, position]]
                for row in range(row_count):
                    indices[row] = 2 * indices[row] + address_bits[row]
            entries, totals = shifted_entries[table], sums[outputs[table], start:]
            for row in range(row_count):
                totals[row] += entries[indices[row]]
        for term in range(len(linear_terms)):
            output, feature, sign, shift = linear_terms[term]
            values, totals = block[feature], sums[output, start:]
            for row in range(row_count):
                totals[row] += sign * (values[row] << max(shift, 0) >> max(-shift, 0))
    return np.ascontiguousarray(sums.T)
