"""From a query's codes to z: clamping, input curves, one-hot encoding, novelty and scaling."""

from collections.abc import Sequence

import numpy as np

from ...model.integer.gate import FixedGate, FixedInput, FixedNoveltyDetector
from ...model.parameters import Flag
from ..ir.arithmetic import add, shift_right
from ..ir.bits import BitOperand, concatenate_bits, invert_bit, reduce_or_bits
from ..ir.comparator_bank import compare_outside_in_luts, compare_thresholds
from ..ir.folding import find_maximum_over_loop
from ..ir.logic import clamp, compare_outside, invert_flag, reduce_or
from ..ir.parameter_store import open_parameters
from ..ir.pipeline import get_registered_cycle
from ..ir.schedule import Operand, Schedule
from .affine import build_all_outputs
from .flags import Flags
from .piecewise import build_piecewise_linear
from .table_layer import build_table_layer

# A comparator of two signals is about five times as large as one against a constant, so sharing
# pays only if it serves more boxes than that.
_MAX_UNSHARED_BOXES = 5


def build_inputs(
    schedule: Schedule, gate: FixedGate, codes: Sequence[Operand], sum_offsets: Sequence[int] = ()
) -> tuple[list[Operand], Flags]:
    """Return the scaled inputs z, and the flags that the input `codes` raise.

    The z of a gate with tables is increased by `sum_offsets`.
    """
    inputs = list(zip(gate.inputs, codes, strict=True))
    flags: Flags = dict.fromkeys(Flag, 0)
    with schedule.enter_stage("inputs"):
        # The other gates keep the latency that their stored cores have.
        check_range = compare_outside_in_luts if gate.tables else compare_outside
        flags[Flag.OUT_OF_RANGE] = reduce_or(
            check_range(code, encoding.low, encoding.high) for encoding, code in inputs
        )
        encoded = [value for encoding, code in inputs for value in _encode_input(encoding, code)]
    if gate.novelty:
        with schedule.enter_stage("novelty"):
            flags[Flag.NOVEL] = _build_novelty_flag(schedule, gate.novelty, encoded)
    if gate.tables:
        return build_table_layer(schedule, gate.tables, encoded, sum_offsets), flags
    if not gate.scale:
        return encoded, flags
    low, high = gate.scale.saturation_limits
    with schedule.enter_stage("scale"):
        mixed = build_all_outputs(schedule, gate.scale.transform, encoded)
        flags[Flag.SATURATED] = reduce_or(compare_outside(value, low, high) for value in mixed)
        return [clamp(value, low, high) for value in mixed], flags


def _encode_input(encoding: FixedInput, code: Operand) -> list[Operand]:
    """Return one operand for a numeric input, or one flag per category."""
    if encoding.category_count:
        categories = range(encoding.category_count)
        return [invert_flag(compare_outside(code, index, index)) for index in categories]
    value = shift_right(
        add(clamp(code, *encoding.saturation_limits), -encoding.centre), encoding.shift
    )
    return [build_piecewise_linear(encoding.curve, value) if encoding.curve else value]


def _build_novelty_flag(
    schedule: Schedule, detector: FixedNoveltyDetector, encoded: Sequence[Operand]
) -> Operand:
    """Return the flag that the projections of the `encoded` inputs lie in none of the boxes."""
    projections = build_all_outputs(schedule, detector.projections, encoded)
    box_count, root = len(detector.low), schedule.root
    if min(root.period, box_count) > _MAX_UNSHARED_BOXES:
        loop, lane_count = root.fold_items(box_count)
    else:
        loop, lane_count = root.create_inner_loop(1), box_count
    reader, corners = open_parameters(
        schedule, "gate.novelty", {"low": detector.low, "high": detector.high}
    )
    boxes = np.hstack(corners)
    if loop.iteration_count == 1 and not reader.is_loadable:
        return _compare_with_constant_boxes(detector, projections)
    is_inside = []
    for lane in range(lane_count):
        indices = np.arange(lane, lane_count * loop.iteration_count, lane_count)
        address = loop.get_index(get_registered_cycle(*projections))
        box = reader.read_row(boxes[indices.clip(max=box_count - 1)], address)
        lows, highs = box[: len(projections)], box[len(projections) :]
        is_outside = reduce_or(map(compare_outside, projections, lows, highs, strict=True))
        is_inside.append(invert_flag(is_outside))
    is_inside_any, _ = find_maximum_over_loop(loop, [reduce_or(is_inside)])
    return invert_flag(is_inside_any)


def _compare_with_constant_boxes(
    detector: FixedNoveltyDetector, projections: Sequence[Operand]
) -> Operand:
    """Return the novelty flag, from one bank of comparators for each of `projections`."""
    box_count = len(detector.low)
    violations: list[list[BitOperand]] = [[] for _ in range(box_count)]  # by box
    for projection, lows, highs in zip(projections, detector.low.T, detector.high.T, strict=True):
        bits = compare_thresholds(projection, [*lows.tolist(), *(highs + 1).tolist()])
        for box, box_violations in enumerate(violations):
            box_violations += invert_bit(bits[box]), bits[box_count + box]
    is_inside = [invert_bit(reduce_or_bits(bits)) for bits in violations]
    return concatenate_bits([invert_bit(reduce_or_bits(is_inside))])
