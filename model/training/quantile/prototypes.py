"""The paper's two ways to compress many points into few. A point is a row's inputs and targets."""

import numpy as np

from ....utils.arrays import Floats
from ....utils.jit import jit_fastmath
from ..data.sampling import sample_indices

LEARNING_RATES = np.geomspace(0.3, 0.002, 40)  # one for each epoch
MAX_EPOCH_ROWS = 20_000
MIN_EPOCH_ROWS_PER_PROTOTYPE = 10
MIN_CELL_WEIGHT = 0.01  # in rows, so that an empty cell has a finite log weight


def _compute_density_bandwidth(points: Floats) -> float:
    """Return Scott's rule for a Gaussian kernel on points of unit variance."""
    return float(len(points) ** (-1 / (points.shape[1] + 4)))


def fit_lvq_prototypes(
    points: Floats, weights: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return `count` prototypes and the weight of each one's cell, by the paper's Algorithm 1.

    The prototypes start as draws from the density estimate. Each row then attracts its nearest
    prototype, at a decreasing learning rate.
    """
    initial = points[sample_indices(weights, count, rng)]
    noise = rng.normal(0, _compute_density_bandwidth(points) / 2, initial.shape)
    prototypes = np.ascontiguousarray((initial + noise).T)
    epoch_rows = int(np.clip(len(points), MIN_EPOCH_ROWS_PER_PROTOTYPE * count, MAX_EPOCH_ROWS))
    for learning_rate in [*LEARNING_RATES, 0.0]:  # the last epoch only counts
        epoch = points[sample_indices(weights, epoch_rows, rng)]
        cell_counts = _run_lvq_epoch(prototypes, epoch, learning_rate)
    return prototypes.T, cell_counts + MIN_CELL_WEIGHT


@jit_fastmath
def _run_lvq_epoch(prototypes: Floats, points: Floats, learning_rate: float) -> Floats:
    """Update `prototypes`, of shape (axes, count), and return how many points each one won."""
    axis_count, count = prototypes.shape
    cell_counts, distances = np.zeros(count), np.empty(count)
    for point in points:
        for index in range(count):
            distances[index] = 0.0
        for axis in range(axis_count):
            for index in range(count):
                distances[index] += (prototypes[axis, index] - point[axis]) ** 2
        nearest = np.argmin(distances)
        cell_counts[nearest] += 1
        for axis in range(axis_count):
            prototypes[axis, nearest] += learning_rate * (point[axis] - prototypes[axis, nearest])
    return cell_counts


def fit_grid_points(points: Floats, weights: Floats, count_per_axis: int) -> Floats:
    """Return the paper's Algorithm 2: quantiles of each axis, conditional on the axes before it."""
    points, weights = points[:MAX_EPOCH_ROWS], weights[:MAX_EPOCH_ROWS]
    levels = (np.arange(count_per_axis) + 0.5) / count_per_axis
    bandwidth, orders = _compute_density_bandwidth(points) / 2, np.argsort(points, axis=0).T

    def complete_points(prefix: list[float], log_weights: Floats) -> list[list[float]]:
        axis = len(prefix)
        cumulative = np.cumsum(np.exp(log_weights - log_weights.max())[orders[axis]])
        values = points[orders[axis][np.searchsorted(cumulative, levels * cumulative[-1])], axis]
        if axis == points.shape[1] - 1:
            return [[*prefix, value] for value in values]
        grid = []
        for value in values:
            log_kernels = -0.5 * ((points[:, axis] - value) / bandwidth) ** 2
            grid += complete_points([*prefix, value], log_weights + log_kernels)
        return grid

    return np.array(complete_points([], np.log(weights)))
