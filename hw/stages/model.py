"""Connects a fixed-point model's gate to its head."""

from collections.abc import Sequence

from ...model.fixed_base import FixedPointModel
from ..ir.logic import mux
from ..ir.schedule import Operand, Schedule
from .gate import build_gate
from .head import build_head


def build_model(
    schedule: Schedule, model: FixedPointModel, query: Sequence[Operand]
) -> list[Operand]:
    """Add the nodes of `model` to `schedule`, and return one operand per answer field.

    `query` has one operand per query field: the gate's inputs, and then those of the head.

    Raises:
        InfeasibleScheduleError: The model does not fit the plan's interval and clock.
    """
    gate_output = build_gate(model.gate, schedule, fill_missing_inputs(schedule, model, query))
    return build_head(model.head, schedule, gate_output, query[len(model.columns) :])


def fill_missing_inputs(
    schedule: Schedule, model: FixedPointModel, query: Sequence[Operand]
) -> list[Operand]:
    """Return the gate's inputs in `query`, with the fill code in place of each missing one."""
    inputs = list(query[: len(model.columns)])
    for index, bit_index, fill_code in model.valid_bit_inputs:
        with schedule.enter_stage("inputs"):
            inputs[index] = mux(inputs[bit_index], inputs[index], fill_code)
    return inputs
