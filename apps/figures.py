"""Creates the demos' figures in one style, and saves each with its data as JSON."""

import json
from pathlib import Path
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..utils.atomic import replace_file_atomically
from ..utils.progress import log

_PANEL_WIDTH_INCHES = 5.6
_PANEL_HEIGHT_INCHES = 4.0
_DOTS_PER_INCH = 130


def create_figure(
    column_count: int = 1, row_count: int = 1, sharey: bool | Literal["row"] = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels in row-major order. `sharey` is as in Matplotlib."""
    size = _PANEL_WIDTH_INCHES * column_count, _PANEL_HEIGHT_INCHES * row_count
    plot = Figure(size, layout="constrained")
    panels = list(plot.subplots(row_count, column_count, squeeze=False, sharey=sharey).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return plot, panels


def save_figure(plot: Figure, output_directory: Path, name: str, data: object) -> None:
    """Write `plot` to NAME.png and `data` to NAME.json, atomically.

    `data` may contain NumPy values. NaN or infinity raises `ValueError`.
    """
    text = json.dumps(data, indent=1, allow_nan=False, default=lambda value: value.tolist())
    image_path, json_path = output_directory / f"{name}.png", output_directory / f"{name}.json"
    with (
        replace_file_atomically(image_path) as temporary_image,
        replace_file_atomically(json_path) as temporary_json,
    ):
        plot.savefig(temporary_image, dpi=_DOTS_PER_INCH)
        temporary_json.write_text(text + "\n", encoding="utf-8")
    log.info("Wrote %s and %s", image_path, json_path.name)
