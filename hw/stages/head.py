"""The interface of all heads. A head computes the answer from the neurons that the gate kept."""

from collections.abc import Sequence
from functools import singledispatch

from ...model.integer.interfaces import IntegerHead
from ..ir.schedule import Operand, Schedule
from .gate import GateOutput


@singledispatch
def build_head(
    head: IntegerHead, schedule: Schedule, gate_output: GateOutput, arguments: Sequence[Operand]
) -> list[Operand]:
    """Add the hardware of the integer `head` to `schedule`; return one operand per answer field.

    `arguments` are the query fields that follow the gate's inputs, such as a quantile level.

    Raises:
        TypeError: No implementation is registered for the type of `head`.
    """
    raise TypeError(f"head has no hardware implementation, got {type(head).__name__}")
