"""The offset of a single kept neuron's quantile, width · logit(level), with no multiplier.

Where the width or the level is a constant, one table holds the offsets. Otherwise their logarithms
are added, and a table of one octave and a shifter give the exponential.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...model.integer.log_domain import LogClosedForm
from ...model.integer.quantile_head import FixedQuantileHead
from ...utils.arrays import Ints
from ..ir.arithmetic import (
    add,
    assume_range,
    count_zero_bits,
    extract_bits,
    get_bounds,
    shift_left,
    shift_right,
)
from ..ir.complement import invert_signed_if
from ..ir.logic import invert_flag, mux
from ..ir.parameter_store import open_parameters
from ..ir.schedule import Node, Operand, Schedule
from ..ir.tables import look_up_value
from .affine import build_all_outputs
from .gate import GateOutput
from .level_table import build_logit_address, read_level_table
from .mixture import Mixture

_KEY = "head.log_closed_form"
_MAX_TABULATED_BITS = 8  # of a width's code: a larger table exceeds the adder and the shifter


def build_log_offsets(
    schedule: Schedule,
    head: FixedQuantileHead,
    gate_output: GateOutput,
    mixture: Mixture,
    levels: Sequence[Operand],
) -> list[Operand]:
    """Return the offset from the location of the quantile at each of `levels`."""
    form, level_bits = head.log_closed_form, head.level.bits
    assert form is not None
    reader, (scales,) = open_parameters(schedule, _KEY, {"scale": form.scale})
    scales, member = scales[gate_output.neurons[0, 0]], gate_output.members.operands[0]
    scale, factor_code = reader.read_value(scales, member), mixture.factor_codes[0]
    factor_shift = form.fraction_bits - head.factor_fraction_bits
    log_factor = shift_left(factor_code, factor_shift)

    if not reader.is_loadable and head.constant_levels:
        if isinstance(factor_code, int):
            return _look_up_offsets(head, form, scales + log_factor, member)
        if isinstance(scale, int) and factor_code.bits <= _MAX_TABULATED_BITS:
            log_widths = scale + (np.arange(factor_code.high + 1) << factor_shift)
            return _look_up_offsets(head, form, log_widths, factor_code)

    table = form.levels
    if isinstance(scale, int):  # a constant is added to the table, and not to its output
        table, scale = replace(table, magnitudes=table.magnitudes + scale), 0
        if isinstance(log_factor, int):
            offsets = form.exponentiate_offsets(table.magnitudes + log_factor, table.is_upper)
            address = build_logit_address(levels[0], level_bits, *form.table_shape[1:])
            return [look_up_value(offsets.ravel(), address)]
    log_width = add(scale, log_factor)
    logits = [
        read_level_table(schedule, table, f"{_KEY}.levels", level, level_bits) for level in levels
    ]
    return [_build_offset(form, add(logit, log_width), is_upper) for logit, is_upper in logits]


def build_constant_width_positions(
    schedule: Schedule, head: FixedQuantileHead, z: Sequence[Operand], levels: Sequence[Operand]
) -> list[Operand]:
    """Return location + offset at each of `levels`, for a single neuron with a constant width.

    The table of offsets includes the location's bias. It omits the fraction bits that are 0 in
    every location, since those cannot carry into the grid code.
    """
    form, affine = head.log_closed_form, head.location
    assert form is not None
    bias, remainder = np.divmod(affine.bias, 1 << affine.shift)
    if not (affine.weights % (1 << affine.shift + affine.product_shifts)).any():
        remainder = 0 * remainder  # every product is an integer, so this cannot carry either
    (location,) = build_all_outputs(schedule, replace(affine, bias=remainder), z)
    shift = min(count_zero_bits(location), head.fraction_bits)
    magnitudes = form.levels.magnitudes + form.scale[0]
    offsets = (form.exponentiate_offsets(magnitudes, form.levels.is_upper) + bias[0]) >> shift
    addresses = [
        build_logit_address(level, head.level.bits, *form.table_shape[1:]) for level in levels
    ]
    return [
        add(location, shift_left(look_up_value(offsets.ravel(), address), shift))
        for address in addresses
    ]


def _look_up_offsets(
    head: FixedQuantileHead, form: LogClosedForm, log_widths: Ints, index: Operand
) -> list[Operand]:
    """Return the offset at each constant level, for the width ``log_widths[index]``."""
    logits = form.levels.look_up_logits(head.constant_level_codes, head.level.bits)
    return [
        look_up_value(form.exponentiate_offsets(logit + log_widths, is_upper), index)
        for logit, is_upper in zip(*logits, strict=True)
    ]


def _build_offset(form: LogClosedForm, logarithm: Operand, is_upper: Operand) -> Operand:
    """Return `form.exponentiate_offsets` of one logarithm."""
    assert isinstance(logarithm, Node)
    fraction_bits = form.fraction_bits
    value = look_up_value(form.mantissas, extract_bits(logarithm, 0, fraction_bits))
    min_exponent = min(logarithm.low >> fraction_bits, 0)
    exponent = add(shift_right(logarithm, fraction_bits), -min_exponent)
    shift = form.shift - min_exponent
    top_bit = max(get_bounds(exponent)[1].bit_length() - 1, 0)
    for bit in range(top_bit):
        value = mux(extract_bits(exponent, bit, 1), shift_left(value, 1 << bit), value)

    # The last multiplexer has only the bits that the result keeps.
    max_offset = int(form.exponentiate_offsets(np.array(logarithm.high), 1))
    width = max(max_offset.bit_length(), 1)
    shifted, unshifted = (
        extract_bits(value, shift - amount, width) for amount in (1 << top_bit, 0)
    )
    magnitude = mux(extract_bits(exponent, top_bit, 1), shifted, unshifted)
    return invert_signed_if(assume_range(magnitude, 0, max_offset), invert_flag(is_upper))
