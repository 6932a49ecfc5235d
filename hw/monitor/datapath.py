"""The complete graph of a monitor, with or without access to its state."""

from collections.abc import Sequence

from ...model.fixed_base import FLAGS_FIELD
from ...model.formats import MAX_FIELD_BITS, Field
from ...model.monitor.fixed import FixedMonitor
from ...model.parameters import Flag
from ..ir.arithmetic import extract_bits
from ..ir.datapath import Datapath
from ..ir.logic import invert_flag
from ..ir.schedule import Node, Operand, Schedule
from ..plan import Plan
from ..stages.model import build_model
from .delay_line import build_taps, build_warm_up
from .registers import TRANSFER_FIELD, Controls, SampleRegisters, check_stateful_plan
from .tracker import build_tracker, get_offset_name

_CONTROL_FIELDS = (Field("freeze", 1), Field("clear", 1), Field("data", MAX_FIELD_BITS, True))


def list_accumulator_names(model: FixedMonitor) -> list[str]:
    """Return the names of the accumulators that hold what the monitor has learnt."""
    return ["location", "scale", *map(get_offset_name, range(len(model.levels)))]


def build_monitor_datapath(
    model: FixedMonitor, plan: Plan, has_state_access: bool = False
) -> Datapath:
    """Schedule a monitor. After the query fields, it takes a bit that is 1 for a real sample.

    With `has_state_access`, further inputs follow: freeze, clear, 32 bits of data, and a write
    enable for each accumulator. The answer is followed by each accumulator in 32 bits.

    Raises:
        InputError: If `plan` has several lanes, or is reloadable.
    """
    check_stateful_plan(plan, "a monitor")
    names = list_accumulator_names(model) if has_state_access else []
    query_fields = [*model.query_fields, TRANSFER_FIELD]
    if has_state_access:
        query_fields += [*_CONTROL_FIELDS, *(Field(f"write_{name}", 1) for name in names)]
    state_fields = [Field(name, MAX_FIELD_BITS, signed=True) for name in names]

    def build_graph(schedule: Schedule, operands: Sequence[Operand]) -> list[Operand]:
        ports = [port for port in operands if isinstance(port, Node)]
        sample_size = len(model.query_fields)
        sample, (has_sample, *control_ports) = ports[:sample_size], ports[sample_size:]
        controls = Controls()
        if has_state_access:
            freeze, clear, data, *write_enables = control_ports
            controls = Controls(freeze, clear, data, dict(zip(names, write_enables, strict=True)))
        if model.is_static:
            controls = controls._replace(freeze=1)
        registers = SampleRegisters(schedule, has_sample, controls)
        answer = _build_answer(registers, model, sample)
        return [*answer, *(registers.accumulators[name] for name in names)]

    # The tracker's latency and wide limits could double an answer FIFO. A stalled register would
    # miss a write, so a datapath with access to its state has that FIFO nevertheless.
    answer_fields = [*model.answer_fields, *state_fields]
    return Datapath(build_graph, query_fields, answer_fields, plan, can_stall=not has_state_access)


def _build_answer(
    registers: SampleRegisters, model: FixedMonitor, sample: Sequence[Node]
) -> list[Operand]:
    schedule, max_lag = registers.schedule, model.delay_line.max_lag
    with schedule.enter_stage("history"):
        inputs = build_taps(registers, model.delay_line, sample, model.gate.fields)
        has_history = build_warm_up(registers, max_lag)
    *quantiles, flags = build_model(schedule, model.predictor, inputs)
    with schedule.enter_stage("tracker"):
        # These registers keep their reset values through the warm-up, so its answers are 0.
        registers = registers.with_enable(has_history)
        is_out_of_range: Operand = 0
        is_warming_up: Operand = 0
        if max_lag:
            is_out_of_range = extract_bits(flags, Flag.OUT_OF_RANGE.bit_length() - 1, 1)
            is_warming_up = invert_flag(has_history)
            cycle, inputs = registers.align(flags)
            flag_range = FLAGS_FIELD.low, FLAGS_FIELD.high
            flags = registers.add_register(cycle, flag_range, lambda _, code: code, inputs)
        outputs = build_tracker(registers, model.tracker, quantiles, sample[-1], is_out_of_range)
    return [*outputs.limits, outputs.alarm, outputs.drift, is_warming_up, flags]
