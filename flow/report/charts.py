"""Samples the rows for the accuracy charts, and selects the charts for the model's head."""

from functools import singledispatch

import numpy as np

from ...model.fixed import FixedModel
from ...model.fixed_base import FixedPointModel
from ...model.fixed_classifier import FixedClassifier
from ..data import Columns
from ..evaluation import ScoredSample
from .class_charts import draw_class_charts
from .evaluation_charts import draw_evaluation_charts
from .plotting import Chart, use_chart_style
from .quantile_charts import draw_quantile_charts

_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 200, 2000
_MAX_NEURON_EVALUATIONS = 200_000  # rows × kept neurons: bounds the time for a dense model


def draw_accuracy_charts(model: FixedPointModel, sample: ScoredSample) -> list[Chart]:
    """Draw the charts of `sample.evaluation`, and then those of `model` on rows of `sample`."""
    row_count = min(_MAX_SAMPLE_ROWS, max(_MAX_NEURON_EVALUATIONS // model.keep, _MIN_SAMPLE_ROWS))
    inputs = {name: values[:row_count] for name, values in sample.X.items()}
    with use_chart_style():
        head_charts = _draw_head_charts(model, inputs, sample.y[:row_count])
        return draw_evaluation_charts(sample.evaluation) + head_charts


@singledispatch
def _draw_head_charts(model: FixedPointModel, inputs: Columns, y: np.ndarray) -> list[Chart]:
    raise NotImplementedError(f"no charts are registered for {type(model).__name__}")


_draw_head_charts.register(FixedModel, draw_quantile_charts)
_draw_head_charts.register(FixedClassifier, draw_class_charts)
