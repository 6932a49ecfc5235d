"""Detects rows that are not independent: a time series, or repeated readings of one specimen.

A random validation split puts near copies of each held-out row into the training set of such a
table. The held-out loss and the calibration would then hold for no future row.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.signal import correlate
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from ....utils.arrays import Bools, Floats, Ints
from .specimens import find_specimens

FOLD_COUNT = 5

MIN_ROWS = 60  # fewer rows cannot show a correlation of MIN_CORRELATION
MAX_ROWS = 200_000  # of a longer table, only the last rows are tested
MIN_CORRELATION = 0.15  # weaker dependence changes the coverage by less than a point
MIN_STANDARD_ERRORS = 4.0  # so that about 1 independent table in 30,000 is taken for a series
PROBE_BLOCK_COUNT = 20  # enough blocks that each fold of the probe model spans the whole table
PROBE_TRAINING_ROWS = 3000
PROBE_TREE_COUNT = 6
PROBE_LEAF_ROWS = 3
MAX_PROBE_CLASSES = 4  # the most frequent classes stand for the others
VARIOGRAM_LAG = 8
MAX_VARIOGRAM_RATIO = 0.3  # of a slow input; white noise gives 1, and a random walk 1/8


@dataclass(frozen=True, eq=False)
class Dependence:
    """How the rows of a table depend on each other."""

    kind: Literal["independent", "serial", "grouped"] = "independent"
    is_detected: bool = False  # found in the data, not declared by the caller
    design_effect: float = 1.0  # the rows that carry the information of one independent row
    group_count: int = 0

    def __str__(self) -> str:
        if self.kind == "independent":
            return "the rows are independent"
        if self.kind == "serial":
            cause = (
                "consecutive rows are correlated" if self.is_detected else "the rows are ordered"
            )
            method = "blocks of consecutive rows"
        else:
            noun = "repeated specimens" if self.is_detected else "groups"
            cause, method = f"the rows are {self.group_count:,} {noun}", "whole groups"
        override = " (--no-ordered treats them as independent)" if self.is_detected else ""
        return f"{cause}: validated, sized and calibrated on {method}{override}"


INDEPENDENT = Dependence()


def find_dependence(
    X: Floats, y: Floats, ordered: bool | None, groups: Ints | None, is_classification: bool
) -> tuple[Dependence, Ints | None]:
    """Return the dependence of a table's rows and, if they are grouped, each row's group index.

    `X` and `y` have shapes (rows, columns) and (rows, targets), in the caller's row order.
    `groups` and a boolean `ordered` declare the dependence, and None has it detected.
    """
    if groups is None and ordered is False:
        return INDEPENDENT, None
    inputs = _standardize_ranks(X)
    targets = _encode_classes(y[:, 0]) if is_classification else _standardize_ranks(y)
    if groups is not None:
        correlation = _measure_group_correlation(inputs, targets, groups)
        return _describe_groups(groups, correlation, is_detected=False), groups
    if ordered:
        return Dependence("serial", False, _measure_serial_design_effect(inputs, targets)), None

    specimens = find_specimens(X, y) if len(X) >= MIN_ROWS else None
    if specimens is not None:
        correlation = _measure_group_correlation(inputs, targets, specimens)
        first_rows = np.sort(np.unique(specimens, return_index=True)[1])
        if correlation > MIN_CORRELATION and not _is_serial(
            inputs[first_rows], targets[first_rows]
        ):
            return _describe_groups(specimens, correlation, is_detected=True), specimens
    # A copy of the row before it is a sample weight, and says nothing about time.
    is_new = np.append(True, np.diff(np.hstack([X, y]), axis=0).any(axis=1))
    if _is_serial(inputs[is_new], targets[is_new]):
        return Dependence("serial", True, _measure_serial_design_effect(inputs, targets)), None
    return INDEPENDENT, None


def _standardize_ranks(table: Floats) -> Floats:
    """Return each column's ranks in [-0.5, 0.5], which no outlier or unit can distort."""
    return np.asarray((rankdata(table, axis=0) - 0.5) / len(table) - 0.5)


def _encode_classes(classes: Floats) -> Floats:
    values, counts = np.unique_counts(classes)
    frequent = values[np.argsort(-counts, kind="stable")[:MAX_PROBE_CLASSES]]
    return (classes[:, None] == frequent).astype(np.float64)


