"""The adaptive equalizer in hardware. `fixed.AdaptiveEqualizer` documents the arithmetic."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress

import numpy as np

from ....hw.adaptive.update_queue import UpdateQueue
from ....hw.ir.arithmetic import add, build_adder_tree, shift_right, subtract
from ....hw.ir.datapath import Datapath
from ....hw.ir.logic import (
    compare_equal,
    compare_greater_equal,
    compare_outside,
    find_maximum,
    find_maximum_index,
    mux,
    reduce_or,
)
from ....hw.ir.multiply import multiply
from ....hw.ir.saturation import build_magnitude
from ....hw.ir.schedule import Node, Operand, Schedule
from ....hw.ir.tables import look_up_value
from ....hw.monitor.delay_line import build_warm_up
from ....hw.monitor.registers import TRANSFER_FIELD, Controls, SampleRegisters
from ....hw.plan import Plan
from ....hw.stages.flags import pack_flags
from ....model.parameters import Flag
from ....utils.arrays import Ints
from .fixed import AdaptiveEqualizer

_QUEUE_READ_CYCLE = 1  # the first in which the flag of a sample is registered


def build_equalizer_datapath(model: AdaptiveEqualizer, plan: Plan) -> Datapath:
    """Schedule `model`. After the query fields, it takes a bit that is 1 for a real sample."""
    query_fields = [*model.query_fields, TRANSFER_FIELD]
    build_graph = partial(_build_answer, model)
    return Datapath(build_graph, query_fields, model.answer_fields, plan, can_stall=True)


def _build_answer(
    model: AdaptiveEqualizer, schedule: Schedule, query: Sequence[Operand]
) -> list[Operand]:
    sample, label, has_label, learn, has_sample = query
    assert isinstance(has_sample, Node)
    registers = SampleRegisters(schedule, has_sample, Controls())
    z = shift_right(sample, model.sample_shift)
    assert isinstance(z, Node)

    with schedule.enter_stage("learn"):
        value_ranges = [(0, 1), (0, model.pattern_count - 1), (z.low, z.high)]
        queue = UpdateQueue(registers, model.queue_length, value_ranges, _QUEUE_READ_CYCLE)
        has_update = build_warm_up(registers, model.queue_length + model.warm_up_count)
        prototypes = _build_prototypes(model, registers.with_enable(has_update), *queue.outputs)
    with schedule.enter_stage("scores"):
        histories = [
            registers.add_history(_build_pattern_score(model, z, each), model.taps - 1, 0)
            for each in prototypes
        ]
    with schedule.enter_stage("paths"):
        scores = _build_symbol_scores(model, list(zip(*histories, strict=True)))
    with schedule.enter_stage("argmax"):
        decision = find_maximum_index(scores)
    with schedule.enter_stage("learn"):
        is_unknown_label = mux(has_label, compare_greater_equal(label, model.symbol_count), 0)
        symbol = mux(mux(is_unknown_label, 0, has_label), label, decision)
        digits = registers.add_history(symbol, model.channel_taps - 1, None)
        weighted = (multiply(digit, model.symbol_count**k) for k, digit in enumerate(digits))
        target = registers.add_history(z, model.decision_lag, None)[-1]
        queue.push([mux(is_unknown_label, 0, learn), build_adder_tree(weighted), target])
    with schedule.enter_stage("ratios"):
        ratios = [
            subtract(*(_select_maximum(compress(scores, each)) for each in (~has_bit, has_bit)))
            for has_bit in model.head.gray_codes.T
        ]
    with schedule.enter_stage("output"):
        low, high = model.sample_format.low, model.sample_format.high
        is_out_of_range = reduce_or([compare_outside(sample, low + 1, high - 1), is_unknown_label])
        return [decision, *ratios, pack_flags({Flag.OUT_OF_RANGE: is_out_of_range})]


def _build_prototypes(
    model: AdaptiveEqualizer,
    registers: SampleRegisters,
    is_valid: Operand,
    pattern: Operand,
    target: Operand,
) -> list[Operand]:
    """Return each pattern's prototype, before the update that leaves the queue in this sample."""
    patterns = range(model.pattern_count)
    matches = [mux(is_valid, compare_equal(pattern, index), 0) for index in patterns]
    cycle, (target, *matches) = registers.align(target, *matches)

    def build_update(is_match: Operand, current: Node) -> tuple[Node, Sequence[Node]]:
        error = subtract(target, shift_right(current, model.fraction_bits))
        assert isinstance(error, Node) and isinstance(is_match, Node)
        next_value = registers.add_adder(
            cycle,
            model.accumulator_range,
            lambda total, code: total + (code.shift_left(1) | 1),
            [current, registers.add_copy(cycle, error, reset_value=None)],
        )
        return next_value, [registers.add_copy(cycle, is_match)]

    accumulators = [
        registers.add_accumulator(
            f"prototype{index}",
            cycle,
            model.accumulator_range,
            int(model.initial_accumulators[index]),
            partial(build_update, matches[index]),
        )
        for index in patterns
    ]
    return [shift_right(each, model.fraction_bits) for each in accumulators]


def _build_pattern_score(model: AdaptiveEqualizer, z: Node, prototype: Operand) -> Operand:
    error = subtract(z, prototype)
    assert isinstance(error, Node)
    return look_up_value(model.score_table, build_magnitude(error, len(model.score_table) - 1))


def _build_symbol_scores(
    model: AdaptiveEqualizer, pattern_scores: Sequence[Sequence[Operand]]
) -> list[Operand]:
    """Return each symbol's highest sum of `pattern_scores`, which are by tap and pattern.

    Neighbouring patterns share all but one symbol, so only the best path to each overlap is kept.
    """
    older_overlaps, newer_overlaps = model.overlaps

    def extend_paths(taps: range, sources: Ints, destinations: Ints) -> list[Operand]:
        """Return the best sum over `taps` that each pattern of the following tap continues."""
        paths: list[Operand] = [0] * model.pattern_count
        for tap in taps:
            totals = map(add, paths, pattern_scores[tap], strict=True)
            best = _select_maximum_by_group(totals, destinations)
            paths = [best[overlap] for overlap in sources]
        return paths

    centre_tap = model.centre_tap
    older = extend_paths(range(model.taps - 1, centre_tap, -1), older_overlaps, newer_overlaps)
    newer = extend_paths(range(centre_tap), newer_overlaps, older_overlaps)
    totals = map(build_adder_tree, zip(older, newer, pattern_scores[centre_tap], strict=True))
    return _select_maximum_by_group(totals, model.decided_classes)


def _select_maximum_by_group(operands: Iterable[Operand], groups: Ints) -> list[Operand]:
    """Return the maximum of each group. `groups` has the group of each of `operands`."""
    operands = list(operands)
    return [_select_maximum(compress(operands, groups == group)) for group in np.unique(groups)]


def _select_maximum(operands: Iterable[Operand]) -> Operand:
    return find_maximum(list(operands))[0]
