"""The recurrence of `fixed.AdaptiveClassifier`, which documents the arithmetic."""

from typing import NamedTuple

import numpy as np

from ...utils.arrays import Ints
from ...utils.jit import jit_exact
from ..integer.kernels import select_best_neurons

QUEUE_LENGTH = 32  # the queries for which an update waits; a power of two
NO_NEURON = -1


class AdaptiveState(NamedTuple):
    """Everything that a core keeps between queries, as arrays that the kernel updates in place."""

    accumulators: Ints  # (len(z), neurons): the prototypes, with fraction bits
    queued_neurons: Ints  # (QUEUE_LENGTH,): the neuron that each update moves, or `NO_NEURON`
    queued_targets: Ints  # (QUEUE_LENGTH, len(z)): where it moves that neuron
    queue_index: Ints  # (1,): the slot of the oldest update


class KernelConstants(NamedTuple):
    """The constants of an `AdaptiveClassifier`, in types that Numba accepts."""

    peak_scores: Ints
    bank_classes: Ints
    offsets: Ints
    step_shift: int
    min_prototype: int
    max_prototype: int


@jit_exact
def score_and_learn(
    constants: KernelConstants, state: AdaptiveState, z: Ints, controls: Ints
) -> tuple[Ints, Ints]:
    """Return each bank's best neuron and its score, both of shape (rows, banks).

    `controls` has the columns label, has_label and learn.
    """
    c, accumulators = constants, state.accumulators
    bank_count, scores = len(c.bank_classes), np.empty_like(c.peak_scores)
    neurons = np.empty((len(z), bank_count), np.int64)
    bank_scores = np.empty_like(neurons)
    for row in range(len(z)):
        scores[:] = c.peak_scores
        for j in range(z.shape[1]):
            for i in range(len(scores)):
                difference = z[row, j] - (accumulators[j, i] >> c.step_shift)
                scores[i] -= difference * difference
        select_best_neurons(scores, neurons[row], bank_scores[row])

        slot = state.queue_index[0]
        state.queue_index[0] = (slot + 1) % QUEUE_LENGTH
        neuron, target = state.queued_neurons[slot], state.queued_targets[slot]
        if neuron != NO_NEURON:
            for j in range(len(target)):
                accumulators[j, neuron] += target[j] - (accumulators[j, neuron] >> c.step_shift)

        label, has_label, learn = controls[row, 0], controls[row, 1], controls[row, 2]
        winner = NO_NEURON
        for i in range(len(scores) if learn else 0):
            is_eligible = not has_label or c.bank_classes[i % bank_count] == label
            if is_eligible and (winner == NO_NEURON or scores[i] > scores[winner]):
                winner = i
        state.queued_neurons[slot] = winner
        for j in range(len(target)):
            unclamped = z[row, j] - c.offsets[winner, has_label, j]
            target[j] = min(max(unclamped, c.min_prototype), c.max_prototype)
    return neurons, bank_scores
