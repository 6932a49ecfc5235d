"""The accuracy charts of a quantile model."""

import numpy as np

from ...model.fixed import FixedModel
from ...model.floating.quantile_model import FloatModel
from ...model.metrics import LEVELS, compute_pinball_loss
from ...model.validation import validate_numbers
from ...utils.arrays import Floats
from ..data import Columns
from .plotting import (
    BLUE,
    ORANGE,
    Chart,
    create_axes,
    draw_error_histogram,
    draw_word_length_sweep,
    render_chart,
)

_FAN_CHART_ROWS = 200  # more points would hide the bands
_FAN_BANDS = ((0, 0.2), (4, 0.4))  # the index of each band's lower level, and its opacity
_MAX_LABEL_LENGTH = 60  # characters that fit along an axis


def draw_quantile_charts(model: FixedModel, inputs: Columns, y: np.ndarray) -> list[Chart]:
    """Draw a fan chart, the fixed-point error and the word-length sweep."""
    targets = validate_numbers(y, model.target)
    levels = LEVELS.clip(*model.head.level.decode(model.head.level_range))
    fixed_quantiles = model.predict(inputs, levels)
    float_quantiles = FloatModel(model.source).predict(inputs, levels)
    unit = dict(model.source.units or ()).get(model.target)
    name = model.target[:_MAX_LABEL_LENGTH] + (f" ({unit})" if unit else "")
    label = "".join(character if character.isprintable() else " " for character in name)
    return [
        _draw_fan_chart(targets, fixed_quantiles, levels, label),
        draw_error_histogram(fixed_quantiles - float_quantiles, label),
        draw_word_length_sweep(
            model,
            inputs,
            lambda variant: compute_pinball_loss(targets, variant.predict(inputs, levels), levels),
            compute_pinball_loss(targets, float_quantiles, levels),
            f"pinball loss over the levels {levels[0]:.2g} to {levels[-1]:.2g}",
        ),
    ]


def _draw_fan_chart(targets: Floats, quantiles: Floats, levels: Floats, label: str) -> Chart:
    axes = create_axes("rows, sorted by predicted median", label)
    median_index = len(levels) // 2
    order = np.argsort(quantiles[:_FAN_CHART_ROWS, median_index])
    positions, curves = np.arange(len(order)), quantiles[order].T
    for lower, opacity in _FAN_BANDS:
        upper = -1 - lower
        axes.fill_between(
            positions,
            curves[lower],
            curves[upper],
            color=BLUE,
            alpha=opacity,
            lw=0,
            label=f"p = {levels[lower]:.2g} to {levels[upper]:.2g}",
        )
    median_label = f"p = {levels[median_index]:.2g}"
    axes.plot(positions, curves[median_index], color=BLUE, lw=1, label=median_label)
    axes.plot(positions, targets[order], ".", color=ORANGE, markersize=3, label="measured")
    axes.legend(loc="upper left")
    return render_chart(axes, "Predicted quantiles", f"A random sample of {len(order)} rows.")
