"""Scores batches of rows, with one implementation for each kind of head."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
from scipy.special import entr

from ..model.fixed import FixedModel
from ..model.fixed_classifier import FixedClassifier
from ..model.floating.classifier import Classifier, FloatClassifier
from ..model.floating.quantile_model import FloatModel
from ..model.metrics import LEVELS, compute_pinball_loss
from ..model.training.quantile.baselines import MAX_LINEAR_ROWS, regress_quantiles
from ..utils.arrays import Floats, Ints
from ..utils.errors import InputError
from .evaluation_results import (
    Baselines,
    ClassEvaluation,
    Evaluation,
    LevelScore,
    QuantileEvaluation,
)
from .evaluation_statistics import BlockSums
from .models import Model

LOSS_SCORE, HIT_SCORE = 0, 1  # the leading scores of every scorer
_SCORED_LEVELS = np.union1d(LEVELS, [0.001, 0.01, 0.99, 0.999])
_BASELINE_FOLDS = 5
_MIN_BASELINE_ROWS = 2 * _BASELINE_FOLDS
_MIN_PROBABILITY = 1e-15  # keeps the log loss finite if a probability is rounded to 0


class Scorer(ABC):
    """Computes `score_count` scores for each row, and builds the result from their sums."""

    score_count: int

    @abstractmethod
    def score_rows(self, inputs: Floats, targets: Floats) -> tuple[Floats, Ints]:
        """Return the scores, shape (rows, `score_count`), and the flags of validated rows."""

    @abstractmethod
    def summarize_scores(
        self, sums: BlockSums, sample: Floats, training_sample: Floats | None, **fields: Any
    ) -> Evaluation:
        """Return the result, with the common `fields` of `Evaluation`.

        A row of `sample` holds the inputs, the target and the loss of a random scored row. A row
        of `training_sample` holds the inputs and the target of a random training row.
        """


@singledispatch
def build_scorer(model: Model) -> Scorer:
    """Return a new scorer for `model`."""
    raise NotImplementedError(f"no scorer is registered for {type(model).__name__}")


@build_scorer.register
def _build_float_quantile_scorer(model: FloatModel) -> Scorer:
    if len(model.source.targets) > 1:
        raise InputError(f"evaluate needs a model of one target, got {model.source.targets}")

    def answer(inputs: Floats, levels: Floats) -> tuple[Floats, Ints]:
        return model.compute_quantiles(inputs, levels), model.source.gate.compute_flags(inputs)

    return _QuantileScorer(model, _SCORED_LEVELS, answer)


@build_scorer.register
def _build_fixed_quantile_scorer(model: FixedModel) -> Scorer:
    min_code, max_code = model.head.level_range
    low, high = model.head.level.decode([min_code - 0.49, max_code + 0.49])
    levels = _SCORED_LEVELS[(low <= _SCORED_LEVELS) & (high >= _SCORED_LEVELS)]
    if len(levels) < 2:
        levels = model.head.level.decode([min_code, max_code])
    levels = np.union1d(levels, model.quantile_levels or ())
    return _QuantileScorer(model, levels, model.compute_quantiles)


class _QuantileScorer(Scorer):
    """A row's scores: its loss, whether it is covered, and then above and below each quantile."""

    def __init__(
        self, model: Model, levels: Floats, answer: Callable[[Floats, Floats], tuple[Floats, Ints]]
    ) -> None:
        self._columns, self._levels, self._answer = model.columns, levels, answer
        self.score_count = 2 + 2 * len(levels)
        standard_indices = np.flatnonzero(np.isin(levels, LEVELS))
        has_standard_levels = len(standard_indices) > 1
        self._loss_indices = standard_indices if has_standard_levels else np.arange(len(levels))
        self._loss_levels = levels[self._loss_indices]

    def score_rows(self, inputs: Floats, targets: Floats) -> tuple[Floats, Ints]:
        quantiles, flags = self._answer(inputs, self._levels)
        errors = targets[:, None] - quantiles
        loss_errors = errors[:, self._loss_indices]
        losses = (loss_errors * (self._loss_levels - (loss_errors < 0))).mean(axis=1)
        is_covered = (loss_errors[:, 0] >= 0) & (loss_errors[:, -1] <= 0)
        return np.column_stack([losses, is_covered, errors > 0, errors < 0]), flags

    def summarize_scores(
        self, sums: BlockSums, sample: Floats, training_sample: Floats | None, **fields: Any
    ) -> Evaluation:
        means, loss_levels = sums.compute_means().tolist(), tuple(self._loss_levels.tolist())
        level_scores = []
        for above, level in enumerate(self._levels.tolist(), HIT_SCORE + 1):
            below = above + len(self._levels)
            level_scores.append(
                LevelScore(
                    level,
                    means[above],
                    sums.compute_interval(above),
                    means[below],
                    sums.compute_interval(below),
                )
            )
        return QuantileEvaluation(
            loss=means[LOSS_SCORE],
            loss_levels=loss_levels,
            baselines=self._score_baselines(sample, training_sample),
            coverage=means[HIT_SCORE],
            coverage_levels=(loss_levels[0], loss_levels[-1]),
            levels=tuple(level_scores),
            **fields,
        )

    def _score_baselines(self, sample: Floats, training_sample: Floats | None) -> Baselines | None:
        """Score baselines that never see the target of a row that they predict."""
        if not np.isin(self._loss_levels, LEVELS).all():
            return None
        rows, model_losses = sample[:, :-1], sample[:, -1]
        if training_sample is not None:
            method = "fitted to the training rows"
            predictions = self._predict_baselines(training_sample, rows[:, :-1])
        elif len(rows) >= _MIN_BASELINE_ROWS:
            method = "cross-validated on the scored rows"
            folds = np.arange(len(rows)) % _BASELINE_FOLDS
            predictions = np.empty((2, len(rows), len(LEVELS)))
            for fold in range(_BASELINE_FOLDS):
                is_held_out = folds == fold
                predictions[:, is_held_out] = self._predict_baselines(
                    rows[~is_held_out], rows[is_held_out, :-1]
                )
        else:
            return None
        linear_loss, unconditional_loss = (
            compute_pinball_loss(rows[:, -1], quantiles, self._loss_levels)
            for quantiles in predictions[:, :, np.isin(LEVELS, self._loss_levels)]
        )
        model_loss = float(model_losses.mean())
        return Baselines(len(rows), model_loss, linear_loss, unconditional_loss, method)

    def _predict_baselines(self, training_rows: Floats, inputs: Floats) -> Floats:
        """Return the linear and the unconditional quantiles, shape (2, rows, `LEVELS`)."""
        rows = training_rows[:MAX_LINEAR_ROWS]
        weights = np.ones(len(rows))
        linear = regress_quantiles(self._columns, rows[:, :-1], rows[:, -1], weights, inputs)
        unconditional = np.quantile(training_rows[:, -1], LEVELS, method="inverted_cdf")
        return np.stack([linear, np.broadcast_to(unconditional, linear.shape)])


