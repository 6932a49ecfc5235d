"""Adds synthetic rows when the rows given to `quantize` cover only part of the training set.

Word lengths that suit one part of the input space can give large errors in another, without a flag.
"""

import numpy as np

from ...utils.arrays import Bools, Floats, Ints
from ..parameters import Column, Gate, TrainingStatistics
from ..training_statistics import compute_rank_correlation

_SYNTHETIC_ROWS_PER_ROW = 3  # so that they dominate a sample of the extended rows
_MIN_SYNTHETIC_ROWS, _MAX_SYNTHETIC_ROWS = 2000, 50_000
_UNIFORM_CATEGORY_FRACTION = 0.1  # reaches categories that lie between the stored quantiles
_MIN_PLAUSIBLE_FRACTION = 0.1  # if fewer rows pass the novelty detector, all are used

# Without statistics, the training range is inferred from the column's range, which a fit extends
# by a quarter on each side. Rows that span most of it are taken for the training set.
_MARGIN_FRACTION = 1 / 6
_MIN_SPANNED_FRACTION = 0.9


def order_columns_by_name(columns: tuple[Column, ...]) -> Ints:
    """Return column indices in an order that does not depend on the table's column order.

    Shorter names come first, so that x2 precedes x10.
    """
    keys = [(len(column.name), column.name) for column in columns]
    return np.array(sorted(range(len(columns)), key=keys.__getitem__))


def extend_rows(gate: Gate, statistics: TrainingStatistics | None, rows: Floats) -> Floats:
    """Return `rows`, followed by synthetic rows unless they cover the training set's inputs."""
    low, high = np.array([(column.low, column.high) for column in gate.columns]).T
    clipped = rows.clip(low, high)
    if statistics:
        quantiles = statistics.input_quantiles.clip(low, high)
        if all(map(_is_covering_quantiles, clipped.T, quantiles.T, strict=True)):
            return rows
        correlation = statistics.input_correlation
    else:
        is_numeric = np.array([not column.categories for column in gate.columns])
        margin = _MARGIN_FRACTION * (high - low) * is_numeric
        quantiles = np.array([low + margin, high - margin])
        if all(map(_is_spanning_range, gate.columns, clipped.T, quantiles.T, strict=True)):
            return rows
        correlation = compute_rank_correlation(clipped)

    count = _SYNTHETIC_ROWS_PER_ROW * len(rows)
    count = int(np.clip(count, _MIN_SYNTHETIC_ROWS, _MAX_SYNTHETIC_ROWS))
    synthetic = _sample_copula(gate.columns, quantiles, correlation, count)
    is_plausible = _find_plausible_rows(gate, statistics, synthetic)
    if is_plausible.mean() >= _MIN_PLAUSIBLE_FRACTION:
        synthetic = synthetic[is_plausible]
    return np.vstack([rows, synthetic])


def _is_covering_quantiles(values: Floats, quantiles: Floats) -> bool:
    """Return whether each distinct quantile is the nearest one to some of `values`."""
    distinct = np.unique(quantiles)
    nearest = np.searchsorted((distinct[:-1] + distinct[1:]) / 2, values)
    return bool(np.bincount(nearest, minlength=len(distinct)).all())


def _is_spanning_range(column: Column, values: Floats, value_range: Floats) -> bool:
    if column.categories:
        return len(np.unique(values)) == len(column.categories)
    return bool(np.ptp(values) >= _MIN_SPANNED_FRACTION * np.ptp(value_range))


def _sample_copula(
    columns: tuple[Column, ...], quantiles: Floats, rank_correlation: Floats, count: int
) -> Floats:
    """Return `count` rows from a Gaussian copula with the marginal `quantiles` of each column."""
    rng, order = np.random.default_rng(0), order_columns_by_name(columns)
    correlation = 2 * np.sin(np.pi / 6 * rank_correlation[np.ix_(order, order)])
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    square_root = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T
    normal = rng.standard_normal((count, len(columns))) @ square_root
    levels = normal.argsort(axis=0).argsort(axis=0) / (count - 1)

    rows = np.empty((count, len(columns)))
    for index, column_levels in zip(order, levels.T, strict=True):
        marginal, column = quantiles[:, index], columns[index]
        positions = column_levels * (len(marginal) - 1)
        if (np.diff(marginal) == 0).any():  # a discrete input has no values in between
            positions = np.rint(positions)
        rows[:, index] = np.interp(positions, np.arange(len(marginal)), marginal)
        if column.categories:
            is_uniform = rng.random(count) < _UNIFORM_CATEGORY_FRACTION
            uniform = rng.integers(len(column.categories), size=count)
            rows[:, index] = np.where(is_uniform, uniform, np.rint(rows[:, index]))
    return rows


def _find_plausible_rows(gate: Gate, statistics: TrainingStatistics | None, rows: Floats) -> Bools:
    """Return which rows raise no flag, and lie within the training range of the scaled inputs."""
    is_plausible: Bools = gate.compute_flags(rows) == 0
    if statistics:
        z = gate.scale_inputs(rows)
        is_plausible &= ((z >= statistics.z_low) & (z <= statistics.z_high)).all(axis=1)
    return is_plausible
