"""Affine maps: sums of products, on as few multipliers as the interval allows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...model.integer.maps import Affine
from ...utils.arrays import Ints
from ..ir.arithmetic import add, assume_range, build_adder_tree, get_bounds, shift_left, shift_right
from ..ir.folding import sum_over_loop
from ..ir.logic import select_by_index
from ..ir.loops import sample_iteration
from ..ir.multiply import multiply
from ..ir.parameter_store import ParameterReader, open_parameters
from ..ir.pipeline import delay_to_cycle, get_registered_cycle
from ..ir.schedule import Loop, Operand, Schedule, divide_rounding_up

# Typical areas, which decide whether multipliers are shared.
_CONSTANT_MULTIPLIER_LUTS = 30
_SHARED_MULTIPLIER_LUTS = 200
_SHARING_OVERHEAD_LUTS = 100  # counters and multiplexers

# Synthesis merges a table of at most this many rows into the adders that follow it, unless a
# register separates them.
_MAX_MERGED_TABLE_ROWS = 32


def is_sharing_cheaper(affine: Affine, loop: Loop, key_prefix: str | None = None) -> bool:
    """Return whether multipliers shared over `loop`'s period beat one constant one per weight.

    `key_prefix` names a map that is loadable in a reloadable core; see `open_parameters`.
    """
    reader, (weights,) = open_parameters(loop.schedule, key_prefix, {"weights": affine.weights})
    if reader.is_loadable:
        return loop.period > 1
    if np.bitwise_count(weights).sum(axis=1).max() <= 1:  # each output is one shifted input
        return False
    product_count = len(weights) * int(np.count_nonzero(weights.any(axis=0)))
    multiplier_count = divide_rounding_up(product_count, loop.period)
    shared_luts = _SHARED_MULTIPLIER_LUTS * multiplier_count + _SHARING_OVERHEAD_LUTS
    return shared_luts < _CONSTANT_MULTIPLIER_LUTS * int(np.count_nonzero(weights))


def build_all_outputs(
    schedule: Schedule, affine: Affine, inputs: Sequence[Operand]
) -> list[Operand]:
    """Return every output of an `affine` map whose weights are constants."""
    root, output_count = schedule.root, len(affine.bias)
    if is_sharing_cheaper(affine, root):
        loop, lane_count = root.fold_items(output_count)
    else:
        loop, lane_count = root.create_inner_loop(1), output_count
    outputs = np.arange(lane_count * loop.iteration_count).reshape(-1, lane_count).T
    addresses = [loop.get_index(get_registered_cycle(*inputs))] * lane_count
    lanes = build_selected_outputs(
        affine, inputs, outputs.clip(max=output_count - 1), addresses, loop
    )
    return [
        sample_iteration(loop, lanes[output % lane_count], output // lane_count)
        for output in range(output_count)
    ]


def build_selected_outputs(
    affine: Affine,
    inputs: Sequence[Operand],
    outputs: Ints,
    addresses: Sequence[Operand],
    loop: Loop,
    key_prefix: str | None = None,
) -> list[Operand]:
    """Return, for each lane, the output ``outputs[lane, addresses[lane]]`` of `affine`.

    Args:
        affine: The map.
        inputs: One operand per input of the map.
        outputs: Output indices, shape (lanes, addresses).
        addresses: One operand per lane.
        loop: The loop in which the addresses change. Multipliers are shared over its period.
        key_prefix: Names a map that is loadable in a reloadable core; see `open_parameters`.
    """
    has_fixed_outputs = all(isinstance(address, int) for address in addresses)
    is_parallel = loop.period == 1 or (
        has_fixed_outputs and not is_sharing_cheaper(affine, loop, key_prefix)
    )
    reader, (weights, bias) = open_parameters(
        loop.schedule, key_prefix, {"weights": affine.weights, "bias": affine.bias}
    )
    opened = replace(affine, weights=weights, bias=bias)
    used_inputs = np.flatnonzero(weights[outputs].any(axis=(0, 1)))
    if is_parallel or len(used_inputs) < 2:
        sums = [
            _build_parallel(reader, opened, inputs, rows, address)
            for rows, address in zip(outputs, addresses, strict=True)
        ]
    else:
        sums = _build_time_multiplexed(
            reader, opened, inputs, used_inputs, outputs, addresses, loop
        )
    if reader.is_loadable:
        return [shift_right(total, affine.shift) for total in sums]
    lows, highs = _compute_output_bounds(affine, inputs)
    return [
        assume_range(
            shift_right(total, affine.shift), int(lows[rows].min()), int(highs[rows].max())
        )
        for total, rows in zip(sums, outputs, strict=True)
    ]


def _compute_output_bounds(affine: Affine, inputs: Sequence[Operand]) -> tuple[Ints, Ints]:
    """Return the minimum and the maximum of each output."""
    input_bounds = np.array([get_bounds(operand) for operand in inputs]).T
    products = (
        affine.weights * input_bounds[:, None, :]
    ) >> affine.product_shifts  # (2, outputs, inputs)
    lows = affine.bias + products.min(axis=0).sum(axis=1)
    highs = affine.bias + products.max(axis=0).sum(axis=1)
    return lows >> affine.shift, highs >> affine.shift


def _build_products(
    inputs: Sequence[Operand], weights: Sequence[Operand], shifts: Sequence[int]
) -> list[Operand]:
    return [
        shift_right(multiply(operand, weight), shift)
        for operand, weight, shift in zip(inputs, weights, shifts, strict=True)
    ]


def _build_parallel(
    reader: ParameterReader, affine: Affine, inputs: Sequence[Operand], rows: Ints, address: Operand
) -> Operand:
    """Return the unshifted output ``rows[address]``, with one multiplier per input."""
    table = np.column_stack([affine.weights[rows], affine.bias[rows]])
    *weights, bias = reader.read_row(table, address)
    if not reader.is_loadable and len(rows) <= _MAX_MERGED_TABLE_ROWS:
        weights = [
            weight
            if isinstance(weight, int)
            else delay_to_cycle(weight, get_registered_cycle(weight))
            for weight in weights
        ]
    return build_adder_tree(
        [bias, *_build_products(inputs, weights, affine.product_shifts.tolist())]
    )


def _build_time_multiplexed(
    reader: ParameterReader,
    affine: Affine,
    inputs: Sequence[Operand],
    used_inputs: Ints,
    outputs: Ints,
    addresses: Sequence[Operand],
    outer: Loop,
) -> list[Operand]:
    """Return each lane's unshifted output, from multipliers that each take one input per cycle."""
    multiplier_count = divide_rounding_up(len(used_inputs), outer.period)
    iteration_count = divide_rounding_up(len(used_inputs), multiplier_count)
    loop = outer.create_inner_loop(iteration_count, back_to_back=True)

    # A multiplier has one product shift, its inputs' largest, so it gets inputs with similar
    # shifts. An input with a smaller shift is shifted left by the difference.
    by_shift = used_inputs[np.argsort(affine.product_shifts[used_inputs], kind="stable")]
    input_indices = np.resize(by_shift, (multiplier_count, iteration_count))
    is_used = np.arange(input_indices.size).reshape(input_indices.shape) < len(used_inputs)
    shifts = affine.product_shifts[input_indices].max(axis=1).tolist()
    address_cycle = max(get_registered_cycle(*addresses), get_registered_cycle(*inputs) - 2)
    multiplexed_inputs = [
        select_by_index(
            loop.get_index(address_cycle + 2),
            [
                shift_left(inputs[index], shift - int(affine.product_shifts[index]))
                for index in indices
            ],
        )
        for indices, shift in zip(input_indices, shifts, strict=True)
    ]

    sums = []
    for rows, address in zip(outputs, addresses, strict=True):
        # One table row per output and iteration, with one column per multiplier.
        padded_weights = np.where(is_used, affine.weights[rows][:, input_indices], 0)
        table = padded_weights.transpose(0, 2, 1).reshape(-1, multiplier_count)
        table_address = add(multiply(address, iteration_count), loop.get_index(address_cycle))
        weights = reader.read_row(table, table_address)
        total = sum_over_loop(loop, _build_products(multiplexed_inputs, weights, shifts))
        sums.append(add(total, reader.read_value(affine.bias[rows], address)))
    return sums
