"""Refits the entries of a table layer to new rows. Its comparators, bits and shifts stay."""

from dataclasses import replace

import numpy as np

from ....utils.arrays import Floats, Ints
from ...integer.table_layer import count_entry_bits
from ...parameters import TableLayer
from . import kernels
from .booster import RIDGE_ROWS, TABLES_PER_REFRESH
from .objective import Objective, take_bias_step

SWEEP_COUNT = 12  # over all tables; later sweeps change few entries


def refit_entries(
    layer: TableLayer, codes: Ints, objective: Objective, biases: Floats, slopes: Floats
) -> tuple[TableLayer, Floats]:
    """Return the layer with new entries, and new biases, by coordinate descent from the old ones.

    Each output of `objective` is its entry of `biases`, plus its row of `slopes` · the sums. A sum
    feeds one output.
    """
    features = np.hstack([codes, codes @ layer.projections.T])
    bits = np.ascontiguousarray((features[:, layer.comparator_features] >= layer.thresholds).T)
    bins, first_bins = bits.view(np.uint8), np.ones(kernels.ADDRESS_BITS, np.int64)
    outputs = np.ascontiguousarray((biases + layer.compute_sums(codes) @ slopes.T).T, np.float32)
    entries, biases = layer.entries.copy(), biases.copy()
    max_entries = (1 << count_entry_bits(layer)) - 1
    for sweep in range(SWEEP_COUNT):
        for index in range(max(len(entries), 1)):
            if index % TABLES_PER_REFRESH == 0 or not sweep:
                derivatives = objective.compute_derivatives(outputs)
                biases += take_bias_step(outputs, derivatives)
            if not len(entries):
                continue
            output = int(np.abs(slopes[:, layer.outputs[index]]).argmax())
            step = slopes[output, layer.outputs[index]] * 2.0 ** layer.shifts[index]
            address = np.column_stack([layer.addresses[index], first_bins])
            cells = kernels.compute_cells(bins, address)
            gradients, hessians = kernels.sum_by_cell(cells, derivatives[output])
            hessians = hessians + RIDGE_ROWS * hessians.sum() / len(cells) + 1e-12
            ideal = entries[index] + gradients / hessians / step
            new_entries, offset = _round_with_offset(ideal, hessians, max_entries[index])
            changes = (step * (new_entries + offset - entries[index])).astype(np.float32)
            kernels.add_cell_values(cells, changes, outputs[output], derivatives[output])
            entries[index] = new_entries
            biases[output] += step * offset
    return replace(layer, entries=entries), biases


def _round_with_offset(ideal: Floats, weights: Floats, max_entry: int) -> tuple[Ints, float]:
    """Return the entries and the common offset that are nearest to `ideal`."""
    starts = np.linspace(-1, 1, 9)[:, None]
    entries = np.rint(ideal - starts).clip(0, max_entry)
    offsets = (ideal - entries) @ weights / weights.sum()
    best = np.argmin((ideal - entries - offsets[:, None]) ** 2 @ weights)
    return entries[best].astype(np.int64), float(offsets[best])
