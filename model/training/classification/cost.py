"""The two cost functions of a Generalized Softmax Perceptron, and their minimization.

A network is a matrix of shape (1 + inputs, neurons), whose first row holds the biases. Each row of
inputs therefore starts with a 1. A neuron is one subclass of a class.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from ....utils.arrays import Floats, Ints
from ....utils.jit import jit_fastmath
from ....utils.vector_math import compute_negative_exp

_SCORES_PER_CHUNK = 2**16  # fits in the processor's cache
_BIAS_RIDGE_FACTOR = 0.01  # biases carry the class priors, so they are barely penalized
_MIN_GRADIENT = 1e-100  # smaller values would become subnormal, and slow the matrix products


class NeuronLayout(NamedTuple):
    """The class of each neuron, and the number of neurons that contribute to a prediction."""

    neuron_class: Ints
    keep: int
    class_count: int

    @classmethod
    def from_counts(cls, subclass_counts: Ints, keep: int | None = None) -> Self:
        """Interleave the classes: each class's first neuron, then each one's second, and so on."""
        exists = np.arange(subclass_counts.max())[:, None] < subclass_counts
        neuron_class = np.ascontiguousarray(np.nonzero(exists)[1])
        neuron_count = len(neuron_class)
        return cls(neuron_class, min(keep or neuron_count, neuron_count), len(subclass_counts))

    @property
    def neuron_count(self) -> int:
        return len(self.neuron_class)


@dataclass(frozen=True, eq=False)
class LabeledSamples:
    """Scaled inputs with their class indices and sample weights."""

    z: Floats  # (rows, 1 + inputs)
    classes: Ints
    weight: Floats

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: slice | Ints) -> LabeledSamples:
        return LabeledSamples(self.z[rows], self.classes[rows], self.weight[rows])

    def subsample(self, max_rows: int) -> LabeledSamples:
        """Return about `max_rows` rows: the first of each class, reweighted to keep the priors.

        All classes get the same row limit, so a rare class keeps every row.
        """
        if len(self) <= max_rows:
            return self
        counts = np.bincount(self.classes)
        sorted_counts = np.sort(counts)
        remaining_rows = max_rows - np.cumsum(sorted_counts) + sorted_counts
        limit = (remaining_rows // np.arange(len(counts), 0, -1)).max()
        rows = [np.flatnonzero(self.classes == index)[:limit] for index in range(len(counts))]
        subset = self[np.sort(np.concatenate(rows))]
        factor = (counts / counts.clip(1, limit))[subset.classes]
        return LabeledSamples(subset.z, subset.classes, subset.weight * factor / factor.mean())


@jit_fastmath
def apply_softmax(scores: Floats, neuron_class: Ints, keep: int, probabilities: Floats) -> None:
    """Replace one row's `scores` with the neurons' probabilities, and sum them by class.

    Only the highest score in each of the `keep` banks contributes. The class probabilities are
    written to `probabilities`.
    """
    neuron_count, max_score, total = len(scores), -np.inf, 0.0
    for i in range(neuron_count):
        max_score = max(max_score, scores[i])
    for i in range(neuron_count):
        scores[i] = compute_negative_exp(max_score - scores[i])
    for bank in range(keep if keep < neuron_count else 0):
        best = bank
        for i in range(bank + keep, neuron_count, keep):
            dropped, best = (best, i) if scores[i] > scores[best] else (i, best)
            scores[dropped] = 0.0
    for i in range(neuron_count):
        total += scores[i]
    for i in range(neuron_count):
        scores[i] /= total
    probabilities[:] = 0.0
    for i in range(neuron_count):
        probabilities[neuron_class[i]] += scores[i]


@jit_fastmath
def backpropagate_cost(
    outputs: Floats,
    neuron_class: Ints,
    probabilities: Floats,
    true_class: int,
    use_squared_error: bool,
    weight: float,
) -> float:
    """Return one row's weighted cost, given the results of `apply_softmax`.

    The neurons' `outputs` are replaced with the cost's gradient with respect to their scores.
    """
    if use_squared_error:
        mean_error = -probabilities[true_class]
        for j in range(len(probabilities)):
            mean_error += probabilities[j] ** 2
        cost = mean_error + 1 - probabilities[true_class]
        for i in range(len(outputs)):
            error = probabilities[neuron_class[i]] - (neuron_class[i] == true_class)
            outputs[i] *= 2 * weight * (error - mean_error)
    else:
        cost, inverse = -np.log(probabilities[true_class]), 1 / probabilities[true_class]
        for i in range(len(outputs)):
            is_true_class = neuron_class[i] == true_class
            outputs[i] = weight * (outputs[i] - is_true_class * outputs[i] * inverse)
    for i in range(len(outputs)):
        outputs[i] = outputs[i] if abs(outputs[i]) > _MIN_GRADIENT else 0.0
    return weight * cost


@jit_fastmath
def _compute_costs(
    scores: Floats,
    neuron_class: Ints,
    keep: int,
    class_count: int,
    classes: Ints,
    weight: Floats,
    use_squared_error: bool,
) -> Floats:
    probabilities, costs = np.empty(class_count), np.empty(len(scores))
    for row in range(len(scores)):
        outputs = scores[row]
        apply_softmax(outputs, neuron_class, keep, probabilities)
        costs[row] = backpropagate_cost(
            outputs, neuron_class, probabilities, classes[row], use_squared_error, weight[row]
        )
    return costs


def compute_costs(
    scores: Floats, layout: NeuronLayout, samples: LabeledSamples, use_squared_error: bool = False
) -> Floats:
    """Return each row's weighted cost, and overwrite `scores` (rows, neurons) with its gradient."""
    return _compute_costs(scores, *layout, samples.classes, samples.weight, use_squared_error)


