"""The quantile of a mixture: a binary search of the output grid, from the top bit down.

The result is the largest grid code at which the CDF is below the level. The plan selects
one of three architectures, which give the same bits:

- unrolled: one pipeline stage per `plan.radix` bits, with all components in parallel;
- iterative: each unit decides `plan.steps` bits of one query, one after the other;
- interleaved: the same, but a unit works on other queries while a step is in its pipeline.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

from ...model.integer.quantile_head import FixedQuantileHead
from ..ir.arithmetic import (
    add,
    assume_range,
    get_bounds,
    get_family,
    shift_left,
    shift_right,
    subtract,
)
from ..ir.complement import invert_signed_if
from ..ir.logic import invert_bits_if, mux
from ..ir.loops import (
    StateVariable,
    build_interleaved_loop,
    build_loop,
    create_interleaved_loop,
    sample_iteration,
)
from ..ir.multiply import multiply
from ..ir.pipeline import add_operation, get_registered_cycle
from ..ir.schedule import Loop, Node, Operand, Schedule
from .gate import GateOutput
from .level_comparators import LevelComparator, ParallelComparison, create_level_comparator
from .mixture import Mixture, build_arguments, read_arguments


def build_bisection_quantiles(
    schedule: Schedule,
    head: FixedQuantileHead,
    gate_output: GateOutput,
    mixture: Mixture,
    levels: Sequence[Operand],
) -> list[Operand]:
    """Return the grid code of the quantile at each of `levels`, in stages `level` and `bisect`."""
    plan, comparator = schedule.plan, create_level_comparator(head)
    with schedule.enter_stage("level"):
        levels = [comparator.convert_level(schedule, level) for level in levels]
    with schedule.enter_stage("bisect"):
        mixture = replace(mixture, weights=comparator.convert_weights(gate_output))
        if plan.steps_per_unit > 1 or mixture.weights.iteration_count > 1:
            build_search = _build_interleaved if plan.interleaved else _build_iterative
            return [build_search(schedule, head, comparator, mixture, level) for level in levels]
        inverse_scales = mixture.inverse_scales.operands
        grid_midpoint = 1 << head.grid.bits - 1 + head.fraction_bits
        arguments = build_arguments(grid_midpoint, mixture.locations.operands, inverse_scales)
        codes = []
        for level in levels:
            is_mirrored = comparator.get_mirror_flag(level)
            code = _build_unrolled(
                head,
                comparator.prepare_comparison(mixture, level),
                [invert_signed_if(argument, is_mirrored) for argument in arguments],
                inverse_scales,
                plan.bits_per_step,
            )
            if is_mirrored != 0:
                code = invert_bits_if(code, is_mirrored, head.grid.bits)
            codes.append(code)
        return codes


def _build_step(
    head: FixedQuantileHead,
    code: Operand,
    bit_mask: Operand,
    compare_position: Callable[[Operand], Operand],
) -> list[Operand]:
    """Decide the bit of `code` in the one-hot `bit_mask`; return the new code and the next mask.

    ``compare_position(position)`` is the flag that the quantile is at or above that position.
    """
    if isinstance(bit_mask, Node):  # no carry can occur, which `add` cannot tell from the ranges
        candidate = add_operation(
            operator.or_,
            (code, bit_mask),
            0,
            head.grid.high,
            luts=bit_mask.bits,
            delay_ns=get_family(bit_mask).lut_delay_ns,
        )
    else:
        candidate = add(code, bit_mask)
    is_within_limit = compare_position(shift_left(candidate, head.fraction_bits))
    return [mux(is_within_limit, candidate, code), shift_right(bit_mask, 1)]


def _build_iterative(
    schedule: Schedule,
    head: FixedQuantileHead,
    comparator: LevelComparator,
    mixture: Mixture,
    level: Operand,
) -> Operand:
    """Build a chain of units, each of which works on one query at a time."""
    step_count = schedule.plan.steps_per_unit
    code: Operand = 0
    for remaining_bits in range(head.grid.bits, 0, -step_count):
        loop = schedule.root.create_inner_loop(min(remaining_bits, step_count))
        code = _build_iterative_unit(loop, head, comparator, mixture, level, code, remaining_bits)
    return code


def _build_iterative_unit(
    loop: Loop,
    head: FixedQuantileHead,
    comparator: LevelComparator,
    mixture: Mixture,
    level: Operand,
    code: Operand,
    remaining_bits: int,
) -> Operand:
    """Decide the highest of the `remaining_bits` of `code`, one per iteration of `loop`."""
    code_cycle = get_registered_cycle(code)
    if loop.iteration_count > 1:
        code_cycle += 1  # to load the loop's state
    start_cycle = max(mixture.first_position_cycle, get_registered_cycle(level), code_cycle)

    def compare_position(position: Operand) -> Operand:
        component_loop = loop.create_inner_loop(mixture.weights.iteration_count, back_to_back=True)
        arguments = read_arguments(mixture, position, component_loop, start_cycle)
        weights = mixture.weights.read_lanes(component_loop, get_registered_cycle(*arguments) - 1)
        return comparator.build_comparison(component_loop, weights, arguments, level)

    first_mask = 1 << remaining_bits - 1
    code, _ = build_loop(
        loop,
        initial_values=[code, first_mask],
        bounds=[(0, head.grid.high), (0, first_mask)],
        body=partial(_build_step, head, compare_position=compare_position),
        start_cycle=start_cycle,
    )
    return assume_range(code, 0, head.grid.high)


def _build_interleaved(
    schedule: Schedule,
    head: FixedQuantileHead,
    comparator: LevelComparator,
    mixture: Mixture,
    level: Operand,
) -> Operand:
    """Build units in which the level and the components travel with each query's code."""
    step_count = min(schedule.plan.steps_per_unit, head.grid.bits)
    iteration_count, lane_count = mixture.weights.iteration_count, mixture.weights.lane_count
    slots = create_interleaved_loop(schedule.root, iteration_count, step_count)
    component_loop = slots.create_inner_loop(iteration_count, back_to_back=True)
    ready_cycle = mixture.ready_cycle
    components = [
        operand
        for vector in mixture.vectors
        for operand in vector.read_lanes(component_loop, ready_cycle)
    ]
    owner = component_loop if iteration_count > 1 else slots
    query_variables = [
        StateVariable(slots, *get_bounds(level)),
        *(StateVariable(owner, *get_bounds(operand)) for operand in components),
    ]

    def build_pass(
        code: Operand, bit_mask: Operand, level: Operand, *components: Operand
    ) -> list[Operand]:
        weights, locations, inverse_scales = batched(components, lane_count, strict=True)

        def compare_position(position: Operand) -> Operand:
            arguments = build_arguments(position, locations, inverse_scales)
            return comparator.build_comparison(component_loop, weights, arguments, level)

        return [*_build_step(head, code, bit_mask, compare_position), level, *components]

    code: Operand = 0
    for remaining_bits in range(head.grid.bits, 0, -step_count):
        first_mask = 1 << remaining_bits - 1
        variables = [
            StateVariable(slots, 0, head.grid.high),
            StateVariable(slots, 0, first_mask),
            *query_variables,
        ]
        code, _, level, *components = build_interleaved_loop(
            slots,
            variables,
            initial_values=[code, first_mask, level, *components],
            body=build_pass,
            pass_count=min(remaining_bits, step_count),
        )
    return assume_range(sample_iteration(slots, code, 0), 0, head.grid.high)


