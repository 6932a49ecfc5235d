"""Measures the log loss that quantization adds to a classifier."""

import numpy as np

from ...utils.arrays import Floats
from ..fixed_classifier import FixedClassifier
from ..floating.classifier import FloatClassifier
from ..parameters import ClassParameters
from .interfaces import ErrorMeasure

# The search evaluates the measure about 100 times, so it uses a sample of the rows.
_MAX_SAMPLED_SCORES = 100_000  # rows × neurons
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 100, 1500
_MIN_LOSS = 1e-3  # nats a row; a separable table would otherwise have no error budget
_MAX_LOG_ODDS = 8.0  # further from a decision boundary, rounding has no effect
_BISECTION_STEPS = 16


def create_log_loss_measure(
    parameters: ClassParameters, rows: Floats
) -> ErrorMeasure[FixedClassifier]:
    """Return a measure of the added log loss, taking the float network as the true distribution.

    Rounding matters only near a decision boundary, where a good classifier has few rows. So the
    measure also uses points on the boundaries.
    """
    sample_size = _MAX_SAMPLED_SCORES // parameters.gate.neuron_count
    sample_size = int(np.clip(sample_size, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE))
    rng, float_model = np.random.default_rng(0), FloatClassifier(parameters)
    sample = rows[rng.permutation(len(rows))[:sample_size]]
    sample = np.vstack([sample, _sample_decision_boundary(float_model, sample, sample_size, rng)])
    expected = float_model.compute_probabilities(sample)
    entropy = max(-(expected * np.log(expected)).sum(), _MIN_LOSS * len(sample))

    def measure_errors(model: FixedClassifier) -> list[float]:
        actual = model.classify_rows(sample).probabilities
        # The generalized Kullback–Leibler divergence, since `actual` need not sum to 1.
        divergence = (expected * np.log(expected / actual) - expected + actual).sum()
        return [float(divergence / entropy)]

    return measure_errors


def _sample_decision_boundary(
    model: FloatClassifier, rows: Floats, max_count: int, rng: np.random.Generator
) -> Floats:
    """Return points between rows of different classes, with uniformly distributed log odds."""
    classes = model.compute_probabilities(rows).argmax(axis=1)
    first, second = rng.integers(len(rows), size=(2, 4 * max_count))
    pairs = np.flatnonzero(classes[first] != classes[second])[:max_count]
    inside, outside, own_class = rows[first[pairs]], rows[second[pairs]], classes[first[pairs]]
    is_categorical = [bool(column.categories) for column in model.columns]
    outside = np.where(is_categorical, inside, outside)
    target_probability = 1 / (1 + np.exp(rng.uniform(-_MAX_LOG_ODDS, _MAX_LOG_ODDS, len(pairs))))
    for _ in range(_BISECTION_STEPS):
        middle = (inside + outside) / 2
        probability = model.compute_probabilities(middle)[np.arange(len(pairs)), own_class]
        is_inside = (probability > target_probability)[:, None]
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    return inside
