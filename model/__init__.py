"""Float networks, the quantizer, the integer model and their files."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .estimators.joint_network import JNDDE
    from .estimators.posterior_network import PosteriorNetwork
    from .estimators.quantile_network import QuantileNetwork
    from .fixed import FixedModel
    from .fixed_base import FixedPointModel
    from .fixed_classifier import FixedClassifier
    from .loader import load
    from .quantization.quantizer import quantize

__all__ = [
    "JNDDE",
    "FixedClassifier",
    "FixedModel",
    "FixedPointModel",
    "PosteriorNetwork",
    "QuantileNetwork",
    "load",
    "quantize",
]

# Imported on first use: scikit-learn and Numba take a second, and most commands need neither.
_MODULES_BY_NAME = {
    "FixedClassifier": "fixed_classifier",
    "FixedModel": "fixed",
    "FixedPointModel": "fixed_base",
    "JNDDE": "estimators.joint_network",
    "PosteriorNetwork": "estimators.posterior_network",
    "QuantileNetwork": "estimators.quantile_network",
    "load": "loader",
    "quantize": "quantization.quantizer",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES_BY_NAME[name]}", __name__), name)
