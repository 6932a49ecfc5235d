"""report.html: a self-contained page about a model and its hardware."""

from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined

from ...model.fixed_base import FixedPointModel
from ...model.monitor.fixed import FixedMonitor
from ...model.table import Table
from .summary import RESOURCE_LABELS, Report

REPORT_PAGE = "report.html"


def render_page(report: Report, model: FixedPointModel, table: Table | None = None) -> str:
    """Return the HTML of the page. With `table`, it shows the accuracy on those rows.

    A `ScoredSample` brings the evaluation of the data that it was drawn from.
    """
    charts, series_charts, evaluation = [], [], None
    if table is not None:
        from ..evaluation import ScoredSample, score_table
        from .charts import draw_accuracy_charts  # Matplotlib is slow to import
        from .monitor_charts import draw_series_charts

        sample = table if isinstance(table, ScoredSample) else score_table(model, table)
        charts, evaluation = draw_accuracy_charts(model, sample), sample.evaluation
        if sample.whole_table is not None:
            series_charts = draw_series_charts(model, sample.whole_table)
    environment = Environment(
        loader=FunctionLoader(lambda name: files(__package__).joinpath(name).read_text("utf-8")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["thousands"] = "{:,.0f}".format
    environment.filters["percent"] = "{:.2%}".format
    return environment.get_template("page.html").render(
        report=report,
        model=model,
        evaluation=evaluation,
        charts=charts,
        series_charts=series_charts,
        is_monitor=isinstance(model, FixedMonitor),
        resource_labels=RESOURCE_LABELS,
        units=dict(model.source.units or ()),
    )
