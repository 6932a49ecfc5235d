"""The tracker in hardware. `model.monitor.tracker.Tracker` documents the arithmetic.

No loop has more than one carry chain between its registers.
"""

import operator
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from amaranth.hdl import Const, Mux, Value

from ...model.formats import compute_bit_width
from ...model.monitor.kernel import DRIFT_SAMPLE_COUNT, GAIN_FRACTION_BITS, SCALE_FRACTION_BITS
from ...model.monitor.tracker import LevelOffset, RunningMean, Tracker
from ..ir.arithmetic import add, assume_range, get_bounds, shift_left, shift_right, subtract
from ..ir.logic import compare_less, mux, reduce_or
from ..ir.multiply import multiply
from ..ir.saturation import (
    OVERFLOW_TEST_LUTS,
    SATURATION_LUT_LEVELS,
    build_magnitude,
    saturate_signed,
)
from ..ir.schedule import COUNTER_LUTS_PER_BIT, Node, Operand
from .registers import SampleRegisters

# A row of full adders before a carry chain needs no general routing between its bits.
_FULL_ADDER_LUT_LEVELS, _FULL_ADDER_LUTS = 0.5, 2


class TrackerOutputs(NamedTuple):
    """The limits in increasing order, and the two flags."""

    limits: list[Operand]
    alarm: Operand
    drift: Operand


def get_offset_name(index: int) -> str:
    """Return the name of the accumulator of level `index`."""
    return f"offset{index}"


def build_tracker(
    registers: SampleRegisters,
    tracker: Tracker,
    quantiles: Sequence[Operand],
    target: Node,
    is_out_of_range: Operand,
) -> TrackerOutputs:
    """Add the tracker for the model's `quantiles` and the same sample's `target`."""
    shift = tracker.correction_shift
    quantiles = [shift_left(each, tracker.quantile_shift) for each in quantiles]
    coarse = [shift_right(each, shift) for each in quantiles]
    first, second = tracker.centre_indices
    centre = coarse[first]
    if first != second:
        centre = shift_right(add(centre, coarse[second]), 1)
    error = subtract(shift_left(target, tracker.target_shift - shift), centre)
    location_sum, residual = _build_mean(registers, "location", tracker.location, error)

    width = subtract(coarse[-1], coarse[0])
    spread = shift_right(assume_range(width, 0, get_bounds(width)[1]), tracker.spread_shift)
    excess = subtract(build_magnitude(residual, tracker.max_deviation), spread)
    scale_sum, _ = _build_mean(registers, "scale", tracker.scale, excess)

    location = shift_right(location_sum, tracker.location.shift)
    fine_scale = shift_right(scale_sum, tracker.scale.shift - SCALE_FRACTION_BITS)
    corrected = []
    for quantile, offset in zip(quantiles, tracker.offsets, strict=True):
        product = multiply(fine_scale, abs(offset.gain))
        widening = shift_left(shift_right(product, SCALE_FRACTION_BITS + GAIN_FRACTION_BITS), shift)
        moved = add(quantile, shift_left(location, shift))
        corrected.append((add if offset.gain > 0 else subtract)(moved, widening))
    limits, is_outside = _build_limits(registers, tracker, corrected, target)

    min_location, max_location = tracker.location_limits
    is_beyond = reduce_or(
        [
            compare_less(location, min_location),
            compare_less(max_location, location),
            compare_less(tracker.max_scale, shift_right(scale_sum, tracker.scale.shift)),
            is_out_of_range,
        ]
    )
    return TrackerOutputs(
        _order_limits(limits),
        _build_run_detector(registers, is_outside, tracker.persistence),
        _build_run_detector(registers, is_beyond, DRIFT_SAMPLE_COUNT),
    )


def _build_mean(
    registers: SampleRegisters, name: str, mean: RunningMean, value: Operand
) -> tuple[Node, Node]:
    """Return the accumulator before this sample's update, and `value` minus that mean."""
    cycle, (value,) = registers.align(value)
    family, value_range = registers.schedule.family, mean.accumulator_range
    bits = compute_bit_width(*value_range)
    adder_luts = family.estimate_adder_luts(bits, subtracts=False)
    adder_delay_ns = family.estimate_adder_delay(bits)
    differences: list[Node] = []

    def build_update(current: Node) -> tuple[Node, Sequence[Node]]:
        difference = subtract(value, shift_right(current, mean.shift))
        assert isinstance(difference, Node)
        if not mean.clip:  # in one cycle, so it cannot wait for `difference`
            differences.append(difference)
            has_full_adders = mean.shift > 1
            return registers.add_logic(
                cycle,
                value_range,
                lambda total, addend: _apply_leak(total, mean.shift) + addend,
                [current, value],
                adder_luts + has_full_adders * _FULL_ADDER_LUTS * bits,
                adder_delay_ns + has_full_adders * _FULL_ADDER_LUT_LEVELS * family.lut_delay_ns,
            ), ()
        differences.append(registers.add_copy(cycle, difference))
        clipped = registers.add_logic(
            cycle,
            (-mean.clip, mean.clip - 1),
            lambda code: saturate_signed(code, mean.clip.bit_length()),
            differences,
            mean.clip.bit_length() + OVERFLOW_TEST_LUTS,
            SATURATION_LUT_LEVELS * family.lut_delay_ns,
        )
        inputs = [current, registers.add_copy(cycle, clipped)]
        return registers.add_adder(cycle, value_range, operator.add, inputs), ()

    initial = mean.initial << mean.shift
    accumulator = registers.add_accumulator(name, cycle, value_range, initial, build_update)
    return accumulator, differences[0]


