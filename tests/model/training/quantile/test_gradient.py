"""The analytic gradient, against finite differences of a direct implementation of the score."""

import numpy as np
import pytest
from scipy.integrate import trapezoid
from scipy.special import expit, softmax

from fractile.model.training.quantile.gradient import (
    MAX_CRPS_KEEP,
    BatchBuffers,
    NetworkWeights,
    compute_gradient,
)
from fractile.model.training.quantile.scoring import add_crps_gradient
from fractile.utils.vector_math import compute_log1p32, compute_negative_exp, compute_negative_exp32

INVERSE_TEMPERATURE, LIKELIHOOD_WEIGHT, ROW_COUNT, INPUT_COUNT, SEGMENT_COUNT = 3.0, 0.3, 24, 3, 4


def compute_mean_distance(gap, width):
    return np.abs(gap) + 2 * width * np.log1p(np.exp(-np.abs(gap) / width))


def compute_crps(y, share, location, width):
    """Return each row's CRPS. The components lie along the first axis."""
    cross = 0.5 / np.log(2) ** 2 - 1
    joint_width = np.sqrt(width**2 + width[:, None] ** 2 + 2 * cross * width * width[:, None])
    pairs = (
        share * share[:, None] * compute_mean_distance(location - location[:, None], joint_width)
    )
    return (share * compute_mean_distance(location - y, width)).sum(axis=0) - pairs.sum(
        axis=(0, 1)
    ) / 2


def compute_score(weights, mean_activations, positions, y, loss_weights, keep):
    (targets, neuron_count), rows = weights.log_widths.shape, np.arange(ROW_COUNT)
    activations = (
        np.clip(positions[:, None] - np.arange(SEGMENT_COUNT)[:, None], 0, 1)
        - mean_activations[:, :, None]
    )
    v = np.vstack(
        [np.ones(ROW_COUNT), (np.exp(weights.log_rises)[:, :, None] * activations).sum(axis=1)]
    )
    outputs = weights.terms @ weights.mixer @ v
    share = np.zeros((neuron_count, ROW_COUNT))
    banks = [np.arange(bank, neuron_count, keep) for bank in range(keep)]
    for bank, part in zip(
        banks, softmax([outputs[b].max(axis=0) for b in banks], axis=0), strict=True
    ):
        top_two = bank[np.argsort(-outputs[bank], axis=0)[:2]]
        share[top_two, rows] = part * softmax(INVERSE_TEMPERATURE * outputs[top_two, rows], axis=0)
    location_outputs = outputs[neuron_count:].reshape(targets, neuron_count + 1, ROW_COUNT)
    location, width = (
        location_outputs[:, :neuron_count] + location_outputs[:, neuron_count:],
        np.exp(weights.log_widths)[:, :, None],
    )
    u = (y[:, None] - location) / width
    density = (share * (expit(u) * expit(-u) / width).prod(axis=0)).sum(axis=0)
    paired = range(targets if keep <= MAX_CRPS_KEEP else 0)
    total = sum(loss_weights @ compute_crps(y[t], share, location[t], width[t]) for t in paired)
    return total - LIKELIHOOD_WEIGHT * np.log(density).sum()


@pytest.mark.parametrize(
    ("neurons", "keep", "targets"),
    [(1, 1, 1), (5, 1, 1), (7, 3, 1), (4, 4, 1), (6, 2, 2), (20, MAX_CRPS_KEEP + 1, 1)],
)
def test_gradient_matches_finite_differences(neurons, keep, targets):
    rng, size = np.random.default_rng(neurons), 1 + INPUT_COUNT

    def sample_normal(mean, deviation, *shape):
        return rng.normal(mean, deviation, shape).astype(np.float32)

    weights = NetworkWeights(
        sample_normal(-0.5, 0.3, INPUT_COUNT, SEGMENT_COUNT),
        np.eye(size, dtype=np.float32) + sample_normal(0, 0.2, size, size),
        sample_normal(0, 0.4, neurons + targets * (neurons + 1), size),
        sample_normal(-0.3, 0.2, targets, neurons),
    )
    mean_activations = rng.random((INPUT_COUNT, SEGMENT_COUNT), np.float32)
    buffers = BatchBuffers.allocate(weights, keep, ROW_COUNT)
    buffers.positions[:] = rng.uniform(0, SEGMENT_COUNT, buffers.positions.shape)
    buffers.y[:], buffers.loss_weights[:] = (
        sample_normal(0, 1, targets, ROW_COUNT),
        rng.uniform(0.5, 2, ROW_COUNT),
    )
    actual = NetworkWeights(*map(np.zeros_like, weights))
    compute_gradient(
        weights,
        mean_activations,
        buffers,
        np.float32(INVERSE_TEMPERATURE),
        np.float32(LIKELIHOOD_WEIGHT),
        actual,
    )

    exact = NetworkWeights(*(part.astype(np.float64) for part in weights))
    for name, part, analytic in zip(NetworkWeights._fields, exact, actual, strict=True):
        differences = np.empty(part.shape)
        for index in np.ndindex(part.shape):
            ends = []
            for step in (1e-6, -2e-6):
                part[index] += step
                ends.append(
                    compute_score(
                        exact,
                        mean_activations,
                        buffers.positions,
                        buffers.y,
                        buffers.loss_weights,
                        keep,
                    )
                )
            part[index] += 1e-6
            differences[index] = (ends[0] - ends[1]) / 2e-6
        assert analytic == pytest.approx(differences, rel=2e-3, abs=2e-3), name


def test_closed_form_is_within_one_percent_of_crps_integral():
    rng, t = np.random.default_rng(0), np.linspace(-40, 40, 80_001)
    for _ in range(10):
        share, location = rng.dirichlet(np.ones(3)), rng.normal(size=3)
        width, y = rng.uniform(0.1, 1, 3), rng.normal()
        cdf = expit((t[:, None] - location) / width) @ share
        parts = [a.astype(np.float32)[:, None] for a in (share, location, width)]
        actual = add_crps_gradient(
            np.float32([y]), *parts, np.float32([1]), *map(np.zeros_like, parts)
        )
        assert actual == pytest.approx(trapezoid((cdf - (t >= y)) ** 2, t), rel=0.01)


def test_vectorized_functions_match_numpy():
    for x in np.linspace(0, 1, 200):
        assert compute_negative_exp(600 * x) == pytest.approx(np.exp(-600 * x), rel=1e-12, abs=0)
        assert compute_negative_exp32(np.float32(30 * x)) == pytest.approx(
            np.exp(-30 * x), rel=1e-5, abs=0
        )
        assert compute_log1p32(np.float32(x)) == pytest.approx(np.log1p(x), rel=1e-5)
