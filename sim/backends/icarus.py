"""Runs the cocotb bench under Icarus Verilog.

cocotb's runner starts the simulation. It does not do the build, because it compiles everything as
SystemVerilog, including its waveform module, and a core must also work as Verilog-2005.
"""

import json
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from cocotb_tools.runner import get_runner
from find_libpython import find_libpython

from ...utils.errors import InputError
from ...utils.tools import ToolError, find_tool, run_tool
from ..stimulus.bench_io import JOB_FILE, OUTCOME_FILE, Outcome, Stimulus

WAVEFORM_FILE = "verify.fst"
WAVEFORM_MODULE = "fractile_waves"
_SIMULATION_FILE = "sim.vvp"  # the name that cocotb's runner expects
_LOG_FILE = "simulation.log"

_WAVEFORM_TEMPLATE = """`timescale 1ns / 1ns
module {module};
{statements}  initial if ($test$plusargs("waves")) begin
    $dumpfile("{waveform_file}");
    $dumpvars(0, {top}, {module});
  end
endmodule
"""


def compile_sources(
    work_directory: Path,
    top: str,
    sources: Sequence[str],
    standard: str = "2005",
    other_roots: Sequence[str] = (),
    waveform_statements: str = "",
) -> None:
    """Compile the module `top` for `run_bench`. Raises `ToolError` if Icarus rejects it.

    `sources` are relative to `work_directory`. `standard` is "2005" or "2012". `other_roots` are
    modules to simulate beside `top`. `waveform_statements` declare more signals for the waveform.
    """
    waveform_module = _WAVEFORM_TEMPLATE.format(
        module=WAVEFORM_MODULE, statements=waveform_statements, waveform_file=WAVEFORM_FILE, top=top
    )
    (work_directory / "waves.v").write_text(waveform_module)
    options = [f"-g{standard}", "-o", _SIMULATION_FILE]
    options += (f"-s{root}" for root in (top, WAVEFORM_MODULE, *other_roots))
    run_tool(["iverilog", *options, "waves.v", *sources], work_directory)


def run_bench(
    work_directory: Path,
    top: str,
    stimulus: Stimulus,
    table_names: Iterable[str] = (),
    check_reset: bool = False,
    waves: bool = False,
    image: Sequence[int] = (),
) -> Outcome:
    """Run `stimulus` through the module that `compile_sources` compiled in `work_directory`.

    Args:
        work_directory: The directory that was passed to `compile_sources`.
        top: The name of the module.
        stimulus: The transfers and their expected answers.
        table_names: The memories to read after the run.
        check_reset: Whether to also test a reset in mid-stream.
        waves: Whether to write `WAVEFORM_FILE` into `work_directory`.
        image: If not empty, also test a reload of the weights with these words.

    Raises:
        InputError: Icarus or libpython is not installed.
        ToolError: The simulation ended before the bench did.
    """
    find_tool("vvp")
    if find_libpython() is None:
        raise InputError("cocotb needs Python's shared library (libpython), which is not installed")
    job = {
        "stimulus": asdict(stimulus),
        "table_names": list(table_names),
        "check_reset": check_reset,
        "image": list(image),
    }
    (work_directory / JOB_FILE).write_text(json.dumps(job))
    outcome_path, log_path = work_directory / OUTCOME_FILE, work_directory / _LOG_FILE
    outcome_path.unlink(missing_ok=True)
    runner = get_runner("icarus")
    runner.log.setLevel(logging.CRITICAL)
    # The runner reports a failure in several ways, or not at all. The outcome file decides.
    with suppress(SystemExit, RuntimeError):
        runner.test(
            test_module=f"{__package__}.cocotb_bench",
            hdl_toplevel=top,
            hdl_toplevel_lang="verilog",
            build_dir=work_directory,
            test_args=["-n"],  # $stop ends the simulation instead of opening a prompt
            plusargs=["+waves"] if waves else [],
            waves=waves,
            extra_env={"COCOTB_REWRITE_ASSERTION_FILES": ""},  # avoids importing pytest
            log_file=log_path,
        )
    if not outcome_path.exists():
        raise ToolError("the cocotb bench", log_path.read_text("utf-8", "replace"))
    return Outcome(**json.loads(outcome_path.read_bytes()))
