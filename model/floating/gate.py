"""The gate in floating point: scores the neurons, and selects one from each bank."""

import numpy as np

from ...utils.arrays import Floats, Ints
from ...utils.jit import jit_fastmath
from ...utils.vector_math import compute_negative_exp
from ..parameters import Gate

_MAX_CHUNK_COMPONENTS = 2**18  # rows × selected neurons in memory at once, on each thread
_MIN_CHUNK_ROWS = 64


def select_neurons(gate: Gate, z: Floats) -> tuple[Ints, Floats]:
    """Return each bank's neuron and its weight exp(s − max s), both of shape (rows, keep)."""
    if gate.tree:
        neurons = gate.tree(z)
        scores = gate.bias[neurons]
        return neurons, np.exp(scores - scores.max(axis=1, keepdims=True))
    neurons, weights = np.empty((len(z), gate.keep), np.int64), np.empty((len(z), gate.keep))
    coefficients = np.ascontiguousarray(np.hstack([gate.weights, -gate.curvature]).T)
    if not gate.curvature.any():
        coefficients = coefficients[: z.shape[1]]
    z, bias = np.ascontiguousarray(z), np.ascontiguousarray(gate.bias)
    _select_by_score(z, bias, coefficients, neurons, weights)
    return neurons, weights


def compute_chunk_size(gate: Gate, max_row_count: int) -> int:
    """Return how many rows to evaluate at once, so that memory never grows as rows × neurons."""
    return min(max(_MAX_CHUNK_COMPONENTS // gate.keep, _MIN_CHUNK_ROWS), max_row_count)


@jit_fastmath
def _select_by_score(
    z: Floats, bias: Floats, coefficients: Floats, neurons: Ints, weights: Floats
) -> None:
    """Fill `neurons` and `weights`. `coefficients` has a row for each z, then for each z²."""
    input_count, bank_count = z.shape[1], neurons.shape[1]
    scores = np.empty(len(bias))
    for row in range(len(z)):
        for i in range(len(bias)):
            scores[i] = bias[i]
        for j in range(len(coefficients)):
            feature = z[row, j] if j < input_count else z[row, j - input_count] ** 2
            for i in range(len(bias)):
                scores[i] += coefficients[j, i] * feature
        max_score = -np.inf
        for bank in range(bank_count):
            best_neuron, best_score = bank, scores[bank]
            for i in range(bank + bank_count, len(bias), bank_count):
                if scores[i] > best_score:
                    best_neuron, best_score = i, scores[i]
            neurons[row, bank], weights[row, bank] = best_neuron, best_score
            max_score = max(max_score, best_score)
        for bank in range(bank_count):
            weights[row, bank] = compute_negative_exp(max_score - weights[row, bank])
