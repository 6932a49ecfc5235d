"""Converts a `model` argument, which is a file, a model or a fitted estimator, to a model."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..model.fixed_base import FixedPointModel
from ..model.floating.classifier import FloatClassifier
from ..model.floating.quantile_model import FloatModel
from ..model.loader import load
from ..model.parameters import ClassParameters, Parameters
from ..utils.atomic import PathLike
from ..utils.errors import InputError

if TYPE_CHECKING:  # scikit-learn is slow to import, and prediction does not need it
    from ..model import PosteriorNetwork, QuantileNetwork

type Network = QuantileNetwork | PosteriorNetwork
type Model = FloatModel | FloatClassifier | FixedPointModel
type ModelLike = PathLike | Model | Network

_FLOAT_MODEL_BY_PARAMETERS: dict[type, Callable[..., Model]] = {
    Parameters: FloatModel,
    ClassParameters: FloatClassifier,
}


def get_model_path(model: ModelLike) -> PathLike | None:
    """Return the file that `model` refers to, or None for a model in memory."""
    return model if isinstance(model, str | os.PathLike) else None


def resolve_model(model: ModelLike) -> Model:
    """Return the float or fixed-point model that `model` refers to.

    Raises:
        InputError: If `model` is an invalid file, an unfitted estimator or no model at all.
    """
    if isinstance(model, str | os.PathLike):
        return load(model)
    if isinstance(model, FloatModel | FloatClassifier | FixedPointModel):
        return model
    parameters = getattr(model, "parameters_", None)
    if type(parameters) not in _FLOAT_MODEL_BY_PARAMETERS:
        raise InputError(
            f"model must be a path, a model or a fitted network, got this {type(model).__name__}"
        )
    return _FLOAT_MODEL_BY_PARAMETERS[type(parameters)](parameters)


def resolve_fixed_model(model: ModelLike) -> FixedPointModel:
    """Return the fixed-point model that `model` refers to. Raises `InputError` for a float one."""
    resolved = resolve_model(model)
    if not isinstance(resolved, FixedPointModel):
        path = get_model_path(model)
        subject = "the model" if path is None else repr(str(path))
        raise InputError(f"{subject} is a float model: `fractile quantize` makes a fixed-point one")
    return resolved
