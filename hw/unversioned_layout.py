"""The weight layout of a reloadable core whose plan.json has no version.

No file of such a directory says which weight is in which memory. The layout depended only on the
model's shapes and the plan's loop counts, so this module derives it by the rule of that release.
The rule is frozen: it must not follow changes to hw/stages. Callers check the result against
weights.bin, whose first word is a CRC of the layout.
"""

import math
from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np

from ..model.fixed import FixedModel
from ..model.fixed_base import FixedPointModel
from ..model.formats import compute_bit_width
from ..model.integer.gate import FixedGate
from ..model.integer.maps import Affine
from ..model.quantization.loadable import LoadableParameters
from ..utils.arrays import Ints
from .ir.memory_layout import MemoryLayout
from .plan import Plan
from .weight_image import ImageLayout

type _WeightIndices = Mapping[str, Ints]  # by the storage path of each loadable array

_MAX_PARALLEL_BOXES = 5  # more novelty boxes shared comparators, if the interval was above this too


def derive_image_layout(model: FixedPointModel, plan: Plan) -> ImageLayout:
    """Return the layout that the unversioned release gave to `model` under `plan`."""
    weights = LoadableParameters.from_model(model)
    memories = []
    for indices in _list_memories(model, plan, weights.indices):
        lows, highs = weights.low[indices].min(axis=0), weights.high[indices].max(axis=0)
        is_variable = lows < highs  # a constant column is not stored
        if is_variable.any():
            column_bits = tuple(
                map(compute_bit_width, lows[is_variable], highs[is_variable], strict=True)
            )
            memories.append(MemoryLayout(indices[:, is_variable], column_bits))
    return ImageLayout(model, tuple(sorted(memories, key=lambda memory: -memory.depth)))


def _list_memories(model: FixedPointModel, plan: Plan, indices: _WeightIndices) -> Iterator[Ints]:
    """Yield the weight indices of each memory, shape (rows, columns), in order of creation."""
    gate = cast(FixedGate, model.gate)  # the only gate of that release
    neurons = _assign_neurons(gate, plan)
    if gate.novelty:
        yield from _list_novelty_memories(plan.interval, indices)
    if gate.tree:
        yield from _list_tree_memories(gate, neurons, indices)
    elif gate.neuron_count > 1:  # the score of a single neuron has no effect
        yield from _list_score_memories(gate, plan.interval, neurons, indices)
    if isinstance(model, FixedModel):  # the only head that had loadable weights
        yield from _list_head_memories(model, plan.interval, neurons, indices)


def _assign_neurons(gate: FixedGate, plan: Plan) -> Ints:
    """Return the neurons of each bank, shape (bank lanes, iterations, neurons per bank)."""
    lane_count = math.ceil(gate.keep / min(plan.neuron_cycle_count or gate.keep, plan.interval))
    banks = np.arange(lane_count * math.ceil(gate.keep / lane_count)).reshape(-1, lane_count).T
    first_neurons = banks.clip(max=gate.keep - 1)[:, :, None]
    neurons = first_neurons + np.arange(0, gate.neuron_count, gate.keep)
    return np.where(neurons < gate.neuron_count, neurons, first_neurons)


def _list_novelty_memories(interval: int, indices: _WeightIndices) -> Iterator[Ints]:
    boxes = np.hstack([indices["gate.novelty.low"], indices["gate.novelty.high"]])
    is_shared = min(interval, len(boxes)) > _MAX_PARALLEL_BOXES
    lane_count, step_count = _split_into_lanes(len(boxes), interval if is_shared else 1)
    for lane in range(lane_count):
        rows = np.arange(lane, lane_count * step_count, lane_count)
        yield boxes[rows.clip(max=len(boxes) - 1)]


