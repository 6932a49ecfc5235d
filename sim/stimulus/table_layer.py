"""Queries that read each entry of a table layer, and that lie on either side of each threshold."""

import numpy as np

from ...model.integer.gate import FixedGate
from ...model.parameters import TableLayer
from ...utils.arrays import Ints
from .activation import split_rows

# Rounding hides a small error of a sum in some answers, so each item gets several queries.
QUERIES_PER_THRESHOLD_SIDE = 2
USES_PER_ENTRY = 2
# Mixed from those queries, one input from each, to reach the entries of narrow regions.
MIXED_CANDIDATES = 8192
# A search for a projection's threshold starts this many times, since it can step over the value.
PROJECTION_ATTEMPTS = 8


def compute_features(gate: FixedGate, layer: TableLayer, queries: Ints) -> Ints:
    """Return the features that the layer's comparators read, shape (queries, features)."""
    codes = gate.expand_inputs(queries)
    return np.hstack([codes, codes @ layer.projections.T])


def find_table_uses(gate: FixedGate, layer: TableLayer, queries: Ints) -> dict[str, Ints]:
    """Return the index of the first query that uses each item, or -1.

    The items of "layer" are the entries of all tables. Those of "threshold" are, for each
    comparator, the value of its threshold and the value below that.
    """
    return {
        "layer": _find_entry_uses(gate, layer, queries, 1)[0],
        "threshold": _find_threshold_uses(gate, layer, queries),
    }


def select_table_queries(
    gate: FixedGate, layer: TableLayer, candidates: Ints, random: np.random.Generator
) -> list[Ints]:
    """Return the queries at the thresholds and those that read the entries, as two groups."""
    at_thresholds = _search_thresholds(gate, layer, candidates, random)
    mixed = random.choice(candidates, MIXED_CANDIDATES)
    if len(at_thresholds):
        donors = random.integers(len(at_thresholds), size=(len(mixed), len(gate.inputs)))
        mixed[:, : len(gate.inputs)] = np.take_along_axis(
            at_thresholds[:, : len(gate.inputs)], donors, axis=0
        )
    pool = np.vstack([at_thresholds, candidates, mixed])
    indices = np.unique(_find_entry_uses(gate, layer, pool, USES_PER_ENTRY))
    indices = indices[indices >= len(at_thresholds)]
    return [random.permutation(at_thresholds), pool[random.permutation(indices)]]


def _find_entry_uses(gate: FixedGate, layer: TableLayer, queries: Ints, use_count: int) -> Ints:
    """Return the first `use_count` queries that read each entry, or -1: (use_count, entries)."""
    table_count, entry_count = layer.entries.shape
    uses = np.full((use_count, table_count, entry_count), -1)
    counts = np.zeros(layer.entries.shape, dtype=np.int64)
    for rows in split_rows(np.arange(len(queries)), 1 + table_count):
        features = compute_features(gate, layer, queries[rows]).T
        bits = (features[layer.comparator_features] >= layer.thresholds[:, None]).astype(np.uint8)
        cells = np.zeros((table_count, len(rows)), dtype=np.uint8)
        for position, comparators in enumerate(layer.addresses.T):
            cells |= bits[comparators] << position
        for entry in range(entry_count):
            tables = np.flatnonzero(counts[:, entry] < use_count)
            is_read = cells[tables] == entry
            while len(tables):
                is_active = is_read.any(axis=1) & (counts[tables, entry] < use_count)
                tables, is_read = tables[is_active], is_read[is_active]
                first = is_read.argmax(axis=1)
                uses[counts[tables, entry], tables, entry] = rows[first]
                counts[tables, entry] += 1
                is_read[np.arange(len(tables)), first] = False
    return uses.reshape(use_count, -1)


def _find_threshold_uses(gate: FixedGate, layer: TableLayer, queries: Ints) -> Ints:
    values = layer.thresholds[:, None] - [1, 0]
    uses = np.full(values.shape, -1)
    for feature, column in enumerate(compute_features(gate, layer, queries).T):
        distinct, first_indices = np.unique(column, return_index=True)
        comparators = layer.comparator_features == feature
        positions = np.searchsorted(distinct, values[comparators]).clip(max=len(distinct) - 1)
        is_found = distinct[positions] == values[comparators]
        uses[comparators] = np.where(is_found, first_indices[positions], -1)
    return uses.ravel()


def _search_thresholds(
    gate: FixedGate, layer: TableLayer, candidates: Ints, random: np.random.Generator
) -> Ints:
    """Return queries on both sides of each threshold, and as near to it as the inputs allow.

    Each search bisects between two candidates on opposite sides, until they differ by one code.
    """
    features = compute_features(gate, layer, candidates)
    order = np.argsort(features, axis=0, kind="stable")
    is_projection = layer.comparator_features >= layer.projections.shape[1]
    attempt_counts = QUERIES_PER_THRESHOLD_SIDE * np.where(is_projection, PROJECTION_ATTEMPTS, 1)
    counts_below = (features[:, layer.comparator_features] < layer.thresholds).sum(axis=0)
    attempt_counts[(counts_below == 0) | (counts_below == len(candidates))] = 0
    comparators = np.repeat(np.arange(len(layer.thresholds)), attempt_counts)
    if not len(comparators):
        return candidates[:0]
    indices, thresholds = layer.comparator_features[comparators], layer.thresholds[comparators]
    below = candidates[order[random.integers(counts_below[comparators]), indices]]
    above = candidates[order[random.integers(counts_below[comparators], len(candidates)), indices]]

    def compute_excess(queries: Ints) -> Ints:
        values = compute_features(gate, layer, queries)
        return np.asarray(values[np.arange(len(queries)), indices] - thresholds)

    for _ in range(max(field.bits for field in gate.fields) + len(gate.inputs).bit_length() + 2):
        middle = (below + above + random.integers(2, size=below.shape)) // 2
        is_above = compute_excess(middle)[:, None] >= 0
        below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)

    ranks = np.arange(len(comparators)) - np.searchsorted(comparators, comparators)
    nearest = [
        side[np.lexsort((np.abs(compute_excess(side)), comparators))] for side in (below, above)
    ]
    return np.vstack([side[ranks < QUERIES_PER_THRESHOLD_SIDE] for side in nearest])
