"""Synthesis, routing and packing of a top level with the open tools."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Self

from ..utils.errors import CheckError
from ..utils.progress import log
from ..utils.tools import ToolError, run_tool, run_yosys
from .toolchains.base import Commands
from .toolchains.registry import get_open_toolchain
from .top import CORE_CLOCK_NET, Top

ROUTE_LOG = "route.log"

_LUT_MAP_FILE = "lut_map.v"
_HOLD_RETRY_SEEDS = ("11", "12")  # nextpnr does not repair hold times, but another placement may
_ROUNDING_TOLERANCE = 0.999  # the SDF file rounds each delay to a picosecond
_OPENOCD_FILES = ("top-openocd.cfg", "top.svf")  # for boards that are programmed from an SVF file
_UTILIZATION_LINE = re.compile(r"Info:\s+(\w+):\s+(\d+)/\s*(\d+)\s+\d+%")
_PROGRESS_MESSAGES = {
    "Creating initial analytic placement": "Placing",
    "Setting up routing queue": "Routing",
}


class HoldViolationError(CheckError):
    """A register's input changes too soon after the clock edge, at any clock frequency."""


@dataclass(frozen=True)
class RouteResult:
    """The resources and timing of a routed design. A carry cell counts as the LUTs it occupies."""

    luts: int
    flipflops: int
    dsps: int
    brams: int
    fmax_mhz: float
    critical_path: str


def write_sources(top: Top, verilog: str, directory: Path) -> list[list[str]]:
    """Write `verilog` as core.v into `directory`, with the top level, constraints and scripts.

    Returns the build commands of Amaranth's platform, as argument lists.
    """
    platform = top.board.create_platform()
    platform.add_file("core.v", verilog)
    build_plan = platform.prepare(top, "top")
    del build_plan.files["top.debug.v"]
    top.board.toolchain.edit_sources(build_plan.files, platform)
    build_plan.extract(directory)
    return json.loads(build_plan.files["build_top.json"])["commands"]


def write_lut_mapping(directory: Path, synthesis_command: str) -> str:
    """Write a rule into `directory`, and return the Yosys commands that map truth tables by it.

    They precede `synthesis_command`, whose name the rule sees as a macro.
    """
    (directory / _LUT_MAP_FILE).write_bytes((files(__package__) / _LUT_MAP_FILE).read_bytes())
    truth_tables = "t:$shiftx r:Y_WIDTH=1 %i r:B_WIDTH<=4 %i"
    options = f"-D {synthesis_command.split()[0]} -map {_LUT_MAP_FILE}"
    return f"proc; opt_clean; wreduce t:$shiftx; techmap {options} {truth_tables}"