def _compute_residuals(inputs: Floats, targets: Floats, fold_indices: Ints) -> Floats:
    """Return the out-of-fold residuals of a cheap probe model: a line plus a few trees."""
    design = np.column_stack([np.ones(len(inputs)), inputs])
    features = np.ascontiguousarray(inputs, np.float32)
    residuals, random_state = np.zeros_like(targets), np.random.RandomState(0)
    for fold_index in np.unique(fold_indices):
        is_held_out = fold_indices == fold_index
        training = np.flatnonzero(~is_held_out)
        training = training[:: 1 + len(training) // PROBE_TRAINING_ROWS]
        if not len(training):
            continue
        normal_matrix = design[training].T @ design[training] + 0.1 * np.eye(design.shape[1])
        line = np.linalg.solve(normal_matrix, design[training].T @ targets[training])
        detrended = targets[training] - design[training] @ line
        prediction = design[is_held_out] @ line
        for _ in range(PROBE_TREE_COUNT):
            tree = ExtraTreeRegressor(min_samples_leaf=PROBE_LEAF_ROWS, random_state=random_state)
            with config_context(skip_parameter_validation=True):
                tree.fit(features[training], detrended, check_input=False)
            correction = tree.tree_.predict(features[is_held_out]).reshape(prediction.shape)
            prediction += correction / PROBE_TREE_COUNT
        residuals[is_held_out] = targets[is_held_out] - prediction
    return residuals - residuals.mean(axis=0)


def _measure_group_correlation(inputs: Floats, targets: Floats, groups: Ints) -> float:
    """Return the correlation of two residuals of one group, when the probe has not seen it."""
    inputs, targets, groups = inputs[-MAX_ROWS:], targets[-MAX_ROWS:], groups[-MAX_ROWS:]
    residuals = _compute_residuals(inputs, targets, groups % FOLD_COUNT)
    sizes, square_sum = np.bincount(groups), np.sum(residuals**2)
    pair_count = sizes @ (sizes - 1)
    if not pair_count or not square_sum:
        return 0.0
    product_sum = sum(np.sum(np.bincount(groups, column) ** 2) for column in residuals.T)
    return float(np.clip((product_sum / square_sum - 1) * len(groups) / pair_count, 0, 1))


def _describe_groups(groups: Ints, correlation: float, is_detected: bool) -> Dependence:
    sizes = np.bincount(groups)
    design_effect = 1 + (sizes @ sizes / len(groups) - 1) * correlation
    return Dependence("grouped", is_detected, float(design_effect), len(sizes))


def _compute_autocorrelation(inputs: Floats, targets: Floats) -> Floats:
    """Return the autocorrelation of the probe's residuals at the lags 0, 1, 2 and so on."""
    inputs, targets = inputs[-MAX_ROWS:], targets[-MAX_ROWS:]
    block_indices = np.arange(len(inputs)) * PROBE_BLOCK_COUNT // len(inputs)
    residuals = _compute_residuals(inputs, targets, block_indices % FOLD_COUNT)
    covariances = [correlate(column, column)[len(column) - 1 :] for column in residuals.T]
    covariance = np.sum(covariances, axis=0)
    return np.asarray(covariance / max(covariance[0], np.finfo(float).tiny))


def _measure_serial_design_effect(inputs: Floats, targets: Floats) -> float:
    """Return the integrated autocorrelation time, summed up to the first negative lag."""
    if len(inputs) < MIN_ROWS:
        return 1.0
    autocorrelation = np.append(_compute_autocorrelation(inputs, targets)[1:], 0)
    return float(1 + 2 * autocorrelation[: np.argmax(autocorrelation <= 0)].sum())


def _is_serial(inputs: Floats, targets: Floats) -> bool:
    """Return whether consecutive rows have correlated residuals, other than through sorting."""
    if len(inputs) < MIN_ROWS:
        return False
    is_key = _find_sort_keys(np.hstack([inputs, targets]))
    is_input_key, is_target_key = np.split(is_key, [inputs.shape[1]])
    if is_target_key.any() or (is_key.any() and not _has_slow_column(inputs[:, ~is_input_key])):
        return False
    threshold = max(MIN_CORRELATION, MIN_STANDARD_ERRORS / np.sqrt(len(inputs)))
    return bool(_compute_autocorrelation(inputs, targets)[1] > threshold)


def _find_sort_keys(table: Floats) -> Bools:
    """Return which columns the rows are sorted by, as nested sweeps and spreadsheets sort them."""
    steps = np.diff(table, axis=0)
    is_key = np.zeros(table.shape[1], np.bool_)
    while len(steps):
        is_monotone = (steps > 0).any(axis=0) != (steps < 0).any(axis=0)
        # One contiguous run of ones marks a class or a category that the rows are sorted by.
        is_monotone |= np.count_nonzero(steps, axis=0) == 2
        if not is_monotone.any():
            break
        is_key |= is_monotone
        steps = steps[~steps[:, is_monotone].any(axis=1)]
    return is_key


def _has_slow_column(table: Floats) -> bool:
    """Return whether a column changes much less in one row than in `VARIOGRAM_LAG` rows."""
    near = np.mean(np.diff(table, axis=0) ** 2, axis=0)
    far = np.mean((table[VARIOGRAM_LAG:] - table[:-VARIOGRAM_LAG]) ** 2, axis=0)
    return bool(np.any(near < MAX_VARIOGRAM_RATIO * far))
