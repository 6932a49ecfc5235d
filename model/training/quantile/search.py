"""Chooses a network's form and size by short runs, so that area is spent only where it pays."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ...parameters import Parameters
from ..area import (
    compute_area_penalty,
    estimate_curve_luts,
    estimate_quantile_head_luts,
    estimate_score_gate_luts,
)
from ..data.encoding import Encoding
from .context import NetworkRequest, TrainedNetworks, TrainingContext
from .selection_loss import SelectionLoss
from .target import NORMAL_SCORE_KNOT_COUNT
from .trainer import NetworkConfig, TrainingSet, train_network

DEFAULT_MAX_NEURONS = 64
CANDIDATE_SIZES = (4, 8, 16, 32)
FORM_TRIAL_NEURONS = 32
TRIAL_KEEP = 2
WEIGHT_DECAY_FACTORS = (0.2, 6)

CANDIDATE_KEEPS = (1, 2, 4)

VALIDATION_ROWS = 6000
LARGE_TABLE_ROWS = 100_000  # from here on, networks differ less and need more validation rows
IN_SAMPLE_ROWS = 2000


class Trial(NamedTuple):
    """The result of one short run."""

    config: NetworkConfig
    network: Parameters  # of the first split
    score: float  # the held-out loss, penalised for the area
    overfit_ratio: float  # held-out ÷ in-sample loss


@dataclass(frozen=True, eq=False)
class NetworkSearch:
    """Compares variants of the configuration `base` on (training set, validation set) `splits`."""

    context: TrainingContext
    splits: list[tuple[TrainingSet, TrainingSet]]
    base: NetworkConfig
    request: NetworkRequest

    def run_trial(self) -> Trial:
        """Return the best of a few short runs, which show roughly what this gate can reach."""
        size, keep = (
            min(self.base.neuron_count, FORM_TRIAL_NEURONS),
            min(self.base.keep, TRIAL_KEEP),
        )
        large = replace(self.base, neuron_count=size, keep=keep)
        small = replace(large, neuron_count=min(size, CANDIDATE_SIZES[0]), keep=1)
        forms = [replace(large, use_input_curves=curves) for curves in self._list_curve_options()]
        return self._run_trials([small, *forms])

    def score_networks(self, networks: TrainedNetworks) -> float:
        """Return the score that another gate's `networks` would have as a `Trial`."""
        rows, max_luts = self._limit_rows(self.splits[0][1]), self.request.max_luts
        loss = self.context.selection_loss(networks.fold_networks[0], rows)
        return loss * compute_area_penalty(min(networks.luts, max_luts), max_luts)

    def choose_form(self) -> NetworkConfig:
        """Return `base` with the input curves, target warp and `keep` that pay for their area."""
        may_warp = (
            self.request.use_input_curves is not False
            and self.context.training_set.u.shape[2] == 1
            and not self.context.has_rare_values  # the warp's few knots would blur a rare mode
        )
        curve_options = self._list_curve_options()
        size = min(self.base.neuron_count, max(FORM_TRIAL_NEURONS, self.base.keep))
        candidates = [
            replace(self.base, neuron_count=size, use_input_curves=curves, use_normal_scores=warp)
            for curves, warp in product(curve_options, [False, True] if may_warp else [False])
        ]
        form = self._choose_best(candidates, self.base.neuron_count)[0]
        if not (self.request.keep or self.request.neuron_count or self.context.has_rare_values):
            candidates = [replace(form, keep=keep) for keep in CANDIDATE_KEEPS if keep <= form.keep]
            form = self._choose_best(candidates, self.base.neuron_count)[0]
        return replace(form, neuron_count=self.base.neuron_count)

    def choose_size(self, form: NetworkConfig) -> tuple[NetworkConfig, float]:
        """Return `form` at its best size and weight decay, and its held-out ÷ in-sample loss.

        A weight decay of 0 is not varied: it marks a training set too large to overfit.
        """
        sizes = [size for size in CANDIDATE_SIZES if form.keep <= size < form.neuron_count]
        if self.request.neuron_count:
            sizes = []
        candidates = [*(replace(form, neuron_count=size) for size in sizes), form]
        if form.weight_decay:
            decays = (form.weight_decay * factor for factor in WEIGHT_DECAY_FACTORS)
            candidates += [replace(form, weight_decay=decay) for decay in decays]
        return self._choose_best(candidates)

    def _list_curve_options(self) -> list[bool]:
        use_input_curves = self.request.use_input_curves
        return [False, True] if use_input_curves is None else [use_input_curves]

    def _choose_best(
        self, candidates: list[NetworkConfig], final_size: int | None = None
    ) -> tuple[NetworkConfig, float]:
        """Return the best candidate and its overfit ratio. A single one is not trained."""
        if len(candidates) == 1:
            return candidates[0], 1.0
        trial = self._run_trials(candidates, final_size)
        return trial.config, trial.overfit_ratio

    def _run_trials(self, candidates: list[NetworkConfig], final_size: int | None = None) -> Trial:
        """Return the best candidate, with each charged for `final_size` neurons if given."""
        loss = self.context.selection_loss
        tasks = [
            (
                *self.context.make_task(config, training_set),
                self._limit_rows(validation_set),
                loss,
            )
            for config in candidates
            for training_set, validation_set in self.splits
        ]
        results = self.context.run_tasks("choosing a size", _evaluate_config, tasks)
        losses = np.array([losses for _, losses in results])
        held_out, in_sample = losses.reshape(len(candidates), -1, 2).mean(axis=1).T
        sized = [
            replace(config, neuron_count=final_size or config.neuron_count) for config in candidates
        ]
        areas = [estimate_network_luts(self.context, config) for config in sized]
        scores = held_out * [compute_area_penalty(luts, self.request.max_luts) for luts in areas]
        best = int(np.argmin(scores))
        network = results[best * len(self.splits)][0]
        overfit_ratio = (held_out[best] + loss.dither_loss) / (in_sample[best] + loss.dither_loss)
        return Trial(candidates[best], network, scores[best], overfit_ratio)

    def _limit_rows(self, validation_set: TrainingSet) -> TrainingSet:
        is_large = len(self.splits[0][0]) > LARGE_TABLE_ROWS
        return validation_set[: VALIDATION_ROWS * (4 if is_large else 1)]


def estimate_network_luts(context: TrainingContext, config: NetworkConfig) -> float:
    """Return the area of a core for a network of `config`, without the novelty detector."""
    knots = context.get_encoding(config.use_input_curves).knots
    unwarp_knot_count = (
        context.unwarp_knot_count + NORMAL_SCORE_KNOT_COUNT * config.use_normal_scores
    )
    unwarp_luts = estimate_curve_luts(unwarp_knot_count)
    head_luts = estimate_quantile_head_luts(config.keep, unwarp_luts, context.level_count)
    gate_luts = estimate_score_gate_luts(config.neuron_count, config.keep, len(knots))
    return gate_luts + head_luts + sum(estimate_curve_luts(len(each)) for each in knots)


def _evaluate_config(
    config: NetworkConfig,
    encoding: Encoding,
    training_set: TrainingSet,
    seed: int,
    validation_set: TrainingSet,
    loss: SelectionLoss,
) -> tuple[Parameters, tuple[float, float]]:
    """Return a trained network, and its held-out and in-sample loss."""
    network = train_network(config, encoding, training_set, seed)
    return network, (loss(network, validation_set), loss(network, training_set[:IN_SAMPLE_ROWS]))
