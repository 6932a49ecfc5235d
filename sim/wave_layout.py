"""The waveform's GTKWave layout: the streams, and then the outputs of each stage in order."""

import io
import re
from collections.abc import Iterator

from vcd.gtkw import GTKWSave

from ..hw.core import build_datapath
from ..hw.folder import Design
from ..hw.ir.lowering import get_signal_name
from ..model.formats import Field
from .backends.icarus import WAVEFORM_FILE, WAVEFORM_MODULE

LAYOUT_FILE = "verify.gtkw"
_WINDOW_SIZE = (1400, 1000)  # pixels
_ZOOM = -6.0  # about 30 clock cycles in that window; GTKWave's default shows less than one
_MAX_OPEN_TRACES = 8  # a stage with more outputs starts collapsed, so that the answer is in view


def render_field_decoders(design: Design) -> str:
    """Return Verilog statements that decode each field to a `real` in the table's units."""
    lines = []
    for stream in ("query", "answer"):
        for name, field, low_bit in _list_fields(design, stream):
            code = f"{design.module_name}.{stream}_data[{low_bit} +: {field.bits}]"
            code = f"$signed({code})" if field.signed else code
            value = f"$itor({code}) * {float(field.scale)!r} + {float(field.offset)!r}"
            lines.append(f"  real {name};\n  always @* {name} = {value};\n")
    return "".join(lines)


def render_layout(design: Design, verilog: str) -> str:
    """Return the save file for the waveform of `verilog`, which is the core.v of `design`."""
    text, top = io.StringIO(), design.module_name
    layout = GTKWSave(text)
    layout.dumpfile(WAVEFORM_FILE, abspath=False)
    layout.size(*_WINDOW_SIZE)
    layout.zoom_markers(_ZOOM)
    layout.trace(f"{top}.clk")
    layout.trace(f"{top}.rst")
    _add_stream(layout, design, "query")
    datapath = build_datapath(design.model, design.plan)
    known_names = set(re.findall(r"\w+", verilog))  # an earlier release wrote other signals
    for lane in range(design.plan.lanes):
        for stage in datapath.stages:
            if (instance := datapath.get_instance_name(stage, lane)) not in known_names:
                continue
            with layout.group(instance, closed=lane > 0 or len(stage.outputs) > _MAX_OPEN_TRACES):
                for node, name in stage.outputs.items():
                    bit_range = f"[{node.bits - 1}:0]" * (node.bits > 1)
                    path = f"{top}.{instance}.{get_signal_name(node, name)}{bit_range}"
                    layout.trace(path, datafmt="signed" if node.low < 0 else "dec")
    _add_stream(layout, design, "answer")
    return text.getvalue()


def _add_stream(layout: GTKWSave, design: Design, stream: str) -> None:
    with layout.group(stream):
        for suffix in ("valid", "ready", "last"):
            layout.trace(f"{design.module_name}.{stream}_{suffix}")
        for name, _, _ in _list_fields(design, stream):
            layout.trace(f"{WAVEFORM_MODULE}.{name}", datafmt="real")


def _list_fields(design: Design, stream: str) -> Iterator[tuple[str, Field, int]]:
    """Yield the name of the decoded signal, the format and the lowest bit of each field."""
    fields = design.model.query_fields if stream == "query" else design.model.answer_fields
    low_bit = 0
    for lane in range(design.plan.lanes):
        prefix = f"lane{lane}_" if design.plan.lanes > 1 else ""
        for field in fields:
            yield f"{prefix}{stream}_{field.name}", field, low_bit
            low_bit += field.bits
