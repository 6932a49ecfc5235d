"""The output columns of `predict`, with one implementation for each kind of head."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from ..model.fixed import FixedModel
from ..model.fixed_base import Evaluate
from ..model.fixed_classifier import FixedClassifier
from ..model.floating.classifier import ClassPrediction, FloatClassifier
from ..model.floating.quantile_model import FloatModel
from ..model.validation import validate_levels
from ..utils.arrays import Floats, Ints
from ..utils.errors import InputError
from .data import Columns
from .models import Model
from .options import DEFAULT_QUANTILES, PredictOptions

CLASS_COLUMN, FLAGS_COLUMN = "class", "flags"


@dataclass(frozen=True)
class Predictor:
    """Computes the output columns of one model.

    Attributes:
        column_names: The name of each output column.
        predict_batch: Returns those columns and the flags, given a batch of inputs and a board's
            `evaluate` function. If that is None, the model computes the result in software.
    """

    column_names: list[str]
    predict_batch: Callable[[Columns, Evaluate | None], tuple[list[np.ndarray], Ints]]


@singledispatch
def build_predictor(model: Model, options: PredictOptions) -> Predictor:
    """Return the predictor of `model`. Raises `InputError` if an option does not apply to it."""
    raise NotImplementedError(f"no predictor is registered for {type(model).__name__}")


@build_predictor.register
def _build_float_quantile_predictor(model: FloatModel, options: PredictOptions) -> Predictor:
    return _build_quantile_predictor(
        options, lambda inputs, levels, _: model.answer(inputs, levels)
    )


@build_predictor.register
def _build_fixed_quantile_predictor(model: FixedModel, options: PredictOptions) -> Predictor:
    if options.quantiles is None and model.quantile_levels:
        options = replace(options, quantiles=model.quantile_levels)
    return _build_quantile_predictor(options, model.answer)


@build_predictor.register
def _build_float_class_predictor(model: FloatClassifier, options: PredictOptions) -> Predictor:
    return _build_class_predictor(model, options, lambda inputs, _: model.answer(inputs))


@build_predictor.register
def _build_fixed_class_predictor(model: FixedClassifier, options: PredictOptions) -> Predictor:
    if model.is_class_only and options.log_ratios:
        raise InputError("--log-ratios needs probabilities, and this model is --class-only")
    return _build_class_predictor(model, options, model.answer, not model.is_class_only)


def _build_quantile_predictor(
    options: PredictOptions,
    answer: Callable[[Columns, Floats, Evaluate | None], tuple[Floats, Ints]],
) -> Predictor:
    if options.log_ratios:
        raise InputError("--log-ratios is for a classifier, and this is a quantile model")
    levels = validate_levels(DEFAULT_QUANTILES if options.quantiles is None else options.quantiles)

    def predict_batch(inputs: Columns, evaluate: Evaluate | None) -> tuple[list[np.ndarray], Ints]:
        quantiles, flags = answer(inputs, levels, evaluate)
        return list(quantiles.T), flags

    return Predictor([f"q{level}" for level in levels], predict_batch)


def _build_class_predictor(
    model: FloatClassifier | FixedClassifier,
    options: PredictOptions,
    answer: Callable[[Columns, Evaluate | None], ClassPrediction],
    has_probabilities: bool = True,
) -> Predictor:
    if options.quantiles is not None:
        raise InputError("--quantiles is for a quantile model, and this is a classifier")
    labels = np.array(model.labels, dtype=object)
    probability_count = len(labels) if has_probabilities else 0
    ratio_count = model.source.head.gray_codes.shape[1] if options.log_ratios else 0

    def predict_batch(inputs: Columns, evaluate: Evaluate | None) -> tuple[list[np.ndarray], Ints]:
        prediction = answer(inputs, evaluate)
        columns = [
            labels[prediction.classes],
            *prediction.probabilities.T[:probability_count],
            *prediction.log_ratios.T[:ratio_count],
        ]
        return columns, prediction.flags

    column_names = [
        CLASS_COLUMN,
        *(f"p_{label}" for label in model.labels[:probability_count]),
        *(f"llr_{bit}" for bit in range(ratio_count)),
    ]
    return Predictor(column_names, predict_batch)
