"""The baselines beside which a model's loss is reported."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ....utils.arrays import Floats
from ...metrics import LEVELS
from ...parameters import Column
from .target_range import compute_target_range

if TYPE_CHECKING:  # it imports scikit-learn, which `evaluate` does not need
    from ..data.dataset import Dataset

MAX_LINEAR_ROWS = 2000
COLD_ITERATIONS, WARM_ITERATIONS = 25, 8  # each level starts from the one before


def predict_unconditional_quantiles(dataset: Dataset) -> Floats:
    """Return the target's quantiles at `LEVELS`, ignoring the inputs."""
    return np.quantile(dataset.y[:, 0], LEVELS, weights=dataset.weights, method="inverted_cdf")


def predict_linear_quantiles(dataset: Dataset, X: Floats) -> Floats:
    """Fit linear quantile regression to `dataset`, and return its quantiles of `X` at `LEVELS`."""
    rows = dataset[:MAX_LINEAR_ROWS]
    return regress_quantiles(rows.columns, rows.X, rows.y[:, 0], rows.weights, X)


def regress_quantiles(
    columns: Sequence[Column], inputs: Floats, targets: Floats, weights: Floats, X: Floats
) -> Floats:
    """Fit lines to `inputs` and `targets`, and return their quantiles of `X` at `LEVELS`.

    Iteratively reweighted least squares comes within a percent of the exact linear programme, in a
    hundredth of its time.
    """
    pairs = zip(columns, np.vstack([inputs, X]).T, strict=True)
    v = np.hstack([column.expand_values(values) for column, values in pairs])
    v -= np.median(v[: len(inputs)], axis=0)
    magnitudes = np.abs(v[: len(inputs)]).max(axis=0)
    v /= np.where(magnitudes > 0, magnitudes, np.inf)
    design, queries = np.split(np.column_stack([np.ones(len(v)), v]), [len(inputs)])
    low, high = compute_target_range(targets)
    y = (np.clip(targets, low, high) - low) / (high - low or 1.0)
    lines: list[Floats] = []
    errors = np.ones(len(y))
    for level in LEVELS:
        for _ in range(WARM_ITERATIONS if lines else COLD_ITERATIONS):
            weighted = design.T * (weights / errors)
            normal_matrix = weighted @ design
            normal_matrix += 1e-13 * normal_matrix[0, 0] * np.eye(len(normal_matrix))
            moments = weighted @ y + (2 * level - 1) * weights @ design
            line = np.linalg.solve(normal_matrix, moments)
            errors = np.maximum(np.abs(y - design @ line), 1e-6)
        lines.append(line)
        errors += np.median(errors) / 4  # releases the rows that this line passes through
    return low + (high - low) * queries @ np.array(lines).T
