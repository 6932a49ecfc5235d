"""The Python API: one function for each command of the command line.

docs/python-api.md has examples. Functions are imported on first use, so that importing this
package loads neither NumPy, scikit-learn nor Amaranth.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .options import (
    ExploreOptions,
    FitOptions,
    GenerateOptions,
    MonitorOptions,
    PredictOptions,
    QuantizeOptions,
    ReadOptions,
    VerifyOptions,
)

if TYPE_CHECKING:
    from .evaluation import evaluate
    from .evaluation_results import ClassEvaluation, Evaluation, QuantileEvaluation
    from .exploration import explore
    from .fitting import fit
    from .front import FrontPoint
    from .generation import generate, program
    from .monitoring import monitor, write_monitoring
    from .pipeline import RunResult, run
    from .prediction import Predictions, predict, write_predictions
    from .quantization import quantize
    from .report.summary import Report
    from .verification import verify
    from .weight_update import WeightUpdate, load, refit

__all__ = [
    "ClassEvaluation",
    "Evaluation",
    "ExploreOptions",
    "FitOptions",
    "FrontPoint",
    "GenerateOptions",
    "MonitorOptions",
    "PredictOptions",
    "Predictions",
    "QuantileEvaluation",
    "QuantizeOptions",
    "ReadOptions",
    "Report",
    "RunResult",
    "VerifyOptions",
    "WeightUpdate",
    "evaluate",
    "explore",
    "fit",
    "generate",
    "load",
    "monitor",
    "predict",
    "program",
    "quantize",
    "refit",
    "run",
    "verify",
    "write_monitoring",
    "write_predictions",
]

_MODULE_BY_NAME = {
    "ClassEvaluation": "evaluation_results",
    "Evaluation": "evaluation_results",
    "FrontPoint": "front",
    "Predictions": "prediction",
    "QuantileEvaluation": "evaluation_results",
    "Report": "report.summary",
    "RunResult": "pipeline",
    "WeightUpdate": "weight_update",
    "evaluate": "evaluation",
    "explore": "exploration",
    "fit": "fitting",
    "generate": "generation",
    "load": "weight_update",
    "monitor": "monitoring",
    "predict": "prediction",
    "program": "generation",
    "quantize": "quantization",
    "refit": "weight_update",
    "run": "pipeline",
    "verify": "verification",
    "write_monitoring": "monitoring",
    "write_predictions": "prediction",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_BY_NAME[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
