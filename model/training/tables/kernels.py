"""The inner loops of table boosting: histograms, the search for address bits, and rounding.

Each row has a negative gradient and a Hessian. Adding d to the rows of a cell whose sums of those
are G and H reduces the loss by G·d − H·d²/2, which is the cell's gain.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....utils.arrays import Floats, Ints
from ....utils.jit import jit_fastmath
from ..data.encoding import Singles

type Bytes = NDArray[np.uint8]

ADDRESS_BITS = 4  # one entry bit is then one LUT4
CELL_COUNT = 1 << ADDRESS_BITS
MAX_BINS = 128  # of a feature; more thresholds gained nothing
MAX_ENTRY_BITS = 3
OFFSET_TRIALS = 4  # starting points for the alternation between the offset and the entries
STEP_TRIALS = 4  # octaves below the span of the unrounded entries

_PARENT_COUNT = CELL_COUNT // 2  # the cells of the address bits that a search leaves as they are
_MAX_PACKED_SUM = np.float32(1 << 30)


class PackedDerivatives(NamedTuple):
    """Each word has a row's gradient in its upper 32 bits, and its Hessian in the lower ones."""

    words: Ints
    gradient_unit: float
    hessian_unit: float


class Grid(NamedTuple):
    """The values that a table can add: offset + step · entry. A step of 0 allows any value."""

    offset: float
    step: float
    max_entry: int


@jit_fastmath
def set_address_bit(cells: Bytes, position: int, bins: Bytes, first_bin: int) -> None:
    """Set bit `position` of each row's cell index to whether its bin is at least `first_bin`."""
    bit, threshold = np.uint8(1 << position), np.uint8(first_bin)
    for row in range(len(cells)):
        cells[row] = (cells[row] & ~bit) | (bit if bins[row] >= threshold else np.uint8(0))


@jit_fastmath
def compute_cells(bins: Bytes, address: Ints) -> Bytes:
    """Return each row's cell. `address` has a (feature, first bin) pair for each bit."""
    cells = np.zeros(bins.shape[1], np.uint8)
    for position in range(ADDRESS_BITS):
        set_address_bit(cells, position, bins[address[position, 0]], address[position, 1])
    return cells


@jit_fastmath
def add_cell_values(cells: Bytes, values: Singles, outputs: Singles, derivatives: Singles) -> None:
    """Add each row's cell value to `outputs`, and update the gradient to first order."""
    gradients, hessians = derivatives[0], derivatives[1]
    for row in range(len(cells)):
        value = values[cells[row]]
        outputs[row] += value
        gradients[row] -= value * hessians[row]


@jit_fastmath
def sum_by_cell(cells: Bytes, derivatives: Singles) -> Floats:
    """Return the sums G and H of each cell, shape (2, cells)."""
    sums = np.zeros((2, CELL_COUNT))
    for row in range(len(cells)):
        sums[0, cells[row]] += derivatives[0, row]
        sums[1, cells[row]] += derivatives[1, row]
    return sums


@jit_fastmath
def pack_derivatives(derivatives: Singles) -> PackedDerivatives:
    """Return both derivatives of each row in one integer, so that a histogram adds them at once."""
    gradients, hessians = derivatives[0], derivatives[1]
    gradient_total = hessian_total = np.float32(1e-20)
    for row in range(len(gradients)):
        gradient_total += abs(gradients[row])
        hessian_total += hessians[row]
    gradient_unit, hessian_unit = gradient_total / _MAX_PACKED_SUM, hessian_total / _MAX_PACKED_SUM
    words = np.empty(len(gradients), np.int64)
    for row in range(len(words)):
        upper = np.int64(np.int32(gradients[row] / gradient_unit)) << 32
        words[row] = upper + np.int32(hessians[row] / hessian_unit)
    return PackedDerivatives(words, float(gradient_unit), float(hessian_unit))


@jit_fastmath
def _unpack_sum(word: int, derivatives: PackedDerivatives) -> tuple[float, float]:
    gradient, hessian = np.int32(word >> 32), np.int32(word)
    return gradient * derivatives.gradient_unit, hessian * derivatives.hessian_unit


@jit_fastmath
def _compute_cell_gain(gradient: float, hessian: float, ridge: float, grid: Grid) -> float:
    value = gradient / (hessian + ridge)
    if grid.step:
        entry = min(max(np.floor((value - grid.offset) / grid.step + 0.5), 0.0), grid.max_entry)
        value = grid.offset + grid.step * entry
    return value * (gradient - 0.5 * value * (hessian + ridge))


