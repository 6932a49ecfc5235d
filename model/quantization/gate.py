"""Rounds the score gate and the tree gate."""

from dataclasses import replace
from typing import cast

import numpy as np

from ...utils.arrays import Floats, Ints
from ...utils.errors import InputError
from ..integer.gate import FixedGate, InputTransform
from ..integer.maps import Affine
from ..integer.table_layer import compute_sum_limits
from ..parameters import Gate, Tree
from .context import ActivationStatistics, is_dense_kernel_model
from .inputs import CodeFormat, get_input_signal, requantize_novelty, round_input, round_novelty
from .interfaces import GateQuantizer
from .maps import round_affine
from .synthetic_rows import order_columns_by_name
from .tables import build_exp_table, get_table_widths
from .word_lengths import LOSSLESS_WORD_LENGTH, ErrorShares, WordLengths

# A signal's share of the error budget grows with the hardware that one of its bits costs.
_TOTAL_INPUT_SHARE = 2.0
_SCALED_SHARE = 1.0
_SQUARES_SHARE = 0.5
_SCORE_SHARES = {"weights": 0.7, "exp": 0.7, "score_weights": 1.0, "scores": 0.6}

_MIXING_WEIGHT_BITS = 32  # an upper limit; `round_affine` drops the bits without effect
_MIN_BIAS = -1e9  # in nats; keeps the score of a disabled neuron within an int64


class ScoreGateQuantizer(GateQuantizer[Gate, FixedGate]):
    """Rounds a `Gate`, with or without trees."""

    @staticmethod
    def list_signals(gate: Gate) -> ErrorShares:
        columns = gate.columns
        order = order_columns_by_name(columns)
        inputs = [get_input_signal(index) for index in order if not columns[index].categories]
        shares = dict.fromkeys(inputs, _TOTAL_INPUT_SHARE / max(len(inputs), 1))
        has_curves = any(column.curve for column in columns)
        if _has_mixed_inputs(gate) or (has_curves and not gate.tables):
            shares["scaled"] = _SCALED_SHARE
        if np.ptp(gate.curvature, axis=0).any():
            shares["squares"] = _SQUARES_SHARE
        return shares | _SCORE_SHARES

    def list_preset_word_lengths(self) -> WordLengths:
        """Return the word lengths that make inputs exact, where the gate depends on that.

        A table layer was trained on the codes of its inputs. A kernel model needs exact grid
        inputs, so that a new row's neighbours stay tied.
        """
        if self.gate.tables:
            return {
                get_input_signal(index): self.gate.tables.code_bits
                for index, column in enumerate(self.gate.columns)
                if not (column.categories or column.curve or column.name in self.context.formats)
            }
        rows = self.context.given_rows
        if not is_dense_kernel_model(self.gate, self.context.row_count):
            return {}
        return {
            get_input_signal(index): LOSSLESS_WORD_LENGTH
            for index, values in enumerate(rows.T)
            if 1 < len(np.unique(values)) ** 2 < 2 * len(rows)
        }

    def build_gate(self, word_lengths: WordLengths) -> FixedGate:
        gate, activations = self.gate, self.context.activations
        formats, code_formats = self.context.formats, _list_code_formats(gate)
        inputs = [
            round_input(index, column, word_lengths, formats.get(column.name), code_formats[index])
            for index, column in enumerate(gate.columns)
        ]
        v_step, v_offset, v_limits = np.repeat(
            np.array([(each.step, each.offset, each.limit) for each in inputs], dtype=np.float64),
            [column.entry_count for column in gate.columns],
            axis=0,
        ).T
        novelty = round_novelty(gate.novelty, v_step, v_offset, v_limits) if gate.novelty else None

        scale, z_limits = None, v_limits
        if gate.tables:
            z_step, z_offset = gate.matrix, gate.offset
            z_limits = compute_sum_limits(gate.tables, v_limits.astype(np.int64)).astype(np.float64)
        else:
            z_step, z_offset = gate.matrix * v_step, gate.matrix @ v_offset + gate.offset
        if _has_mixed_inputs(gate):
            scale, z_step, z_offset = _round_scale(
                z_step, z_offset, v_limits, activations, word_lengths["scaled"]
            )
            z_limits = np.full(len(z_offset), 2.0 ** (scale.bits - 1))

        squared_axes = np.flatnonzero(np.ptp(gate.curvature, axis=0) @ z_step**2)
        square_bits = 2 * np.log2(z_limits[squared_axes])
        square_shifts = np.ceil(square_bits - word_lengths.get("squares", 0)).clip(0)
        unit = _find_score_unit(gate)
        exp_table, exp_step = build_exp_table(word_lengths["weights"], word_lengths["exp"], unit)
        # A table sum keeps its last bits, which take far less area than its tables.
        min_fraction_bits = max(0, round(np.log2(exp_step / unit))) if unit else 0
        formats_only = FixedGate(
            inputs=tuple(each.stage for each in inputs),
            scale=scale,
            squares=np.column_stack([squared_axes, square_shifts]).astype(np.int64),
            score=cast(Affine, None),  # `_round_neurons` sets it
            exp_table=exp_table,
            fraction_bits=max(min_fraction_bits, word_lengths["scores"] - word_lengths["exp"]),
            keep=gate.keep,
            tree=None,
            novelty=novelty,
            z_step=z_step,
            z_offset=z_offset,
            tables=gate.tables,
            exp_step=exp_step if gate.tables else None,
        )
        return _round_neurons(formats_only, gate, activations, word_lengths["score_weights"])

    @staticmethod
    def requantize(template: FixedGate, gate: Gate, activations: ActivationStatistics) -> FixedGate:
        if template.novelty and gate.novelty:
            template = replace(template, novelty=requantize_novelty(template.novelty, gate.novelty))
        if gate.tables:
            template = replace(
                template, tables=gate.tables, z_step=gate.matrix, z_offset=gate.offset
            )
        return _round_neurons(template, gate, activations, template.score)


