"""The compiled loops of the integer model.

The inlined functions process one row, and also serve closed loops such as the codec's.
"""

import numpy as np

from ...utils.arrays import Bools, Ints
from ...utils.jit import jit_exact, jit_inline


@jit_inline
def apply_affine(
    transposed_weights: Ints, product_shifts: Ints, bias: Ints, shift: int, inputs: Ints, out: Ints
) -> None:
    """Write all outputs of an `Affine` to `out`."""
    for i in range(len(out)):
        out[i] = bias[i]
    for j in range(len(inputs)):
        value, product_shift = inputs[j], product_shifts[j]
        for i in range(len(out)):
            out[i] += (transposed_weights[j, i] * value) >> product_shift
    for i in range(len(out)):
        out[i] >>= shift


@jit_inline
def compute_affine_output(
    weights: Ints, product_shifts: Ints, bias: Ints, shift: int, inputs: Ints, index: int
) -> int:
    """Return output `index` of an `Affine`."""
    total = bias[index]
    for j in range(len(inputs)):
        total += (weights[index, j] * inputs[j]) >> product_shifts[j]
    return total >> shift


@jit_inline
def select_best_neurons(scores: Ints, neurons: Ints, selected_scores: Ints) -> None:
    """Write each bank's best neuron and its score. The lowest index wins a tie."""
    bank_count = len(neurons)
    for bank in range(bank_count):
        best_neuron, best_score = bank, scores[bank]
        for i in range(bank + bank_count, len(scores), bank_count):
            best_neuron = i if scores[i] > best_score else best_neuron
            best_score = max(best_score, scores[i])
        neurons[bank], selected_scores[bank] = best_neuron, best_score


@jit_inline
def exponentiate_scores(table: Ints, fraction_bits: int, scores: Ints) -> None:
    """Replace `scores` with the weights exp(score − max score) from `table`."""
    max_score = scores[0]
    for i in range(len(scores)):
        max_score = max(max_score, scores[i])
    for i in range(len(scores)):
        scores[i] = table[min((max_score - scores[i]) >> fraction_bits, len(table) - 1)]


@jit_inline
def look_up_sigmoid(table: Ints, shift: int, distance: int, inverse_scale: int) -> int:
    """Return the table entry for sigmoid(`distance` · `inverse_scale`)."""
    address = ((distance * inverse_scale) >> shift) + (len(table) >> 1)
    return table[np.uint64(min(max(address, 0), len(table) - 1))]


@jit_inline
def compute_mass(
    table: Ints, shift: int, position: int, weights: Ints, locations: Ints, inverse_scales: Ints
) -> int:
    """Return the unnormalized mixture CDF, Σ weight · sigmoid, at `position`."""
    total = 0
    for i in range(len(weights)):
        distance = position - locations[i]
        total += weights[i] * look_up_sigmoid(table, shift, distance, inverse_scales[i])
    return total


@jit_exact
def apply_affine_to_rows(
    transposed_weights: Ints, product_shifts: Ints, bias: Ints, shift: int, inputs: Ints
) -> Ints:
    """Return all outputs of an `Affine` for each row."""
    out = np.empty((len(inputs), len(bias)), dtype=np.int64)
    for row in range(len(inputs)):
        apply_affine(transposed_weights, product_shifts, bias, shift, inputs[row], out[row])
    return out


@jit_exact
def compute_selected_outputs(
    weights: Ints, product_shifts: Ints, bias: Ints, shift: int, inputs: Ints, indices: Ints
) -> Ints:
    """Return the outputs `indices[row]` of an `Affine` for each row."""
    out = np.empty_like(indices)
    for row in range(len(inputs)):
        values = inputs[row]
        for i in range(indices.shape[1]):
            out[row, i] = compute_affine_output(
                weights, product_shifts, bias, shift, values, indices[row, i]
            )
    return out


@jit_exact
def select_neurons_in_rows(
    transposed_weights: Ints,
    product_shifts: Ints,
    bias: Ints,
    shift: int,
    features: Ints,
    bank_count: int,
) -> tuple[Ints, Ints]:
    """Return each bank's best neuron and its score, both of shape (rows, banks)."""
    scores = np.empty_like(bias)
    neurons = np.empty((len(features), bank_count), dtype=np.int64)
    selected_scores = np.empty_like(neurons)
    for row in range(len(features)):
        apply_affine(transposed_weights, product_shifts, bias, shift, features[row], scores)
        select_best_neurons(scores, neurons[row], selected_scores[row])
    return neurons, selected_scores


@jit_exact
def exponentiate_rows(table: Ints, fraction_bits: int, scores: Ints) -> None:
    """Replace each row of `scores` with its weights."""
    for row in range(len(scores)):
        exponentiate_scores(table, fraction_bits, scores[row])


@jit_exact
def find_rows_outside_boxes(points: Ints, low: Ints, high: Ints) -> Bools:
    """Return whether each row of `points` lies in none of the boxes."""
    is_novel = np.ones(len(points), dtype=np.bool_)
    for row in range(len(points)):
        for box in range(len(low)):
            is_outside = False
            for j in range(points.shape[1]):
                is_outside |= (points[row, j] < low[box, j]) | (points[row, j] > high[box, j])
            if not is_outside:
                is_novel[row] = False
                break
    return is_novel


@jit_exact
def compute_row_masses(
    table: Ints, shift: int, positions: Ints, weights: Ints, locations: Ints, inverse_scales: Ints
) -> Ints:
    """Return each row's unnormalized mixture CDF at its position."""
    out = np.empty_like(positions)
    for row in range(len(positions)):
        out[row] = compute_mass(
            table, shift, positions[row], weights[row], locations[row], inverse_scales[row]
        )
    return out


@jit_exact
def bisect_rows(
    table: Ints,
    shift: int,
    grid_bits: int,
    fraction_bits: int,
    thresholds: Ints,
    weights: Ints,
    locations: Ints,
    inverse_scales: Ints,
) -> Ints:
    """Return, for each row and threshold, the largest grid code whose mass does not exceed it."""
    row_count, level_count = thresholds.shape
    out = np.zeros_like(thresholds)
    scratch = np.empty((3, weights.shape[1]), dtype=np.int64)
    row_weights, row_locations, row_inverse_scales = scratch[0], scratch[1], scratch[2]
    for row in range(row_count):
        active_count = 0  # components of weight 0 are overwritten, and so skipped
        for i in range(weights.shape[1]):
            row_weights[active_count] = weights[row, i]
            row_locations[active_count] = locations[row, i]
            row_inverse_scales[active_count] = inverse_scales[row, i]
            active_count += weights[row, i] != 0
        active = row_weights[:active_count]
        for bit in range(grid_bits - 1, -1, -1):
            previous_code, total = -1, 0
            for level in range(level_count):
                code = out[row, level] + (1 << bit)
                if code != previous_code:  # adjacent levels share their top bits, and so this sum
                    previous_code, position = code, code << fraction_bits
                    total = compute_mass(
                        table, shift, position, active, row_locations, row_inverse_scales
                    )
                out[row, level] += (total <= thresholds[row, level]) << bit
    return out
