"""Calibrates the networks of each gate that was trained, and chooses among the results."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...floating.quantile_model import FloatModel
from ...metrics import compute_pinball_loss
from ...parameters import Parameters
from ..area import compute_area_penalty
from ..data.dataset import Dataset
from .calibration import Evaluation, fit_calibration
from .context import TrainedNetworks, TrainingContext
from .summary import FitResult, FoldResult
from .teacher_transfer import estimate_leakage_factor
from .teachers import can_distil, get_out_of_fold_medians

MAX_CALIBRATION_ROWS = 200_000
MAX_FOLD_ROWS = 50_000
MAX_WIDTH_ROWS = 500
TAIL_WIDTH_FACTOR = np.sqrt(2)  # calibration can widen a network this much at little loss
UNREACHABLE_TAIL_PENALTY = 1.5  # on the loss: more than any saving in area is worth
INTERVAL_LEVELS = np.array([0.1, 0.9])


class Candidate(NamedTuple):
    """The calibrated networks of one gate."""

    result: FitResult
    has_unreachable_tail: bool  # held-out rows lie beyond the reach of the slightly widened network
    follows_teacher: bool  # it was trained on the labels of a user's teacher


def calibrate_networks(
    networks: TrainedNetworks, context: TrainingContext, dataset: Dataset
) -> Candidate:
    """Return `networks` calibrated on the folds of `context`, and predicting y."""
    transform = context.transform
    assert transform is not None
    folds = [
        FoldResult(
            dataset[np.flatnonzero(~mask)[:MAX_FOLD_ROWS]], dataset[mask][:MAX_FOLD_ROWS], network
        )
        for network, mask in zip(networks.fold_networks, context.folds, strict=False)
    ]
    held_out = Evaluation(transform, [(fold.network, fold.validation_set) for fold in folds])
    final = replace(networks.final, targets=dataset.target_names)
    if can_distil(context) and not networks.in_sample_weight:
        final = _limit_widths(final, folds)
    in_sample = Evaluation(transform, [(final, dataset[:MAX_CALIBRATION_ROWS])])
    calibration = fit_calibration(held_out, in_sample, networks.in_sample_weight)
    folds = [replace(fold, network=calibration.apply(fold.network)) for fold in folds]

    follows_teacher, leakage_factor = bool(context.teacher) and can_distil(context), 1.0
    if follows_teacher:
        leakage_factor = estimate_leakage_factor(
            networks, context, get_out_of_fold_medians(context)
        )
    calibration = replace(calibration, width_factor=calibration.width_factor * leakage_factor)
    result = FitResult(calibration.apply(final), folds, networks.luts, leakage_factor)
    if resize := networks.resize:
        result = result._replace(
            resize=lambda max_luts: calibrate_networks(resize(max_luts), context, dataset).result
        )
    has_unreachable_tail = bool(folds) and held_out.has_unreachable_tail(TAIL_WIDTH_FACTOR)
    return Candidate(result, has_unreachable_tail, follows_teacher)


def _limit_widths(final: Parameters, folds: list[FoldResult]) -> Parameters:
    """Return `final` with intervals no wider on average than those of the fold networks.

    Their calibration is applied to it. It has no more error than they have, but its labels are
    wider: they include those of teachers that disagree about rows that they have not seen.
    """

    def compute_mean_width(network: Parameters, fold: FoldResult) -> float:
        X = fold.validation_set.X[:MAX_WIDTH_ROWS]
        return float(np.diff(FloatModel(network).compute_quantiles(X, INTERVAL_LEVELS)).mean())

    fold_width = sum(compute_mean_width(fold.network, fold) for fold in folds)
    final_width = sum(compute_mean_width(final, fold) for fold in folds)
    factor = fold_width / final_width if final_width > fold_width else 1.0
    return replace(final, head=replace(final.head, width=final.head.width * factor))


def choose_candidate(
    candidates: list[Candidate], context: TrainingContext, max_luts: float
) -> Candidate:
    """Return the candidate of the least held-out loss for its area."""
    if len(candidates) == 1:
        return candidates[0]
    fold_count = min(len(each.result.folds) for each in candidates)

    def compute_score(candidate: Candidate) -> float:
        result = candidate.result
        loss = sum(
            compute_target_loss(fold.network, fold.validation_set, context)
            for fold in result.folds[:fold_count]
        )
        penalty = compute_area_penalty(min(result.luts, max_luts), max_luts)
        if candidate.has_unreachable_tail:
            penalty *= UNREACHABLE_TAIL_PENALTY
        return loss * result.leakage_factor * penalty

    return min(candidates, key=compute_score)


def compute_target_loss(network: Parameters, rows: Dataset, context: TrainingContext) -> float:
    """Return the selection loss of a network that predicts y, with stray targets clipped."""
    transform, levels = context.transform, context.selection_loss.levels
    assert transform is not None
    y = np.clip(rows.y[:, 0], transform.low, transform.high)
    quantiles = FloatModel(network).compute_quantiles(rows.X, levels)
    return compute_pinball_loss(y, quantiles, levels, rows.weights)
