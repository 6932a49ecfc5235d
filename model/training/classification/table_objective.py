"""The cross-entropy of a softmax over table sums, as the objective of table boosting."""

from dataclasses import replace

import numpy as np

from ....utils.arrays import Floats
from ....utils.jit import jit_fastmath
from ....utils.vector_math import compute_negative_exp32
from ...parameters import Gate
from ..data.encoding import Singles
from ..tables.booster import TableBooster
from ..tables.layer import export_layer
from ..tables.objective import Objective, bound_score_step

SCORE_UNIT = np.log(2) / 16  # in nats: a step of 4% in the odds
MIN_PRIOR = 1e-6  # of a class without rows
# A floor on p · (1 − p), which damps the steps of rows that are certain.
MIN_CURVATURE = np.float32(2e-3)


class SoftmaxObjective(Objective):
    """Its outputs are the scores of the classes. Of two classes, the first has the score 0.

    Args:
        targets: The probability of each class in each row, shape (rows, classes).
        weights: The weight of each row.
    """

    max_steps_per_refresh = 1  # a table changes the gradient of every class

    def __init__(self, targets: Floats, weights: Floats) -> None:
        self.class_count = targets.shape[1]
        self.output_count = output_count = self.class_count if self.class_count > 2 else 1
        self.targets = np.ascontiguousarray(targets.T[-output_count:], np.float32)
        self.row_weights = (weights / weights.mean()).astype(np.float32)
        log_priors = np.log(np.average(targets, axis=0, weights=weights).clip(MIN_PRIOR))
        self.initial_biases = log_priors if output_count > 1 else np.diff(log_priors)
        self.units = np.full(output_count, SCORE_UNIT)
        self.output_luts = np.zeros(output_count)
        # Terms are added one output at a time, so the first classes would take all the area.
        self.has_linear_terms = (output_count == 1,) * output_count

    def compute_derivatives(self, outputs: Singles) -> Singles:
        # Raising one score lowers the other classes' probabilities, so simultaneous steps on the
        # diagonal Hessian overshoot. Friedman's factor K / (K − 1) corrects that for equal classes.
        coupling = self.output_count / max(self.output_count - 1, 1)
        return _differentiate_loss(outputs, self.targets, self.row_weights, np.float32(coupling))

    def export_gate(self, booster: TableBooster) -> Gate:
        """Return the current gate of `booster`, with one neuron for each class."""
        layer, biases, slopes = export_layer(booster, self.units)
        padding = self.class_count - self.output_count
        weights = np.pad(slopes / SCORE_UNIT, ((padding, 0), (0, 0)))
        return Gate(
            columns=booster.features.columns,
            matrix=SCORE_UNIT * np.eye(layer.output_count),
            offset=np.zeros(layer.output_count),
            bias=np.pad(biases, (padding, 0)),
            weights=weights,
            curvature=np.zeros_like(weights),
            keep=self.class_count,
            tables=layer,
        )


@jit_fastmath
def _differentiate_loss(
    scores: Singles, targets: Singles, weights: Singles, coupling: np.float32
) -> Singles:
    """Return `compute_derivatives`. A single row of `scores` competes with a score of 0."""
    output_count, row_count = scores.shape
    derivatives = np.empty((output_count, 2, row_count), np.float32)
    maxima = np.full(row_count, -np.inf if output_count > 1 else 0, np.float32)
    for output in range(output_count):
        for row in range(row_count):
            maxima[row] = max(maxima[row], scores[output, row])
    totals = np.zeros(row_count, np.float32)
    for row in range(row_count if output_count == 1 else 0):
        totals[row] = compute_negative_exp32(maxima[row])
    for output in range(output_count):
        for row in range(row_count):
            derivatives[output, 0, row] = compute_negative_exp32(maxima[row] - scores[output, row])
            totals[row] += derivatives[output, 0, row]
    for output in range(output_count):
        gradients, hessians = derivatives[output, 0], derivatives[output, 1]
        for row in range(row_count):
            probability = gradients[row] / totals[row]
            error = targets[output, row] - probability
            curvature = max(probability - probability * probability, MIN_CURVATURE)
            gradients[row] = weights[row] * error
            hessians[row] = coupling * weights[row] * bound_score_step(error, curvature)
    return derivatives


def scale_scores(gate: Gate, factor: float) -> Gate:
    """Return a table gate with every score multiplied by `factor`, which costs no hardware."""
    return replace(gate, matrix=factor * gate.matrix, bias=factor * gate.bias)
