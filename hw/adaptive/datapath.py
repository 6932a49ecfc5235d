"""The complete graph of an adaptive classifier."""

from collections.abc import Sequence

from ...model.adaptive.fixed import AdaptiveClassifier
from ...model.parameters import Flag
from ..ir.arithmetic import add, assume_range, extract_bits, get_bounds, shift_left, subtract
from ..ir.datapath import Datapath
from ..ir.folding import TimeMultiplexedVector, find_maximum_over_loop
from ..ir.logic import clamp, compare_equal, compare_greater_equal, invert_flag, mux, reduce_or
from ..ir.multiply import multiply
from ..ir.pipeline import get_registered_cycle
from ..ir.schedule import Node, Operand, Schedule, divide_rounding_up
from ..ir.tables import look_up_row, look_up_value
from ..monitor.delay_line import build_warm_up
from ..monitor.registers import TRANSFER_FIELD, Controls, SampleRegisters, check_stateful_plan
from ..plan import Plan
from ..stages.banked_gate import build_gate_output
from ..stages.head import build_head
from ..stages.inputs import build_inputs
from ..stages.model import fill_missing_inputs
from .folding import Folding, fold_prototypes
from .prototypes import Update, build_bank_scores
from .update_queue import READ_LATENCY_CYCLES, UpdateQueue


def build_adaptive_datapath(model: AdaptiveClassifier, plan: Plan) -> Datapath:
    """Schedule `model`. After the query fields, it takes a bit that is 1 for a real query.

    Raises:
        InfeasibleScheduleError: An update takes longer than the queue allows.
        InputError: `plan` has several lanes, or is reloadable.
    """
    check_stateful_plan(plan, "an adaptive classifier")
    return Datapath(
        lambda schedule, query: _build_answer(schedule, model, query),
        [*model.query_fields, TRANSFER_FIELD],
        model.answer_fields,
        plan,
    )


def _build_answer(
    schedule: Schedule, model: AdaptiveClassifier, query: Sequence[Operand]
) -> list[Operand]:
    *_, label, has_label, learn, has_query = query
    assert isinstance(has_query, Node)
    registers, gate = SampleRegisters(schedule, has_query, Controls()), model.gate
    z, flags = build_inputs(schedule, gate, fill_missing_inputs(schedule, model, query))
    folding = fold_prototypes(schedule.root, model.neuron_count, model.keep, len(z))

    with schedule.enter_stage("learn"):
        value_ranges = [(0, 1), (0, model.neuron_count - 1), *[model.prototype_range] * len(z)]
        read_cycle = max(1, get_registered_cycle(*z) - READ_LATENCY_CYCLES - 1)
        queue = UpdateQueue(registers, model.queue_length, value_ranges, read_cycle)
        is_queue_full = build_warm_up(registers, model.queue_length)
        is_valid, neuron, *target = queue.outputs
        update = Update(registers.with_enable(is_queue_full), is_valid, neuron, target)
    with schedule.enter_stage("scores", has_high_fanout=schedule.plan.interval == 1):
        bank_lanes = build_bank_scores(model, folding, z, update)
        scores, members = (
            TimeMultiplexedVector.from_loop(folding.bank_loop, lanes)
            for lanes in zip(*bank_lanes, strict=True)
        )
    with schedule.enter_stage("learn"):
        is_unknown_label = mux(has_label, compare_greater_equal(label, len(model.labels)), 0)
        flags[Flag.OUT_OF_RANGE] = reduce_or([flags[Flag.OUT_OF_RANGE], is_unknown_label])
        winner = _find_winner(model, folding, bank_lanes, label, has_label)
        address = add(shift_left(winner, 1), has_label)
        offsets = look_up_row(model.offsets.reshape(-1, len(z)), address)
        new_target = [
            clamp(subtract(value, offset), *model.prototype_range)
            for value, offset in zip(z, offsets, strict=True)
        ]
        queue.push([mux(is_unknown_label, 0, learn), winner, *new_target])

    neurons = folding.neurons.transpose(0, 2, 3, 1)
    neurons = neurons.reshape(*neurons.shape[:2], -1)
    gate_output = build_gate_output(schedule, gate, z, flags, neurons, scores, members)
    return build_head(model.head, schedule, gate_output, [])


def _find_winner(
    model: AdaptiveClassifier,
    folding: Folding,
    bank_lanes: Sequence[tuple[Operand, Operand]],
    label: Operand,
    has_label: Operand,
) -> Operand:
    """Return the first neuron of highest score; with `has_label`, among those of `label`."""
    last_member = divide_rounding_up(model.neuron_count, model.keep) - 1
    member_bits = last_member.bit_length()
    # The low bits of a key carry the neuron's index in its bank, and break ties.
    keys = [
        add(
            shift_left(score, member_bits),
            subtract(last_member, assume_range(member, 0, last_member)),
        )
        for score, member in bank_lanes
    ]
    losing_key = min(get_bounds(key)[0] for key in keys) - 1
    iteration = folding.bank_loop.get_index(get_registered_cycle(*keys) - 3)
    masked_keys = []
    for key, banks in zip(keys, folding.neurons[:, 0, :, 0], strict=True):
        bank_class = look_up_value(model.head.bank_classes[banks], iteration)
        is_eligible = reduce_or([invert_flag(has_label), compare_equal(bank_class, label)])
        masked_keys.append(mux(is_eligible, key, losing_key))
    best_key, bank = find_maximum_over_loop(folding.bank_loop, masked_keys)
    member = subtract(last_member, extract_bits(best_key, 0, member_bits)) if member_bits else 0
    winner = add(multiply(assume_range(member, 0, last_member), model.keep), bank)
    return assume_range(winner, 0, model.neuron_count - 1)
