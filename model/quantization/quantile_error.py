"""Measures the pinball loss that quantization adds, and its effect on the tails.

The float network is taken as the true distribution. Unlike the loss on observed targets, that has
no sampling noise for the word-length search to overfit.
"""

import numpy as np

from ...utils.arrays import Floats, Ints
from ..fixed import FixedModel
from ..floating.gate import select_neurons
from ..floating.quantile_model import FloatModel
from ..metrics import LEVELS, has_enough_tail_samples
from ..parameters import Parameters
from ..tail_bands import TailBands, select_tail_levels
from .context import (
    MAX_DEFAULT_TOLERANCE,
    QuantizationContext,
    is_dense_kernel_model,
    subsample_rows,
)
from .interfaces import ErrorMeasure
from .synthetic_rows import order_columns_by_name

# The search evaluates the measure about 100 times, so it uses a sample of the rows.
_MAX_SAMPLED_COMPONENTS = 40_000  # rows × selected neurons
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 60, 2000
_CANDIDATES_PER_SAMPLE = 10  # on a lattice, only rows with an uncertain target are informative

_LEVEL_DENOMINATOR = 1024  # every core represents multiples of 1/1024 exactly
_TAIL_LEVEL = 0.001
_TAIL_ERROR_WEIGHT = 0.01  # of the mean squared relative error of a tail probability
_TAIL_BIAS_WEIGHT = 0.2  # of its squared mean: a tolerance of 0.002 then allows a bias of 10%
_MIN_ALARM_LEVEL = 0.99  # the bias counts only if the rows support this level
_SPREAD_PER_LOSS = 9  # the distance from q0.1 to q0.9, in mean pinball losses
_MIN_RELATIVE_SPREAD = 1 / 64  # limits the weight of a row with an almost certain target
_FULL_SWAP_WEIGHT_ROW_COUNT = 300  # with more rows, errors from swapped neurons average out
_LEVEL_SPACING = 0.4  # in lattice steps ÷ reported levels: variance from a test's coarser levels

# The fraction of rows that may leave their `TailBands`. A large tolerance raises it.
_MAX_VIOLATING_FRACTION = 0.004
_VIOLATING_FRACTION_PER_TOLERANCE = 2
# The float model jumps where a bank changes its neuron, so no word length is right for every row
# there. Of all other rows, only this part of that fraction may leave their bands.
_UNSWAPPED_VIOLATION_SHARE = 0.1
# The rows with the most extreme quantiles may be too rare for a random sample, so they are
# measured separately.
_EXTREME_ROW_COUNT = 16  # at each end
_MAX_VIOLATING_EXTREME_FRACTION = 0.1
# Limits on the relative error of an exceedance rate. They bind where the loss does not, as for a
# target that is zero at all central levels. A tolerance above the largest default raises them.
_MAX_RATE_BIAS = 0.04
_MAX_RATE_RMS_ERROR = 0.12


def create_pinball_loss_measure(
    parameters: Parameters, context: QuantizationContext
) -> ErrorMeasure[FixedModel]:
    """Return the error measure for a quantile model."""
    gate, rows, rng = parameters.gate, context.rows, np.random.default_rng(0)
    sample_size = _MAX_SAMPLED_COMPONENTS // gate.keep
    sample_size = int(np.clip(sample_size, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE))
    if is_dense_kernel_model(gate, context.row_count):
        order = order_columns_by_name(gate.columns)
        rows = _mix_with_unseen_rows(rows[:, order], sample_size, rng)[:, np.argsort(order)]
    rows = rows[rng.permutation(len(rows))[: _CANDIDATES_PER_SAMPLE * sample_size]]

    measures = [_create_shift_measure(parameters, rows[:sample_size], context)]
    if len(select_tail_levels(*context.level_range)):
        measures.append(_create_tail_measure(parameters, rows[:sample_size], context))
    if parameters.head.step:
        measures.append(_create_lattice_measure(parameters, rows, sample_size, context.level_range))
    return lambda model: [error for measure in measures for error in measure(model)]