def _apply_leak(total: Value, shift: int) -> Value:
    """Return ``total - (total >> shift)``. Halving needs only a carry input."""
    return total.shift_right(1) + total[0] if shift == 1 else total - total.shift_right(shift)


def _build_limits(
    registers: SampleRegisters, tracker: Tracker, corrected: Sequence[Operand], target: Node
) -> tuple[list[Node], Operand]:
    """Add each level's offset. Returns the limits, and whether `target` is beyond an outer one."""
    cycle, (aligned_target, *corrected) = registers.align(target, *corrected)
    assert isinstance(aligned_target, Node)
    held_target = registers.add_copy(cycle, aligned_target, reset_value=None)
    has_limits = registers.add_register(cycle, (0, 1), lambda _: Const(1), [])
    has_comparison = registers.add_copy(cycle, has_limits)
    family, limits = registers.schedule.family, list[Node]()

    @cache
    def compare_target(limit: Node, is_above: bool) -> Node:
        """Return whether the latest target is above, or else below, its `limit`."""

        def compare(target_code: Value, limit_code: Value) -> Value:
            left = target_code.shift_left(max(tracker.target_shift, 0))
            right = limit_code.shift_left(max(-tracker.target_shift, 0))
            return (right - left if is_above else left - right)[-1]

        bits = limit.bits + max(-tracker.target_shift, 0) + 1
        return registers.add_logic(
            cycle + 1,
            (0, 1),
            compare,
            [held_target, limit],
            family.estimate_adder_luts(bits, subtracts=True),
            family.estimate_adder_delay(bits),
        )

    for index, (base, offset) in enumerate(zip(corrected, tracker.offsets, strict=True)):

        def build_update(
            current: Node, base: Operand = base, offset: LevelOffset = offset
        ) -> tuple[Node, Sequence[Node]]:
            correction = shift_right(current, offset.fraction_bits)
            limit = add(base, shift_left(correction, tracker.correction_shift))
            assert isinstance(limit, Node)
            limits.append(registers.add_copy(cycle, limit))
            is_miss = registers.add_copy(cycle, compare_target(limits[-1], offset.is_upper))
            next_value, has_room = _build_offset_step(registers, offset, current, is_miss)
            return next_value, (has_room, has_comparison)

        registers.add_accumulator(
            get_offset_name(index), cycle, offset.accumulator_range, offset.initial, build_update
        )
    return limits, reduce_or([compare_target(limits[0], False), compare_target(limits[-1], True)])


def _build_offset_step(
    registers: SampleRegisters, offset: LevelOffset, current: Node, is_miss: Node
) -> tuple[Node, Node]:
    """Return the accumulator after one step, and whether its bound allows that step."""
    family, direction = registers.schedule.family, 1 if offset.is_upper else -1
    miss_step, hit_step = direction * offset.miss_step, -direction * offset.hit_step

    def check_bound(total: Value, miss: Value) -> Value:
        is_increase = miss if offset.is_upper else ~miss
        return (total[-1] == total[-2]) | (total[-1] == is_increase)

    next_value = registers.add_adder(
        current.cycle,
        offset.accumulator_range,
        lambda total, miss: total + Mux(miss, miss_step, hit_step),
        [current, is_miss],
    )
    has_room = registers.add_logic(
        current.cycle, (0, 1), check_bound, [current, is_miss], 1, family.lut_delay_ns
    )
    return next_value, has_room


def _order_limits(limits: Sequence[Node]) -> list[Operand]:
    """Raise each limit to the one before it, and lower it to the last."""

    def select_maximum(a: Operand, b: Operand) -> Operand:
        return mux(compare_less(a, b), b, a)

    highest = select_maximum(limits[0], limits[-1])
    running: Operand = limits[0]
    ordered = [running]
    for limit in limits[1:-1]:
        running = select_maximum(running, limit)
        ordered.append(mux(compare_less(running, highest), running, highest))
    return [*ordered, highest]


def _build_run_detector(registers: SampleRegisters, flag: Operand, length: int) -> Operand:
    """Return whether `flag` was 1 for the last `length` samples."""
    cycle, (flag,) = registers.align(flag)
    count = registers.add_register(
        cycle,
        (0, length),
        lambda current, is_set: Mux(is_set, current + (current != length), 0),
        [flag],
        luts=COUNTER_LUTS_PER_BIT * length.bit_length(),
    )
    return compare_less(length - 1, count)