@build_scorer.register
def _build_class_scorer(model: FloatClassifier | FixedClassifier) -> Scorer:
    return _ClassScorer(model)


class _ClassScorer(Scorer):
    """A row's scores: its log loss, and whether its class is predicted."""

    score_count = 2

    def __init__(self, model: Classifier) -> None:
        self._model = model
        self._confusion = np.zeros((len(model.labels),) * 2, np.int64)

    def score_rows(self, inputs: Floats, targets: Floats) -> tuple[Floats, Ints]:
        prediction, classes = self._model.classify_rows(inputs), targets.astype(np.int64)
        np.add.at(self._confusion, (classes, prediction.classes), 1)
        probabilities = prediction.probabilities[np.arange(len(classes)), classes]
        losses = -np.log(probabilities.clip(_MIN_PROBABILITY))
        return np.column_stack([losses, classes == prediction.classes]), prediction.flags

    def summarize_scores(
        self, sums: BlockSums, sample: Floats, training_sample: Floats | None, **fields: Any
    ) -> Evaluation:
        means = sums.compute_means().tolist()
        frequencies = self._confusion.sum(axis=1) / sums.row_count
        return ClassEvaluation(
            accuracy=means[HIT_SCORE],
            accuracy_interval=sums.compute_interval(HIT_SCORE),
            log_loss=means[LOSS_SCORE],
            baseline_accuracy=float(frequencies.max()),
            baseline_log_loss=float(entr(frequencies).sum()),
            labels=self._model.labels,
            confusion=self._confusion.tolist(),
            **fields,
        )
