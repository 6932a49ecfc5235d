"""The points of front.json, and the page that draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from .options import GenerateOptions
from .report.plotting import BLUE, Chart, create_axes, render_chart, use_chart_style

FRONT_JSON = "front.json"
FRONT_PAGE = "front.html"


@dataclass(frozen=True)
class RatePoint:
    """The estimated area of a model's smallest core for `rate` queries per second."""

    rate: float
    area: int


@dataclass(frozen=True)
class FrontPoint:
    """A model whose loss is below that of every smaller one. Hardware figures are estimates.

    Attributes:
        model: The name of the fixed-point model's file in the output directory.
        loss: The held-out loss of the float model, as `fit` reports it.
        area: LUTs + 200 × DSPs + 300 × block RAMs, with the serial link.
        queries_per_second: The rate of the core that has this area.
        latency_ns: That core's latency.
        flipflops: That core's flip-flops.
        other_rates: The model's area at other rates, where it fits the board.
    """

    model: str
    loss: float
    area: int
    queries_per_second: float
    latency_ns: float
    flipflops: int
    other_rates: tuple[RatePoint, ...]

    def __str__(self) -> str:
        return (
            f"{self.model}: loss {self.loss:.4g}, area {self.area:,}, "
            f"{self.queries_per_second:,.0f} queries per second"
        )


def render_front_page(points: Sequence[FrontPoint], target: str, options: GenerateOptions) -> str:
    """Return the HTML of front.html, for `points` that were planned with `options`."""
    with use_chart_style():
        charts = [_draw_loss_against_area(points), _draw_area_against_rate(points)]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["thousands"] = "{:,.0f}".format
    template = environment.from_string(files(__package__).joinpath(FRONT_PAGE).read_text("utf-8"))
    return template.render(points=points, target=target, options=options, charts=charts)


def _draw_loss_against_area(points: Sequence[FrontPoint]) -> Chart:
    axes = create_axes("area, in LUTs", "held-out loss")
    areas, losses = [point.area for point in points], [point.loss for point in points]
    axes.step(areas, losses, "o-", where="post", ms=4, color=BLUE)
    axes.set_xscale("log")
    _set_log_ticks(axes.xaxis, (1, 2, 3, 5))
    return render_chart(axes, "Loss against area", "Each point is a saved model.")


def _draw_area_against_rate(points: Sequence[FrontPoint]) -> Chart:
    axes = create_axes("queries per second", "area, in LUTs")
    for point in reversed(points):
        series = [(other.rate, other.area) for other in point.other_rates]
        rates, areas = zip(*sorted([*series, (point.queries_per_second, point.area)]), strict=True)
        axes.loglog(rates, areas, "o-", ms=4, label=f"loss {point.loss:.4g}")
    _set_log_ticks(axes.xaxis, (1, 3))
    _set_log_ticks(axes.yaxis, (1, 2, 5))
    axes.legend(loc="upper left", ncols=2)
    axes.margins(y=0.25)
    caption = "Each line is one model: folding lowers its rate, and lanes raise it."
    return render_chart(axes, "Area against rate", caption)


def _set_log_ticks(axis: Axis, mantissas: Sequence[float]) -> None:
    axis.set_major_locator(LogLocator(subs=mantissas))
    axis.set_major_formatter(EngFormatter(sep=""))
    axis.set_minor_locator(NullLocator())
