"""Loads a stored model of any kind."""

from ..utils.atomic import PathLike
from . import serialization
from .adaptive.fixed import AdaptiveClassifier
from .fixed import FixedModel
from .fixed_classifier import FixedClassifier
from .floating.classifier import FloatClassifier
from .floating.quantile_model import FloatModel
from .monitor.fixed import FixedMonitor
from .parameters import ClassParameters, Parameters


def load(path: PathLike) -> FloatModel | FloatClassifier | FixedModel | FixedClassifier:
    """Read the float or fixed-point model at `path`.

    Raises `InputError` if the file is missing, damaged, not a model, or from a later release.
    """
    fixed_types = FixedModel, FixedMonitor, FixedClassifier, AdaptiveClassifier
    model = serialization.load_dataclass(path, Parameters, ClassParameters, *fixed_types)
    if isinstance(model, Parameters):
        return FloatModel(model)
    if isinstance(model, ClassParameters):
        return FloatClassifier(model)
    assert isinstance(model, FixedModel | FixedClassifier)
    return model
