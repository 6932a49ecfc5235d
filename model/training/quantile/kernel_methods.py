"""The paper's methods: a Gaussian kernel on the inputs and a sigmoid on the target, at each point.

A point is a row's inputs and targets, scaled to a variance of 1. `kernel` has a point for each
row, and `lvq` and `grid` far fewer. Every neuron takes part in every answer, unless `keep` is set.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from ....utils.arrays import Floats
from ....utils.errors import InputError
from ...parameters import Parameters, QuantileHead
from ..area import estimate_quantile_head_luts, estimate_score_gate_luts
from ..data.dataset import Dataset
from ..data.encoding import Singles, fit_scaling_gate
from .prototypes import fit_grid_points, fit_lvq_prototypes
from .summary import FitResult, FoldResult
from .target import rescale_head, standardize

MAX_KERNEL_ROWS = 200_000
MAX_NEURONS = 4096
DEFAULT_MAX_PROTOTYPES = 64
DEFAULT_GRID_POINTS = 256

DEFAULT_RADIUS, DEFAULT_WIDTH = 1.0, 0.2  # for a table too small to hold rows out
CANDIDATE_RADII = np.geomspace(0.02, 10, 19)
CANDIDATE_WIDTHS = np.geomspace(0.002, 0.5, 9)
WIDTH_TOLERANCE = 1.002  # of the score: among near ties, a wider sigmoid gives a smoother density
# Limits on the time of validation:
MAX_VALIDATION_ROWS = 800
MAX_VALIDATION_POINTS = 4096
MAX_VALIDATION_KERNELS = 4_000_000  # rows × neurons
NEGLIGIBLE_PROBABILITY = 1e-9


@dataclass(frozen=True)
class KernelMethod:
    """One of the paper's methods and its settings, as `QuantileNetwork` describes them."""

    method: str
    neuron_count: int | None
    keep: int | None
    bandwidth: float | None
    shift: bool
    equal_weights: bool

    def fit(self, dataset: Dataset, rng: np.random.Generator) -> FitResult:
        """Return the network, and the result of the first validation fold."""
        scaler = fit_scaling_gate(dataset.columns, dataset.X)
        input_count = len(scaler.matrix)
        size = self._choose_size(len(dataset), input_count + len(dataset.target_names))
        centre, unit, y = standardize(dataset.y)
        row_points = np.hstack([scaler.scale_inputs(dataset.X), y])

        def build_network(
            points: Floats, weights: Floats, radius: float, width: float
        ) -> Parameters:
            centres, targets = np.hsplit(points, [input_count])
            gate = replace(
                scaler,
                bias=np.log(weights / weights.max()) - (centres**2).sum(axis=1) / radius**2,
                weights=2 * centres / radius**2,
                curvature=np.full(centres.shape, 1 / radius**2),
                keep=min(self.keep or len(points), len(points)),
            )
            locations = targets - self.shift * np.sqrt(width)
            slopes = np.zeros((*targets.shape, input_count))
            head = QuantileHead(locations, slopes, np.full(targets.shape, width))
            return Parameters(gate, rescale_head(head, centre, unit), dataset.target_names)

        radius, width = self.bandwidth or DEFAULT_RADIUS, self.bandwidth or DEFAULT_WIDTH
        results = []
        for fold in dataset.make_folds()[:1]:
            points, weights = self._fit_points(row_points[~fold], dataset.weights[~fold], size, rng)
            held_out = np.flatnonzero(fold)[:MAX_VALIDATION_ROWS]
            if not self.bandwidth:
                radius, width = self._choose_bandwidths(
                    points, weights, row_points[held_out], dataset.weights[held_out], input_count
                )
            held_out = held_out[: max(MAX_VALIDATION_KERNELS // len(points), 100)]
            network = build_network(points, weights, radius, width)
            results.append(FoldResult(dataset[~fold], dataset[held_out], network))
        points, weights = self._fit_points(row_points, dataset.weights, size, rng)
        network = build_network(points, weights, radius, width)
        gate_luts = estimate_score_gate_luts(len(points), 0, input_count)
        return FitResult(
            network, results, gate_luts + estimate_quantile_head_luts(network.gate.keep)
        )

    def _choose_size(self, row_count: int, axis_count: int) -> int:
        """Return the neuron count or, for `grid`, the count along each axis."""
        if self.method == "lvq":
            default = np.clip(row_count // 8, min(row_count, 8), DEFAULT_MAX_PROTOTYPES)
            return self.neuron_count or int(default)
        if self.method == "kernel":
            if not self.neuron_count and row_count > MAX_KERNEL_ROWS:
                raise InputError(
                    f"method 'kernel' needs {row_count:,} neurons, one for each row, and the limit "
                    f"is {MAX_KERNEL_ROWS:,}: use 'lvq' or 'tuned'"
                )
            return self.neuron_count or row_count
        limit = self.neuron_count or MAX_NEURONS
        if 2**axis_count > limit:
            raise InputError(
                f"method 'grid' needs at least {2**axis_count:,} neurons for {axis_count} columns, "
                f"and the limit is {limit:,}: use 'lvq' or 'tuned'"
            )
        return max(int((self.neuron_count or DEFAULT_GRID_POINTS) ** (1 / axis_count) + 1e-9), 2)

    def _fit_points(
        self, row_points: Floats, row_weights: Floats, size: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return the neurons' points and their weights."""
        if self.method == "kernel":  # a prefix of the rows is a random sample
            return row_points[:size], row_weights[:size]
        if self.method == "grid":
            points = fit_grid_points(row_points, row_weights, size)
            return points, np.ones(len(points))
        points, weights = fit_lvq_prototypes(row_points, row_weights, size, rng)
        return points, np.ones(size) if self.equal_weights else weights

    def _choose_bandwidths(
        self,
        points: Floats,
        weights: Floats,
        held_out: Floats,
        row_weights: Floats,
        input_count: int,
    ) -> tuple[float, float]:
        """Return the kernel radius and the sigmoid width of least CRPS on the `held_out` points."""
        # The best radius shrinks as points^(−1 / (inputs + 4)), which corrects for the subsample.
        radius_factor = min(MAX_VALIDATION_POINTS / len(points), 1.0) ** (1 / (input_count + 4))
        centres, targets = np.hsplit(points[:MAX_VALIDATION_POINTS], [input_count])
        z, y = np.hsplit(held_out, [input_count])
        similarities = 2 * z @ centres.T - (centres**2).sum(axis=1)
        nodes = np.quantile(y, np.linspace(0, 1, 41), axis=0)  # of the quadrature, for each target
        nodes = np.sort(np.vstack([nodes, np.linspace(nodes[0] - 1, nodes[-1] + 1, 24)]), axis=0)
        spacing = np.gradient(nodes, axis=0)
        widths = CANDIDATE_WIDTHS[:, None, None]
        gaps = (nodes - targets[:, None])[:, None] + self.shift * np.sqrt(widths)
        sigmoids = _convert_to_singles(expit(gaps / widths))  # (points, widths, nodes, targets)
        scores = []
        for radius in CANDIDATE_RADII:
            shares = softmax(similarities / radius**2 + np.log(weights[: len(centres)]), axis=1)
            cdf = np.tensordot(_convert_to_singles(shares), sigmoids, 1)
            errors = (cdf - (y[:, None] <= nodes)[:, None]) ** 2
            scores.append(row_weights @ (errors * spacing).sum(axis=(2, 3)))
        best = int(np.argmin(np.min(scores, axis=1)))
        width = CANDIDATE_WIDTHS[scores[best] <= WIDTH_TOLERANCE * scores[best].min()].max()
        return float(CANDIDATE_RADII[best] * radius_factor), float(width)


def _convert_to_singles(probabilities: Floats) -> Singles:
    """Return `probabilities` as float32, without any whose products are subnormal, and so slow."""
    return np.where(probabilities > NEGLIGIBLE_PROBABILITY, probabilities, 0).astype(np.float32)