def _list_code_formats(gate: Gate) -> list[CodeFormat | None]:
    """Return the format in which the gate's tables expect each column, if it has tables."""
    if not gate.tables:
        return [None] * len(gate.columns)
    entries = np.cumsum([column.entry_count for column in gate.columns]) - 1
    return [CodeFormat(gate.tables.code_step[j], gate.tables.code_offset[j]) for j in entries]


def _find_score_unit(gate: Gate) -> float | None:
    """Return the nats per unit of a table sum that is a score. Scores in such steps are wiring."""
    if not gate.tables:
        return None
    return float(np.abs(gate.weights @ gate.matrix).max()) or None


def _has_mixed_inputs(gate: Gate) -> bool:
    return bool((np.count_nonzero(gate.matrix, axis=1) > 1).any())


def _round_scale(
    matrix: Floats, offset: Floats, v_limits: Floats, activations: ActivationStatistics, bits: int
) -> tuple[InputTransform, Floats, Floats]:
    """Round ``z = matrix · v + offset``, with room for twice the range that z has on the data.

    Returns the stage, and the step and offset of its output.
    """
    z_offset = (activations.high + activations.low) / 2
    z_range = np.maximum(activations.high - activations.low, np.abs(matrix).max(axis=1))
    z_step = z_range / 2.0 ** (bits - 1)
    z_step[z_step == 0] = 1
    transform = round_affine(
        matrix / z_step[:, None], (offset - z_offset) / z_step, v_limits, _MIXING_WEIGHT_BITS
    )
    return InputTransform(transform, bits), np.diag(z_step), z_offset


def _round_neurons(
    template: FixedGate, gate: Gate, activations: ActivationStatistics, precision: int | Affine
) -> FixedGate:
    """Return `template` with the scores and the trees of `gate`."""
    z_step, z_offset, z_limits = template.z_step, template.z_offset, template.z_limits
    axes, shifts = template.squares.T
    exp_step = template.exp_step or build_exp_table(*get_table_widths(template.exp_table))[1]
    score_step = exp_step / 2**template.fraction_bits
    centres = activations.encode_centres(z_step, z_offset)
    weights, bias = _compute_feature_weights(gate, z_step, z_offset, template.squares)
    score = round_affine(
        weights / score_step,
        bias / score_step,
        np.append(z_limits, z_limits[axes] ** 2.0 / 2**shifts),
        precision,
        np.hstack([centres, centres[:, axes] ** 2 / 2**shifts]),
    )
    tree = _round_tree(gate.tree, z_step, z_offset, z_limits) if gate.tree else None
    return replace(template, score=score, tree=tree)


def _compute_feature_weights(
    gate: Gate, z_step: Floats, z_offset: Floats, squares: Ints
) -> tuple[Floats, Floats]:
    """Return weights and biases on the integer features, without terms that all neurons share."""
    curvature = gate.curvature - np.median(gate.curvature, axis=0)
    axes, shifts = squares.T
    linear = (gate.weights - 2 * curvature * z_offset) @ z_step
    quadratic = -(curvature @ z_step**2)[:, axes]
    weights = np.hstack([linear, quadratic * 2.0**shifts])
    mean_truncation = quadratic @ (2.0**shifts - 1) / 2
    bias = gate.bias + gate.weights @ z_offset - curvature @ z_offset**2 + mean_truncation
    if gate.tree:
        weights, bias = np.zeros_like(weights), gate.bias
    if not gate.tables:  # their scores are one-hot already
        weights = weights - np.sort(weights, axis=0)[len(weights) // 2]
    return weights, np.maximum(bias - bias.max(), _MIN_BIAS)


def _round_tree(tree: Tree, z_step: Floats, z_offset: Floats, z_limits: Ints) -> Tree:
    axis = np.abs(z_step).argmax(axis=1)[tree.axis]
    slope = z_step[tree.axis, axis]
    if (slope < 0).any():
        raise InputError("a tree gate needs scaled inputs that increase with the inputs")
    with np.errstate(over="ignore"):
        threshold = (tree.threshold - z_offset[tree.axis]) / slope.clip(1e-300)
    return Tree(axis, np.ceil(threshold.clip(-z_limits[axis] - 1, z_limits[axis] + 1)))
