"""The quantile of a single kept neuron: location + scale · logit(level), with no search."""

from collections.abc import Sequence

from ...model.integer.quantile_head import FixedQuantileHead
from ..ir.arithmetic import add, shift_right
from ..ir.logic import clamp
from ..ir.multiply import multiply
from ..ir.parameter_store import open_parameters
from ..ir.schedule import Operand, Schedule
from .gate import GateOutput
from .level_table import build_logit_address
from .log_closed_form import build_constant_width_positions, build_log_offsets
from .mixture import Mixture


def build_closed_form_quantiles(
    schedule: Schedule,
    head: FixedQuantileHead,
    gate_output: GateOutput,
    mixture: Mixture,
    levels: Sequence[Operand],
) -> list[Operand]:
    """Return the grid code of the quantile at each of `levels`, in the stage `logit`."""
    with schedule.enter_stage("logit"):
        has_one_width = gate_output.neurons.size == 1 and not head.variable_width
        if head.log_closed_form and has_one_width and not schedule.plan.reloadable:
            positions = build_constant_width_positions(schedule, head, gate_output.z, levels)
        else:
            build_offsets = _build_product_offsets if head.logit else build_log_offsets
            offsets = build_offsets(schedule, head, gate_output, mixture, levels)
            positions = [add(mixture.locations.operands[0], offset) for offset in offsets]
        return [
            clamp(shift_right(position, head.fraction_bits), 0, head.grid.high)
            for position in positions
        ]


def _build_product_offsets(
    schedule: Schedule,
    head: FixedQuantileHead,
    gate_output: GateOutput,
    _mixture: Mixture,
    levels: Sequence[Operand],
) -> list[Operand]:
    """Return scale · logit for each of `levels`, from a multiplier."""
    assert head.logit is not None
    reader, (logit_table, scale_table) = open_parameters(
        schedule, "head.logit", {"away": head.logit.logit_table, "width": head.logit.scale}
    )
    addresses = [
        build_logit_address(level, head.level.bits, *logit_table.shape[1:]) for level in levels
    ]
    logits = [reader.read_value(logit_table.ravel(), address) for address in addresses]
    bank_neurons, member = gate_output.neurons[0, 0], gate_output.members.operands[0]
    scale = reader.read_value(scale_table[bank_neurons], member)
    return [shift_right(multiply(logit, scale), head.logit.shift) for logit in logits]
