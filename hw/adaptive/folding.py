"""Assigns the prototypes' coordinates to units and cycles."""

import math
from typing import NamedTuple

import numpy as np

from ...utils.arrays import Ints
from ..ir.schedule import Loop, divide_rounding_up


class Folding(NamedTuple):
    """Three nested loops that fill the interval exactly, so a ring turns once in each.

    In each loop, item ``iteration · lanes + lane`` belongs to that lane in that iteration.

    Attributes:
        bank_loop, member_loop, axis_loop: Over the banks, a bank's neurons and the entries of z.
        neurons: Shape (bank lanes, member lanes, bank iterations, member iterations). Repeated
            neurons pad it. They get the same updates, and lose every tie.
        axes: Indices into z, shape (lanes, iterations). len(z) pads it.
    """

    bank_loop: Loop
    member_loop: Loop
    axis_loop: Loop
    neurons: Ints
    axes: Ints

    @property
    def ring_loop(self) -> Loop:
        """The innermost loop that has more than one iteration, or else the root."""
        loops = self.axis_loop, self.member_loop, self.bank_loop
        return next((loop for loop in loops if loop.iteration_count > 1), loops[0].schedule.root)


def fold_prototypes(root: Loop, neuron_count: int, bank_count: int, axis_count: int) -> Folding:
    """Return the folding with the fewest units, and among those the shortest rings."""
    sizes = bank_count, divide_rounding_up(neuron_count, bank_count), axis_count

    def compute_cost(iteration_counts: tuple[int, ...]) -> tuple[int, ...]:
        lane_counts = list(map(divide_rounding_up, sizes, iteration_counts, strict=True))
        return math.prod(lane_counts), math.prod(iteration_counts), lane_counts[0] * lane_counts[1]

    iteration_counts = min(
        (
            (banks, members, axes)
            for banks in _list_divisors(root.period)
            for members in _list_divisors(root.period // banks)
            for axes in _list_divisors(root.period // banks // members)
        ),
        key=compute_cost,
    )
    loops = [root]
    for count in iteration_counts:
        loops.append(loops[-1].create_inner_loop(count))
    banks, members, axes = map(_assign_items, sizes, iteration_counts, strict=True)
    first_neurons = banks.clip(max=bank_count - 1)[:, None, :, None]
    neurons = first_neurons + bank_count * members[None, :, None, :]
    neurons = np.where(neurons < neuron_count, neurons, first_neurons)
    _, bank_loop, member_loop, axis_loop = loops
    return Folding(bank_loop, member_loop, axis_loop, neurons, axes.clip(max=axis_count))


def _assign_items(item_count: int, iteration_count: int) -> Ints:
    """Return the index of each lane's item in each iteration, shape (lanes, iterations)."""
    lane_count = divide_rounding_up(item_count, iteration_count)
    return np.arange(lane_count * iteration_count).reshape(iteration_count, lane_count).T


def _list_divisors(number: int) -> list[int]:
    small_divisors = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small_divisors, *(number // each for each in small_divisors)})