@jit_fastmath
def _predict_classes(scores: Floats, neuron_class: Ints, keep: int, class_count: int) -> Ints:
    probabilities, classes = np.empty(class_count), np.empty(len(scores), np.int64)
    for row in range(len(scores)):
        apply_softmax(scores[row].copy(), neuron_class, keep, probabilities)
        classes[row] = probabilities.argmax()
    return classes


def predict_classes(scores: Floats, layout: NeuronLayout) -> Ints:
    """Return each row's most probable class index, from `scores` of shape (rows, neurons)."""
    return _predict_classes(scores, *layout)


def compute_cost_and_gradient(
    network: Floats, layout: NeuronLayout, samples: LabeledSamples, use_squared_error: bool
) -> tuple[float, Floats]:
    """Return the cost summed over `samples`, and its gradient with respect to `network`."""
    total, gradient = 0.0, np.zeros_like(network)
    chunk_size = max(64, _SCORES_PER_CHUNK // network.shape[1])
    for start in range(0, len(samples), chunk_size):
        chunk = samples[start : start + chunk_size]
        scores = chunk.z @ network
        total += compute_costs(scores, layout, chunk, use_squared_error).sum()
        gradient += chunk.z.T @ scores  # which now hold their gradient
    return total, gradient


def minimize_cost(
    initial_network: Floats,
    layout: NeuronLayout,
    samples: LabeledSamples,
    ridge: float,
    use_squared_error: bool,
    max_iterations: int,
) -> Floats:
    """Return the network that L-BFGS finds for the cost plus `ridge` / 2 · Σ weights²."""
    penalty = np.full((len(initial_network), 1), ridge)
    penalty[0] *= _BIAS_RIDGE_FACTOR
    total_weight = samples.weight.sum()

    def evaluate_objective(parameters: Floats) -> tuple[float, Floats]:
        network = parameters.reshape(initial_network.shape)
        cost, gradient = compute_cost_and_gradient(network, layout, samples, use_squared_error)
        cost += (penalty * network**2).sum() / 2
        return cost / total_weight, (gradient + penalty * network).ravel() / total_weight

    options = {"maxiter": max_iterations, "maxcor": 8, "ftol": 1e-6, "gtol": 0.01 / total_weight}
    result = minimize(
        evaluate_objective, initial_network.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(result.x).reshape(initial_network.shape)
