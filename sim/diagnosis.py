"""Finds the first stage of a core that is at fault, after a wrong answer.

The integer model has no pipeline, so its intermediate values are taken from a reference: the core
is generated again, and runs beside core.v on the same transfers. If the reference gives the model's
answers, the first stage whose output differs from the reference's is at fault, because all of its
inputs were still equal.
"""

import re
from pathlib import Path

from ..hw.core import Core
from ..hw.export.verilog import convert_core
from ..hw.folder import CORE_FILE_NAME, Design
from ..hw.ir.lowering import get_signal_name
from ..hw.signature import list_verilog_ports
from ..utils.tools import ToolError
from .backends import icarus
from .stimulus.bench_io import Fault, Stimulus

_REFERENCE_MODULE = "fractile_reference"
_COMPARATOR_MODULE = "fractile_stage_comparator"
_REFERENCE_FILE = "reference.v"
_DIFFERENCE_FILE = "difference.txt"


def describe_faulty_stage(work_directory: Path, design: Design, stimulus: Stimulus) -> str | None:
    """Return a clause that locates the fault that `stimulus` shows in core.v of `work_directory`.

    Returns None if core.v has other stages or signals than this release generates.
    """
    core = Core(design.model, design.plan)
    if core.latency != design.latency or core.tables != design.tables:
        return None
    verilog = convert_core(core, _REFERENCE_MODULE) + _render_comparator(core, design.module_name)
    (work_directory / _REFERENCE_FILE).write_text(verilog, "utf-8")
    sources = [CORE_FILE_NAME, _REFERENCE_FILE]
    try:
        icarus.compile_sources(
            work_directory, _REFERENCE_MODULE, sources, other_roots=[_COMPARATOR_MODULE]
        )
        outcome = icarus.run_bench(work_directory, _REFERENCE_MODULE, stimulus)
    except ToolError:
        return None
    if outcome.fault != Fault.NONE:
        return "a newly generated core is wrong too, so the fault is in Fractile's generator"
    difference = (work_directory / _DIFFERENCE_FILE).read_text("utf-8")
    if not (words := re.match(r"(\w+) (\S+) (\w+) (\S+) (\S+)", difference)):
        return "every stage matches the model, so the fault is in the top module's flow control"
    stage, instance, signal, actual, expected = words.groups()
    return (
        f"the first stage that differs from the model is {stage} "
        f"({instance}.{signal} is {actual}, expected {expected})"
    )


def _render_comparator(core: Core, module_name: str) -> str:
    """Return a module that feeds the reference's inputs to `module_name`, and compares stages."""
    inputs = [port.name for port in list_verilog_ports(core) if port.direction == "in"]
    connections = ", ".join(
        f".{name}({_REFERENCE_MODULE}.{name})" for name in ("clk", "rst", *inputs)
    )
    datapath, checks = core.datapath, []
    outputs = {
        node: (stage, name) for stage in datapath.stages for node, name in stage.outputs.items()
    }
    # The order of creation follows the combinational paths within one cycle.
    for node in filter(outputs.__contains__, datapath.nodes):
        stage, name = outputs[node]
        signal = get_signal_name(node, name)
        for lane in range(core.plan.lanes):
            instance = datapath.get_instance_name(stage, lane)
            actual, expected = (f"{top}.{instance}.{signal}" for top in ("core", _REFERENCE_MODULE))
            values = [f"$signed({each})" if node.low < 0 else each for each in (actual, expected)]
            checks.append(
                f"    if (!is_found && {actual} !== {expected}) begin\n"
                f'      $fdisplay(file, "{stage.name} {instance} {signal} %0d %0d", '
                f"{', '.join(values)});\n"
                "      is_found = 1;\n"
                "    end\n"
            )
    return f"""
module {_COMPARATOR_MODULE};
  {module_name} core ({connections});
  reg is_found = 0;
  integer file;
  initial file = $fopen("{_DIFFERENCE_FILE}");
  always @(posedge {_REFERENCE_MODULE}.clk) begin
{"".join(checks)}    $fflush(file);
  end
endmodule
"""
