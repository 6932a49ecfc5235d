"""One mixture of logistic distributions for each row: its CDF, density, samples and quantiles."""

from typing import NamedTuple

import numpy as np

from ...utils.arrays import Floats
from ...utils.jit import jit_fastmath
from ...utils.vector_math import compute_negative_exp

_LANES = 64  # rows that are solved together, so that the inner loops fill vector registers
_NEGLIGIBLE_WEIGHT = 1e-18  # too small to move any quantile
_MAX_ITERATIONS = 200  # enough for pure bisection to reach double precision
_STEP_TOLERANCE = 1e-4  # in widths; convergence is cubic, so the error is then about 1e-12


class Mixture(NamedTuple):
    """H(t) = Σ weight · Π sigmoid((t − location) / width), with the product over the targets."""

    weights: Floats  # (rows, components); each row sums to 1
    location: Floats  # (rows, components, targets)
    width: Floats  # (rows, components, targets)

    def cdf(self, t: Floats) -> Floats:
        """Return H at `t`, which has the shape (rows, targets)."""
        u = (t[:, None] - self.location) / self.width
        sigmoid = np.where(u < 0, np.exp(-np.abs(u)), 1) / (1 + np.exp(-np.abs(u)))
        return np.minimum((self.weights * sigmoid.prod(axis=2)).sum(axis=1), 1.0)

    def pdf(self, t: Floats) -> Floats:
        """Return the density at `t`, which has the shape (rows, targets)."""
        exponential = np.exp(-np.abs(t[:, None] - self.location) / self.width)
        densities = exponential / (1 + exponential) ** 2 / self.width
        return (self.weights * densities.prod(axis=2)).sum(axis=1)

    def sample(self, uniform: Floats) -> Floats:
        """Return one sample for each row, from uniform numbers of shape (rows, 1 + targets)."""
        component = (self.weights.cumsum(axis=1)[:, :-1] <= uniform[:, :1]).sum(axis=1)
        rows, levels = np.arange(len(component)), uniform[:, 1:]
        logits = np.log(levels / (1 - levels))
        return self.location[rows, component] + self.width[rows, component] * logits

    def compute_quantiles(self, levels: Floats) -> Floats:
        """Return H⁻¹ for one target. `levels` has the shape (rows or 1, n), and sorted rows."""
        levels = np.clip(levels, 1e-300, 1 - 2.0**-53)
        result = np.empty((len(self.weights), levels.shape[1]))
        location = np.ascontiguousarray(self.location[:, :, 0])
        width = np.ascontiguousarray(self.width[:, :, 0])
        _invert_cdf(self.weights, location, width, levels, np.log(levels / (1 - levels)), result)
        return result


@jit_fastmath
def _invert_cdf(
    weights: Floats, location: Floats, width: Floats, levels: Floats, logits: Floats, result: Floats
) -> None:
    """Fill `result`, transposing `_LANES` rows at a time into the layout of `_solve_level`."""
    row_count, component_count = weights.shape
    lane_weights = np.empty((component_count, _LANES))
    locations = np.empty((component_count, _LANES))
    inverse_scales = np.empty((component_count, _LANES))
    lane_levels, lane_logits = np.empty(_LANES), np.empty(_LANES)
    quantiles, correction = np.empty(_LANES), np.empty(_LANES)
    for start in range(0, row_count, _LANES):
        active_count = 0
        for lane in range(_LANES):
            row, count = min(start + lane, row_count - 1), 0
            for i in range(component_count):
                if weights[row, i] > _NEGLIGIBLE_WEIGHT:
                    lane_weights[count, lane] = weights[row, i]
                    locations[count, lane] = location[row, i]
                    inverse_scales[count, lane] = 1 / width[row, i]
                    count += 1
            for i in range(count, component_count):  # padding that does not widen the bracket
                lane_weights[i, lane] = 0.0
                locations[i, lane] = locations[0, lane]
                inverse_scales[i, lane] = inverse_scales[0, lane]
            active_count = max(active_count, count)
            quantiles[lane], correction[lane] = -np.inf, 0.0
        for j in range(levels.shape[1]):
            for lane in range(_LANES):
                row = min(start + lane, len(levels) - 1)
                lane_levels[lane], lane_logits[lane] = levels[row, j], logits[row, j]
            _solve_level(
                lane_weights,
                locations,
                inverse_scales,
                active_count,
                lane_levels,
                lane_logits,
                quantiles,
                correction,
            )
            for lane in range(min(_LANES, row_count - start)):
                result[start + lane, j] = quantiles[lane]


