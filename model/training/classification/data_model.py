"""The data model: one Gaussian per subclass, with a shared covariance.

Bayes' rule turns such a mixture into a network with linear scores, as in linear discriminant
analysis.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward

from ....utils.arrays import Floats, Ints
from ....utils.jit import jit_fastmath
from ....utils.vector_math import compute_negative_exp
from .cost import LabeledSamples, NeuronLayout

_CLUSTERING_ROWS_PER_CLASS = 2500  # Ward's method needs memory quadratic in the rows
_MAX_CLUSTERING_ROWS = 8 * _CLUSTERING_ROWS_PER_CLASS
_SHRINKAGE_ROWS_PER_INPUT = 2.0  # pseudo-observations of an isotropic covariance
_MAX_EM_ITERATIONS = 30
_EM_TOLERANCE = 1e-3  # the fraction of the rows that still change subclass
_MIN_POOLING_ROWS = 10  # a subclass with fewer rows has too noisy a mean to compare
_POOLING_BANDWIDTH = 12  # in squared standard errors
_MIN_POOLING_SUBCLASSES = 4  # per class; fewer means rarely lie on a grid


class SufficientStatistics(NamedTuple):
    """The data model's sufficient statistics. Each input row starts with a 1."""

    sums: Floats  # (neurons, 1 + inputs): the rows, weighted by each subclass's responsibility
    moments: Floats  # (1 + inputs, 1 + inputs): the weighted sum of the rows' outer products

    @classmethod
    def from_samples(cls, network: Floats, layout: NeuronLayout, samples: LabeledSamples) -> Self:
        """The E step: divide each row among its class's subclasses, by `network`'s softmax."""
        order = np.argsort(layout.neuron_class, kind="stable")
        starts = np.searchsorted(layout.neuron_class[order], np.arange(layout.class_count + 1))
        sums = np.empty(network.shape[::-1])
        sorted_network = np.ascontiguousarray(network[:, order])
        sums[order] = _sum_by_subclass(
            sorted_network, starts, samples.z, samples.classes, samples.weight
        ).T
        return cls(sums, (samples.z.T * samples.weight) @ samples.z)

    def estimate_gaussians(self, layout: NeuronLayout) -> tuple[Floats, Floats, Floats]:
        """Return each subclass's row count and mean, and the shared covariance with shrinkage."""
        row_count, input_count = self.moments[0, 0], len(self.moments) - 1
        # An empty subclass is placed at its class's mean, with a negligible prior.
        membership = layout.neuron_class == np.arange(layout.class_count)[:, None]
        class_sums = membership @ self.sums + 1e-6 * self.moments[0] / row_count
        sums = self.sums + (1e-3 * class_sums / class_sums[:, :1])[layout.neuron_class]
        counts, means = sums[:, 0], sums[:, 1:] / sums[:, :1]

        scatter = self.moments[1:, 1:] - self.sums[:, 1:].T @ means
        degrees_of_freedom = max(row_count - np.minimum(counts, 1).sum(), 0)
        # A weak unit-variance prior keeps the covariance regular when there are very few rows.
        prior_scatter = 0.1 * min(1, 30 / row_count)
        mean_variance = (np.trace(scatter) / input_count + prior_scatter) / (
            degrees_of_freedom + 0.1
        )
        shrinkage_rows = _SHRINKAGE_ROWS_PER_INPUT * input_count
        scatter = (scatter + scatter.T) / 2 + shrinkage_rows * mean_variance * np.eye(input_count)
        return counts, means, scatter / (degrees_of_freedom + shrinkage_rows)

    def to_network(self, layout: NeuronLayout, pool_means: bool = False) -> Floats:
        """The M step: return the posterior of the maximum-likelihood Gaussians as a network."""
        counts, means, covariance = self.estimate_gaussians(layout)
        precision = np.linalg.inv(covariance)
        if pool_means:
            means = _pool_means(means, counts, np.diag(precision))
        weights = precision @ means.T
        network = np.vstack([np.log(counts) - (means.T * weights).sum(axis=0) / 2, weights])
        return np.asarray(network - network.mean(axis=1, keepdims=True))


