"""The class head: the most probable class, the probabilities and the log-likelihood ratios."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import numpy as np

from ...model.integer.class_head import FixedClassHead
from ..ir.arithmetic import (
    add,
    assume_range,
    build_adder_tree,
    extract_bits,
    get_bounds,
    shift_left,
    shift_right,
    subtract,
)
from ..ir.divide import divide
from ..ir.folding import TimeMultiplexedVector, sum_over_loop
from ..ir.logic import (
    clamp,
    compare_greater_equal,
    compare_outside,
    find_maximum_index,
    mux,
    select_by_index,
)
from ..ir.loops import sample_iteration
from ..ir.multiply import multiply
from ..ir.pipeline import get_registered_cycle
from ..ir.schedule import Operand, Schedule
from ..ir.tables import look_up_row, look_up_value
from .flags import pack_flags
from .gate import GateOutput
from .head import build_head


@build_head.register
def build_class_head(
    head: FixedClassHead, schedule: Schedule, gate_output: GateOutput, arguments: Sequence[Operand]
) -> list[Operand]:
    """Return the class index, each class's probability, each label bit's ratio, and the flags.

    A class-only head returns the class index and the flags. No head has `arguments`.
    """
    if head.is_class_only:
        with schedule.enter_stage("argmax"):
            class_sums = _sum_by_class(head, gate_output.weights, gate_output.max_weight)
            class_index = _build_class_index(head, gate_output, class_sums)
        with schedule.enter_stage("output"):
            return [class_index, pack_flags(gate_output.flags)]
    max_weight, bank_count = gate_output.max_weight, len(head.bank_classes)
    with schedule.enter_stage("sum"):
        class_sums = _sum_by_class(head, gate_output.weights, max_weight)
        weight_sum = assume_range(build_adder_tree(class_sums), max_weight, bank_count * max_weight)
    with schedule.enter_stage("divide"):
        if head.reciprocals:
            class_index = _build_class_index(head, gate_output, class_sums)
            probabilities = _normalize_by_table(schedule, head, class_sums, weight_sum, class_index)
        else:
            build_probability = partial(_build_probability, head, weight_sum)
            probabilities = _map_time_multiplexed(schedule, build_probability, class_sums)
    with schedule.enter_stage("ratios"):
        ratios = _build_log_ratios(schedule, head, class_sums)
    with schedule.enter_stage("output"):
        if not head.reciprocals:
            class_index = find_maximum_index(probabilities)
        return [class_index, *probabilities, *ratios, pack_flags(gate_output.flags)]


def _build_class_index(
    head: FixedClassHead, gate_output: GateOutput, class_sums: Sequence[Operand]
) -> Operand:
    """Return the most probable class, without normalizing the weights."""
    if head.has_one_bank_per_class:
        best_bank = assume_range(gate_output.best_bank, 0, len(head.bank_classes) - 1)
        if np.array_equal(head.bank_classes, np.arange(len(head.bank_classes))):
            return best_bank
        return look_up_value(head.bank_classes, best_bank)
    return find_maximum_index(class_sums)


def _sum_by_class(
    head: FixedClassHead, weights: TimeMultiplexedVector, max_weight: int
) -> list[Operand]:
    """Return the sum of the weights of each class's banks."""
    class_masks = head.bank_membership.T  # (classes, banks)
    if weights.loop is None:
        return [build_adder_tree(compress(weights.operands, mask)) for mask in class_masks]
    padding = weights.iteration_count * weights.lane_count - len(head.bank_classes)
    iteration = weights.loop.get_index(get_registered_cycle(*weights.operands) - 2)
    sums = []
    for mask in np.pad(class_masks, ((0, 0), (0, padding))).astype(np.int64):
        lane_flags = look_up_row(mask.reshape(-1, weights.lane_count), iteration)
        terms = [
            mux(is_in_class, weight, 0)
            for is_in_class, weight in zip(lane_flags, weights.operands, strict=True)
        ]
        max_sum = int(mask.sum()) * max_weight
        sums.append(assume_range(sum_over_loop(weights.loop, terms), 0, max_sum))
    return sums


def _map_time_multiplexed(
    schedule: Schedule, build_unit: Callable[[Operand], Operand], operands: Sequence[Operand]
) -> list[Operand]:
    """Apply `build_unit` to each operand, on as few copies of the unit as the interval allows."""
    loop, lane_count = schedule.root.fold_items(len(operands))
    iteration = loop.get_index(get_registered_cycle(*operands))
    lanes = [
        build_unit(select_by_index(iteration, operands[lane::lane_count]))
        for lane in range(lane_count)
    ]
    return [
        sample_iteration(loop, lanes[index % lane_count], index // lane_count)
        for index in range(len(operands))
    ]


def _build_probability(head: FixedClassHead, weight_sum: Operand, class_sum: Operand) -> Operand:
    bits = head.probability.bits
    quotient = divide(shift_left(class_sum, bits), weight_sum, bits + 1)
    return clamp(quotient, 0, head.probability.high)


def _normalize_by_table(
    schedule: Schedule,
    head: FixedClassHead,
    class_sums: Sequence[Operand],
    weight_sum: Operand,
    class_index: Operand,
) -> list[Operand]:
    """Return the probabilities as `ReciprocalTable` defines them."""
    table, max_code = head.reciprocals, head.probability.high
    assert table is not None
    reciprocal = look_up_value(table.entries, shift_right(weight_sum, table.address_shift))

    def scale_sum(class_sum: Operand) -> Operand:
        product = shift_right(multiply(class_sum, reciprocal), table.product_shift)
        return assume_range(product, 0, max_code)

    codes = _map_time_multiplexed(schedule, scale_sum, class_sums)
    total = assume_range(build_adder_tree(codes), 0, max_code)
    remainder = subtract(max_code, total)
    return [
        assume_range(add(code, mux(compare_outside(class_index, j, j), 0, remainder)), 0, max_code)
        for j, code in enumerate(codes)
    ]


def _build_log_ratios(
    schedule: Schedule, head: FixedClassHead, class_sums: Sequence[Operand]
) -> list[Operand]:
    """Return, for each label bit, log(weight of the classes with 0) − log(weight with 1)."""
    sums = [
        build_adder_tree(compress(class_sums, class_bits == value))
        for class_bits in head.gray_codes.T
        for value in (0, 1)
    ]
    logarithms = _map_time_multiplexed(schedule, partial(_build_logarithm, head), sums)
    return list(map(subtract, logarithms[0::2], logarithms[1::2], strict=True))


def _build_logarithm(head: FixedClassHead, weight: Operand) -> Operand:
    """Return log2(4 · weight + 1) in fixed point: the exponent, plus a table of the mantissa.

    The value is normalized by shifts that halve in length, each of which gives one exponent bit.
    """
    value = add(shift_left(weight, 2), 1)
    mantissa_bits = len(head.log_table).bit_length() - 1
    max_exponent = get_bounds(value)[1].bit_length() - 1
    value = shift_left(value, mantissa_bits)
    exponent: Operand = 0
    for exponent_bit in reversed(range(max_exponent.bit_length())):
        shift = 1 << exponent_bit
        limit = 1 << mantissa_bits + shift
        needs_shift = compare_greater_equal(value, limit)
        value = assume_range(mux(needs_shift, shift_right(value, shift), value), 0, limit - 1)
        exponent = add(shift_left(exponent, 1), needs_shift)
    integer_part = shift_left(exponent, head.fraction_bits)
    return add(integer_part, look_up_value(head.log_table, extract_bits(value, 0, mantissa_bits)))