def _list_tree_memories(gate: FixedGate, neurons: Ints, indices: _WeightIndices) -> Iterator[Ints]:
    banks = neurons.transpose(1, 0, 2).reshape(-1, neurons.shape[2])
    axes, thresholds = indices["gate.tree.axis"], indices["gate.tree.threshold"]
    for bank in banks[:, 0]:
        nodes = np.column_stack([axes[bank], thresholds[bank]])
        for level in range(len(nodes).bit_length()):
            yield nodes[(1 << level) - 1 : (2 << level) - 1]
    if gate.keep > 1:  # the score of a single bank has no effect
        for bank_neurons in banks:
            yield indices["gate.score.bias"][bank_neurons, None]


def _list_score_memories(
    gate: FixedGate, interval: int, neurons: Ints, indices: _WeightIndices
) -> Iterator[Ints]:
    _, iteration_count, bank_size = neurons.shape
    bank_period = _compute_loop_period(interval, iteration_count)
    lane_count, step_count = _split_into_lanes(bank_size, bank_period)
    members = np.arange(step_count * lane_count).clip(max=bank_size - 1)
    row_count = iteration_count * step_count
    padded_neurons = neurons[:, :, members].reshape(-1, row_count, lane_count)
    outputs = padded_neurons.transpose(0, 2, 1).reshape(-1, row_count)
    period = _compute_loop_period(bank_period, step_count)
    weights, bias = indices["gate.score.weights"], indices["gate.score.bias"]
    return _list_affine_memories(gate.score, weights, bias, outputs, period)


def _list_head_memories(
    model: FixedModel, interval: int, neurons: Ints, indices: _WeightIndices
) -> Iterator[Ints]:
    head = model.head
    lane_count, iteration_count, _ = neurons.shape
    outputs = neurons.reshape(lane_count, -1)
    period = _compute_loop_period(interval, iteration_count)
    weights, bias = indices["head.locate.weights"], indices["head.locate.bias"]
    yield from _list_affine_memories(head.location, weights, bias, outputs, period)
    if model.answers_cdf or not head.logit:
        for lane_neurons in outputs:
            yield indices["head.rate"][lane_neurons, None]
    if head.logit:
        yield indices["head.logit.away"].reshape(-1, 1)
        yield indices["head.logit.width"][neurons[0, 0], None]
    else:
        yield from _list_curve_memories("head.calibrate", indices)
    if model.answers_cdf:
        yield from _list_curve_memories("head.cumulative.unlevel", indices)


def _list_affine_memories(
    affine: Affine, weights: Ints, bias: Ints, outputs: Ints, period: int
) -> Iterator[Ints]:
    """Yield the memories of units that each compute a row of `outputs`, one per `period` cycles."""
    input_count = weights.shape[1]
    if period == 1 or input_count < 2:
        for rows in outputs:
            yield np.column_stack([weights[rows], bias[rows]])
        return
    multiplier_count, step_count = _split_into_lanes(input_count, period)
    columns = np.resize(
        np.argsort(affine.product_shifts, kind="stable"), (multiplier_count, step_count)
    )
    is_padding = np.arange(columns.size).reshape(columns.shape) >= input_count
    for rows in outputs:
        indices = np.where(is_padding, 0, weights[rows][:, columns])
        yield indices.transpose(0, 2, 1).reshape(-1, multiplier_count)
        yield bias[rows, None]


def _list_curve_memories(key: str, indices: _WeightIndices) -> Iterator[Ints]:
    """Yield a memory for each level of the binary search, and then the table of segments."""
    breakpoints = indices[f"{key}.breaks"]
    for height in reversed(range(len(breakpoints).bit_length())):
        yield breakpoints[(1 << height) - 1 :: 2 << height, None]
    yield np.column_stack([indices[f"{key}.intercept"], indices[f"{key}.slope"]])


def _split_into_lanes(item_count: int, period: int) -> tuple[int, int]:
    """Return the fewest lanes that process the items in `period` cycles, and their step count."""
    lane_count = math.ceil(item_count / period)
    return lane_count, math.ceil(item_count / lane_count)


def _compute_loop_period(outer_period: int, iteration_count: int) -> int:
    """Return the largest divisor of `outer_period` that leaves time for every iteration."""
    period = outer_period // iteration_count
    while outer_period % period:
        period -= 1
    return period
