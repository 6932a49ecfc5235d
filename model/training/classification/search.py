"""Selects a classifier's size, ridge and blend by validation, and then trains it on all rows.

Two networks with the same subclasses are blended. The generative one comes from the data model,
and needs no rows near a decision boundary. The discriminative one minimizes the cost, and needs no
assumption about the distribution of the inputs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ....utils.arrays import Floats, Ints
from ....utils.progress import track_progress
from .cost import LabeledSamples, NeuronLayout, compute_costs, minimize_cost
from .data_model import DataModel

_RIDGE_PATH = (3.0, 0.5, 0.08, 0.012, 0.002, 0.0003)  # each fit warm-starts the next
_DEFAULT_RIDGE_COUNT = 2  # for a table that is too small to validate on
_ITERATIONS_PER_RIDGE = 60
_MAX_RIDGE_LOSS_RATIO = 0.99  # the path stops once a weaker ridge saves under 1% of the loss
_MAX_INITIAL_WEIGHT_NORM = 3  # larger weights saturate the softmax, and stall the descent
_MAX_FOLD_ROWS = 8000  # bounds the time of the search
_ENOUGH_VALIDATION_ROWS = 2000  # no further folds are fitted beyond this
_MAX_FINAL_SCORES = 4_000_000  # rows × neurons; bounds the time of the final fit
_MIN_STANDARD_ERRORS = 1.5  # by which a more complex candidate must be better
_MIN_RELATIVE_GAIN = 0.03  # the fraction of the loss that a larger network must save
_BLEND_SUM_PENALTY = 4  # on the squared logarithm of the sum of the blend factors
_BLEND_BOUNDS = (1e-3, 10)

Split = tuple[Ints, Ints]  # the indices of the training rows, and of the validation rows


class Candidate(NamedTuple):
    """The hyperparameters of a network, and its results on the validation rows."""

    layout: NeuronLayout
    ridge_count: int  # how many steps of `_RIDGE_PATH` the descent takes
    blend_factors: Floats  # on the generative network, and on the discriminative one
    costs: Floats  # (validation rows,)
    scores: Floats  # (validation rows, neurons)

    @property
    def loss(self) -> float:
        return float(self.costs.sum())


class _Fold(NamedTuple):
    data_model: DataModel  # holds the training rows
    validation_set: LabeledSamples


@dataclass(frozen=True)
class ModelSearch:
    """The settings of a search. Without `use_blend`, the data model only initializes descent."""

    layouts: Sequence[NeuronLayout]  # by increasing size
    use_squared_error: bool
    use_blend: bool
    design_effect: float  # the number of rows that carry the information of one independent row

    def fit(
        self, samples: LabeledSamples, splits: list[Split]
    ) -> tuple[Floats, Candidate, LabeledSamples | None]:
        """Return the final network, the selected candidate and the validation rows, if any."""
        # Scaling the weights gives the ridge and the shrinkage their strength per independent row.
        samples = replace(samples, weight=samples.weight / self.design_effect)
        folds = _build_folds(samples, splits, self.layouts[0].class_count)
        if folds:
            validation_set = _concatenate_samples([fold.validation_set for fold in folds])
            selected = self._select_size(folds, validation_set)
        else:
            validation_set, empty = None, np.empty(0)
            factors = np.array([0.0, 1.0])
            selected = Candidate(self.layouts[0], _DEFAULT_RIDGE_COUNT, factors, empty, empty)

        layout = selected.layout
        samples = samples.subsample(max(_MAX_FINAL_SCORES // layout.neuron_count, _MAX_FOLD_ROWS))
        generative = DataModel(samples, layout.class_count).fit_network(layout)
        path = list(islice(self._fit_ridge_path(generative, layout, samples), selected.ridge_count))
        discriminative = path[-1] if path else generative
        generative_factor, discriminative_factor = selected.blend_factors
        network = generative_factor * generative + discriminative_factor * discriminative
        return network, selected, validation_set

    def _select_size(self, folds: list[_Fold], validation_set: LabeledSamples) -> Candidate:
        networks_by_size = [
            [fold.data_model.fit_network(layout) for fold in folds] for layout in self.layouts
        ]
        generative = [
            self._fit_blend(layout, 0, [_score_folds(folds, networks)], validation_set)
            for layout, networks in zip(self.layouts, networks_by_size, strict=True)
        ]
        best = None
        for index in track_progress(range(len(generative)), "sizes"):
            candidate = self._select_ridge(
                generative[index], networks_by_size[index], folds, validation_set
            )
            if best is None or self._is_better_size(candidate, best):
                best = candidate
                continue
            # The generative networks are cheap, and predict whether a larger size can still help.
            best_smaller = min(generative[:index], key=attrgetter("loss"))
            if not any(self._is_better_size(later, best_smaller) for later in generative[index:]):
                break
        assert best is not None
        return best

    def _select_ridge(
        self,
        generative: Candidate,
        initial_networks: list[Floats],
        folds: list[_Fold],
        validation_set: LabeledSamples,
    ) -> Candidate:
        """Return the best candidate of one size, weakening the ridge while the loss improves."""
        layout = generative.layout
        generative_scores = _score_folds(folds, initial_networks)
        if not self.use_blend:
            generative_scores = np.zeros_like(generative_scores)
        paths = [
            self._fit_ridge_path(network, layout, fold.data_model.samples)
            for network, fold in zip(initial_networks, folds, strict=True)
        ]
        candidates: list[Candidate] = []
        for ridge_count, networks in enumerate(zip(*paths, strict=True), 1):
            scores = [generative_scores, _score_folds(folds, networks)]
            candidates.append(self._fit_blend(layout, ridge_count, scores, validation_set))
            if (
                ridge_count > 1
                and candidates[-1].loss > _MAX_RIDGE_LOSS_RATIO * candidates[-2].loss
            ):
                break
        best = min(candidates, key=attrgetter("loss"))
        if self.use_blend and not self._is_significant(generative.costs - best.costs):
            return generative
        return best

    def _fit_ridge_path(
        self, initial_network: Floats, layout: NeuronLayout, samples: LabeledSamples
    ) -> Iterator[Floats]:
        weight_norm = np.sqrt((initial_network[1:] ** 2).sum(axis=0).mean())
        network = initial_network / max(1.0, weight_norm / _MAX_INITIAL_WEIGHT_NORM)
        for ridge in _RIDGE_PATH:
            network = minimize_cost(
                network, layout, samples, ridge, self.use_squared_error, _ITERATIONS_PER_RIDGE
            )
            yield network

    def _fit_blend(
        self,
        layout: NeuronLayout,
        ridge_count: int,
        scores: list[Floats],
        validation_set: LabeledSamples,
    ) -> Candidate:
        """Find the factors on `scores` with the least validation cost, favoring a sum of 1."""
        stacked = np.array(scores)
        is_used = stacked.any(axis=(1, 2))

        def evaluate_objective(factors: Floats) -> tuple[float, Floats]:
            blended, log_sum = np.tensordot(factors, stacked, 1), np.log(factors.sum())
            cost = compute_costs(blended, layout, validation_set, self.use_squared_error).sum()
            gradient = np.tensordot(stacked, blended)  # `blended` now holds its own gradient
            return (
                cost + _BLEND_SUM_PENALTY * log_sum**2,
                gradient + 2 * _BLEND_SUM_PENALTY * log_sum / factors.sum(),
            )

        initial, bounds = np.full(len(scores), 1 / len(scores)), [_BLEND_BOUNDS] * len(scores)
        factors = minimize(
            evaluate_objective, initial, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-4
        ).x
        blended = np.tensordot(factors, stacked, 1)
        costs = compute_costs(blended.copy(), layout, validation_set, self.use_squared_error)
        blend_factors = np.pad(factors * is_used, (0, 2 - len(scores)))
        return Candidate(layout, ridge_count, blend_factors, costs, blended)

    def _is_better_size(self, larger: Candidate, smaller: Candidate) -> bool:
        gains = smaller.costs - larger.costs
        min_gain = max(_MIN_RELATIVE_GAIN * smaller.loss, 1.0)
        return bool(gains.sum() > min_gain) and self._is_significant(gains)

    def _is_significant(self, gains: Floats) -> bool:
        standard_error = np.linalg.norm(gains) * np.sqrt(self.design_effect)
        return bool(gains.sum() > _MIN_STANDARD_ERRORS * standard_error)


def _score_folds(folds: list[_Fold], networks: Sequence[Floats]) -> Floats:
    return np.vstack(
        [fold.validation_set.z @ network for fold, network in zip(folds, networks, strict=True)]
    )


def _build_folds(samples: LabeledSamples, splits: list[Split], class_count: int) -> list[_Fold]:
    """Return a fold for each split until there are enough validation rows.

    A row is not validated on if its class is absent from the split's training rows.
    """
    folds, validation_count = [], 0
    for training_rows, validation_rows in splits:
        has_known_class = np.isin(samples.classes[validation_rows], samples.classes[training_rows])
        if has_known_class.any() and validation_count < _ENOUGH_VALIDATION_ROWS:
            data_model = DataModel(samples[training_rows].subsample(_MAX_FOLD_ROWS), class_count)
            validation_set = samples[validation_rows[has_known_class]].subsample(_MAX_FOLD_ROWS)
            folds.append(_Fold(data_model, validation_set))
            validation_count += len(validation_set)
    return folds


def _concatenate_samples(parts: list[LabeledSamples]) -> LabeledSamples:
    return LabeledSamples(
        np.concatenate([part.z for part in parts]),
        np.concatenate([part.classes for part in parts]),
        np.concatenate([part.weight for part in parts]),
    )
