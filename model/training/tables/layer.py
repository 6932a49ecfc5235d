"""Converts a booster's tables into a `TableLayer`, with only the parts that they use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....utils.arrays import Floats, Ints
from ...parameters import TableLayer
from .booster import TableBooster
from .features import CODE_BITS
from .kernels import ADDRESS_BITS, CELL_COUNT


class ExportedLayer(NamedTuple):
    """Each output of the booster is about its bias + its row of `slopes` · the layer's sums."""

    layer: TableLayer
    biases: Floats  # (outputs,)
    slopes: Floats  # (outputs, sums): one entry for an output that varies


def export_layer(booster: TableBooster, units: Floats) -> ExportedLayer:
    """Return the layer whose sums count `units`, which must divide every table's step."""
    features, tables, terms = booster.features, booster.tables, booster.terms
    usage, input_count = booster.usage, len(features.code_step)
    varying = np.flatnonzero(usage.output_uses)
    sum_indices = np.cumsum(usage.output_uses > 0) - 1
    is_projection_used = usage.feature_uses[input_count:] > 0
    feature_indices = np.cumsum(np.append(np.ones(input_count, np.int64), is_projection_used)) - 1
    used_features, used_bins = np.nonzero(usage.comparator_uses)
    comparator_indices = np.zeros(usage.comparator_uses.shape, np.int64)
    comparator_indices[used_features, used_bins] = np.arange(len(used_bins))

    def compute_shift(step: float, output: int) -> int:
        return round(np.log2(abs(step) / units[output]))

    biases, linear_terms = booster.biases.copy(), []
    for table in tables:
        biases[table.output] += table.grid.offset
    for term in terms:
        sign, shift = int(np.sign(term.slope)), compute_shift(term.slope, term.output)
        biases[term.output] += sign * units[term.output] * (1 - 2.0 ** min(shift, 0)) / 2  # floored
        linear_terms.append((sum_indices[term.output], feature_indices[term.feature], sign, shift))

    def stack(rows: Sequence[Ints | tuple[int, ...]], width: int) -> Ints:
        return np.array(rows, np.int64).reshape(-1, width)

    layer = TableLayer(
        code_bits=CODE_BITS,
        code_offset=features.code_offset,
        code_step=features.code_step,
        projections=features.projections[is_projection_used],
        comparator_features=feature_indices[used_features],
        thresholds=features.thresholds[used_features, used_bins],
        addresses=stack([comparator_indices[*table.address.T] for table in tables], ADDRESS_BITS),
        entries=stack([table.entries for table in tables], CELL_COUNT),
        shifts=np.array([compute_shift(t.grid.step, t.output) for t in tables], np.int64),
        outputs=np.array([sum_indices[table.output] for table in tables], np.int64),
        linear_terms=stack(linear_terms, 4),
        output_count=max(len(varying), 1),  # a constant model still has one z
    )
    slopes = np.zeros((len(biases), layer.output_count))
    slopes[varying, np.arange(len(varying))] = units[varying]
    return ExportedLayer(layer, biases, slopes)
