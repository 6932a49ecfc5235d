"""The gradient of the scoring rule with respect to a network's weights, for one batch of rows.

::

    v = 1, then each input's curve at the row's position among its knots
    z = mixer · v
    outputs = terms · z

The outputs are a score for each neuron and, for each target, a location for each neuron and one
that all neurons share. `b` indexes the rows of the batch, and `d_x` is the gradient with respect
to x.

Keeping one neuron of each bank gives a border no gradient, so each bank's runner-up takes part
too, with the share sigmoid(inverse_temperature · (its score − the winner's)). Training raises
the inverse temperature until only the winners count.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....utils.jit import jit_fastmath
from ....utils.vector_math import compute_negative_exp32
from ..data.encoding import Singles
from .scoring import ONE, ZERO, add_crps_gradient, add_likelihood_gradient

Indices = NDArray[np.int32]

MAX_CRPS_KEEP = 16  # the CRPS costs keep², so beyond this only the likelihood is trained


class NetworkWeights(NamedTuple):
    """The trained weights, or one number for each of them, such as its gradient."""

    log_rises: Singles  # (features, segments): the log of each segment's rise
    mixer: Singles  # (1 + features, 1 + features)
    terms: Singles  # (neurons + targets · (neurons + 1), 1 + features)
    log_widths: Singles  # (targets, neurons)


class BatchBuffers(NamedTuple):
    """Working arrays, with the batch's rows on the last axis."""

    positions: Singles  # (features, batch)
    y: Singles  # (targets, batch)
    loss_weights: Singles  # (batch,): the weight of each row's CRPS
    v: Singles  # (1 + features, batch)
    z: Singles  # the same
    d_v: Singles  # the same
    d_z: Singles  # the same
    outputs: Singles  # (len(terms), batch)
    neurons: Indices  # (2 · keep, batch): the winners, then the runners-up
    shares: Singles  # the same

    @staticmethod
    def allocate(weights: NetworkWeights, keep: int, batch_size: int) -> BatchBuffers:
        """Return the buffers for a network of these sizes."""
        term_size = len(weights.mixer)
        heights = [
            term_size - 1,
            len(weights.log_widths),
            1,
            *[term_size] * 4,
            len(weights.terms),
            2 * keep,
        ]
        positions, y, loss_weights, v, z, d_v, d_z, outputs, shares = (
            np.ones((height, batch_size), np.float32) for height in heights
        )
        return BatchBuffers(
            positions, y, loss_weights[0], v, z, d_v, d_z, outputs, shares.astype(np.int32), shares
        )


@jit_fastmath
def compute_knot_values(log_rises: Singles, mean_activations: Singles) -> Singles:
    """Return each curve's values at its knots, centred on its mean over the training rows."""
    feature_count, segment_count = log_rises.shape
    values = np.empty((feature_count, segment_count + 1), np.float32)
    for j in range(feature_count):
        values[j, 0], mean = ZERO, ZERO
        for segment in range(segment_count):
            values[j, segment + 1] = values[j, segment] + np.exp(log_rises[j, segment])
            mean += mean_activations[j, segment] * (values[j, segment + 1] - values[j, segment])
        for segment in range(segment_count + 1):
            values[j, segment] -= mean
    return values


@jit_fastmath
def _select_neurons(
    outputs: Singles,
    neuron_count: int,
    inverse_temperature: np.float32,
    neurons: Indices,
    shares: Singles,
) -> None:
    """Find each bank's two best neurons, and their shares."""
    keep, batch_size = len(neurons) // 2, outputs.shape[1]
    best, second = np.empty(batch_size, np.float32), np.empty(batch_size, np.float32)
    winner, runner_up = np.empty(batch_size, np.int32), np.empty(batch_size, np.int32)
    top, total = np.empty(batch_size, np.float32), np.empty(batch_size, np.float32)
    for b in range(batch_size):
        top[b], total[b] = -1e30, ZERO
    for bank in range(keep):
        for b in range(batch_size):
            best[b], second[b], winner[b], runner_up[b] = outputs[bank, b], -1e30, bank, bank
        for i in range(bank + keep, neuron_count, keep):
            index = np.int32(i)
            for b in range(batch_size):
                score, first, best_neuron, second_score = (
                    outputs[i, b],
                    best[b],
                    winner[b],
                    second[b],
                )
                loser = best_neuron if score > first else index
                runner_up[b] += np.int32(score > second_score) * (loser - runner_up[b])
                winner[b] = max(best_neuron, index * np.int32(score > first))
                best[b], second[b] = max(first, score), max(second_score, min(first, score))
        for b in range(batch_size):
            neurons[bank, b], shares[bank, b], top[b] = winner[b], best[b], max(top[b], best[b])
        for b in range(batch_size):
            odds = compute_negative_exp32(inverse_temperature * (best[b] - second[b]))
            neurons[keep + bank, b], shares[keep + bank, b] = runner_up[b], odds / (ONE + odds)
    for bank in range(keep):
        for b in range(batch_size):
            shares[bank, b] = compute_negative_exp32(top[b] - shares[bank, b])
            total[b] += shares[bank, b]
    for bank in range(keep):
        for b in range(batch_size):
            best[b] = shares[bank, b] / total[b]
        for b in range(batch_size):
            second[b] = shares[keep + bank, b] = best[b] * shares[keep + bank, b]
        for b in range(batch_size):
            shares[bank, b] = best[b] - second[b]


