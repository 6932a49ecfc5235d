"""Steps of Adam, with decoupled weight decay, on batches of rows."""

from typing import NamedTuple

import numpy as np

from ....utils.arrays import Ints
from ....utils.jit import jit_fastmath
from ..data.encoding import Singles
from .gradient import BatchBuffers, NetworkWeights, compute_gradient
from .scoring import ONE

ADAM_BETA1 = np.float32(0.9)
ADAM_BETA2 = np.float32(0.99)
ADAM_EPSILON = np.float32(1e-6)  # added to the squared gradient
CENTRE_UPDATE_RATE = np.float32(0.02)  # of the running mean of a neuron's rows


class AdamState(NamedTuple):
    """Flat arrays with one entry for each weight."""

    values: Singles
    updates: Singles  # the gradient, which each step then replaces with its update
    first_moments: Singles
    second_moments: Singles
    learning_rates: Singles
    weight_decays: Singles  # towards `decay_targets`, for each unit of learning rate
    decay_targets: Singles


class EncodedRows(NamedTuple):
    """A training set in single precision."""

    positions: Singles  # (rows, features): fractional knot indices
    y: Singles  # (rows, draws, targets); the number of draws is a power of two
    loss_weights: Singles  # (rows,): the weight of each row's CRPS


@jit_fastmath
def run_adam_steps(
    adam: AdamState,
    weights: NetworkWeights,
    gradients: NetworkWeights,
    mean_activations: Singles,
    centres: Singles,
    buffers: BatchBuffers,
    rows: EncodedRows,
    batches: Ints,
    learning_rate_factor: np.float32,
    inverse_temperature: np.float32,
    loss_scale: np.float32,
    likelihood_weight: np.float32,
) -> float:
    """Take one step for each row of indices in `batches`, and return the mean CRPS.

    `weights` and `gradients` are views of `adam.values` and `adam.updates`. Each neuron's slopes
    are updated about the centre of its own rows, which decorrelates them from its bias.
    """
    (step_count, batch_size), (neuron_count, term_size) = batches.shape, centres.shape
    keep, term_updates, crps = len(buffers.neurons) // 2, gradients.terms, 0.0
    values, updates, first_moments, second_moments, rates, decays, decay_targets = adam
    term_neurons = np.empty(len(term_updates), np.int64)  # `neuron_count` for a shared term
    for term in range(len(term_updates)):
        is_score = term < neuron_count
        term_neurons[term] = term if is_score else (term - neuron_count) % (neuron_count + 1)
    for step in range(step_count):
        for b in range(batch_size):
            row, draw = batches[step, b], (step + b) & (rows.y.shape[1] - 1)
            buffers.loss_weights[b] = rows.loss_weights[row] / loss_scale
            for j in range(term_size - 1):
                buffers.positions[j, b] = rows.positions[row, j]
            for target in range(len(buffers.y)):
                buffers.y[target, b] = rows.y[row, draw, target]
        crps += compute_gradient(
            weights, mean_activations, buffers, inverse_temperature, likelihood_weight, gradients
        )

        for b in range(0, batch_size, 2):
            bank = (b // 2) % keep
            neuron, rate = buffers.neurons[bank, b], CENTRE_UPDATE_RATE * buffers.shares[bank, b]
            centres[neuron, 0] += rate  # z[0] is always 1, so this entry counts the neuron's use
            for j in range(1, term_size):
                centres[neuron, j] += rate * (buffers.z[j, b] - centres[neuron, j])
        for term in range(len(term_updates)):
            if term_neurons[term] < neuron_count:
                for j in range(1, term_size):
                    term_updates[term, j] -= term_updates[term, 0] * centres[term_neurons[term], j]
        for i in range(len(values)):
            first_moments[i] += (ONE - ADAM_BETA1) * (updates[i] - first_moments[i])
            deviation = updates[i] * updates[i] + ADAM_EPSILON - second_moments[i]
            second_moments[i] += (ONE - ADAM_BETA2) * deviation
        for i in range(len(values)):
            normalized = first_moments[i] / np.sqrt(second_moments[i])
            direction = normalized + decays[i] * (values[i] - decay_targets[i])
            updates[i] = learning_rate_factor * rates[i] * direction
        for term in range(len(term_updates)):
            if term_neurons[term] < neuron_count:
                for j in range(1, term_size):
                    term_updates[term, 0] -= term_updates[term, j] * centres[term_neurons[term], j]
        for i in range(len(values)):
            values[i] -= updates[i]
    return float(crps * loss_scale / batches.size)
