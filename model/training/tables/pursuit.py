"""Projection pursuit: fits a sum of piecewise-linear curves, each of one learned direction."""

from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import xlogy
from scipy.stats import rankdata

from ....utils.arrays import Floats, Ints
from ....utils.jit import jit_fastmath
from ..data.encoding import compute_whitening

KNOT_COUNT = 15  # of each curve
BATCH_SIZE = 192
LEARNING_RATE = 0.02
DIRECTION_RATE_FACTOR = 0.5
SPARSITY_WEIGHT = 1e-3  # of the penalty on a direction's weights, relative to the remaining loss
SPARSITY_KNEE = 0.5  # beyond this weight on a standardized input, the penalty flattens
WHITENING_RIDGE = 0.003  # collinear inputs are separated, but not to below their rounding error
EVALUATION_ROWS = 8000
MIN_LOSS = 1e-4


@dataclass(frozen=True, eq=False)
class Evaluation:
    loss: float
    directions: Floats  # (directions, inputs), in units of the codes
    # (directions, inputs, inputs): an error e in a direction multiplies the loss by 1 + e·metric·e
    metrics: Floats

    @property
    def importances(self) -> Floats:
        """How much the loss depends on each direction."""
        return np.einsum("di,dij,dj->d", self.directions, self.metrics, self.directions)


class PursuitModel:
    """The model and its training rows.

    With `is_softmax`, `targets` are class probabilities and the loss is their cross-entropy. Each
    input then has a curve of its own, which leaves the directions for the boundaries that tables on
    inputs cannot follow. Otherwise `targets` are draws of one value and the loss is their squared
    error. Their linear trend is removed, since linear terms follow it at little cost.
    """

    def __init__(
        self,
        codes: Ints,
        targets: Floats,
        is_softmax: bool,
        direction_count: int,
        rng: np.random.Generator,
    ) -> None:
        self.is_softmax, self.rng = is_softmax, rng
        self.codes, deviations = codes, codes.std(axis=0)
        self.scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
        self.inputs = (codes - codes.mean(axis=0)) * self.scales
        self.whitening = compute_whitening(
            self.inputs.T @ self.inputs / len(codes), WHITENING_RIDGE
        )
        if is_softmax:
            self.ranks = np.ascontiguousarray(rankdata(codes, axis=0) / (len(codes) + 1))
            self.targets, self.min_loss = targets, MIN_LOSS
        else:  # the draws' mean has less noise, and differs in loss by a constant
            self.ranks = np.empty((len(codes), 0))
            trend = self.inputs @ np.linalg.lstsq(self.inputs, targets.mean(axis=1))[0]
            residuals = targets - targets.mean() - trend[:, None]
            draws = residuals / (residuals.std() + 1e-12)
            self.targets = draws.mean(axis=1, keepdims=True)
            self.min_loss = MIN_LOSS + draws.var(axis=1).mean() / 2

        input_count, output_count = codes.shape[1], self.targets.shape[1]
        self.whitened = rng.normal(0, 0.6 / np.sqrt(input_count), (input_count, direction_count))
        self.offsets = np.zeros(direction_count)
        self.curves = np.zeros((direction_count + self.ranks.shape[1], KNOT_COUNT, output_count))
        slopes = rng.normal(0, 0.3, (direction_count, 1, output_count))
        self.curves[:direction_count] = slopes * np.linspace(-1, 1, KNOT_COUNT)[:, None]

    def select_directions(self, indices: Ints) -> Self:
        """Return a copy with only the directions `indices`."""
        other = copy(self)
        other.whitened, other.offsets = self.whitened.take(indices, axis=1), self.offsets[indices]
        other.curves = np.concatenate([self.curves[indices], self.curves[len(self.offsets) :]])
        return other

    def train(self, step_count: int) -> Self:
        """Take `step_count` steps of Adam, with a step size that falls to 0."""
        parameters = self.whitened, self.offsets, self.curves
        moments = [np.zeros((2, parameter.size)) for parameter in parameters]
        batches = self.rng.integers(len(self.inputs), size=(step_count, BATCH_SIZE))
        for step, rows in enumerate(batches, 1):
            weights, inputs = self.whitening @ self.whitened, self.inputs.take(rows, axis=0)
            targets = self.targets.take(rows, axis=0)
            positions, outputs, slopes = self._predict(inputs, self.ranks.take(rows, axis=0))
            d_curves, d_projections = _backpropagate(positions, slopes, outputs - targets)
            magnitudes = np.abs(weights)
            d_penalty = weights / ((magnitudes + 0.01) * (1 + magnitudes / SPARSITY_KNEE))
            d_penalty *= SPARSITY_WEIGHT * BATCH_SIZE * self._compute_loss(outputs, targets)
            d_whitened = self.whitening @ (inputs.T @ d_projections + d_penalty)
            rate = LEARNING_RATE * min(1, 2 * (1 - step / (step_count + 1)))
            for parameter, gradient, moment, factor in zip(
                parameters,
                (d_whitened, d_projections.sum(axis=0), d_curves),
                moments,
                (DIRECTION_RATE_FACTOR, 1, 1),
                strict=True,
            ):
                _take_adam_step(parameter.ravel(), gradient.ravel(), moment, step, factor * rate)
        return self

    def evaluate(self) -> Evaluation:
        """Return the loss on the first rows, and its Gauss-Newton Hessian for each direction."""
        rows = slice(EVALUATION_ROWS)
        codes = self.codes[rows]
        _, outputs, slopes = self._predict(self.inputs[rows], self.ranks[rows])
        loss = self._compute_loss(outputs, self.targets[rows])
        slopes -= slopes.mean(axis=0)  # tables on the inputs absorb an error at a constant slope
        if self.is_softmax:  # the Hessian of the scores is diag(p) − p·pᵀ
            slopes -= np.einsum("rdo,ro->rd", slopes, outputs)[:, :, None]
            slopes *= np.sqrt(outputs)[:, None]
        metrics = np.zeros((len(self.offsets), codes.shape[1], codes.shape[1]))
        for index, weights in enumerate(np.square(slopes).sum(axis=2).T):
            centred = codes - weights @ codes / (weights.sum() + 1e-300)
            metrics[index] = (centred.T * weights) @ centred / (2 * loss * len(codes))
        return Evaluation(loss, (self.whitening @ self.whitened).T * self.scales, metrics)

    def _predict(self, inputs: Floats, ranks: Floats) -> tuple[Floats, Floats, Floats]:
        projections = inputs @ (self.whitening @ self.whitened) + self.offsets
        return _sum_curves(self.curves, projections, ranks, self.is_softmax)

    def _compute_loss(self, outputs: Floats, targets: Floats) -> float:
        losses = (
            -xlogy(targets, outputs + 1e-12) if self.is_softmax else (outputs - targets) ** 2 / 2
        )
        return float(losses.sum() / len(outputs) + self.min_loss)


