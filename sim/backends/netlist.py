"""Synthesizes a core into a Verilog netlist that Icarus can simulate."""

import re
from pathlib import Path

from ...boards.build import write_lut_mapping
from ...boards.synthesis import get_synthesis_target
from ...utils.errors import InputError
from ...utils.tools import run_yosys
from . import ecp5_cells, gowin_cells, xilinx_cells
from .compiled import get_yosys_share_path

CELLS_FILE = "cells.v"
NETLIST_FILE = "netlist.v"


def load_cell_models(family: str) -> str:
    """Return Verilog models of the cells of `family`. Raises `InputError` if there are none."""
    if family in ("ice40", "ice40up"):
        return "`define NO_ICE40_DEFAULT_ASSIGNMENTS\n" + _read_yosys_file("ice40/cells_sim.v")
    if family in ("gowin", "gw2a"):
        return _replace_models("gowin/cells_sim.v", gowin_cells.MODELS)
    if family in ("xilinx", "xilinx7", "ultrascale"):
        return _replace_models("xilinx/cells_sim.v", xilinx_cells.MODELS)
    if family in ("ecp5", "lfe5u", "generic"):
        logic = _read_yosys_file("ecp5/common_sim.vh") + _read_yosys_file("ecp5/ccu2c_sim.vh")
        logic = re.sub(r"\$error\(.*", "", logic)  # Icarus 11 has no elaboration tasks
        return "`define NO_INCLUDES\n" + logic + ecp5_cells.MODELS
    raise InputError(f"netlists are simulated for iCE40, ECP5, Gowin and Xilinx, not for {family}")


def synthesize_netlist(work_directory: Path, source: str, top: str, family: str) -> None:
    """Synthesize the file `source` as for a bitstream, and write `NETLIST_FILE` and `CELLS_FILE`.

    All three files are in `work_directory`.
    """
    (work_directory / CELLS_FILE).write_text(load_cell_models(family), encoding="utf-8")
    command = get_synthesis_target(family).command
    # setundef: a bitstream has zeros in undefined bits. splitnets: Icarus is slow on wide nets.
    run_yosys(
        f"read_verilog {source}; {write_lut_mapping(work_directory, command)}\n"
        f"{command} -top {top}; setundef -zero -params; splitnets; opt_clean -purge; "
        f"write_verilog -noattr {NETLIST_FILE}",
        work_directory,
    )


def _replace_models(library_name: str, models: str) -> str:
    """Return a cell library of Yosys with `models` in place of its modules of the same names."""
    names = "|".join(re.findall(r"^module (\w+)", models, re.MULTILINE))
    black_boxes = rf"(?ms)^module (?:{names})\b.*?^endmodule"
    return models + re.sub(black_boxes, "", _read_yosys_file(library_name))


def _read_yosys_file(name: str) -> str:
    return get_yosys_share_path(name).read_text(encoding="utf-8")
