"""Gowin GW1N and GW2A."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from amaranth.hdl import Const, Instance, Module, Signal, Value

from ...utils.errors import CheckError
from ...utils.tools import select_fpga_tool
from .base import ROUTED_DELAYS, ROUTED_NETLIST, Commands, OpenToolchain, set_netlist_pll_parameters
from .pll import Pll, PllPorts, PllSetting, to_instance_parameters
from .timing import (
    Cell,
    Delay,
    DomainTiming,
    Pin,
    TimingCheck,
    TimingGraph,
    analyze_timing,
    is_clock_port,
)

_MIN_DETECTOR_MHZ = 3
_VCO_DIVIDERS = (2, 4, 8, 16, 32, 48, 64, 80, 96, 112, 128)
_UNUSED_PLL_INPUT_WIDTHS = {
    "RESET": 1,
    "RESET_P": 1,
    "CLKFB": 1,
    "PSDA": 4,
    "DUTYDA": 4,
    "FDLY": 4,
    "FBDSEL": 6,
    "IDSEL": 6,
    "ODSEL": 6,
}

_LUT_CELL_TYPES = ("LUT1", "LUT2", "LUT3", "LUT4")
# For a design without a timed LUT4 to copy from. The maxima are Apicula's for the GW1N-9C at
# C6/I5, the slowest device of the catalog.
_FALLBACK_LUT_ARCS = {
    ("I0", "F"): Delay(0, 1.032),
    ("I1", "F"): Delay(0, 1.099),
    ("I2", "F"): Delay(0, 0.822),
    ("I3", "F"): Delay(0, 0.626),
}
# Apicula has no multiplier delays, so these are assumed. The GW2A takes 2.4 ns from a multiplier's
# input register to its output, and the GW1N's LUTs are half as fast; a quarter is added as margin.
_MULTIPLIER_DELAYS_NS = {"MULT9X9": 6.0, "MULT18X18": 6.0, "MULT36X36": 12.0}
# For a memory with no timed output, from the same table as the LUTs.
_BRAM_CLOCK_TO_OUTPUT = Delay(0, 3.46)
_CONSTANT_CELL_TYPES = ("GOWIN_GND", "GOWIN_VCC")
_BOUNDARY_CELL_TYPES = ("IBUF", "OBUF", "TBUF", "IOBUF", "BUFG", "rPLL")  # on no register's path


@dataclass(frozen=True)
class GowinPll(Pll):
    """rPLL. `device` is its DEVICE parameter, and the VCO's limits depend on that device."""

    device: str
    min_vco_mhz: float
    max_vco_mhz: float
    max_clock_mhz = 150

    def enumerate_settings(self, oscillator_mhz: float) -> Iterator[tuple[float, PllSetting]]:
        max_input_divider = int(oscillator_mhz / _MIN_DETECTOR_MHZ)
        for input_divider, feedback_divider, vco_divider in product(
            range(1, max_input_divider + 1), range(1, 65), _VCO_DIVIDERS
        ):
            clock_mhz = oscillator_mhz / input_divider * feedback_divider
            if self.min_vco_mhz < clock_mhz * vco_divider < self.max_vco_mhz:
                setting = {
                    "IDIV_SEL": input_divider - 1,
                    "FBDIV_SEL": feedback_divider - 1,
                    "ODIV_SEL": vco_divider,
                }
                yield clock_mhz, setting

    def instantiate(self, m: Module, setting: PllSetting, ports: PllPorts) -> Value:
        locked = Signal()
        m.submodules.pll = Instance(
            "rPLL",
            *to_instance_parameters(setting),
            *(("i", name, Const(0, width)) for name, width in _UNUSED_PLL_INPUT_WIDTHS.items()),
            p_FCLKIN=f"{ports.oscillator_mhz:g}",
            p_DEVICE=self.device,
            i_CLKIN=ports.oscillator,
            o_CLKOUT=ports.clock,
            o_LOCK=locked,
        )
        return locked


