"""Distillation: the teachers, their selection, and the augmented rows that they label."""

import numpy as np
from scipy import stats

from fractile.model.training.data.augmentation import augment_samples
from fractile.model.training.data.dataset import build_dataset
from fractile.model.training.data.encoding import fit_encoding
from fractile.model.training.quantile.stacking import TEACHER_LEVELS, select_teachers
from fractile.model.training.quantile.teachers import fit_teacher
from fractile.model.training.quantile.trainer import TrainingSet
from fractile.model.training.quantile.tree_teachers import TreeConfig


def prepare_training_set(X, y):
    rows = build_dataset(X, y)
    encoding = fit_encoding(rows.columns, rows.X, np.ones(X.shape[1], bool), use_curves=True)
    return encoding, TrainingSet(rows.X, rows.y[:, None], rows.weights)


def augment_rows(X):
    encoding, training_set = prepare_training_set(X, X[:, 0])
    return training_set.X, *augment_samples(training_set, encoding, 3000, np.random.default_rng(0))


def test_augmentation_fills_missing_sweep_points():
    rng = np.random.default_rng(0)
    part, speed = rng.permutation(np.indices((20, 10)).reshape(2, -1).T).T
    grid = np.column_stack([rng.random((20, 4))[part], speed])
    old, new, parents = augment_rows(grid[:150])
    assert new.shape == (3000, 5)
    same = (new[:, None] == grid).all(axis=2)
    assert same.any(axis=1).mean() > 0.8
    assert same[:, 150:].any(axis=0).all()
    swept = same.any(
        axis=1
    )  # a fold's network must be able to exclude the rows derived from its own
    assert ((new == old[parents[0]]) | (new == old[parents[1]]))[swept].all()


def test_augmented_rows_stay_near_their_parents():
    old, new, parents = augment_rows(np.random.default_rng(0).random((300, 3)))
    assert (np.abs(new - old[parents[0]]) <= 3 * np.abs(np.diff(old[parents], axis=0)[0])).all()


def test_teacher_is_selected_for_its_mean_or_its_shape():
    rng = np.random.default_rng(0)
    mean, width = rng.normal(size=(2000, 1)), np.exp(rng.normal(size=(2000, 1)))
    u, normal = rng.normal(mean, width)[:, 0], stats.norm.ppf(TEACHER_LEVELS)
    biased = mean + 3 * rng.normal(size=(2, 2000, 1))
    teachers = np.array([mean + normal, biased[0] + width * normal, biased[1] + normal])
    assert select_teachers(teachers, u, np.ones(2000), 0.06).tolist() == [True, True, False]


def test_boosted_trees_beat_forest_on_additive_steps():
    rng = np.random.default_rng(0)
    X = rng.permutation(np.indices((6, 4, 4, 3, 3)).reshape(5, -1).T).astype(float)
    a, b, c, d, _ = X.T.astype(int)
    mean = a + rng.normal(size=(6, 4))[a, b] + rng.normal(size=(4, 3))[c, d]
    y = mean + 0.1 * rng.normal(size=len(X))
    errors = [
        np.std(
            fit_teacher(config, *prepare_training_set(X[:400], y[:400]), 0).compute_quantiles(
                X, TEACHER_LEVELS
            )[:, 6]
            - mean
        )
        for config in (TreeConfig(200, is_boosted=True), TreeConfig(64))
    ]
    assert errors[0] < min(0.15, errors[1] / 2)
