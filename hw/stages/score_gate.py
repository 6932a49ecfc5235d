"""Selects each bank's neuron by computing the score of every neuron."""

from collections.abc import Sequence

import numpy as np

from ...model.integer.gate import FixedGate
from ...utils.arrays import Ints
from ..ir.arithmetic import add, assume_at_least, assume_range, shift_right
from ..ir.folding import TimeMultiplexedVector, find_maximum_over_loop
from ..ir.multiply import multiply
from ..ir.pipeline import get_registered_cycle
from ..ir.schedule import Operand, Schedule
from .affine import build_selected_outputs, is_sharing_cheaper

_SCORE_KEY = "gate.score"
_MAX_UNSHARED_ITERATIONS = 16  # more banks per lane always share their multipliers


def select_by_score(
    schedule: Schedule, gate: FixedGate, z: Sequence[Operand], neurons: Ints
) -> tuple[TimeMultiplexedVector, TimeMultiplexedVector]:
    """Return each bank's highest score, and the index in the bank of the neuron that has it.

    `neurons` is `GateOutput.neurons`. Scoring units are shared by two nested loops, over a lane's
    banks and over a bank's neurons, unless one unit per neuron is smaller.
    """
    root, (lane_count, iteration_count, bank_size) = schedule.root, neurons.shape
    features = _build_features(gate, z)
    is_shared = (
        is_sharing_cheaper(gate.score, root, _SCORE_KEY)
        or iteration_count > _MAX_UNSHARED_ITERATIONS
    )
    if is_shared:
        bank_loop = root.create_inner_loop(iteration_count)
        member_loop, units_per_bank = bank_loop.fold_items(bank_size)
    else:
        bank_loop = root.create_inner_loop(1)
        member_loop, units_per_bank = bank_loop.create_inner_loop(1), bank_size
        neurons = neurons.transpose(1, 0, 2).reshape(-1, 1, bank_size)  # one lane per bank
    unit_neurons = _assign_neurons_to_units(neurons, member_loop.iteration_count, units_per_bank)

    address_cycle = get_registered_cycle(*features) - 2
    bank_offset = multiply(bank_loop.get_index(address_cycle - 1), member_loop.iteration_count)
    address = add(bank_offset, member_loop.get_index(address_cycle))
    addresses = [address] * len(unit_neurons)
    scores = build_selected_outputs(
        gate.score, features, unit_neurons, addresses, member_loop, _SCORE_KEY
    )

    with schedule.enter_stage("keep"):
        maxima = [
            find_maximum_over_loop(member_loop, scores[first : first + units_per_bank])
            for first in range(0, len(scores), units_per_bank)
        ]
        best_scores = [score for score, _ in maxima]
        members = [assume_range(member, 0, bank_size - 1) for _, member in maxima]
        if is_shared:
            return (
                TimeMultiplexedVector.from_loop(bank_loop, best_scores),
                TimeMultiplexedVector.from_loop(bank_loop, members),
            )
    return (
        TimeMultiplexedVector(best_scores, lane_count),
        TimeMultiplexedVector(members, lane_count),
    )


def _build_features(gate: FixedGate, z: Sequence[Operand]) -> list[Operand]:
    """Return z, followed by the squares that the scores use."""
    squares = [
        shift_right(assume_at_least(multiply(z[axis], z[axis]), 0), shift)
        for axis, shift in gate.squares.tolist()
    ]
    return [*z, *squares]


def _assign_neurons_to_units(neurons: Ints, member_iterations: int, units_per_bank: int) -> Ints:
    """Return each scoring unit's neuron at each address, shape (units, addresses).

    `neurons` has the shape (lanes, bank iterations, bank size). A bank's last neuron pads it.
    """
    lane_count, _, bank_size = neurons.shape
    members = np.arange(member_iterations * units_per_bank).clip(max=bank_size - 1)
    by_address = neurons[:, :, members].reshape(lane_count, -1, units_per_bank)
    return by_address.transpose(0, 2, 1).reshape(lane_count * units_per_bank, -1)
