"""The charts of a monitor over time: its band and alarms, and its coverage."""

from dataclasses import replace
from functools import singledispatch

import numpy as np

from ...model.fixed_base import FixedPointModel
from ...model.monitor.fixed import FixedMonitor
from ...model.monitor.samples import restore_samples
from ...model.table import Table
from ...utils.arrays import Bools, Floats
from .plotting import BLUE, GREY, ORANGE, RED, Chart, create_axes, render_chart, use_chart_style

_MAX_POINTS = 400  # along the time axis; a point stands for a block of rows
_MAX_LABEL_LENGTH = 40


@singledispatch
def draw_series_charts(model: FixedPointModel, table: Table) -> list[Chart]:
    """Draw the charts that need every row of `table` in order. Only a monitor has any."""
    return []


@draw_series_charts.register
def _draw_monitor_charts(model: FixedMonitor, table: Table) -> list[Chart]:
    """Run the monitor over `table` in order, with and without adaptation, and draw the results."""
    samples = restore_samples(model, table.X, table.y)
    queries, _ = model.encode_samples(samples)
    start = model.delay_line.max_lag
    if len(queries) <= start:
        return []
    y = np.asarray(samples[model.target], dtype=np.float64)[start:]
    answers = model.evaluate(queries)[start:]
    band = model.decode_limits(answers)[:, [0, -1]]
    static_answers = replace(model, is_static=True).evaluate(queries)[start:]
    static_band = model.decode_limits(static_answers)[:, [0, -1]]
    alarm, drift = (model.get_column(answers, name) == 1 for name in ("alarm", "drift"))
    with use_chart_style():
        return [
            _draw_band(model, y, band, alarm, drift),
            _draw_coverage(model, y, band, static_band),
        ]


def _draw_band(model: FixedMonitor, y: Floats, band: Floats, alarm: Bools, drift: Bools) -> Chart:
    label = "".join(each if each.isprintable() else " " for each in model.target)
    axes = create_axes("row", label[:_MAX_LABEL_LENGTH])
    starts = np.arange(0, len(y), 1 + len(y) // _MAX_POINTS)
    for low, high, color, name in ((*band.T, BLUE, "band"), (y, y, "black", "target")):
        lowest, highest = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
        axes.fill_between(starts, lowest, highest, color=color, alpha=0.35, lw=0.7, label=name)
    has_drift = np.logical_or.reduceat(drift, starts)
    transform = axes.get_xaxis_transform()
    axes.fill_between(
        starts,
        0,
        0.04 * has_drift,
        step="post",
        transform=transform,
        color=RED,
        lw=0,
        label="drift",
    )
    alarm_rows = np.flatnonzero(alarm)
    shown_rows = alarm_rows[:: 1 + len(alarm_rows) // _MAX_POINTS]
    axes.plot(shown_rows, y[shown_rows], "o", ms=3, color=ORANGE, label="alarm")
    axes.margins(y=0.15)  # for the legend and the drift marks
    axes.legend(loc="upper center", ncols=4)
    caption = f"{len(alarm_rows):,} of {len(y):,} rows have an alarm, and {drift.sum():,} drift."
    return render_chart(axes, "Band and alarms over time", caption)


def _draw_coverage(model: FixedMonitor, y: Floats, band: Floats, static_band: Floats) -> Chart:
    axes = create_axes("row", "coverage so far, %")
    rows = np.unique(np.linspace(len(y) // 20, len(y) - 1, _MAX_POINTS, dtype=int))
    for limits, color, name in ((static_band, ORANGE, "static"), (band, BLUE, "monitor")):
        covered_counts = np.cumsum((y >= limits[:, 0]) & (y <= limits[:, 1]))
        percentages = 100 * covered_counts[rows] / (rows + 1)
        axes.plot(rows, percentages, color=color, label=f"{name}: {percentages[-1]:.2f}%")
    nominal = 100 * (model.levels[-1] - model.levels[0])
    axes.axhline(nominal, color=GREY, lw=1, ls="--", label=f"nominal: {nominal:.4g}%")
    axes.legend(loc="lower left")
    caption = "The share of the rows so far whose target is within the outer limits."
    return render_chart(axes, "Coverage over time", caption)
