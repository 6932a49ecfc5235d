"""The charts of an evaluation: calibration out to the tails, and scores along the file."""

from functools import singledispatch

import numpy as np
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from ..evaluation_results import ClassEvaluation, Evaluation, QuantileEvaluation
from ..evaluation_statistics import CONFIDENCE
from .plotting import BLUE, GREY, ORANGE, Chart, create_axes, render_chart

_LEVEL_TICKS = (0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999)
_MAX_RATIO_SHOWN = 4.0  # the axis ends here, unless an observed ratio is larger


@singledispatch
def draw_evaluation_charts(evaluation: Evaluation) -> list[Chart]:
    """Draw the charts of `evaluation`, which cover all of its rows."""
    raise NotImplementedError(f"no charts are registered for {type(evaluation).__name__}")


@draw_evaluation_charts.register
def _draw_quantile_charts(evaluation: QuantileEvaluation) -> list[Chart]:
    nominal = evaluation.nominal_coverage
    name = f"coverage of the {100 * nominal:.4g}% interval"
    return [
        _draw_calibration(evaluation),
        _draw_segments(evaluation, "Coverage along the file", name, nominal, "nominal coverage"),
    ]


@draw_evaluation_charts.register
def _draw_class_charts(evaluation: ClassEvaluation) -> list[Chart]:
    title = "Accuracy along the file"
    return [_draw_segments(evaluation, title, "accuracy", evaluation.accuracy, "overall accuracy")]


def _draw_calibration(evaluation: QuantileEvaluation) -> Chart:
    axes = create_axes("level p", "rows beyond the quantile ÷ expected")
    axes.set_xscale("logit")
    axes.set_xticks(_LEVEL_TICKS, [f"{level:g}" for level in _LEVEL_TICKS])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.axhline(1, color=GREY, lw=1)
    ratios = []
    for score in evaluation.levels:
        _, expected, observed, interval = score.tail
        color, bounds = ORANGE if score.verdict else BLUE, np.divide(interval, expected)
        axes.plot([score.level] * 2, bounds, color=color, lw=1)
        axes.plot(score.level, observed / expected, "o", ms=3.5, color=color, clip_on=False)
        ratios += [observed / expected, min(bounds[1], _MAX_RATIO_SHOWN)]
    axes.set_ylim(0, 1.05 * max(*ratios, 2))
    caption = (
        f"On {evaluation.rows:,} rows. 1 is perfect calibration. A bar is a {CONFIDENCE:.0%} "
        "confidence interval, and orange if it rejects the quantile."
    )
    return render_chart(axes, "Calibration", caption)


def _draw_segments(
    evaluation: Evaluation, title: str, name: str, reference: float, reference_name: str
) -> Chart:
    axes = create_axes("row", name)
    hit_rates = [segment.hit_rate for segment in evaluation.segments]
    edges = [0, *(segment.last_row for segment in evaluation.segments)]
    axes.axhline(reference, color=GREY, lw=1)
    axes.stairs(hit_rates, edges, baseline=None, color=BLUE, lw=1.5)
    axes.set_ylim(max(0, min(*hit_rates, reference) - 0.1), 1.005)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    caption = f"On {evaluation.rows:,} rows. The grey line is the {reference_name}."
    return render_chart(axes, title, caption)