@jit_fastmath
def _sum_curves(
    curves: Floats, projections: Floats, ranks: Floats, is_softmax: bool
) -> tuple[Floats, Floats, Floats]:
    """Return each row's fractional knot indices and prediction, and the slopes by projection."""
    (row_count, direction_count), output_count = projections.shape, curves.shape[2]
    positions, sums = np.empty((row_count, len(curves))), np.zeros((row_count, output_count))
    slopes = np.empty((row_count, direction_count, output_count))
    last_knot = KNOT_COUNT - 1.001
    for row in range(row_count):
        for curve in range(len(curves)):
            if curve < direction_count:
                squashing = 1 / (1 + abs(projections[row, curve]))
                position = last_knot * (1 + projections[row, curve] * squashing) / 2
            else:
                position = last_knot * ranks[row, curve - direction_count]
            positions[row, curve], knot = position, np.uint64(position)
            for output in range(output_count):
                value = curves[curve, knot, output]
                rise = curves[curve, knot + np.uint64(1), output] - value
                sums[row, output] += value + (position - knot) * rise
                if curve < direction_count:
                    slopes[row, curve, output] = rise * last_knot * squashing**2 / 2
        if is_softmax:
            maximum, total = sums[row].max(), 0.0
            for output in range(output_count):
                sums[row, output] = np.exp(sums[row, output] - maximum)
                total += sums[row, output]
            for output in range(output_count):
                sums[row, output] /= total
    return positions, sums, slopes


@jit_fastmath
def _backpropagate(positions: Floats, slopes: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Return the gradients of the curves and of the projections, from that of their sums."""
    row_count, direction_count, output_count = slopes.shape
    d_curves = np.zeros((positions.shape[1], KNOT_COUNT, output_count))
    d_projections = np.zeros((row_count, direction_count))
    for row in range(row_count):
        for curve in range(len(d_curves)):
            knot = np.uint64(positions[row, curve])
            share = positions[row, curve] - knot
            for output in range(output_count):
                error = errors[row, output]
                d_curves[curve, knot, output] += (1 - share) * error
                d_curves[curve, knot + np.uint64(1), output] += share * error
                if curve < direction_count:
                    d_projections[row, curve] += slopes[row, curve, output] * error
    return d_curves, d_projections


@jit_fastmath
def _take_adam_step(
    parameter: Floats, gradient: Floats, moments: Floats, step: int, rate: float
) -> None:
    for index in range(len(parameter)):
        moments[0, index] += 0.1 * (gradient[index] - moments[0, index])
        moments[1, index] += max(0.01, 1 / step) * (gradient[index] ** 2 - moments[1, index])
        parameter[index] -= rate * moments[0, index] / (np.sqrt(moments[1, index]) + 1e-6)
