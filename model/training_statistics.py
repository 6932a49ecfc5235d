"""Records what a fit saw, so that quantization does not depend on which rows it is given."""

from dataclasses import replace

import numpy as np

from ..utils.arrays import Floats
from .floating.quantile_model import FloatModel
from .parameters import ClassParameters, Parameters, TargetStatistics, TrainingStatistics

_MAX_INPUT_INTERVALS = 64  # between the stored quantiles of one input
_MIN_ROWS_PER_INTERVAL = 4  # so that the quantiles do not reproduce a small table's column
_MAX_SAMPLED_ROWS = 10_000  # with the next limit, keeps the cost negligible beside a fit
_MAX_SAMPLED_COMPONENTS = 200_000  # rows × selected neurons
_ROWS_PER_CHUNK = 65_536
_LOWER_LEVELS = np.array([1e-6, 1e-5, 1e-4, 1e-3, 0.005, 0.02, 0.1, 0.3])
_RANGE_LEVELS = np.concatenate([_LOWER_LEVELS, 1 - _LOWER_LEVELS[::-1]])
_ROWS_PER_OUTLIER = 1000  # at each end of a column, one row in this many may be an outlier
_MIN_ROWS_WITH_OUTLIER = 20
_MAX_DECIMAL_PLACES = 22  # 1e22 is the largest power of ten that a double holds exactly
_MAX_DECIMAL_MANTISSA = 1e14  # with more digits, any double passes for a decimal number


def attach_training_statistics[P: (Parameters, ClassParameters)](
    parameters: P, X: Floats, y: Floats | None, row_count: float
) -> P:
    """Return `parameters` with its `statistics` field computed from the training set.

    Args:
        parameters: The trained network.
        X: The validated training inputs, shape (rows, columns).
        y: The targets, shape (rows,), or None for a classifier and for several targets.
        row_count: The number of training rows, counting each by its sample weight.
    """
    gate = parameters.gate
    sample_size = min(_MAX_SAMPLED_ROWS, max(1, _MAX_SAMPLED_COMPONENTS // gate.keep))
    sample = X[np.random.default_rng(0).permutation(len(X))[:sample_size]]

    chunk_extremes = []
    for start in range(0, len(X), _ROWS_PER_CHUNK):
        z = gate.scale_inputs(X[start : start + _ROWS_PER_CHUNK])
        chunk_extremes += [z.min(axis=0), z.max(axis=0)]

    target = None
    if y is not None and isinstance(parameters, Parameters):
        extreme_rows = X[np.union1d(X.argmin(axis=0), X.argmax(axis=0))]
        rows = np.vstack([sample, extreme_rows, X[[y.argmin(), y.argmax()]]])
        latent = compute_latent_quantiles(parameters, rows, _RANGE_LEVELS)
        target = TargetStatistics(
            value_range=compute_value_range(y),
            decimal_places=count_decimal_places(y),
            levels=_RANGE_LEVELS,
            latent_low=latent.min(axis=0),
            latent_high=latent.max(axis=0),
        )

    interval_count = int(np.clip(len(X) // _MIN_ROWS_PER_INTERVAL, 1, _MAX_INPUT_INTERVALS))
    levels = np.linspace(0, 1, interval_count + 1)
    statistics = TrainingStatistics(
        row_count=float(row_count),
        input_ranges=compute_value_range(X),
        input_quantiles=np.quantile(X, levels, axis=0, method="nearest"),
        input_correlation=compute_rank_correlation(X[:: 1 + len(X) // _MAX_SAMPLED_ROWS]),
        z_low=np.min(chunk_extremes, axis=0),
        z_high=np.max(chunk_extremes, axis=0),
        target=target,
    )
    return replace(parameters, statistics=statistics)


def compute_value_range(values: Floats) -> Floats:
    """Return the minimum, the trimmed minimum, the trimmed maximum and the maximum along axis 0."""
    last = len(values) - 1
    outlier_count = max(1, len(values) // _ROWS_PER_OUTLIER)
    if len(values) < _MIN_ROWS_WITH_OUTLIER:
        outlier_count = 0
    ranks = [0, outlier_count, last - outlier_count, last]
    return np.partition(values, ranks, axis=0)[ranks]


def compute_latent_quantiles(parameters: Parameters, rows: Floats, levels: Floats) -> Floats:
    """Return the quantiles before `unwarp` and lattice rounding, shape (rows, levels)."""
    head = replace(parameters.head, unwarp=None, step=0.0)
    return FloatModel(replace(parameters, head=head, statistics=None)).compute_quantiles(
        rows, levels
    )


def compute_rank_correlation(X: Floats) -> Floats:
    """Return Spearman's correlation matrix of the columns. A constant column is uncorrelated."""
    ranks = np.empty((X.shape[1], len(X)))
    for index, values in enumerate(X.T):
        ordered = np.sort(values)
        ranks[index] = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    ranks -= len(X)  # centred; the sums below are of integers, so exact in any order
    covariance = ranks @ ranks.T
    deviation = np.sqrt(np.diag(covariance)).clip(1)
    correlation = covariance / np.outer(deviation, deviation)
    np.fill_diagonal(correlation, 1.0)
    return correlation


def count_decimal_places(values: Floats) -> int | None:
    """Return the fewest decimal places that write all `values` exactly, or None if none do."""
    magnitude = float(np.median(np.abs(values)))
    remaining = values[values != np.rint(values)]
    for places in range(_MAX_DECIMAL_PLACES + 1):
        if magnitude * 10.0**places > _MAX_DECIMAL_MANTISSA:
            break
        remaining = remaining[np.round(remaining, places) != remaining]
        if not len(remaining):
            return places
    return None