def _build_unrolled(
    head: FixedQuantileHead,
    compare_arguments: ParallelComparison,
    first_arguments: Sequence[Operand],
    inverse_scales: Sequence[Operand],
    radix: int,
) -> Operand:
    """Build one stage per `radix` bits, which tests ``2**radix - 1`` candidates in parallel.

    Only the first sigmoid arguments need a multiplier. All others differ from them by constant
    multiples of the inverse scales.
    """
    remaining_bits = head.grid.bits
    # Each component's sigmoid argument at the midpoint of the codes that are still possible.
    arguments = list(first_arguments)
    code: Operand = 0
    while remaining_bits:
        stage_bits = _count_stage_bits(remaining_bits, radix)
        remaining_bits -= stage_bits
        digit_count = 1 << stage_bits
        spacing = (
            1 << remaining_bits + head.fraction_bits
        )  # between the positions of the candidates
        is_within_limit = []
        for digit in range(1, digit_count):
            distance = (digit - digit_count // 2) * spacing
            candidate_arguments = [
                _offset_argument(argument, inverse_scale, distance)
                for argument, inverse_scale in zip(arguments, inverse_scales, strict=True)
            ]
            is_within_limit.append(compare_arguments(candidate_arguments))
        code = add(
            shift_left(code, stage_bits),
            _select_by_thermometer(is_within_limit, list(range(digit_count))),
        )
        if remaining_bits:
            # For each digit, the distance to the midpoint of the codes that it leaves.
            distances = [
                (2 * digit + 1 - digit_count) * spacing // 2 for digit in range(digit_count)
            ]
            for index, inverse_scale in enumerate(inverse_scales):
                offsets = [multiply(inverse_scale, distance) for distance in distances]
                offset = _select_by_thermometer(is_within_limit, offsets)
                arguments[index] = add(arguments[index], offset)
    return code


def _count_stage_bits(remaining_bits: int, radix: int) -> int:
    """Return how many bits the next stage decides.

    The first stage takes what `radix` does not divide. A single such bit joins a full stage,
    because the extra candidates cost less than the latency of another stage.
    """
    leftover_bits = remaining_bits % radix
    if leftover_bits > 1:
        return leftover_bits
    return min(remaining_bits, radix + leftover_bits)


def _offset_argument(argument: Operand, inverse_scale: Operand, distance: int) -> Operand:
    """Return ``argument + inverse_scale · distance``. Opposite distances share one product."""
    offset = multiply(inverse_scale, abs(distance))
    return subtract(argument, offset) if distance < 0 else add(argument, offset)


def _select_by_thermometer(flags: Sequence[Operand], options: Sequence[Operand]) -> Operand:
    """Return ``options[n]``, where the first n `flags` are 1 and the others are 0."""
    if not flags:
        return options[0]
    middle = len(flags) // 2
    upper = _select_by_thermometer(flags[middle + 1 :], options[middle + 1 :])
    lower = _select_by_thermometer(flags[:middle], options[: middle + 1])
    return mux(flags[middle], upper, lower)