@jit_fastmath
def _accumulate_histogram(starts: NDArray[np.uint16], bins: Bytes, words: Ints) -> Ints:
    """Return the sum of `words` up to each bin, shape (parent cells, `MAX_BINS`)."""
    histogram = np.zeros(_PARENT_COUNT * MAX_BINS, np.int64)
    for row in range(len(words)):
        histogram[np.uint64(starts[row]) + np.uint64(bins[row])] += words[row]
    sums = histogram.reshape(_PARENT_COUNT, MAX_BINS)
    for parent in range(_PARENT_COUNT):
        for index in range(1, MAX_BINS):
            sums[parent, index] += sums[parent, index - 1]
    return sums


@jit_fastmath
def find_address_bit(
    bins: Bytes,
    bin_counts: Ints,
    features: Ints,
    cells: Bytes,
    position: int,
    derivatives: PackedDerivatives,
    ridge: float,
    grid: Grid,
    costs: Floats,
) -> tuple[int, int, Floats]:
    """Return the best feature and first bin for bit `position`, given the other bits of `cells`.

    That comparator has the most gain less its entry of `costs`, which has a row for each of
    `features`. The last result is `sum_by_cell` of the cells that it gives.
    """
    low_mask = np.uint8((1 << position) - 1)
    starts = np.empty(len(cells), np.uint16)  # of each row's parent cell in a histogram
    for row in range(len(cells)):
        parent_cell = np.uint8(cells[row] & low_mask | cells[row] >> np.uint8(1) & ~low_mask)
        starts[row] = np.uint16(parent_cell * MAX_BINS)
    best_score, best_feature, best_bin = -np.inf, features[0], 1
    cell_sums = np.zeros((2, CELL_COUNT))
    for candidate, feature in enumerate(features):
        sums = _accumulate_histogram(starts, bins[feature], derivatives.words)
        scores = -costs[candidate, 1 : bin_counts[feature]]
        for parent in range(_PARENT_COUNT):
            below, total = sums[parent], sums[parent, -1]
            for index in range(len(scores) if total else 0):
                lower, upper = below[index], total - below[index]
                scores[index] += _compute_cell_gain(*_unpack_sum(lower, derivatives), ridge, grid)
                scores[index] += _compute_cell_gain(*_unpack_sum(upper, derivatives), ridge, grid)
        index = int(np.argmax(scores))
        if scores[index] > best_score:
            best_score, best_feature, best_bin = scores[index], feature, index + 1
            for parent in range(_PARENT_COUNT):
                cell = parent & low_mask | (parent >> position << position + 1)
                lower = sums[parent, index]
                cell_sums[:, cell] = _unpack_sum(lower, derivatives)
                cell_sums[:, cell | 1 << position] = _unpack_sum(
                    sums[parent, -1] - lower, derivatives
                )
    return best_feature, best_bin, cell_sums


@jit_fastmath
def round_entries(
    sums: Floats, ridge: float, unit: float, bit_cost: float
) -> tuple[Ints, Grid, float]:
    """Return the entries, their grid and their gain, for the cell sums `sums`.

    The step is `unit` times a power of two, and each entry bit must gain `bit_cost`.
    """
    gradients, hessians = sums[0], sums[1] + ridge
    values = gradients / hessians
    mean = gradients.sum() / hessians.sum()
    top_shift = int(np.log2(max(np.ptp(values) / unit, 1.0)))
    entries, best_entries = np.zeros(CELL_COUNT, np.int64), np.zeros(CELL_COUNT, np.int64)
    best_score, best_gain, best_grid = -np.inf, 0.0, Grid(mean, unit, 1)
    for bits in range(1, MAX_ENTRY_BITS + 1):
        max_entry, first_shift = (1 << bits) - 1, max(top_shift - bits + 1, 0)
        for shift in range(max(first_shift - STEP_TRIALS + 1, 0), first_shift + 1):
            step = unit * 2.0**shift
            for trial in range(OFFSET_TRIALS):
                offset, gain = mean - step * max_entry * (trial + 0.5) / OFFSET_TRIALS, 0.0
                for _ in range(2):
                    total = 0.0
                    for cell in range(CELL_COUNT):
                        nearest = np.floor((values[cell] - offset) / step + 0.5)
                        entries[cell] = min(max(nearest, 0.0), max_entry)
                        total += hessians[cell] * entries[cell]
                    offset = mean - step * total / hessians.sum()
                for cell in range(CELL_COUNT):
                    value = offset + step * entries[cell]
                    gain += value * (gradients[cell] - 0.5 * value * hessians[cell])
                if gain - bit_cost * bits > best_score:
                    best_score, best_gain = gain - bit_cost * bits, gain
                    best_entries[:], best_grid = entries, Grid(offset, step, max_entry)
    return best_entries, best_grid, best_gain - 0.5 * mean * gradients.sum()
