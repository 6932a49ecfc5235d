"""Distillation: an ensemble of teachers labels augmented rows, and a network trains on those.

One network overfits a small table, and the ensemble does not. A network that trains on its labels
comes close to the ensemble at a fraction of its size.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, compress

import numpy as np

from ....utils.arrays import Floats
from ...floating.quantile_model import FloatModel
from ..data.augmentation import augment_samples
from ..data.encoding import Encoding
from ..data.sampling import sample_indices
from .context import DistillationData, OutOfFoldMedians, TrainingContext
from .search import DEFAULT_MAX_NEURONS
from .stacking import (
    TEACHER_LEVELS,
    StackedEnsemble,
    fit_ensemble,
    pool_folds,
    sample_targets,
    select_teachers,
)
from .teacher_transfer import shift_quantiles
from .trainer import NetworkConfig, TrainingSet, train_network
from .tree_teachers import BoostedTrees, QuantileForest, TreeConfig, TreeTeacher

type Teacher = FloatModel | TreeTeacher
type TeacherConfig = NetworkConfig | TreeConfig

SMALL_TABLE_ROWS = 3000  # a table of fewer rows overfits any useful network
TINY_TABLE_ROWS = 500
MIN_DISTILLED_ROWS = 20
MAX_DISTILLED_ROWS_PER_NEURON = 250  # with more, teachers cannot beat the rows themselves
MIN_DISTILLED_FOLDS = 3
TEACHER_KEEP = 4
TEACHER_INVERSE_TEMPERATURE = 4  # soft borders generalise better, and no hardware is built
BOOSTED_TREE_COUNT = 200
MIN_FOREST_SIZE = 4
DRAWS_PER_ROW = 16
STACKING_ROWS = 4000
PRESELECTION_ROWS = 500  # held-out rows that suffice to drop useless teachers early
MIN_PRESELECTION_WEIGHT, MIN_FINAL_WEIGHT = 0.04, 0.06
MAX_RECURRING_SHARE = 1 / 3  # integer weights may express importance, not repeats
USER_TEACHER_ROW_FACTOR = 3  # it may know more than the rows show, and tables overfit few labels
ROWS_PER_CHUNK = 16384
LARGE_STUDENT_ROWS_PER_NEURON = 150


def fit_teacher(
    config: TeacherConfig, encoding: Encoding, training_set: TrainingSet, seed: int
) -> Teacher:
    """Train a network, a forest or boosted trees."""
    if isinstance(config, NetworkConfig):
        return FloatModel(train_network(config, encoding, training_set, seed))
    teacher_class = BoostedTrees if config.is_boosted else QuantileForest
    return teacher_class(config, encoding, training_set, seed)


def can_distil(context: TrainingContext, neuron_count: int = DEFAULT_MAX_NEURONS) -> bool:
    """Return whether teachers can help a network of `neuron_count` neurons."""
    rows = context.training_set
    max_rows = math.inf if context.teacher else _compute_max_rows(neuron_count)
    # Averaged quantiles would smear rare values over the gap before them.
    is_suitable = rows.u.shape[2] == 1 and not context.has_rare_values
    return is_suitable and MIN_DISTILLED_ROWS <= len(rows) < max_rows


def _compute_max_rows(neuron_count: int) -> int:
    return MAX_DISTILLED_ROWS_PER_NEURON * max(neuron_count, DEFAULT_MAX_NEURONS)


def get_distillation_data(
    context: TrainingContext, neuron_count: int = DEFAULT_MAX_NEURONS
) -> DistillationData:
    """Return rows labelled for a network of `neuron_count` neurons, generating them once."""
    neuron_count = max(neuron_count, DEFAULT_MAX_NEURONS)
    used = slice(_compute_max_rows(neuron_count))  # a user's teacher is distilled at any row count
    rows, folds = context.training_set[used], [fold[used] for fold in context.folds]
    if neuron_count == DEFAULT_MAX_NEURONS:  # the student limits the accuracy, not the folds
        fold_count = math.ceil(len(folds) * SMALL_TABLE_ROWS / len(rows))
        folds = folds[: max(MIN_DISTILLED_FOLDS, fold_count)]
    if neuron_count not in context.distillation_cache:
        context.distillation_cache[neuron_count] = _generate_distillation_data(
            replace(context, training_set=rows, folds=folds), neuron_count
        )
    return context.distillation_cache[neuron_count][0]


def get_out_of_fold_medians(context: TrainingContext) -> OutOfFoldMedians:
    """Return those of the ensemble that `get_distillation_data` has trained."""
    ((_, medians),) = context.distillation_cache.values()
    return medians


def _generate_distillation_data(
    context: TrainingContext, neuron_count: int
) -> tuple[DistillationData, OutOfFoldMedians]:
    row_count = len(context.training_set)
    fold_teachers, ensemble, out_of_fold = _fit_fold_teachers(context, neuron_count)
    sample_count = min(40 * row_count, 10000 + 2 * row_count)  # the gain levels off beyond this
    if context.teacher:
        sample_count *= USER_TEACHER_ROW_FACTOR
    if neuron_count > DEFAULT_MAX_NEURONS:
        sample_count = max(sample_count, LARGE_STUDENT_ROWS_PER_NEURON * neuron_count)
    sample_count = max(context.scale_by_effort(sample_count), min(sample_count, 4 * row_count))
    X, parents = augment_samples(
        context.training_set, context.curve_encoding, sample_count, context.rng
    )
    tasks = [(teachers, ensemble, X) for teachers in fold_teachers]
    order = context.rng.permutation(len(X))
    labels = np.array(context.run_tasks("labelling", _label_rows, tasks))[:, order]
    X, parents = X[order], parents[:, order]
    means = context.teacher(X) if context.teacher else None

    def build_training_set(quantiles: Floats) -> TrainingSet:
        if context.transform and means is not None:
            quantiles = shift_quantiles(quantiles, means, context.transform)
        u = sample_targets(quantiles, DRAWS_PER_ROW, context.rng)
        return TrainingSet(X, u[:, :, None], np.ones(len(X)))

    # On a large table, the network's own error outweighs what pooling the folds gains.
    pooled = pool_folds(labels) if row_count < SMALL_TABLE_ROWS else labels.mean(axis=0)
    training_set = build_training_set(pooled)
    is_derived = [fold[parents].any(axis=0) for fold in context.folds]
    pairs = zip(labels, is_derived, strict=True)
    fold_sets = [build_training_set(fold_labels)[~mask] for fold_labels, mask in pairs]
    validation_set = _add_recurring_rows(training_set[is_derived[0]], context)
    return DistillationData(training_set, fold_sets, validation_set), out_of_fold


def _add_recurring_rows(validation_set: TrainingSet, context: TrainingContext) -> TrainingSet:
    """Add real rows that the first fold trains on, in the share in which rows repeat in the table.

    By Good and Turing's estimate, that share of new rows repeats a training row too, so a network
    that is large enough to reproduce them has less loss.
    """
    weights = context.training_set.weights
    if context.dependence.kind != "independent" or np.any(weights % 1):
        return validation_set
    share = min(np.average(weights > weights.min(), weights=weights), MAX_RECURRING_SHARE)
    count = round(len(validation_set) * share / (1 - share))
    rows = context.training_set[sample_indices(weights * ~context.folds[0], count, context.rng)]
    rows = validation_set.append_rows(replace(rows, weights=np.ones(count)))
    return rows[context.rng.permutation(len(rows))]


def _list_teacher_configs(context: TrainingContext, neuron_count: int) -> list[TeacherConfig]:
    """Return candidates from a line to networks that interpolate, then forests and boosting."""
    row_count = len(context.training_set)
    size = 32 if row_count < TINY_TABLE_ROWS else 64
    batch_size = 64 if row_count < SMALL_TABLE_ROWS else 128
    step_count = context.scale_by_effort(np.clip(2 * row_count, min(6 * row_count, 1400), 2500))

    def configure_network(
        size: int, step_count: int, weight_decay: float, **form: bool
    ) -> NetworkConfig:
        return NetworkConfig(
            size,
            min(size, TEACHER_KEEP),
            step_count,
            weight_decay,
            batch_size,
            final_inverse_temperature=TEACHER_INVERSE_TEMPERATURE,
            **form,
        )

    configs: list[TeacherConfig] = []
    if row_count / context.dependence.design_effect < SMALL_TABLE_ROWS:
        configs += [
            configure_network(1, step_count // 5, weight_decay=1),
            configure_network(4, step_count // 3, weight_decay=100, use_input_curves=True),
        ]
    forest_size = 24 if neuron_count <= DEFAULT_MAX_NEURONS else 64
    forest_size = min(forest_size, max(context.scale_by_effort(forest_size), MIN_FOREST_SIZE))
    trend = configure_network(1, step_count // 5, weight_decay=1, use_input_curves=True)
    return [
        *configs,
        configure_network(12, step_count // 2, weight_decay=50),
        configure_network(size, step_count, weight_decay=5, use_input_curves=True),
        configure_network(size, step_count, weight_decay=10),
        configure_network(
            size, step_count, weight_decay=30, use_input_curves=True, use_normal_scores=True
        ),
        TreeConfig(forest_size),
        TreeConfig(forest_size, trend),
        TreeConfig(context.scale_by_effort(BOOSTED_TREE_COUNT), trend, is_boosted=True),
    ]


def _predict_teachers(teachers: Sequence[Teacher], X: Floats) -> Floats:
    return np.array([teacher.compute_quantiles(X, TEACHER_LEVELS) for teacher in teachers])


def _label_rows(teachers: list[Teacher], ensemble: StackedEnsemble, X: Floats) -> Floats:
    chunks = np.array_split(X, len(X) // ROWS_PER_CHUNK + 1)
    return np.concatenate([ensemble(_predict_teachers(teachers, chunk)) for chunk in chunks])


def _fit_fold_teachers(
    context: TrainingContext, neuron_count: int
) -> tuple[list[list[Teacher]], StackedEnsemble, OutOfFoldMedians]:
    """Return each fold's teachers and their ensemble. The first folds preselect the teachers."""
    rows, folds = context.training_set, context.folds
    configs = _list_teacher_configs(context, neuron_count)
    held_out = [np.flatnonzero(fold)[: STACKING_ROWS // len(folds)] for fold in folds]
    fold_teachers: list[list[Teacher]] = []
    predictions = np.empty((len(configs), 0, len(TEACHER_LEVELS)))
    preselection_fold_count = min(-(-PRESELECTION_ROWS // len(held_out[0])), len(folds))
    for fold_count in sorted({preselection_fold_count, len(folds)}):
        tasks = [
            (config, context.get_encoding(config.use_input_curves), subset, context.draw_seed())
            for subset in [rows[~fold] for fold in folds[len(fold_teachers) : fold_count]]
            for config in configs
        ]
        trained = context.run_tasks("training teachers", fit_teacher, tasks)
        for teachers in batched(trained, len(configs), strict=True):
            X = rows.X[held_out[len(fold_teachers)]]
            predictions = np.hstack([predictions, _predict_teachers(teachers, X)])
            fold_teachers.append(list(teachers))
        validation_set = rows[np.concatenate(held_out[:fold_count])]
        u, weights = validation_set.u[:, 0, 0], validation_set.weights
        min_weight = MIN_FINAL_WEIGHT if fold_count == len(folds) else MIN_PRESELECTION_WEIGHT
        is_selected = select_teachers(predictions, u, weights, min_weight)
        configs, predictions = list(compress(configs, is_selected)), predictions[is_selected]
        fold_teachers = [list(compress(teachers, is_selected)) for teachers in fold_teachers]
    ensemble = fit_ensemble(predictions, u, weights)
    medians = ensemble(predictions)[:, len(TEACHER_LEVELS) // 2]
    fold_medians = np.split(medians, np.cumsum([len(indices) for indices in held_out[:-1]]))
    return fold_teachers, ensemble, OutOfFoldMedians(held_out, fold_medians)
