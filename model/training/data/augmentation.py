"""Generates plausible new input rows for the teachers to label."""

from typing import Protocol

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ....utils.arrays import Bools, Floats, Ints
from .encoding import Encoding
from .hashing import hash_rows
from .sampling import sample_indices

NEIGHBOR_COUNT = 8
UNCHANGED_SHARE = 0.2  # of the interpolated rows
MAX_SWEEP_SHARE = 0.85  # of the new rows, reached when every row is part of a sweep
MIN_ROWS_PER_DISCRETE_VALUE = 8  # an input with so many repeats takes no values in between
# The move towards a neighbour, as a share of the distance: of the whole row, and of each input.
ROW_MOVE_STD, INPUT_MOVE_STD = 0.3, 0.12
# The probability that an input takes the neighbour's value.
DISCRETE_SWAP_PROBABILITY, CONTINUOUS_SWAP_PROBABILITY = 0.3, 0.15
# An input with far more repeated values identifies batches of rows, which a swap would mix.
MAX_SWAPPED_VALUES = 100


class WeightedRows(Protocol):
    @property
    def X(self) -> Floats: ...

    @property
    def weights(self) -> Floats: ...


def augment_samples(
    training_set: WeightedRows, encoding: Encoding, count: int, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Return `count` new rows, and the indices of each one's two parents, shape (2, count)."""
    is_swept = _find_sweeps(training_set.X)
    sweep_count = int(MAX_SWEEP_SHARE * count * is_swept.any(axis=0).mean())
    parts = [_interpolate_neighbors(training_set, encoding, count - sweep_count, rng)]
    if sweep_count:
        parts.append(_extend_sweeps(training_set, is_swept, sweep_count, rng))
    X, parents = zip(*parts, strict=True)
    return np.vstack(X), np.hstack(parents)


def _interpolate_neighbors(
    training_set: WeightedRows, encoding: Encoding, count: int, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Move rows along the line to a near neighbour, which keeps them where the data is."""
    X = training_set.X
    positions = encoding.compute_positions(X)
    positions /= positions.std(axis=0) + 1e-6
    neighbors = NearestNeighbors(n_neighbors=NEIGHBOR_COUNT).fit(positions).kneighbors()[1]
    # Sorted, since trees predict runs of similar rows faster.
    origins = np.sort(sample_indices(training_set.weights, count, rng))
    partners = neighbors[origins, rng.integers(NEIGHBOR_COUNT, size=count)]
    value_counts = np.array([len(np.unique(values)) for values in X.T])
    is_discrete = value_counts <= len(X) / MIN_ROWS_PER_DISCRETE_VALUE
    is_discrete |= [bool(column.categories) for column in encoding.columns]
    shape = count, X.shape[1]
    moves = rng.normal(0, ROW_MOVE_STD, (count, 1)) + rng.normal(0, INPUT_MOVE_STD, shape)
    fractions = np.where(
        is_discrete,
        rng.random(shape)
        < DISCRETE_SWAP_PROBABILITY * np.minimum(MAX_SWAPPED_VALUES / value_counts, 1),
        (rng.random(shape) < CONTINUOUS_SWAP_PROBABILITY) + moves,
    )
    fractions[rng.random(count) < UNCHANGED_SHARE] = 0
    moved = X[origins] + fractions * (X[partners] - X[origins])
    # A swapped value is exact, since a user's teacher may look it up as a category.
    return np.where(fractions == 1, X[partners], moved), np.array([origins, partners])


def _find_sweeps(X: Floats) -> Bools:
    """Return which rows differ from another in one column alone, shape (columns, rows)."""
    if X.shape[1] == 1:
        return np.zeros(X.T.shape, np.bool_)
    cells = np.column_stack([np.indices(X.shape)[1].ravel(), X.ravel()])
    cell_hashes = hash_rows(cells).reshape(X.shape).T
    row_hashes = cell_hashes.sum(axis=0)  # less a cell's hash, this hashes the other columns
    _, first_rows, distinct_indices = np.unique(row_hashes, True, True)
    groups = (np.unique_all(hashes) for hashes in (row_hashes - cell_hashes)[:, first_rows])
    return np.array([(each.counts > 1)[each.inverse_indices][distinct_indices] for each in groups])


def _extend_sweeps(
    training_set: WeightedRows, is_swept: Bools, count: int, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Give rows another value of a swept input, as experiments that hold the others fixed do."""
    X, weights = training_set.X, training_set.weights
    # Where most rows are swept along an input, the others might have been too.
    probabilities = (is_swept + 2 * is_swept.mean(axis=1, keepdims=True) ** 2) * weights
    cells = np.sort(sample_indices(probabilities.ravel(), count, rng))
    columns, origins = np.divmod(cells, len(X))
    partners = np.concatenate(
        [
            sample_indices(is_swept[column] * weights, int(row_count), rng)
            for column, row_count in zip(*np.unique_counts(columns), strict=True)
        ]
    )
    new_rows = X[origins]
    new_rows[np.arange(count), columns] = X[partners, columns]
    return new_rows, np.array([origins, partners])
