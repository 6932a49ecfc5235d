"""Synthesizes a core on its own with Yosys, for any family, and counts its cells."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ..hw.device import FAMILIES
from ..utils.errors import InputError
from ..utils.progress import log
from ..utils.tools import run_yosys
from .build import write_lut_mapping
from .toolchains.registry import OPEN_TOOLCHAINS

# How much of a resource each cell takes, by a glob pattern of its type.
type CellWeights = Mapping[str, int]


class CellCounts(NamedTuple):
    """The resources of a synthesized core, in the units of `Device`."""

    luts: int
    flipflops: int
    dsps: int
    brams: int


@dataclass(frozen=True)
class SynthesisTarget:
    """The Yosys command for a family, without `-top`, and the cells behind each resource."""

    command: str
    luts: CellWeights
    flipflops: CellWeights
    dsps: CellWeights
    brams: CellWeights


def _create_ice40_target(family: str) -> SynthesisTarget:
    return SynthesisTarget(
        OPEN_TOOLCHAINS[family].synthesis_command,
        luts={"SB_LUT4": 1},
        flipflops={"SB_DFF*": 1},
        dsps={"SB_MAC16": 1},
        brams={"SB_RAM40_4K*": 1},
    )


def _create_xilinx_target(architecture: str) -> SynthesisTarget:
    lut_rams = {"RAM??M": 4, "RAM32M16": 8, "RAM64M8": 8, "RAM32X16DR8": 8, "RAM64X8SW": 8}
    lut_rams |= {"RAM??X1S": 1, "RAM??X1D": 2, "RAM128X1S": 2, "RAM128X1D": 4, "RAM256X1S": 4}
    return SynthesisTarget(
        f"synth_xilinx -family {architecture} -flatten -noiopad -noclkbuf",
        luts={"LUT?": 1, "SRL*": 1, **lut_rams},
        flipflops={"FD?E": 1},
        dsps={"DSP48*": 1},
        brams={"RAMB18*": 1, "RAMB36*": 2},
    )


_ECP5_TARGET = SynthesisTarget(
    OPEN_TOOLCHAINS["ecp5"].synthesis_command,
    luts={"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
    flipflops={"TRELLIS_FF": 1},
    dsps={"MULT18X18D": 1},
    brams={"DP16KD": 1, "PDPW16KD": 1},
)
_GOWIN_TARGET = SynthesisTarget(
    OPEN_TOOLCHAINS["gowin"].synthesis_command,
    luts={"LUT?": 1, "ALU": 1, "RAM16S*": 6},
    flipflops={"DFF*": 1},
    dsps={"MULT*": 1},
    brams={"SP": 1, "SPX9": 1, "DP*B": 1, "SDP*B": 1},
)
SYNTHESIS_TARGETS = {
    "ice40": _create_ice40_target("ice40"),
    "ice40up": _create_ice40_target("ice40up"),
    "ecp5": _ECP5_TARGET,
    "lfe5u": _ECP5_TARGET,
    "generic": _ECP5_TARGET,  # it is planned as an ECP5
    "gowin": _GOWIN_TARGET,
    "gw2a": _GOWIN_TARGET,
    "xilinx": _create_xilinx_target("xc7"),
    "xilinx7": _create_xilinx_target("xc7"),
    "ultrascale": _create_xilinx_target("xcup"),
    "intel_alm": SynthesisTarget(
        "synth_intel_alm -family cyclonev -noiopad -noclkbuf",
        luts={"MISTRAL_ALUT*": 1, "MISTRAL_MLAB": 1},
        flipflops={"MISTRAL_FF": 1},
        dsps={"MISTRAL_MUL*": 1},
        brams={"MISTRAL_M10K": 1},
    ),
}


def get_synthesis_target(family: str) -> SynthesisTarget:
    """Return the target of a key of `FAMILIES`. Raises InputError if Yosys has none."""
    if family not in SYNTHESIS_TARGETS:
        raise InputError(
            f"Yosys cannot synthesize for the family {family!r}: "
            "generate the core with --board generic --family NAME"
        )
    return SYNTHESIS_TARGETS[family]


def count_synthesized_cells(verilog: str, module_name: str, family: str) -> CellCounts:
    """Synthesize the module `module_name` of `verilog` for `family`, without place and route.

    Raises InputError if Yosys does not support `family`, and ToolError if it fails.
    """
    target = get_synthesis_target(family)
    with TemporaryDirectory(prefix="fractile-") as work_directory:
        Path(work_directory, "core.v").write_text(verilog, "utf-8")
        run_yosys(
            f"read_verilog core.v; {write_lut_mapping(Path(work_directory), target.command)}\n"
            f"{target.command} -top {module_name}; json -o netlist.json {module_name}",
            work_directory,
        )
        netlist = json.loads(Path(work_directory, "netlist.json").read_bytes())
    cells = list(netlist["modules"][module_name]["cells"].values())
    counts_by_type = Counter(cell["type"] for cell in cells)
    log.debug("Cells: %s", dict(counts_by_type))

    def count_cells(weights: CellWeights) -> int:
        return sum(
            weight * count
            for pattern, weight in weights.items()
            for cell_type, count in counts_by_type.items()
            if fnmatchcase(cell_type, pattern)
        )

    lut_count = count_cells(target.luts)
    if FAMILIES[family].flipflop_occupies_cell:
        lut_count += _count_unpacked_flipflops(cells)
    return CellCounts(lut_count, *map(count_cells, (target.flipflops, target.dsps, target.brams)))


def _count_unpacked_flipflops(cells: list[dict[str, Any]]) -> int:
    """Count the iCE40 flip-flops that take a logic cell, since no LUT drives only them."""
    pin_counts = Counter(
        net for cell in cells for nets in cell["connections"].values() for net in nets
    )
    lut_outputs = (cell["connections"]["O"][0] for cell in cells if cell["type"] == "SB_LUT4")
    packable_nets = {net for net in lut_outputs if pin_counts[net] == 2}  # a driver and one load
    flipflops = (cell for cell in cells if cell["type"].startswith("SB_DFF"))
    return sum(cell["connections"]["D"][0] not in packable_nets for cell in flipflops)
