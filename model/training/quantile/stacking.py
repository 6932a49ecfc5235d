"""Stacks several teachers' quantiles into sharper, calibrated ones."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ....utils.arrays import Bools, Floats

TEACHER_LOGITS = np.array([-6, -4, -2.7, -1.8, -1.1, -0.5, 0, 0.5, 1.1, 1.8, 2.7, 4, 6])
TEACHER_LEVELS = expit(TEACHER_LOGITS)  # the levels that teachers predict
_MIDPOINTS = expit((TEACHER_LOGITS[1:] + TEACHER_LOGITS[:-1]) / 2)
LEVEL_WEIGHTS = np.diff(np.concatenate([[0], _MIDPOINTS, [1]]))  # the probability near each level
SPREAD_LEVEL_INDICES = [3, -4]  # the levels 0.14 and 0.86
MIN_TEACHER_GAIN = 0.004  # of the loss: a teacher that gains less is not worth its training time
MAX_SHAPE_TEACHERS = 3
LOSS_SMOOTHING = 0.05  # of the mean error: rounds the pinball loss's corner for L-BFGS
MAX_POOLED_VARIANCE_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class StackedEnsemble:
    """Averages the teachers' means and shapes, and widens the result where they disagree."""

    weights: Floats  # (teachers,): of the means, summing to 1
    shape_weights: Floats  # (teachers + 2,): of the shapes, the disagreement and a constant width
    loss: float  # the smoothed pinball loss on the rows that it was fitted to

    def __call__(self, quantiles: Floats) -> Floats:
        """Return shape (rows, levels) from `quantiles` of shape (teachers, rows, levels)."""
        centre, shapes = _decompose_quantiles(self.weights, quantiles)
        return centre[:, None] + np.tensordot(self.shape_weights, shapes, 1)


def _decompose_quantiles(weights: Floats, quantiles: Floats) -> tuple[Floats, Floats]:
    """Return each row's weighted mean, and the shapes that `shape_weights` combines."""
    means = quantiles @ LEVEL_WEIGHTS
    centre = weights @ means
    disagreement_std = np.sqrt(weights @ (means - centre) ** 2)
    widths = np.stack([disagreement_std, np.ones_like(disagreement_std)])
    logistic_shapes = widths[:, :, None] * TEACHER_LOGITS
    return centre, np.concatenate([quantiles - means[:, :, None], logistic_shapes])


def fit_ensemble(quantiles: Floats, u: Floats, row_weights: Floats) -> StackedEnsemble:
    """Return the ensemble of least pinball loss, from the teachers' out-of-fold `quantiles`."""
    teacher_count, means = len(quantiles), quantiles @ LEVEL_WEIGHTS
    error_scale = np.abs(u - means).mean(axis=1).min() + 1e-9
    loss_weights = (row_weights / row_weights.sum() / error_scale)[:, None] * LEVEL_WEIGHTS
    shape_units = np.append(np.ones(teacher_count + 1), error_scale)

    def compute_loss_and_gradient(x: Floats, shapes: Floats) -> tuple[float, Floats]:
        mean_weights, shape_weights = x[:teacher_count], x[teacher_count:]
        total = mean_weights.sum()
        centre = mean_weights @ means / total
        errors = (u - centre)[:, None] - (shape_weights @ shapes).reshape(len(u), -1)
        magnitudes = np.sqrt(errors**2 + (LOSS_SMOOTHING * error_scale) ** 2)
        d_errors = loss_weights * (TEACHER_LEVELS - 0.5 + 0.5 * errors / magnitudes)
        d_mean_weights = (means - centre) @ d_errors.sum(axis=1) / total
        loss = np.sum(loss_weights * ((TEACHER_LEVELS - 0.5) * errors + 0.5 * magnitudes))
        return loss, -np.concatenate([d_mean_weights, shapes @ d_errors.ravel()])

    weights = np.full(teacher_count, 1 / teacher_count)
    x = np.concatenate([weights, weights, [0.1, 0.1]])
    for _ in range(2):  # the disagreement depends on the weights, and is held fixed in each round
        shapes = _decompose_quantiles(weights, quantiles)[1].reshape(teacher_count + 2, -1)
        result = minimize(
            compute_loss_and_gradient,
            x,
            args=(shapes * shape_units[:, None],),
            jac=True,
            bounds=[(1e-6, None)] * len(x),
            options={"maxiter": 30},
        )
        x = result.x
        weights = x[:teacher_count] / x[:teacher_count].sum()
    return StackedEnsemble(weights, x[teacher_count:] * shape_units, result.fun * error_scale)


def select_teachers(quantiles: Floats, u: Floats, row_weights: Floats, min_weight: float) -> Bools:
    """Return which teachers have at least `min_weight`, or a shape that the others lack."""
    full = fit_ensemble(quantiles, u, row_weights)
    is_selected = full.weights >= min_weight
    spreads = np.ptp(quantiles[:, :, SPREAD_LEVEL_INDICES], axis=2).mean(axis=1)
    for teacher in np.argsort(-(full.shape_weights[:-2] * spreads))[:MAX_SHAPE_TEACHERS]:
        if is_selected[teacher]:
            continue
        loss = fit_ensemble(quantiles[is_selected], u, row_weights).loss
        if loss < full.loss * (1 + MIN_TEACHER_GAIN):
            break
        is_selected[teacher] = True
    return is_selected


def sample_targets(quantiles: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
    """Return `draw_count` stratified draws for each row of `quantiles`, in random order."""
    offsets = rng.uniform(1e-9, 1, (len(quantiles), draw_count))
    levels = (np.arange(draw_count) + offsets) / draw_count
    logits = np.log(levels / (1 - levels))
    segments = np.searchsorted(TEACHER_LOGITS[1:-1], logits)
    below, above = (np.take_along_axis(quantiles, segments + side, axis=1) for side in (0, 1))
    fractions = (logits - TEACHER_LOGITS[segments]) / np.diff(TEACHER_LOGITS)[segments]
    return rng.permuted(below + fractions * (above - below), axis=1)


def pool_folds(quantiles: Floats) -> Floats:
    """Return the sharpened mean of the folds' `quantiles`, of shape (folds, rows, levels).

    Each fold's width includes its own estimation error, part of which averages out in the mean.
    """
    fold_means, pooled = quantiles @ LEVEL_WEIGHTS, quantiles.mean(axis=0)
    shape = pooled - fold_means.mean(axis=0)[:, None]
    variance_shares = fold_means.var(axis=0) / (shape**2 @ LEVEL_WEIGHTS + 1e-18)
    removed_share = np.minimum(variance_shares, MAX_POOLED_VARIANCE_SHARE).mean()
    return pooled - (1 - np.sqrt(1 - removed_share)) * shape