@jit_fastmath
def _backpropagate_score(
    log_widths: Singles,
    buffers: BatchBuffers,
    inverse_temperature: np.float32,
    likelihood_weight: np.float32,
    d_log_widths: Singles,
) -> float:
    """Replace the outputs with their gradient, fill `d_log_widths`, and return the CRPS."""
    outputs, neurons, shares, y = buffers.outputs, buffers.neurons, buffers.shares, buffers.y
    (target_count, neuron_count), (component_count, batch_size) = log_widths.shape, shares.shape
    keep = component_count // 2
    widths = np.empty((target_count, neuron_count), np.float32)
    location, width = (
        np.empty((target_count, component_count, batch_size), np.float32),
        np.empty((target_count, component_count, batch_size), np.float32),
    )
    d_location, d_width, d_share = (
        np.zeros_like(location),
        np.zeros_like(location),
        np.zeros_like(shares),
    )
    for target in range(target_count):
        first = np.uint64(neuron_count + target * (neuron_count + 1))
        for i in range(neuron_count):
            widths[target, i], d_log_widths[target, i] = np.exp(log_widths[target, i]), ZERO
        for k in range(component_count):
            for b in range(batch_size):
                neuron = np.uint64(
                    neurons[k, b]
                )  # unsigned, so that Numba omits its wraparound test
                location[target, k, b] = (
                    outputs[first + neuron, b] + outputs[first + np.uint64(neuron_count), b]
                )
                width[target, k, b] = widths[target, neuron]

    add_likelihood_gradient(
        y, shares, location, width, likelihood_weight, d_share, d_location, d_width
    )
    crps = 0.0
    for target in range(target_count if keep <= MAX_CRPS_KEEP else 0):
        crps += add_crps_gradient(
            y[target],
            shares,
            location[target],
            width[target],
            buffers.loss_weights,
            d_share,
            d_location[target],
            d_width[target],
        )

    mean, d_runner_up = np.zeros_like(buffers.loss_weights), np.zeros_like(buffers.loss_weights)
    for k in range(component_count):
        for b in range(batch_size):
            mean[b] += shares[k, b] * d_share[k, b]
    flat = outputs.reshape(outputs.size)
    for index in range(outputs.size):
        flat[index] = ZERO
    for bank in range(keep):
        for b in range(batch_size):
            winner_share, runner_up_share = shares[bank, b], shares[keep + bank, b]
            d_winner_share, d_runner_up_share = (
                d_share[bank, b] - mean[b],
                d_share[keep + bank, b] - mean[b],
            )
            d_runner_up[b] = (
                inverse_temperature
                * winner_share
                * runner_up_share
                / (winner_share + runner_up_share)
                * (d_runner_up_share - d_winner_share)
            )
            d_share[bank, b] = (
                winner_share * d_winner_share + runner_up_share * d_runner_up_share - d_runner_up[b]
            )
        for b in range(batch_size):
            outputs[np.uint64(neurons[keep + bank, b]), b] = d_runner_up[b]
            outputs[np.uint64(neurons[bank, b]), b] = d_share[bank, b]
    for target in range(target_count):
        first = np.uint64(neuron_count + target * (neuron_count + 1))
        for k in range(component_count):
            for b in range(batch_size):
                neuron = np.uint64(neurons[k, b])
                outputs[first + neuron, b] += d_location[target, k, b]
                d_log_widths[target, neuron] += d_width[target, k, b] * width[target, k, b]
            for b in range(batch_size):
                outputs[first + np.uint64(neuron_count), b] += d_location[target, k, b]
    return crps


@jit_fastmath
def compute_gradient(
    weights: NetworkWeights,
    mean_activations: Singles,
    buffers: BatchBuffers,
    inverse_temperature: np.float32,
    likelihood_weight: np.float32,
    gradients: NetworkWeights,
) -> float:
    """Fill `gradients` for the batch's summed score, and return its weighted CRPS."""
    positions, v, d_v = buffers.positions, buffers.v, buffers.d_v
    (feature_count, segment_count), batch_size = mean_activations.shape, v.shape[1]
    values = compute_knot_values(weights.log_rises, mean_activations)
    last = np.float32(segment_count - 1)
    for j in range(feature_count):
        for b in range(batch_size):
            knot = np.uint32(min(max(positions[j, b], ZERO), last))
            below, above = values[j, knot], values[j, knot + np.uint32(1)]
            v[1 + j, b] = below + (positions[j, b] - np.float32(knot)) * (above - below)
    np.dot(weights.mixer, v, buffers.z)
    np.dot(weights.terms, buffers.z, buffers.outputs)
    _select_neurons(
        buffers.outputs,
        weights.log_widths.shape[1],
        inverse_temperature,
        buffers.neurons,
        buffers.shares,
    )
    crps = _backpropagate_score(
        weights.log_widths, buffers, inverse_temperature, likelihood_weight, gradients.log_widths
    )
    np.dot(buffers.outputs, buffers.z.T, gradients.terms)
    np.dot(weights.terms.T, buffers.outputs, buffers.d_z)
    np.dot(buffers.d_z, v.T, gradients.mixer)
    np.dot(weights.mixer.T, buffers.d_z, d_v)
    for j in range(feature_count):
        for segment in range(segment_count):
            low = -np.float32(np.inf) if segment == 0 else ZERO
            high = np.float32(np.inf) if segment == segment_count - 1 else ONE
            total = ZERO
            for b in range(batch_size):
                activation = min(max(positions[j, b] - np.float32(segment), low), high)
                total += d_v[1 + j, b] * (activation - mean_activations[j, segment])
            gradients.log_rises[j, segment] = total * (values[j, segment + 1] - values[j, segment])
    return crps
