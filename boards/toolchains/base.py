"""The interface that the toolchain of each FPGA family implements."""

import json
import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from amaranth.build import Platform

from ...utils.tools import select_fpga_tool
from .pll import PllSetting
from .timing import DomainTiming

ROUTED_NETLIST = "routed.json"
ROUTED_DELAYS = "routed.sdf"

# With --timing-allow-fail, nextpnr logs this as a warning and omits it from its JSON report.
_HOLD_VIOLATION = re.compile(r"Hold/min time violation for ([^\n]*?):?$", re.MULTILINE)


@dataclass(frozen=True)
class Commands:
    """The argument lists of nextpnr and of the bitstream packer."""

    route: list[str]
    pack: list[str]


class Toolchain:
    """A toolchain that Fractile writes sources for. Only an `OpenToolchain` is also run."""

    bitstream_name: str | None = None
    max_dsp_clock_mhz = math.inf  # the rated clock of the DSP blocks, if it is a limit
    may_exceed_planned_clock = True  # whether to raise the clock to what routing achieved

    def edit_sources(self, files: dict[str, str], platform: Platform) -> None:
        """Edit in place the scripts and constraints that Amaranth generated, by file name."""


class OpenToolchain(Toolchain, ABC):
    """Yosys, nextpnr and a packer, all from YoWASP or PyPI."""

    synthesis_command: str  # the Yosys command, without `-top`
    reference_board: str  # the board on which `measure` routes
    # nextpnr's cell types behind each figure of the report.
    lut_cell_types: tuple[str, ...]
    dsp_cell_types: tuple[str, ...]
    bram_cell_types: tuple[str, ...]

    def adapt_commands(self, commands: Commands) -> Commands:
        """Return the commands to run, given those of Amaranth's platform."""
        router, *route_options = commands.route
        packer, *pack_options = commands.pack
        return Commands(
            route=[
                select_fpga_tool(router),
                *(word for word in route_options if word != "--quiet"),
            ],
            pack=[select_fpga_tool(packer), *pack_options],
        )

    def format_synthesis_script(self) -> str:
        """Return the Yosys commands that map the module `top`, and write it to top.json."""
        return f"{self.synthesis_command} -top top -json top.json"

    def edit_netlist(self, path: Path) -> None:
        """Edit in place the JSON netlist that Yosys wrote, before nextpnr reads it."""

    def list_output_options(self) -> list[str]:
        """Return nextpnr's options for the extra files that this toolchain reads after routing."""
        return ["--write", ROUTED_NETLIST, "--sdf", ROUTED_DELAYS]

    def correct_timing(self, directory: Path) -> list[DomainTiming]:
        """Time the design routed in `directory` with the cell delays that nextpnr lacks.

        Returns the result of `analyze_timing`, or an empty list if nextpnr's report is complete.
        """
        return []

    def find_hold_violations(self, router_output: str, domains: list[DomainTiming]) -> list[str]:
        """Return the pin or clock of each hold violation. `domains` is from `correct_timing`."""
        return _HOLD_VIOLATION.findall(router_output)

    @abstractmethod
    def reconfigure_pll(self, directory: Path, setting: PllSetting, commands: Commands) -> None:
        """Change the PLL of the design routed in `directory`, keeping placement and routes."""


def set_netlist_pll_parameters(directory: Path, setting: PllSetting) -> None:
    """Write `setting` into the PLL cell of the routed netlist in `directory`."""
    path = directory / ROUTED_NETLIST
    netlist = json.loads(path.read_bytes())
    (module,) = netlist["modules"].values()
    cells = module["cells"].values()
    (pll,) = (cell for cell in cells if setting.keys() <= cell["parameters"].keys())
    pll["parameters"] |= {name: f"{value:032b}" for name, value in setting.items()}
    path.write_text(json.dumps(netlist))
