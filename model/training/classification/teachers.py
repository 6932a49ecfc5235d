"""Fits the large classifiers whose probabilities the tables learn in place of the labels.

A probability has none of a label's noise, so the search for a table's address bits finds small
gains on few rows, and the tables overfit less.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import count, islice
from typing import Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ....utils.arrays import Floats
from ....utils.progress import track_progress
from ..data.encoding import Singles, compute_whitening
from .cost import LabeledSamples

HIDDEN_SIZES = (96, 48)
BATCH_SIZE = 256
LEARNING_RATE = 0.004
MIN_ROUND_ROWS, MAX_ROUND_ROWS = 4096, 32_768  # between two validations of the perceptron
MAX_ROUNDS = 200
MAX_ROUNDS_WITHOUT_GAIN = 16
WHITENING_RIDGE = 0.003
RANK_SPAN, RANK_KNOT_COUNT = 3.5, 200  # the span gives a rank about unit variance
AVERAGING_RATE = 0.15  # of the moving average of the weights, which replaces a decaying step size
MAX_TREE_SCORES = 250_000  # rows × classes, which bounds the time of one boosting iteration
MAX_TREE_ITERATIONS = 150
TREE_RIDGE = 1.0  # without one, the leaves of a rare class diverge
TREE_SHARES = np.linspace(0, 1, 6)
MIN_PROBABILITY = 1e-7


@dataclass(frozen=True, eq=False)
class Teacher:
    """A mixture of a perceptron and boosted trees, with sizes and shares chosen by validation."""

    perceptron: Pipeline
    trees: HistGradientBoostingClassifier
    round_count: int
    tree_share: float
    seed: int

    @classmethod
    def from_samples(cls, training: LabeledSamples, validation: LabeledSamples, seed: int) -> Self:
        """Train on `training`, which must have two classes or more, and all of `validation`'s."""
        indices = np.searchsorted(np.unique(training.classes), validation.classes)

        def predict_true_classes(model: Pipeline | HistGradientBoostingClassifier) -> Floats:
            probabilities = model.predict_proba(validation.z)[np.arange(len(indices)), indices]
            return np.asarray(probabilities.clip(MIN_PROBABILITY))

        def compute_loss(probabilities: Floats) -> float:
            return float(-np.log(probabilities) @ validation.weight)

        best_loss, round_count, perceptron = np.inf, 0, None
        rounds = islice(_train_perceptron(training, seed), MAX_ROUNDS)
        for index, candidate in enumerate(track_progress(rounds, "teacher", MAX_ROUNDS), 1):
            if (loss := compute_loss(predict_true_classes(candidate))) < best_loss:
                best_loss, round_count, perceptron = loss, index, deepcopy(candidate)
            elif index - round_count >= MAX_ROUNDS_WITHOUT_GAIN:
                break
        trees = _fit_trees(training, validation, MAX_TREE_ITERATIONS, seed)
        smooth, stepped = predict_true_classes(perceptron), predict_true_classes(trees)
        share = min(TREE_SHARES, key=lambda s: compute_loss((1 - s) * smooth + s * stepped))
        return cls(perceptron, trees, round_count, float(share), seed)

    def retrain(self, training: LabeledSamples) -> Teacher:
        """Return a teacher of the same sizes and shares, trained on `training`."""
        perceptron = next(
            islice(_train_perceptron(training, self.seed), self.round_count - 1, None)
        )
        trees = _fit_trees(training, None, self.trees.n_iter_, self.seed)
        return Teacher(perceptron, trees, self.round_count, self.tree_share, self.seed)

    def predict_probabilities(self, z: Floats, class_count: int) -> Floats:
        """Return the probability of each class, shape (rows, `class_count`)."""
        probabilities = np.zeros((len(z), class_count))
        for model, share in (self.perceptron, 1 - self.tree_share), (self.trees, self.tree_share):
            if share:
                probabilities[:, model.classes_] += share * model.predict_proba(z)
        return probabilities


def _fit_perceptron_inputs(z: Floats) -> FunctionTransformer:
    """Return the map to whitened inputs and ranks, in which collinear and skewed ones separate."""
    mean, whitening = z.mean(axis=0), compute_whitening(np.cov(z.T), WHITENING_RIDGE)
    levels = np.linspace(0, 1, RANK_KNOT_COUNT)
    knots, knot_ranks = np.quantile(z, levels, axis=0).T, RANK_SPAN * (levels - 0.5)

    def transform(z: Floats) -> Singles:
        ranks = [np.interp(*pair, knot_ranks) for pair in zip(z.T, knots, strict=True)]
        return np.column_stack([(z - mean) @ whitening, *ranks]).astype(np.float32)

    return FunctionTransformer(transform)


def _train_perceptron(training: LabeledSamples, seed: int) -> Iterator[Pipeline]:
    """Yield, after each round of rows, a perceptron with the moving average of the weights."""
    model = MLPClassifier(
        HIDDEN_SIZES, batch_size=BATCH_SIZE, learning_rate_init=LEARNING_RATE, random_state=seed
    )
    inputs = _fit_perceptron_inputs(training.z)
    z, classes = inputs.transform(training.z), np.unique(training.classes)
    weights = (training.weight / training.weight.mean()).astype(np.float32)
    row_count = min(max(len(z), MIN_ROUND_ROWS), MAX_ROUND_ROWS)
    rng, average = np.random.default_rng(seed), None
    for index in count():
        rows = rng.permutation(np.arange(index * row_count, (index + 1) * row_count) % len(z))
        model.partial_fit(z[rows], training.classes[rows], weights[rows], classes=classes)
        average = average or deepcopy(model)
        for mean, current in zip(
            average.coefs_ + average.intercepts_, model.coefs_ + model.intercepts_, strict=True
        ):
            mean += max(AVERAGING_RATE, 2 / (index + 2)) * (current - mean)
        yield make_pipeline(inputs, average)


def _fit_trees(
    training: LabeledSamples, validation: LabeledSamples | None, iteration_count: int, seed: int
) -> HistGradientBoostingClassifier:
    """Boost for `iteration_count` iterations, or until the loss on `validation` stops falling."""
    training = training.subsample(MAX_TREE_SCORES // len(np.unique(training.classes)))
    model = HistGradientBoostingClassifier(
        max_iter=iteration_count,
        l2_regularization=TREE_RIDGE,
        early_stopping=validation is not None,
        n_iter_no_change=5,
        random_state=seed,
    )
    weights = training.weight / training.weight.mean()
    held_out = {}
    if validation is not None:
        held_out = {
            "X_val": validation.z,
            "y_val": validation.classes,
            "sample_weight_val": validation.weight,
        }
    # Uniform weights are left out, because weighted binning is many times slower.
    return model.fit(training.z, training.classes, weights if np.ptp(weights) else None, **held_out)
