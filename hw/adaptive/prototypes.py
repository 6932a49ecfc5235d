"""The prototypes, in rings of registers that turn once in every interval.

Each ring serves one unit. The value at its head is compared with z, and returns to the tail with
the update, if there is one. Unlike a memory, a ring has its initial values one cycle after a reset.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Mux, Value

from ...model.adaptive.fixed import AdaptiveClassifier
from ...model.formats import compute_bit_width
from ..ir.arithmetic import add, assume_at_least, shift_right, subtract
from ..ir.folding import find_maximum_over_loop, sum_over_loop
from ..ir.logic import compare_equal, select_by_index
from ..ir.multiply import multiply
from ..ir.pipeline import bind_constants, delay_to_cycle, get_registered_cycle
from ..ir.schedule import Logic, Loop, Node, NodeKind, Operand
from ..ir.tables import look_up_value
from ..monitor.registers import SampleRegisters
from .folding import Folding


class Update(NamedTuple):
    """The update that a query applies. `registers.has_sample` is 0 if there is none to read."""

    registers: SampleRegisters
    is_valid: Node
    neuron: Node
    target: Sequence[Node]


def build_bank_scores(
    model: AdaptiveClassifier, folding: Folding, z: Sequence[Operand], update: Update
) -> list[tuple[Operand, Operand]]:
    """Return each bank lane's highest score, and the index in the bank of the neuron with it."""
    bank_loop, member_loop, axis_loop, neurons, axes = folding
    loop, start_cycle = folding.ring_loop, get_registered_cycle(*z, update.neuron)
    bank_offset = multiply(bank_loop.get_index(start_cycle - 2), member_loop.iteration_count)
    address = add(bank_offset, member_loop.get_index(start_cycle - 1))
    unit_neurons = neurons.reshape(-1, bank_loop.iteration_count * member_loop.iteration_count)
    matches = [compare_equal(look_up_value(row, address), update.neuron) for row in unit_neurons]

    def select_axes(vector: Sequence[Operand]) -> list[Operand]:
        index, padded = axis_loop.get_index(start_cycle), [*vector, 0]
        return [select_by_index(index, [padded[axis] for axis in row]) for row in axes]

    z_lanes, target_lanes = select_axes(z), select_axes(update.target)
    cycle = 1 + get_registered_cycle(*matches, *z_lanes, *target_lanes, update.is_valid)
    is_enabled = _hold_enable(update, cycle)
    accumulators = np.pad(model.initial_accumulators, ((0, 0), (0, 1)))
    peak_scores, scores = model.peak_scores, []
    for row, is_match in zip(unit_neurons, matches, strict=True):
        squares = []
        for lane_axes, value, target in zip(axes, z_lanes, target_lanes, strict=True):
            inputs = [
                is_enabled,
                *(delay_to_cycle(each, cycle, loop) for each in (is_match, target)),
            ]
            initial_values = accumulators[np.ix_(row, lane_axes)].ravel().tolist()
            prototype = _build_ring(model, loop, cycle, initial_values, inputs)
            difference = subtract(value, prototype)
            squares.append(assume_at_least(multiply(difference, difference), 0))
        distance = sum_over_loop(axis_loop, squares)
        scores.append(subtract(look_up_value(peak_scores[row], address), distance))
    lane_count = neurons.shape[1]
    with loop.schedule.enter_stage("keep"):
        return [
            find_maximum_over_loop(member_loop, scores[first : first + lane_count])
            for first in range(0, len(scores), lane_count)
        ]


def _hold_enable(update: Update, cycle: int) -> Node:
    """Return the flag that there is an update, for one interval from `cycle`.

    It has a reset, so that a query that a reset drops does not change the prototypes after it.
    """
    registers = update.registers
    inputs = registers.get_sample_flag(cycle - 1), delay_to_cycle(update.is_valid, cycle - 1)
    return _add_register(registers.schedule.root, cycle, (0, 1), inputs, Value.__and__, 0)


def _build_ring(
    model: AdaptiveClassifier,
    loop: Loop,
    cycle: int,
    initial_values: Sequence[int],
    update_inputs: Sequence[Operand],
) -> Operand:
    """Return the coordinate at the head of a ring, which is the first one in `cycle`.

    `update_inputs` are two flags that must both be 1 for an update, and then the target.
    """
    schedule, family, shift = loop.schedule, loop.schedule.family, model.step_shift
    low, high = model.prototype_range
    value_range = low << shift, ((high + 1) << shift) - 1
    head = schedule.add_node(
        NodeKind.FEEDBACK, loop, cycle, *value_range, valid_cycle_count=loop.period
    )

    def apply_update(total: Value, is_enabled: Value, is_match: Value, target: Value) -> Value:
        return total + Mux(is_enabled & is_match, target - total.shift_right(shift), 0)

    difference_bits = compute_bit_width(low, high) + 1
    luts = family.estimate_adder_luts(difference_bits, subtracts=True) + difference_bits
    luts += family.estimate_adder_luts(head.bits, subtracts=False)
    delay_ns = 2 * family.adder_delay_ns + family.lut_delay_ns
    delay_ns += family.carry_delay_ns * (difference_bits + head.bits)
    inputs, logic = bind_constants(apply_update, [head, *update_inputs])
    stage = schedule.add_node(
        NodeKind.LOGIC, loop, cycle, *value_range, tuple(inputs), logic,
        delay_ns=delay_ns, luts=luts,
    )  # fmt: skip
    # The ring already turns between a reset and `cycle`.
    reset_values = np.roll(initial_values, (cycle - 1) // loop.period + 1).tolist()
    for reset_value in reversed(reset_values):
        stage = _add_register(loop, cycle, value_range, (stage,), lambda value: value, reset_value)
    schedule.feedback_registers[head] = stage
    return shift_right(head, shift)


def _add_register(
    loop: Loop,
    cycle: int,
    value_range: tuple[int, int],
    inputs: tuple[Node, ...],
    logic: Logic,
    reset_value: int,
) -> Node:
    """Add a register that loads ``logic(*inputs)`` in each iteration of `loop`, before `cycle`."""
    reset_value %= 1 << compute_bit_width(*value_range)
    return loop.add_register(
        cycle, *value_range, inputs, lambda _, *values: logic(*values), reset_value=reset_value
    )