class Build:
    """The build of `top` around the core `verilog`, whose files are all in `work_directory`.

    Call the synthesis, routing and packing methods in that order. Routing may be repeated.
    Raises InputError if the open tools do not support the board.
    """

    def __init__(self, top: Top, verilog: str, work_directory: Path) -> None:
        self.top = top
        self.board = top.board
        self.work_directory = work_directory
        self._toolchain = get_open_toolchain(self.board.device.family)
        _, route, pack = write_sources(top, verilog, work_directory)
        self._commands = self._toolchain.adapt_commands(Commands(route, pack))

    def run_synthesis(self) -> Self:
        """Run Yosys. Raises ToolError if it fails."""
        log.info("Synthesising for %s", self.board.name)
        lut_mapping = write_lut_mapping(self.work_directory, self._toolchain.synthesis_command)
        run_yosys(
            f"read_verilog core.v; {lut_mapping}\n"
            f"read_rtlil top.il; {self._toolchain.format_synthesis_script()}\n"
            "tee -q -o cells.json stat -json",
            self.work_directory,
            "synthesis.log",
        )
        self._toolchain.edit_netlist(self.work_directory / "top.json")
        return self

    def place_and_route(self, options: Sequence[str] = ()) -> RouteResult:
        """Place and route the synthesised design, passing `options` to nextpnr.

        A design that is slower than its clock is returned, since the PLL can still be changed.
        Raises CheckError if the design does not fit, cannot be routed, or violates a hold time.
        Unless `options` sets the seed, a hold violation is first retried with other seeds.
        """
        seed_options: list[str] = []
        for retry_seed in () if "--seed" in options else _HOLD_RETRY_SEEDS:
            try:
                return self._read_result(self._run_router([*options, *seed_options]))
            except HoldViolationError:
                log.info("The route violates a hold time: trying seed %s", retry_seed)
                seed_options = ["--seed", retry_seed]
        return self._read_result(self._run_router([*options, *seed_options]))

    def pack_bitstream(self, clock_mhz: float) -> None:
        """Write the bitstream, with the PLL set to `clock_mhz` and all else as it was routed."""
        log.info("Packing the bitstream, at %g MHz", clock_mhz)
        if clock_mhz != self.top.clock_mhz:
            setting = self.board.pll_settings[clock_mhz]
            self._toolchain.reconfigure_pll(self.work_directory, setting, self._commands)
        run_tool(self._commands.pack, self.work_directory)

    def list_output_files(self) -> list[str]:
        """Return the names of the files in `work_directory` that a user needs after packing."""
        names = [ROUTE_LOG, str(self.board.bitstream_name)]
        if (self.work_directory / _OPENOCD_FILES[0]).exists():
            names += _OPENOCD_FILES
        return names

    def _run_router(self, options: Sequence[str]) -> str:
        command = [*self._commands.route, "--freq", str(self.top.clock_mhz), "--timing-allow-fail"]
        command += ["--report", "timing.json", *self._toolchain.list_output_options(), *options]
        try:
            return run_tool(command, self.work_directory, ROUTE_LOG, self._monitor_router)
        except ToolError as error:
            raise CheckError(f"could not route for {self.board.name}: {error}") from error

    def _monitor_router(self, line: str) -> None:
        """Log progress, and stop as soon as nextpnr reports that the design is too large."""
        if utilization := _UTILIZATION_LINE.match(line):
            cell_type, used_count, available_count = utilization.groups()
            if int(used_count) > int(available_count):
                raise CheckError(
                    f"the design does not fit {self.board.name}: it needs {used_count} {cell_type} "
                    f"cells of {available_count}; use a lower --rate or fewer neurons"
                )
        for marker, message in _PROGRESS_MESSAGES.items():
            if marker in line:
                log.info("%s", message)

    def _read_result(self, router_output: str) -> RouteResult:
        report = json.loads((self.work_directory / "timing.json").read_bytes())
        statistics = json.loads((self.work_directory / "cells.json").read_bytes())
        synthesised_counts = statistics["design"]["num_cells_by_type"]

        def count_cells(cell_types: Sequence[str]) -> int:
            utilization = report["utilization"]
            return sum(utilization[name]["used"] for name in cell_types if name in utilization)

        clocks_mhz = {name: clock["achieved"] for name, clock in report["fmax"].items()}
        fmax_mhz, critical_path = self._check_timing(clocks_mhz, router_output)
        dsp_count = count_cells(self._toolchain.dsp_cell_types)
        if dsp_count:
            fmax_mhz = min(fmax_mhz, self._toolchain.max_dsp_clock_mhz)
        return RouteResult(
            luts=count_cells(self._toolchain.lut_cell_types),
            flipflops=sum(n for name, n in synthesised_counts.items() if _is_flipflop(name)),
            dsps=dsp_count,
            brams=count_cells(self._toolchain.bram_cell_types),
            fmax_mhz=fmax_mhz,
            critical_path=critical_path,
        )

    def _check_timing(self, clocks_mhz: dict[str, float], router_output: str) -> tuple[float, str]:
        """Return the core's maximum clock and critical path, given nextpnr's clock for each net."""
        domains = self._toolchain.correct_timing(self.work_directory)
        if violations := self._toolchain.find_hold_violations(router_output, domains):
            raise HoldViolationError(
                f"the design routed for {self.board.name} violates a hold time at {violations[0]}, "
                "which no clock frequency corrects; use another --rate or model size"
            )
        # Without a PLL there is one clock, under either name. With one, the oscillator is a second.
        # nextpnr lists no clock at all if it timed no path.
        core_clocks = [name for name in clocks_mhz if CORE_CLOCK_NET in name] or list(clocks_mhz)
        other_clocks_mhz = [mhz for name, mhz in clocks_mhz.items() if name not in core_clocks]
        self._check_oscillator_domain([*other_clocks_mhz, *(each.fmax_mhz for each in domains[1:])])

        fmax_mhz, critical_path = math.inf, ""
        if core_clocks:
            core_clock = min(core_clocks, key=clocks_mhz.__getitem__)
            heading = re.escape(f"Info: Critical path report for clock '{core_clock}'")
            fmax_mhz = clocks_mhz[core_clock]
            critical_path = re.findall(f"{heading}.*?\n\n", router_output, re.DOTALL)[-1].strip()
        if domains and domains[0].fmax_mhz < _ROUNDING_TOLERANCE * fmax_mhz:
            fmax_mhz, critical_path = domains[0].fmax_mhz, domains[0].critical_path
            with (self.work_directory / ROUTE_LOG).open("a", encoding="utf-8") as route_log:
                route_log.write(f"\n{critical_path}\n")
        if not critical_path:
            raise CheckError("the routed design has no path between registers, so it has no clock")
        return fmax_mhz, critical_path

    def _check_oscillator_domain(self, achieved_clocks_mhz: Sequence[float]) -> None:
        for fmax_mhz in achieved_clocks_mhz:
            if fmax_mhz < self.board.oscillator_mhz:
                raise CheckError(
                    f"the baud rate generator misses timing: it reaches {fmax_mhz:.1f} MHz, and "
                    f"the oscillator runs at {self.board.oscillator_mhz:g} MHz"
                )


def _is_flipflop(cell_type: str) -> bool:
    return cell_type.startswith(("SB_DFF", "TRELLIS_FF", "DFF"))
