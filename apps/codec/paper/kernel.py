"""The quantile paper's scheme in integer arithmetic: its equations 14 to 16, and section 4B.

The context is the last few decoded samples, and the cells are equiprobable. After each sample, the
encoder and the decoder both move the nearest prototype towards it (learning vector quantization,
LVQ), so the network adapts without side information.
"""

from typing import NamedTuple

import numpy as np

from ....model.integer import kernels
from ....utils.arrays import Ints
from ....utils.jit import jit_exact, jit_inline
from ..stream import FULL_SCALE

FRACTION_BITS = 16  # of a prototype, of the learning rate and of a gain


class NetworkTables(NamedTuple):
    """The constant parts of the network."""

    input_limits: Ints  # (context, 2): the saturation limits of each input
    input_centers: Ints
    product_shifts: Ints
    score_shift: int
    exp_table: Ints
    score_fraction_bits: int
    sigmoid_table: Ints
    sigmoid_shift: int
    grid_bits: int
    location_fraction_bits: int
    inverse_scales: Ints
    cell_levels: Ints  # the center of each cell, in units of the sigmoid's output
    position_by_sample: Ints
    sample_by_grid_code: Ints


class Neurons(NamedTuple):
    """The parts of the network that LVQ updates."""

    points: Ints
    weights: Ints  # (context, neurons)
    bias: Ints
    location: Ints


@jit_inline
def _find_nearest_prototype(points: Ints, point: Ints) -> int:
    nearest, min_distance = 0, 1 << 62
    for i in range(len(points)):
        distance = 0
        for j in range(len(point)):
            distance += ((points[i, j] >> FRACTION_BITS) - point[j]) ** 2
        if distance < min_distance:
            nearest, min_distance = i, distance
    return nearest


@jit_inline
def _update_prototype(
    tables: NetworkTables,
    initial: Neurons,
    current: Neurons,
    gains: Ints,
    learning_rate: int,
    point: Ints,
) -> None:
    """Apply one LVQ step. Weights derive from `initial`, so rounding errors do not accumulate."""
    i = _find_nearest_prototype(current.points, point)
    current.bias[i] = initial.bias[i]
    for j in range(len(point)):
        error = (point[j] << FRACTION_BITS) - current.points[i, j]
        current.points[i, j] += error * learning_rate >> FRACTION_BITS
        change = (current.points[i, j] - initial.points[i, j]) * gains[j] >> 2 * FRACTION_BITS
        if j == len(point) - 1:
            current.location[i] = initial.location[i] + change
        else:  # a kernel centered on c has the weight 2c and the bias −c²
            midpoint = current.points[i, j] + initial.points[i, j] >> FRACTION_BITS + 1
            current.weights[j, i] = initial.weights[j, i] + change
            bias_change = change * (midpoint - tables.input_centers[j])
            current.bias[i] -= bias_change >> tables.product_shifts[j]


@jit_exact
def process_block(
    tables: NetworkTables,
    initial: Neurons,
    current: Neurons,
    gains: Ints,
    learning_rate: int,
    point: Ints,
    samples: Ints,
    codes: Ints,
    is_encoder: bool,
) -> None:
    """Decode `codes` into `samples`. An encoder first computes each code from its sample.

    `point` holds the context, newest sample first, and then the current sample.
    """
    context_length, cell_count = len(point) - 1, len(tables.cell_levels)
    sigmoid, sigmoid_shift = tables.sigmoid_table, tables.sigmoid_shift
    inputs, activations = np.empty(context_length, np.int64), np.empty_like(current.bias)
    # The bisection takes a batch of rows. These views make a batch of one.
    threshold = np.empty((1, 1), np.int64)
    activation_row, location_row = activations.reshape(1, -1), current.location.reshape(1, -1)
    inverse_scale_row = tables.inverse_scales.reshape(1, -1)
    for t in range(len(samples)):
        for j in range(context_length):
            point[j] = min(max(point[j], tables.input_limits[j, 0]), tables.input_limits[j, 1])
            inputs[j] = point[j] - tables.input_centers[j]
        kernels.apply_affine(
            current.weights,
            tables.product_shifts,
            current.bias,
            tables.score_shift,
            inputs,
            activations,
        )
        kernels.exponentiate_scores(tables.exp_table, tables.score_fraction_bits, activations)
        total_activation = activations.sum()
        if is_encoder:
            position = tables.position_by_sample[samples[t] + FULL_SCALE]
            mass_below = kernels.compute_mass(
                sigmoid,
                sigmoid_shift,
                position,
                activations,
                current.location,
                tables.inverse_scales,
            )
            cell = mass_below * cell_count // (total_activation * sigmoid[-1])
            codes[t] = min(cell, cell_count - 1)
        threshold[0, 0] = tables.cell_levels[codes[t]] * total_activation
        grid_code = kernels.bisect_rows(
            sigmoid,
            sigmoid_shift,
            tables.grid_bits,
            tables.location_fraction_bits,
            threshold,
            activation_row,
            location_row,
            inverse_scale_row,
        )[0, 0]
        samples[t] = point[context_length] = tables.sample_by_grid_code[grid_code]
        _update_prototype(tables, initial, current, gains, learning_rate, point)
        for j in range(context_length - 1, 0, -1):
            point[j] = point[j - 1]
        point[0] = point[context_length]
