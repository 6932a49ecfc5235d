"""The history of each series, converted to the model's input formats, and the warm-up."""

from collections.abc import Sequence
from dataclasses import replace

from ...model.formats import Field
from ...model.monitor.samples import DelayLine, Tap
from ..ir.arithmetic import add, shift_right
from ..ir.logic import clamp
from ..ir.multiply import multiply
from ..ir.schedule import COUNTER_LUTS_PER_BIT, Node, Operand
from .registers import SampleRegisters

_INPUT_CYCLE = 1  # the ports are registered first, so that they do not drive the enables


def build_taps(
    registers: SampleRegisters,
    delay_line: DelayLine,
    sample: Sequence[Node],
    input_fields: Sequence[Field],
) -> list[Operand]:
    """Return the model's inputs, given one node for each field of the current `sample`."""
    inputs: dict[int, Operand] = {}
    for sample_index, newest in enumerate(sample):
        indices = [i for i, tap in enumerate(delay_line.taps) if tap.sample_index == sample_index]
        taps, fields = [delay_line.taps[i] for i in indices], [input_fields[i] for i in indices]
        conversions = {
            (replace(tap, lag=0), field.low, field.high)
            for tap, field in zip(taps, fields, strict=True)
        }
        if not delay_line.max_lag:
            values = [_convert_sample(newest, *pair) for pair in zip(taps, fields, strict=True)]
        elif len(conversions) == 1:  # one converter serves every lag
            values = _delay_sample(registers, _convert_sample(newest, taps[0], fields[0]), taps)
        else:
            delayed = _delay_sample(registers, newest, taps)
            values = list(map(_convert_sample, delayed, taps, fields, strict=True))
        inputs.update(zip(indices, values, strict=True))
    return [inputs[index] for index in range(len(input_fields))]


def _convert_sample(value: Operand, tap: Tap, field: Field) -> Operand:
    code = shift_right(add(multiply(value, tap.multiplier), tap.addend), tap.shift)
    return clamp(code, field.low, field.high)


def _delay_sample(registers: SampleRegisters, value: Operand, taps: Sequence[Tap]) -> list[Operand]:
    """Return `value` at the lag of each of `taps`."""
    history = registers.add_history(value, max((tap.lag for tap in taps), default=0), None)
    return [history[tap.lag] for tap in taps]


def build_warm_up(registers: SampleRegisters, max_lag: int) -> Node:
    """Return the flag that an interval has a sample, and that `max_lag` samples came before it."""
    if not max_lag:
        return registers.has_sample
    count = registers.add_register(
        _INPUT_CYCLE,
        (0, max_lag),
        lambda current: current + (current != max_lag),
        [],
        luts=COUNTER_LUTS_PER_BIT * max_lag.bit_length(),
    )
    return registers.add_logic(
        _INPUT_CYCLE,
        (0, 1),
        lambda has_sample, earlier_count: has_sample & (earlier_count == max_lag),
        [registers.get_sample_flag(_INPUT_CYCLE), count],
        luts=1,
        delay_ns=registers.schedule.family.lut_delay_ns,
    )