@jit_fastmath
def _pool_means(means: Floats, counts: Floats, precision: Floats) -> Floats:
    """Average each coordinate over the means that agree in it within their standard errors.

    Where the subclasses lie on a grid, as a channel's states do, this multiplies the number of
    rows behind each estimate.
    """
    pooled, counts = means.copy(), np.ascontiguousarray(counts)
    for j in range(means.shape[1]):
        values = means[:, j].copy()
        for i in np.flatnonzero(counts >= _MIN_POOLING_ROWS):
            total_weight, shift = 0.0, 0.0
            for k in range(len(values)):
                difference = values[k] - values[i]
                chi_squared = difference**2 * precision[j] / (1 / counts[i] + 1 / counts[k])
                weight = counts[k] * compute_negative_exp(
                    min(chi_squared / _POOLING_BANDWIDTH, 100.0)
                )
                total_weight, shift = total_weight + weight, shift + weight * difference
            pooled[i, j] += shift / total_weight
    return pooled


@jit_fastmath
def _sum_by_subclass(
    network: Floats, starts: Ints, z: Floats, classes: Ints, weight: Floats
) -> Floats:
    """Class c owns the columns `starts[c]` to `starts[c + 1]` of `network` and of the result."""
    sums, buffer = np.zeros_like(network), np.empty(network.shape[1])
    for row in range(len(z)):
        start, end = starts[classes[row]], starts[classes[row] + 1]
        scores = buffer[start:end]
        scores[:] = 0.0
        for j in range(z.shape[1]):
            weights, value = network[j, start:end], z[row, j]
            for i in range(len(scores)):
                scores[i] += weights[i] * value
        max_score, total = scores.max(), 0.0
        for i in range(len(scores)):
            scores[i] = compute_negative_exp(min(max_score - scores[i], 100.0))
            total += scores[i]
        for j in range(z.shape[1]):
            class_sums, value = sums[j, start:end], z[row, j] * weight[row] / total
            for i in range(len(scores)):
                class_sums[i] += scores[i] * value
    return sums


class DataModel:
    """Expectation-maximization from Ward's clusters, which unlike k-means need no random start."""

    def __init__(self, samples: LabeledSamples, class_count: int) -> None:
        self.samples = samples
        max_rows = min(_CLUSTERING_ROWS_PER_CLASS * class_count, _MAX_CLUSTERING_ROWS)
        self._clustering_samples = samples.subsample(max_rows)
        self._linkage_by_class: dict[int, Floats] = {}  # shared by all layouts

    def fit_network(self, layout: NeuronLayout) -> Floats:
        """Fit one Gaussian for each neuron of `layout`, and return their posterior as a network."""
        network = self._cluster_samples(layout).to_network(layout)
        previous_counts = np.full(layout.neuron_count, np.inf)
        for _ in range(_MAX_EM_ITERATIONS):
            statistics = SufficientStatistics.from_samples(network, layout, self.samples)
            network = statistics.to_network(layout)
            counts = statistics.sums[:, 0]
            if np.abs(counts - previous_counts).sum() < _EM_TOLERANCE * statistics.moments[0, 0]:
                break
            previous_counts = counts
        pool_means = layout.neuron_count > _MIN_POOLING_SUBCLASSES * layout.class_count
        return statistics.to_network(layout, pool_means)

    def _cluster_samples(self, layout: NeuronLayout) -> SufficientStatistics:
        samples = self._clustering_samples
        weighted = samples.z * samples.weight[:, None]
        sums = np.zeros((layout.neuron_count, samples.z.shape[1]))
        for class_index in np.unique(samples.classes):
            neurons = np.flatnonzero(layout.neuron_class == class_index)
            rows = np.flatnonzero(samples.classes == class_index)
            clusters = np.zeros(len(rows), np.int64)
            if min(len(neurons), len(rows)) > 1:
                if class_index not in self._linkage_by_class:
                    self._linkage_by_class[class_index] = ward(samples.z[rows, 1:])
                linkage = self._linkage_by_class[class_index]
                clusters = fcluster(linkage, len(neurons), "maxclust") - 1
            np.add.at(sums, neurons[clusters], weighted[rows])
        return SufficientStatistics(sums, weighted.T @ samples.z)