class GowinToolchain(OpenToolchain):
    """nextpnr's Himbaechel back end, and Apicula's packer."""

    bitstream_name = "top.fs"
    may_exceed_planned_clock = False  # the timing model is less proven than Lattice's
    synthesis_command = "synth_gowin -nowidelut"
    reference_board = "tang-primer-20k"
    lut_cell_types = ("LUT4", "ALU")
    dsp_cell_types = ("MULT9X9", "MULT18X18", "MULT36X36")
    bram_cell_types = ("BSRAM",)

    def adapt_commands(self, commands: Commands) -> Commands:
        """Translate from nextpnr-gowin, the older router that Amaranth calls."""
        family = commands.route[commands.route.index("--family") + 1]
        device = commands.route[commands.route.index("--device") + 1]
        router = select_fpga_tool("nextpnr-himbaechel-gowin")
        route = [router, "--json", "top.json", "--device", device]
        route += ["--vopt", f"family={family}", "--vopt", "cst=top.cst"]
        return Commands(route=route, pack=[*commands.pack[:-1], ROUTED_NETLIST])

    def reconfigure_pll(self, directory: Path, setting: PllSetting, commands: Commands) -> None:
        set_netlist_pll_parameters(directory, setting)  # the packer reads the routed netlist

    def correct_timing(self, directory: Path) -> list[DomainTiming]:
        graph = TimingGraph.from_sdf((directory / ROUTED_DELAYS).read_text("utf-8"))
        add_missing_delays(graph)
        return analyze_timing(graph)

    def find_hold_violations(self, router_output: str, domains: list[DomainTiming]) -> list[str]:
        """Ignore nextpnr's list: it counts the hold time of SPX9's ADB pins four times."""
        return [pin for domain in domains for pin in domain.hold_violations]


def add_missing_delays(graph: TimingGraph) -> None:
    """Time the cells and ports that nextpnr 0.11 ignores, which hides every path through them.

    Those are LUT1 to LUT3, the pass-through LUT before a flip-flop, the multipliers, and some
    ports of the memories. Raises CheckError if another cell has no delays.
    """
    lut_arcs = dict(_FALLBACK_LUT_ARCS)
    for cell in graph.cells.values():
        if cell.cell_type in _LUT_CELL_TYPES:
            lut_arcs |= cell.arcs
    for name, cell in graph.cells.items():
        if cell.cell_type in _LUT_CELL_TYPES:
            cell.arcs = lut_arcs
        elif cell.cell_type in _MULTIPLIER_DELAYS_NS:
            delay = Delay(0, _MULTIPLIER_DELAYS_NS[cell.cell_type])
            operands = [port for port in cell.inputs if not is_clock_port(port)]
            cell.arcs = dict.fromkeys(product(operands, cell.outputs), delay)
        elif cell.checks:
            _complete_clocked_cell(cell)
        elif not cell.arcs and _is_data_path_cell(graph, name):
            raise CheckError(
                f"cannot bound the clock: nextpnr has no delays for the {cell.cell_type} {name}"
            )


def _is_data_path_cell(graph: TimingGraph, name: str) -> bool:
    cell = graph.cells[name]
    if not cell.outputs or cell.cell_type in _BOUNDARY_CELL_TYPES:
        return False
    drivers = (graph.routes[Pin(name, port)][0] for port in cell.inputs)
    return any(graph.cells[driver.cell].cell_type not in _CONSTANT_CELL_TYPES for driver in drivers)


def _complete_clocked_cell(cell: Cell) -> None:
    """Give each untimed port of a register or memory the worst delay of its timed ports."""
    worst_check = max(cell.checks.values(), key=lambda check: check.setup_ns)
    clock_port = worst_check.clock_port
    for port in cell.inputs - cell.checks.keys() - {source for source, _ in cell.arcs}:
        if not is_clock_port(port):
            cell.checks[port] = TimingCheck(clock_port, worst_check.setup_ns, 0)
    clocked_outputs = {
        sink: delay for (source, sink), delay in cell.arcs.items() if is_clock_port(source)
    }
    worst_delay = max(
        clocked_outputs.values(), key=lambda delay: delay.max_ns, default=_BRAM_CLOCK_TO_OUTPUT
    )
    for port in cell.outputs - clocked_outputs.keys():
        cell.arcs[clock_port, port] = worst_delay