def _mix_with_unseen_rows(rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return `count` rows, of which half take one input from another row.

    A row at the centre of its own kernel is predicted well at any word length. If replacing an
    input often gives a known row, the table is a grid, and its gaps are the likeliest queries.
    """
    candidate_count = 20 * count
    candidates = rng.choice(rows, candidate_count)
    columns = rng.integers(rows.shape[1], size=candidate_count)
    values = rows[rng.integers(len(rows), size=candidate_count), columns]
    is_changed = candidates[np.arange(candidate_count), columns] != values
    candidates[np.arange(candidate_count), columns] = values

    row_ids = np.unique(np.vstack([rows, candidates]), axis=0, return_inverse=True)[1]
    is_known = np.isin(row_ids[len(rows) :], row_ids[: len(rows)])
    grid_score = np.bincount(columns, is_known & is_changed)[columns] / count
    probabilities = (grid_score + 0.01) * ~is_known
    if not probabilities.any():
        return rows
    unseen = rng.choice(candidates, count // 2, p=probabilities / probabilities.sum())
    return np.vstack([rng.permutation(rows)[: count // 2], unseen])


def _create_shift_measure(
    parameters: Parameters, rows: Floats, context: QuantizationContext
) -> ErrorMeasure[FixedModel]:
    """Return a measure of the added loss, and of the bias of each tail.

    A quantile that is off by d adds f·d²/2 where the density is f, and |d|/2 at a point mass.
    """
    # Few rows need more levels, or a jump of the quantile function could move undetected.
    refinement = min(200 // len(rows), 6)
    central_count = 10 * refinement + 5
    central_levels = (np.arange(central_count) + 0.5) / central_count
    levels = np.array([_TAIL_LEVEL, *central_levels, 1 - _TAIL_LEVEL]).clip(*context.level_range)
    levels = np.round(levels * _LEVEL_DENOMINATOR) / _LEVEL_DENOMINATOR
    tail_mass = np.minimum(levels, 1 - levels).clip(1e-4)
    levels = levels.clip(*context.level_range)

    stencil = np.concatenate([levels - tail_mass / 4, levels, levels + tail_mass / 4])
    below, expected, above = np.split(
        FloatModel(parameters).compute_quantiles(rows, stencil), 3, axis=1
    )
    spread = expected[:, -2 - refinement] - expected[:, 1 + refinement]  # from q0.1 to q0.9
    mean_spread = spread.mean() or np.ptp(expected) or np.abs(expected).max() or 1.0
    inverse_density = np.maximum((above - below) / (tail_mass / 2), 1e-9 * mean_spread)
    # The geometric mean gives narrow distributions more weight, so that they stay calibrated.
    spread = np.sqrt(spread.clip(mean_spread * _MIN_RELATIVE_SPREAD) * mean_spread)
    loss = spread[:, None] / _SPREAD_PER_LOSS
    tail_scale = inverse_density * tail_mass + loss / 16

    float_neurons, _ = select_neurons(parameters.gate, parameters.gate.scale_inputs(rows))
    min_swap_weight = min(1, _FULL_SWAP_WEIGHT_ROW_COUNT / context.row_count)
    bias_weight = (
        _TAIL_BIAS_WEIGHT
        if has_enough_tail_samples(int(context.row_count), _MIN_ALARM_LEVEL)
        else 0.0
    )

    def measure_errors(model: FixedModel) -> list[float]:
        neurons, quantiles = _evaluate_candidate(model, rows, levels)
        shift = quantiles - expected
        distance = np.abs(shift)
        level_shift = distance / np.maximum(inverse_density, distance)
        added_loss = (level_shift * distance / 2 / loss)[:, 1:-1].mean(axis=1)
        tail_errors = np.clip(shift / tail_scale, -1, 1)[:, [0, -1]]
        errors = added_loss + _TAIL_ERROR_WEIGHT * (tail_errors**2).mean(axis=1)
        # At the boundary between two neurons either is as good, on average over many rows.
        is_swapped = (neurons != float_neurons).any(axis=1)
        errors *= np.where(is_swapped, min(1, min_swap_weight + is_swapped.mean()), 1)
        # A bias in a tail changes how often an alarm fires.
        return [errors.mean(), *(bias_weight * tail_errors.mean(axis=0) ** 2)]

    return measure_errors


def _create_tail_measure(
    parameters: Parameters, rows: Floats, context: QuantizationContext
) -> ErrorMeasure[FixedModel]:
    """Return a measure of the errors relative to `TailBands`, scaled to the tolerance.

    A mean error does not show a few rows that lose a mixture component of low weight, which can
    move their tail quantiles by any distance.
    """
    candidates = subsample_rows(context.rows, parameters.gate)
    lower, upper = FloatModel(parameters).compute_quantiles(candidates, np.array([0.01, 0.99])).T
    lowest = np.argsort(lower, kind="stable")[:_EXTREME_ROW_COUNT]
    highest = np.argsort(upper, kind="stable")[-_EXTREME_ROW_COUNT:]
    sample_size, rows = len(rows), np.vstack([rows, candidates[lowest], candidates[highest]])
    bands = TailBands.from_rows(parameters, rows, select_tail_levels(*context.level_range))
    float_neurons, _ = select_neurons(parameters.gate, parameters.gate.scale_inputs(rows))

    rate_weight = min(context.tolerance, MAX_DEFAULT_TOLERANCE)
    min_fraction = _VIOLATING_FRACTION_PER_TOLERANCE * context.tolerance
    sample_weight = context.tolerance / max(_MAX_VIOLATING_FRACTION, min_fraction)
    extreme_weight = context.tolerance / max(_MAX_VIOLATING_EXTREME_FRACTION, min_fraction)

    def measure_errors(model: FixedModel) -> list[float]:
        neurons, quantiles = _evaluate_candidate(model, rows, bands.levels)
        violations = bands.find_violations(quantiles)
        unswapped_violations = violations & (neurons == float_neurons).all(axis=1)
        rate_errors = bands.estimate_rate_errors(quantiles)[:sample_size]
        return [
            *(rate_weight * rate_errors.mean(axis=0) ** 2 / _MAX_RATE_BIAS**2),
            *(rate_weight * (rate_errors**2).mean(axis=0) / _MAX_RATE_RMS_ERROR**2),
            sample_weight * violations[:sample_size].mean(),
            sample_weight * unswapped_violations.mean() / _UNSWAPPED_VIOLATION_SHARE,
            extreme_weight * violations[sample_size:].mean(),
        ]

    return measure_errors


def _evaluate_candidate(model: FixedModel, rows: Floats, levels: Floats) -> tuple[Ints, Floats]:
    """Return the selected neurons and the quantiles of `rows`."""
    gate_output = model.gate(model.gate.encode(rows, model.columns)[0])
    grid_codes = model.head.search(gate_output, model.head.level.encode(levels)[None, :])
    return gate_output.neurons, model.head.value.decode(model.head.unwarp(grid_codes))


def _create_lattice_measure(
    parameters: Parameters, rows: Floats, sample_size: int, level_range: tuple[float, float]
) -> ErrorMeasure[FixedModel]:
    """Return a measure of the variance that errors of one lattice step add to a test's loss.

    Such errors are rare, and hardly change the mean loss. A smooth error adds twice as much to the
    variance of a row's loss as to its mean, so these count as half of their variance.
    """
    levels = (np.arange(7, 122, 2) / 128).clip(*level_range)  # exact in every core
    float_model = FloatModel(parameters)
    is_uncertain = np.ptp(float_model.compute_quantiles(rows, np.array([0.02, 0.98])), axis=1) > 0
    if not is_uncertain.any():
        return lambda _: []
    rows, uncertain_fraction = rows[is_uncertain][:sample_size], is_uncertain.mean()
    expected, step = float_model.compute_quantiles(rows, levels), parameters.head.step
    loss = uncertain_fraction * np.mean((levels - 0.5) * (expected - expected[:, :1]))
    loss = max(loss, 1e-3 * step)

    def measure_errors(model: FixedModel) -> list[float]:
        distance = np.abs(model.compute_quantiles(rows, levels)[0] - expected)
        deviation = distance @ np.sqrt(levels * (1 - levels)) / len(levels)
        variance = deviation * (deviation + _LEVEL_SPACING * step / len(LEVELS))
        return [uncertain_fraction * variance.mean() / loss**2 / 2]

    return measure_errors
