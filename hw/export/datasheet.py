"""The data sheet of a core, in Markdown."""

from collections.abc import Mapping, Sequence

from amaranth.hdl import Signal
from amaranth.lib import wiring

from ..axi_stream import ADDED_LATENCY_CYCLES
from ..core import VerilogCore
from ..folder import Design
from ..signature import VerilogPort, list_verilog_ports
from .firmware import build_template_context
from .templating import render_template

DATASHEET_FILE_NAME = "datasheet.md"

_MODULE_DESCRIPTIONS = {
    "core": "The core alone. `rst` is active high.",
    "axis": "The core behind AXI4-Stream. A beat holds one record per lane, and TKEEP marks the "
    "lanes in use. Tie `s_axis_tkeep` high if every beat is full.",
    "axil": "The core behind the AXI4-Lite registers.",
    "axi": "Both buses on one core. A query from the registers takes the place of one beat.",
}


def render_datasheet(
    design: Design, latency: int, wrappers: Mapping[str, wiring.Component], image: Sequence[int]
) -> str:
    """Return the data sheet of `design`.

    Args:
        design: The design to describe.
        latency: The latency of its core, in clock cycles.
        wrappers: The result of `build_wrappers`.
        image: The weight image, or empty if the core is not reloadable.
    """
    model = design.model
    core = VerilogCore(design.module_name, model, design.plan, latency)
    clock_ports = [VerilogPort(name, "in", Signal()) for name in ("clk", "rst")]
    ports = {"core": clock_ports + list_verilog_ports(core)}
    ports |= {suffix: list_verilog_ports(wrapper) for suffix, wrapper in wrappers.items()}
    return render_template(
        DATASHEET_FILE_NAME,
        module_ports=ports,
        module_descriptions=_MODULE_DESCRIPTIONS,
        signal_formats=model.describe_signals(),
        latency=latency,
        stream_latency=latency + ADDED_LATENCY_CYCLES,
        **build_template_context(design, image),
    )