@jit_fastmath
def _solve_level(
    weights: Floats,
    locations: Floats,
    inverse_scales: Floats,
    component_count: int,
    levels: Floats,
    logits: Floats,
    quantiles: Floats,
    correction: Floats,
) -> None:
    """Advance each lane's entry of `quantiles` to its level, by Halley's method in a bracket.

    The bracket starts no lower than the previous level's quantile, so quantiles cannot cross. The
    initial guess is the weighted mean of the components' quantiles plus `correction`, which is the
    error of that mean at the previous level.
    """
    # With one array of a known shape, the compiler can prove that its rows do not overlap.
    scratch = np.empty((8, _LANES))
    low, high, last_step, tolerance = scratch[0], scratch[1], scratch[2], scratch[3]
    residual, derivative, second_derivative, guess = scratch[4], scratch[5], scratch[6], scratch[7]
    lane_count = len(quantiles)
    for lane in range(lane_count):
        low[lane], high[lane], tolerance[lane], guess[lane] = np.inf, -np.inf, np.inf, 0.0
    for i in range(component_count):  # the mixture's quantile lies among those of its components
        for lane in range(lane_count):
            width = 1 / inverse_scales[i, lane]
            component_quantile = locations[i, lane] + logits[lane] * width
            low[lane] = min(low[lane], component_quantile - width)  # a margin for overshoot
            high[lane] = max(high[lane], component_quantile + width)
            guess[lane] += weights[i, lane] * component_quantile
            tolerance[lane] = min(tolerance[lane], _STEP_TOLERANCE * width)
    for lane in range(lane_count):
        mean, previous = guess[lane], quantiles[lane]
        low[lane], high[lane] = max(low[lane], previous), max(high[lane], previous)
        guess[lane] = min(max(mean + correction[lane], low[lane]), high[lane])
        last_step[lane] = np.inf
        correction[lane] = -mean

    for _ in range(_MAX_ITERATIONS):
        for lane in range(lane_count):
            residual[lane] = derivative[lane] = second_derivative[lane] = 0.0
        for i in range(component_count):
            for lane in range(lane_count):
                weight, inverse_scale = weights[i, lane], inverse_scales[i, lane]
                level = levels[lane]
                u = (guess[lane] - locations[i, lane]) * inverse_scale
                exponential = compute_negative_exp(abs(u))
                tail = exponential / (1 + exponential)
                density = weight * inverse_scale * tail * (1 - tail)
                residual[lane] += weight * (1 - level - tail if u > 0 else tail - level)
                derivative[lane] += density
                second_derivative[lane] -= density * inverse_scale * np.copysign(1 - 2 * tail, u)
        unconverged_count = 0
        for lane in range(lane_count):
            current, previous_step = guess[lane], last_step[lane]
            error, slope = residual[lane], derivative[lane]
            lower, upper, min_step = low[lane], high[lane], tolerance[lane]
            lower, upper = current if error < 0 else lower, upper if error < 0 else current
            halley_divisor = slope * slope - 0.5 * error * second_derivative[lane]
            step = error * slope / max(halley_divisor, 0.5 * slope * slope)
            is_in_bracket = (lower <= current - step) & (current - step <= upper)
            is_accepted = is_in_bracket & (abs(step) < 0.9 * previous_step)
            candidate = current - step if is_accepted else 0.5 * (lower + upper)
            has_converged = (previous_step == 0) | (is_accepted & (abs(step) < min_step))
            guess[lane] = candidate if previous_step > 0 else current
            last_step[lane] = 0.0 if has_converged else abs(candidate - current)
            low[lane], high[lane] = lower, upper
            unconverged_count += not has_converged
        if not unconverged_count:
            break
    for lane in range(lane_count):
        quantiles[lane] = guess[lane]
        correction[lane] += guess[lane]
