"""The gate that keeps one neuron per bank, and weights it by the exponential of its score."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from ...model.integer.gate import FixedGate
from ...utils.arrays import Ints
from ..ir.arithmetic import add, assume_at_least, assume_range, shift_right, subtract
from ..ir.folding import TimeMultiplexedVector, find_maximum_over_loop, sum_over_loop
from ..ir.logic import clamp, compare_greater_equal, find_maximum_index, mux
from ..ir.pipeline import get_registered_cycle
from ..ir.schedule import Operand, Schedule, divide_rounding_up
from ..ir.tables import look_up_value
from ..plan import Plan
from .flags import Flags
from .gate import GateOutput, build_gate
from .inputs import build_inputs
from .score_gate import select_by_score
from .tree_gate import select_by_tree

# With more parallel banks, the maximum score is gathered from and sent to the whole chip.
_MAX_LOW_FANOUT_BANKS = 16


@build_gate.register
def build_banked_gate(gate: FixedGate, schedule: Schedule, codes: Sequence[Operand]) -> GateOutput:
    """Build the stages `inputs`, `novelty`, `scale`, `scores`, `keep` and `exp`."""
    gate, offsets = _move_biases_into_sums(gate, schedule.plan)
    z, flags = build_inputs(schedule, gate, codes, offsets)
    neurons = _assign_banks_to_lanes(gate, schedule.plan)
    is_parallel = schedule.plan.interval == 1
    with schedule.enter_stage("scores", has_high_fanout=is_parallel and not gate.tree):
        select_neurons = select_by_tree if gate.tree else select_by_score
        scores, members = select_neurons(schedule, gate, z, neurons)
        z = [add(value, -offset) for value, offset in zip_longest(z, offsets, fillvalue=0)]
    return build_gate_output(schedule, gate, z, flags, neurons, scores, members)


def build_gate_output(
    schedule: Schedule,
    gate: FixedGate,
    z: list[Operand],
    flags: Flags,
    neurons: Ints,
    scores: TimeMultiplexedVector,
    members: TimeMultiplexedVector,
) -> GateOutput:
    """Build the stage `exp` from each bank's highest score. See `GateOutput` for the parameters."""
    is_parallel = schedule.plan.interval == 1
    has_many_banks = gate.keep > _MAX_LOW_FANOUT_BANKS
    with schedule.enter_stage("exp", has_high_fanout=is_parallel and has_many_banks):
        score_loop = scores.loop or schedule.root.create_inner_loop(1)
        max_score, best_bank = find_maximum_over_loop(score_loop, scores.operands)
        if score_loop.iteration_count == 1:
            best_bank = find_maximum_index(scores.operands)
        weights, weight_sum, addresses = _build_weights(schedule, gate, scores, max_score)
    max_weight = int(gate.exp_table[0])
    return GateOutput(
        z,
        flags,
        neurons,
        members,
        weights,
        weight_sum,
        max_weight,
        addresses,
        gate.exp_table,
        best_bank,
    )


def _move_biases_into_sums(gate: FixedGate, plan: Plan) -> tuple[FixedGate, list[int]]:
    """Return an offset for each table sum, and a gate that has the same scores for the offset sums.

    A table layer adds a constant at no cost, so a score that is one sum then needs no adder.
    """
    score = gate.score
    integer_weights, fractions = np.divmod(score.weights, 1 << score.product_shifts)
    has_linear_scores = not (gate.tree or len(gate.squares) or fractions.any())
    if plan.reloadable or not gate.tables or not has_linear_scores:
        return gate, []
    offsets, bias = [], score.bias
    for weights in integer_weights.T:
        neurons = np.flatnonzero(weights)
        offsets.append(int(bias[neurons[0]] // weights[neurons[0]]) if len(neurons) else 0)
        bias = bias - weights * offsets[-1]
    return replace(gate, score=replace(score, bias=bias)), offsets


def _assign_banks_to_lanes(gate: FixedGate, plan: Plan) -> Ints:
    """Return `GateOutput.neurons`. Bank b has the neurons b, b + keep, b + 2 · keep and so on."""
    bank_count = gate.keep
    lane_count = divide_rounding_up(
        bank_count, min(plan.neuron_cycle_count or bank_count, plan.interval)
    )
    iteration_count = divide_rounding_up(bank_count, lane_count)
    banks = np.arange(lane_count * iteration_count).reshape(iteration_count, lane_count).T
    first_neurons = banks.clip(max=bank_count - 1)[:, :, None]
    neurons = first_neurons + np.arange(0, gate.neuron_count, bank_count)
    return np.where(neurons < gate.neuron_count, neurons, first_neurons)


def _build_weights(
    schedule: Schedule, gate: FixedGate, scores: TimeMultiplexedVector, max_score: Operand
) -> tuple[TimeMultiplexedVector, Operand, TimeMultiplexedVector | None]:
    """Return exp(score − maximum score) for each bank, their sum, and their table addresses."""
    max_weight = int(gate.exp_table[0])
    if gate.keep == 1:
        return TimeMultiplexedVector([max_weight], 1), max_weight, None
    loop = schedule.root.create_inner_loop(scores.iteration_count, back_to_back=True)
    weights, addresses = [], []
    last_address = len(gate.exp_table) - 1  # its entry is 0
    for lane, score in enumerate(scores.read_lanes(loop, get_registered_cycle(max_score) - 1)):
        distance = shift_right(assume_at_least(subtract(max_score, score), 0), gate.fraction_bits)
        address = clamp(distance, 0, last_address)
        weight = look_up_value(gate.exp_table, address)
        lane_bank_count = divide_rounding_up(gate.keep - lane, scores.lane_count)
        iteration = loop.get_index(get_registered_cycle(weight) - 1)
        is_padding = compare_greater_equal(iteration, lane_bank_count)
        weights.append(mux(is_padding, 0, weight))
        addresses.append(mux(is_padding, last_address, address))
    weight_vector = TimeMultiplexedVector.from_loop(loop, weights)
    weight_sum = assume_range(sum_over_loop(loop, weights), max_weight, gate.keep * max_weight)
    return weight_vector, weight_sum, TimeMultiplexedVector.from_loop(loop, addresses)
