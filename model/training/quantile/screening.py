"""Finds the inputs that say nothing about the target. They cost accuracy and hardware."""

import numpy as np

from ....utils.arrays import Bools, Floats, Ints
from ..data.encoding import Encoding, fit_encoding
from .context import TrainingContext
from .teachers import TEACHER_INVERSE_TEMPERATURE, TeacherConfig, fit_teacher
from .trainer import NetworkConfig, TrainingSet
from .tree_teachers import TreeConfig

SCREENING_LEVELS = np.array([0.1, 0.5, 0.9])
MAX_ROWS = 4000
MAX_ROWS_FOR_ALL_FOLDS = 2000  # with more, two folds are precise enough
MAX_STEP_COUNT = 600
FOREST_SIZE = 12
MIN_STANDARD_ERRORS = 2.0  # by which permuting a useful input raises the loss
MAX_USEFUL_SHARE = 0.75  # dropping fewer inputs gains too little to be worth the risk
MAX_MEAN_LOSS_RATIO, MAX_LOSS_RATIO = 0.98, 1.01  # without the inputs ÷ with them


def select_columns(context: TrainingContext) -> Bools:
    """Return the columns that a network or a forest relies on, if both do better with those."""
    encoding = context.curve_encoding
    all_columns = np.ones(len(encoding.columns), np.bool_)
    losses = _compute_held_out_losses(context, encoding, np.arange(len(all_columns)))
    full_losses, increases = losses[:, 0], losses[:, 1:] - losses[:, :1]
    z_scores = increases.mean(axis=2) / (increases.std(axis=2) + 1e-12) * np.sqrt(losses.shape[2])
    is_useful = z_scores.max(axis=0) > MIN_STANDARD_ERRORS
    if not is_useful.any() or is_useful.mean() > MAX_USEFUL_SHARE:
        return all_columns
    reduced = fit_encoding(encoding.columns, context.training_set.X, is_useful, use_curves=True)
    reduced_losses = _compute_held_out_losses(context, reduced, np.arange(0))[:, 0]
    ratios = reduced_losses.mean(axis=1) / full_losses.mean(axis=1)
    is_better = ratios.mean() < MAX_MEAN_LOSS_RATIO and ratios.max() < MAX_LOSS_RATIO
    return is_useful if is_better else all_columns


def _compute_held_out_losses(
    context: TrainingContext, encoding: Encoding, permuted_columns: Ints
) -> Floats:
    """Return the losses of a network and a forest, shape (2, 1 + permuted columns, rows)."""
    rows = context.training_set[:MAX_ROWS]
    network = NetworkConfig(
        neuron_count=8,
        keep=4,
        step_count=context.scale_by_effort(min(3 * len(rows), MAX_STEP_COUNT)),
        weight_decay=100,
        batch_size=64,
        use_input_curves=True,
        final_inverse_temperature=TEACHER_INVERSE_TEMPERATURE,
    )
    folds = [fold[:MAX_ROWS] for fold in context.folds]
    if len(rows) > MAX_ROWS_FOR_ALL_FOLDS:
        folds = folds[:2]
    tasks = [
        (config, encoding, rows[~fold], rows[fold], permuted_columns, context.draw_seed())
        for config in (network, TreeConfig(FOREST_SIZE))
        for fold in folds
    ]
    losses = context.run_tasks("screening inputs", _evaluate_permutations, tasks)
    return np.array([np.hstack(losses[: len(folds)]), np.hstack(losses[len(folds) :])])


def _evaluate_permutations(
    config: TeacherConfig,
    encoding: Encoding,
    training_set: TrainingSet,
    validation_set: TrainingSet,
    permuted_columns: Ints,
    seed: int,
) -> Floats:
    """Return each validation row's loss as it is, then with each column permuted in turn."""
    X = np.tile(validation_set.X, (1 + len(permuted_columns), 1, 1))
    permuted = np.roll(validation_set.X[:, permuted_columns], 1, axis=0)
    X[1 + np.arange(len(permuted_columns)), :, permuted_columns] = permuted.T
    teacher, levels = fit_teacher(config, encoding, training_set, seed), SCREENING_LEVELS
    quantiles = teacher.compute_quantiles(X.reshape(-1, X.shape[2]), levels)
    errors = validation_set.u[:, 0] - quantiles.reshape(len(X), -1, len(levels))
    return np.maximum(levels * errors, (levels - 1) * errors).mean(axis=2) * validation_set.weights
