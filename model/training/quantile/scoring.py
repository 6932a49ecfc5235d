"""The scoring rule that `tuned` minimises, and its gradient, for a batch of mixtures.

The rule adds the continuous ranked probability score (CRPS), which is the pinball loss over all
levels, to a little of the negative log-likelihood, which fits the tails. Arrays hold the
batch on their last axis, so that every inner loop vectorises. `b` indexes the rows of the batch,
`i` and `j` the components of a mixture, and `d_x` is the gradient with respect to x.
"""

import numpy as np

from ....utils.jit import jit_fastmath
from ....utils.vector_math import compute_log1p32, compute_negative_exp32
from ..data.encoding import Singles

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)

# The difference of two logistic variables is taken as logistic, of width √(σ₁² + σ₂² + 2c·σ₁σ₂).
# Its mean magnitude is then exact for two equal widths, and for two very different ones.
CROSS_TERM = np.float32(0.5 / np.log(2) ** 2 - 1)
MAX_STANDARDIZED_ERROR = np.float32(
    12
)  # in widths: a farther outlier adds no more to a width's gradient


@jit_fastmath
def _compute_mean_distance(
    gap: np.float32, width: np.float32
) -> tuple[np.float32, np.float32, np.float32]:
    """Return E|gap + width · logistic|, and its derivatives with respect to gap and width."""
    u = abs(gap) / width
    e = compute_negative_exp32(u)
    tail, softplus = TWO * e / (ONE + e), TWO * compute_log1p32(e)
    return (
        abs(gap) + width * softplus,
        np.copysign(ONE - tail, gap),
        softplus + min(u, MAX_STANDARDIZED_ERROR) * tail,
    )


@jit_fastmath
def add_crps_gradient(
    y: Singles,
    share: Singles,
    location: Singles,
    width: Singles,
    factor: Singles,
    d_share: Singles,
    d_location: Singles,
    d_width: Singles,
) -> float:
    """Add `factor` × the gradient of E|X − y| − ½·E|X − X′|, and return that score's sum."""
    component_count, batch_size = share.shape
    total = ZERO
    for i in range(component_count):
        for b in range(batch_size):
            weight = share[i, b]
            distance, d_gap, d_spread = _compute_mean_distance(location[i, b] - y[b], width[i, b])
            total += factor[b] * weight * (distance - weight * width[i, b])
            d_share[i, b] += factor[b] * (distance - TWO * weight * width[i, b])
            d_location[i, b] += factor[b] * weight * d_gap
            d_width[i, b] += factor[b] * weight * (d_spread - weight)
    pair = np.empty((3, batch_size), np.float32)
    for i in range(component_count):
        for j in range(i):
            for b in range(batch_size):
                width_i, width_j = width[i, b], width[j, b]
                joint_width = np.sqrt(
                    width_i * width_i + width_j * width_j + TWO * CROSS_TERM * width_i * width_j
                )
                distance, d_gap, d_spread = _compute_mean_distance(
                    location[i, b] - location[j, b], joint_width
                )
                weight = factor[b] * share[i, b] * share[j, b]
                total -= weight * distance
                pair[0, b], pair[1, b] = factor[b] * distance, weight * d_gap
                pair[2, b] = weight * d_spread / joint_width
            for component, partner, sign in ((i, j, ONE), (j, i, -ONE)):
                for b in range(batch_size):
                    d_share[component, b] -= share[partner, b] * pair[0, b]
                    d_location[component, b] -= sign * pair[1, b]
                    d_width[component, b] -= (
                        width[component, b] + CROSS_TERM * width[partner, b]
                    ) * pair[2, b]
    return float(total)


@jit_fastmath
def add_likelihood_gradient(
    y: Singles,
    share: Singles,
    location: Singles,
    width: Singles,
    factor: np.float32,
    d_share: Singles,
    d_location: Singles,
    d_width: Singles,
) -> None:
    """Add `factor` × the gradient of −log h(y). `y`, `location` and `width` have a target axis."""
    target_count, component_count, batch_size = location.shape
    density, total = (
        np.empty((component_count, batch_size), np.float32),
        np.empty(batch_size, np.float32),
    )
    d_standardized = np.empty((target_count, component_count, batch_size), np.float32)
    for b in range(batch_size):
        total[b] = 1e-30
    for i in range(component_count):
        for b in range(batch_size):
            density[i, b] = ONE
        for target in range(target_count):
            for b in range(batch_size):
                u = (y[target, b] - location[target, i, b]) / width[target, i, b]
                e = compute_negative_exp32(abs(u))
                density[i, b] *= e / ((ONE + e) * (ONE + e) * width[target, i, b])
                d_standardized[target, i, b] = np.copysign((ONE - e) / (ONE + e), u)
        for b in range(batch_size):
            total[b] += share[i, b] * density[i, b]
    for i in range(component_count):
        for b in range(batch_size):
            density[i, b] *= factor / total[b]
            d_share[i, b] -= density[i, b]
        for target in range(target_count):
            for b in range(batch_size):
                responsibility = share[i, b] * density[i, b] / width[target, i, b]
                u = min(
                    abs(y[target, b] - location[target, i, b]) / width[target, i, b],
                    MAX_STANDARDIZED_ERROR,
                )
                d_location[target, i, b] -= responsibility * d_standardized[target, i, b]
                d_width[target, i, b] += responsibility * (
                    ONE - u * abs(d_standardized[target, i, b])
                )
