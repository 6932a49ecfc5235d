"""The style of the report's charts, and the charts that every kind of head has."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...model.fixed_base import FixedPointModel
from ...model.quantization.quantizer import quantize
from ...utils.arrays import Floats
from ..data import Columns

BLUE, ORANGE, RED, GREY = "#2563a8", "#d9730d", "#b3261e", "#8a94a0"
_WORD_LENGTHS = (6, 8, 10, 12, 16)  # from visibly coarse to indistinguishable from float
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fractile",  # the same chart gives the same bytes
    "text.parse_math": False,  # a $ in a column name is literal
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    """One panel of the page. `image_url` is an SVG image as a data URL."""

    title: str
    caption: str
    image_url: str


@contextmanager
def use_chart_style() -> Iterator[None]:
    """Apply the report's Matplotlib style within the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser renders the text
        yield


def create_axes(x_label: str, y_label: str) -> Axes:
    """Return the axes of a new figure."""
    return Figure((5.2, 3.2)).add_axes((0.14, 0.15, 0.83, 0.79), xlabel=x_label, ylabel=y_label)


def render_chart(axes: Axes, title: str, caption: str) -> Chart:
    """Render the figure of `axes` as SVG."""
    svg = io.BytesIO()
    axes.figure.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    encoded = base64.b64encode(svg.getvalue()).decode()
    return Chart(title, caption, f"data:image/svg+xml;base64,{encoded}")


def draw_error_histogram(errors: Floats, unit: str) -> Chart:
    """Draw the distribution of the fixed-point results minus the float results."""
    axes = create_axes(f"fixed − float, in {unit}", "count")
    axes.stairs(*np.histogram(errors, bins=50), fill=True, color=BLUE)
    axes.locator_params("x", nbins=6)
    rms_error, max_error = np.sqrt(np.mean(errors**2)), np.abs(errors).max()
    caption = f"RMS error {rms_error:.3g}, maximum error {max_error:.3g}."
    return render_chart(axes, "Fixed-point error", caption)


def draw_word_length_sweep[M: FixedPointModel](
    model: M,
    inputs: Columns,
    compute_loss: Callable[[M], float],
    float_loss: float,
    loss_name: str,
) -> Chart:
    """Draw the loss at uniform word lengths, with the losses of `model` and of its float model."""
    axes = create_axes("word length (--bits)", "loss")
    variants = (cast(M, quantize(model.source, inputs, bits=bits)) for bits in _WORD_LENGTHS)
    losses = [compute_loss(variant) for variant in variants]
    axes.plot(_WORD_LENGTHS, losses, "o-", ms=4, color=BLUE, label="uniform word length")
    core_loss = compute_loss(model)
    axes.axhline(core_loss, color=ORANGE, lw=1, label=f"this core: {core_loss:.4g}")
    axes.axhline(float_loss, color=GREY, lw=1, ls="--", label=f"float: {float_loss:.4g}")
    axes.legend(loc="upper right")
    return render_chart(axes, "Loss against word length", f"The mean {loss_name}.")
