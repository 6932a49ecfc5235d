"""Undirected queries: the user's rows, typical rows, uniform random codes and corner codes."""

from collections.abc import Sequence

import numpy as np

from ...hw.export.vectors import generate_corner_codes, generate_random_codes
from ...model.fixed_base import FixedPointModel
from ...model.parameters import Gate, TableLayer
from ...utils.arrays import Floats, Ints
from .heads import create_head_adapter

# Typical rows spread from well inside a kernel to its tails, in standard deviations.
SPREAD_RANGE = (0.3, 1.5)
# The range of a table layer's codes, in standard deviations of a typical input.
CODE_RANGE_STDS = 6
# Corner codes repeat themselves in larger numbers.
MAX_CORNER_QUERIES = 500


def _sample_near_kernels(gate: Gate, count: int, random: np.random.Generator) -> Floats:
    """Return `count` rows of v near the gate's kernels, or near its origin if it has none."""
    neurons = random.integers(gate.neuron_count, size=count)
    precision = 2 * gate.curvature[neurons]
    has_centre = precision > 0
    precision = np.where(has_centre, precision, 1)
    noise = random.normal(size=precision.shape) * random.uniform(*SPREAD_RANGE, (count, 1))
    z = has_centre * gate.weights[neurons] / precision + noise / np.sqrt(precision)
    return np.asarray((z - gate.offset) @ np.linalg.pinv(gate.matrix).T)


def _sample_code_range(layer: TableLayer, count: int, random: np.random.Generator) -> Floats:
    """Return `count` rows of v around the middle of the range of the layer's codes."""
    noise = random.normal(size=(count, len(layer.code_step)))
    codes = noise * random.uniform(*SPREAD_RANGE, (count, 1)) * 2**layer.code_bits / CODE_RANGE_STDS
    return codes * layer.code_step + layer.code_offset


def sample_typical_rows(gate: Gate, count: int, random: np.random.Generator) -> Floats:
    """Return `count` input rows in the region that the gate was trained on."""
    if gate.tables:
        expanded = _sample_code_range(gate.tables, count, random)
    else:
        expanded = _sample_near_kernels(gate, count, random)
    columns, index = [], 0
    for column in gate.columns:
        if column.categories:
            columns.append(random.integers(column.entry_count, size=count).astype(np.float64))
        else:
            values = expanded[:, index]
            if column.curve:
                values = column.curve.inverse(values)
            columns.append(np.clip(values, column.low, column.high))
        index += column.entry_count
    return np.column_stack(columns)


def sample_unflagged_rows(gate: Gate, count: int, random: np.random.Generator) -> Floats:
    """Return those of `count` typical rows that raise no flag, or all if every row is novel."""
    rows = sample_typical_rows(gate, count, random)
    flags = gate.compute_flags(rows)
    return rows[flags == flags.min()]


class QuerySampler:
    """A seeded source of query codes for `model`. `X` holds the user's rows, or is None."""

    def __init__(
        self, model: FixedPointModel, X: Floats | None, random: np.random.Generator
    ) -> None:
        self.model = model
        self.X = np.empty((0, len(model.columns))) if X is None else X
        self.random = random

    def sample(self, count: int) -> Ints:
        """Return `count` queries, shape (count, query fields).

        Corner codes, the user's rows, typical rows and uniform codes alternate, and each makes up
        at most about a quarter. Further typical rows fill the remainder.
        """
        fields, random = self.model.query_fields, self.random
        quarter = count // 4 + 1
        user_rows = random.choice(len(self.X), min(len(self.X), quarter), replace=False)
        typical = self._encode(sample_typical_rows(self.model.source.gate, count, random))
        sources = [
            generate_corner_codes(fields, min(quarter // 2, MAX_CORNER_QUERIES) + 3, random),
            self._encode(self.X[user_rows]),
            typical[:quarter],
            generate_random_codes(fields, quarter, random),
        ]
        return np.vstack([interleave_rows(sources), typical[quarter:]])[:count]

    def complete(self, input_codes: Ints) -> Ints:
        """Return queries with the given input codes and random values in the other fields."""
        queries = generate_random_codes(self.model.query_fields, len(input_codes), self.random)
        if len(queries):
            queries[:, : input_codes.shape[1]] = input_codes
            create_head_adapter(self.model).make_operands_typical(queries)
        return queries

    def _encode(self, X: Floats) -> Ints:
        return self.complete(self.model.gate.encode(X, self.model.columns)[0])


def interleave_rows(arrays: Sequence[Ints]) -> Ints:
    """Return the first row of each array, then the second row of each, and so on."""
    row_indices = np.concatenate([np.arange(len(array)) for array in arrays])
    return np.concatenate(arrays)[np.argsort(row_indices, kind="stable")]
