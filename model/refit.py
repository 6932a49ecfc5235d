"""Trains a new model that fits the sizes and formats of an existing reloadable core."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..utils.arrays import TableLike
from ..utils.errors import InputError
from ..utils.progress import log
from .fixed_base import FixedPointModel
from .parameters import ClassParameters, Flag, Parameters
from .quantization.loadable import LoadableParameters
from .quantization.quantizer import log_quantization_report, requantize
from .training_statistics import attach_training_statistics
from .validation import validate_inputs, validate_numbers

_MAX_CLIPPED_FRACTION = 0.05  # of the rows; with more, the core's formats do not suit the data


def refit[M: FixedPointModel](
    model: M, X: TableLike, y: ArrayLike, random_state: int | np.random.RandomState | None = 0
) -> M:
    """Return a model trained on `X` and `y` that the reloadable core of `model` can load.

    Raises:
        InputError: If the data is invalid, over 5% of its rows exceed the core's ranges, or the
            new parameters need more bits than the core has.
    """
    # Deferred for start-up time: training imports scikit-learn.
    from .training.classification import retraining as class_retraining
    from .training.quantile import retraining as quantile_retraining

    retrainers: dict[str, Callable[..., tuple[Any, object]]] = {
        "quantiles": quantile_retraining.retrain_network,
        "classes": class_retraining.retrain_classifier,
    }
    parameters, summary = retrainers[model.kind](model.source, X, y, random_state)
    log.info("%s", summary)
    rows = validate_inputs(X, model.columns)
    targets = validate_numbers(np.ravel(y), model.target) if model.kind == "quantiles" else None
    parameters = attach_training_statistics(parameters, rows, targets, len(rows))
    parameters = replace(parameters, units=model.source.units)

    new_model = quantize_for_core(model, parameters, X)
    log_quantization_report(new_model, X, y)
    is_clipped = (new_model.flags(X) & (Flag.OUT_OF_RANGE | Flag.SATURATED)) != 0
    if is_clipped.mean() > _MAX_CLIPPED_FRACTION:
        raise InputError(
            f"{is_clipped.mean():.0%} of the rows lie outside the ranges that the core was built "
            "for: fit and generate a new core"
        )
    return new_model


def quantize_for_core[M: FixedPointModel](
    model: M, parameters: Parameters | ClassParameters, X: TableLike
) -> M:
    """Return `parameters` in the formats of `model`, whose scaling and curves they must share.

    Raises:
        InputError: If the reloadable core of `model` cannot hold the result.
    """
    new_model = requantize(model, parameters, validate_inputs(X, model.columns))
    LoadableParameters.from_model(model).extract_values(new_model)
    return new_model
