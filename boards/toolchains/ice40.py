"""Lattice iCE40 HX, LP and UltraPlus."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from amaranth.hdl import Instance, Module, Signal, Value

from ...utils.tools import run_tool
from .base import ROUTED_DELAYS, ROUTED_NETLIST, Commands, OpenToolchain, set_netlist_pll_parameters
from .pll import Pll, PllPorts, PllSetting, to_instance_parameters
from .timing import Cell, Delay, DomainTiming, TimingCheck, TimingGraph, analyze_timing

# The PLL's limits in MHz, as icepll applies them.
_MIN_DETECTOR_MHZ, _MAX_DETECTOR_MHZ = 10, 133
_MIN_VCO_MHZ, _MAX_VCO_MHZ = 533, 1066
_MIN_OUTPUT_MHZ = 16
_FILTER_RANGE_EDGES_MHZ = (17, 26, 44, 66, 101)

# SB_MAC16's worst-case delays in nanoseconds, from icestorm's timings_up5k.txt. nextpnr charges
# 0.1 ns at every port. The table has whole modes and no single stages, so the delay from the 8x8
# products to the 16x16 product is taken as the difference between two modes.
_DSP_CLOCK_TO_OUTPUT_NS = 2.01  # MUL_16X16_ALL_PIPELINE
_DSP_SETUP_NS = 0.30  # MUL_16X16_IM_BYPASS
_DSP_MULTIPLY_8X8_NS = 5.96  # MUL_8X8_BYPASS
_DSP_MULTIPLY_16X16_NS = 9.05  # MUL_16X16_BYPASS
_DSP_ADD_NS = 5.27  # ADS_32P32_BYPASS
# Values of TOPOUTPUT_SELECT and BOTOUTPUT_SELECT.
_OUTPUT_ADDER, _OUTPUT_ACCUMULATOR, _OUTPUT_8X8 = 0, 1, 2
_DSP_BOTTOM_OUTPUTS = {f"O_{index}" for index in range(16)}
_DSP_OPERAND_PORT = re.compile(r"([ABCD])_\d+")

_IO_TILE = re.compile(r"^(\.io_tile \d+ \d+\n)(?:[01]+\n)+", re.MULTILINE)


@dataclass(frozen=True)
class Ice40Pll(Pll):
    """SB_PLL40_CORE, fed from the fabric."""

    max_clock_mhz = 150

    def enumerate_settings(self, oscillator_mhz: float) -> Iterator[tuple[float, PllSetting]]:
        for divr, divf, divq in product(range(16), range(128), range(1, 7)):
            detector_mhz = oscillator_mhz / (divr + 1)
            vco_mhz = detector_mhz * (divf + 1)
            clock_mhz = vco_mhz / 2**divq
            if (
                _MIN_DETECTOR_MHZ <= detector_mhz <= _MAX_DETECTOR_MHZ
                and _MIN_VCO_MHZ <= vco_mhz <= _MAX_VCO_MHZ
                and clock_mhz >= _MIN_OUTPUT_MHZ
            ):
                filter_range = 1 + sum(detector_mhz >= edge for edge in _FILTER_RANGE_EDGES_MHZ)
                dividers = {"DIVR": divr, "DIVF": divf, "DIVQ": divq}
                yield clock_mhz, {**dividers, "FILTER_RANGE": filter_range}

    def instantiate(self, m: Module, setting: PllSetting, ports: PllPorts) -> Value:
        locked = Signal()
        if self.replaces_input_buffer:
            primitive = "SB_PLL40_2_PAD"
            connections = {
                "i_PACKAGEPIN": ports.pad,
                "o_PLLOUTGLOBALA": ports.oscillator,  # port A passes the oscillator through
                "o_PLLOUTGLOBALB": ports.clock,
            }
        else:
            primitive = "SB_PLL40_CORE"
            connections = {"i_REFERENCECLK": ports.oscillator, "o_PLLOUTGLOBAL": ports.clock}
        m.submodules.pll = Instance(
            primitive,
            *to_instance_parameters(setting),
            p_FEEDBACK_PATH="SIMPLE",
            i_RESETB=1,
            i_BYPASS=0,
            o_LOCK=locked,
            **connections,
        )
        return locked


@dataclass(frozen=True)
class Ice40PadPll(Ice40Pll):
    """For an oscillator on the PLL's own pad, which reaches the fabric only through the PLL."""

    replaces_input_buffer = True


class Ice40Toolchain(OpenToolchain):
    """The HX and LP devices, which have no DSP blocks."""

    bitstream_name = "top.bin"
    synthesis_command = "synth_ice40"
    reference_board = "ice40-hx8k-evn"
    lut_cell_types = ("ICESTORM_LC",)
    dsp_cell_types = ("ICESTORM_DSP",)
    bram_cell_types = ("ICESTORM_RAM",)

    def reconfigure_pll(self, directory: Path, setting: PllSetting, commands: Commands) -> None:
        """Have nextpnr encode the PLL, whose bits are distributed over the I/O tiles of top.asc.

        Only those tiles are copied, because reloading a routed netlist is not always exact.
        """
        set_netlist_pll_parameters(directory, setting)
        file_names = {"top.json": ROUTED_NETLIST, "top.asc": "reconfigured.asc"}
        command = [file_names.get(word, word) for word in commands.route]
        run_tool([*command, "--no-pack", "--no-place", "--no-route"], directory)
        reconfigured = (directory / "reconfigured.asc").read_text()
        tiles = {tile[1]: tile[0] for tile in _IO_TILE.finditer(reconfigured)}
        path = directory / "top.asc"
        path.write_text(_IO_TILE.sub(lambda tile: tiles[tile[1]], path.read_text()))


class Ice40UltraPlusToolchain(Ice40Toolchain):
    """The UltraPlus devices, with SB_MAC16 blocks."""

    synthesis_command = "synth_ice40 -dsp"
    reference_board = "icebreaker"
    max_dsp_clock_mhz = 50.0  # the data sheet's limit, which covers the paths inside a block

    def correct_timing(self, directory: Path) -> list[DomainTiming]:
        (module,) = json.loads((directory / ROUTED_NETLIST).read_bytes())["modules"].values()
        dsps = {
            name: cell["parameters"]
            for name, cell in module["cells"].items()
            if cell["type"] in self.dsp_cell_types
        }
        if not dsps:
            return []
        graph = TimingGraph.from_sdf((directory / ROUTED_DELAYS).read_text("utf-8"))
        for name, parameters in dsps.items():
            set_dsp_delays(graph.cells[name.replace("\\", "")], parameters)
        return analyze_timing(graph)


def set_dsp_delays(cell: Cell, parameters: Mapping[str, str]) -> None:
    """Replace the timing of an SB_MAC16 with that of its mode. `parameters` are binary strings.

    Yosys moves registers and adders into the block, so an output may follow a register by several
    stages, or no register at all.
    """
    cell.arcs = {}
    setups_ns: dict[str, float] = defaultdict(float)
    for output in cell.outputs:
        half = "BOT" if output in _DSP_BOTTOM_OUTPUTS else "TOP"
        clock_to_output_ns = []
        for port in cell.inputs:
            operand = _DSP_OPERAND_PORT.fullmatch(port)
            segments_ns = _split_dsp_path(operand[1], half, parameters) if operand else []
            if len(segments_ns) == 1:
                cell.arcs[port, output] = Delay(0, segments_ns[0])
                cell.checks.pop(port, None)
            elif segments_ns:
                setups_ns[port] = max(setups_ns[port], segments_ns[0] + _DSP_SETUP_NS)
                clock_to_output_ns.append(_DSP_CLOCK_TO_OUTPUT_NS + segments_ns[-1])
        if clock_to_output_ns:
            cell.arcs["CLK", output] = Delay(0, max(clock_to_output_ns))
    for port, setup_ns in setups_ns.items():
        cell.checks[port] = TimingCheck("CLK", setup_ns, 0)


def _split_dsp_path(operand: str, half: str, parameters: Mapping[str, str]) -> list[float]:
    """Return the delays between the registers on the path from `operand` to the `half` output.

    `operand` is A, B, C or D, and `half` is TOP or BOT. One delay means that there is no register,
    and none that there is no path.
    """

    def is_enabled(*names: str) -> bool:
        return all(int(parameters[name], 2) for name in names)

    output_select = int(parameters[f"{half}OUTPUT_SELECT"], 2)
    uses_adder = output_select in (_OUTPUT_ADDER, _OUTPUT_ACCUMULATOR)
    stages = [(0.0, is_enabled(f"{operand}_REG"))]  # each delay, and whether a register follows
    if operand in "CD":
        if not uses_adder:
            return []
    elif output_select == _OUTPUT_8X8:
        stages.append((_DSP_MULTIPLY_8X8_NS, is_enabled(f"{half}_8x8_MULT_REG")))
    elif not uses_adder or is_enabled(f"{half}ADDSUB_LOWERINPUT"):  # 0 bypasses the multiplier
        product_registers = "TOP_8x8_MULT_REG", "BOT_8x8_MULT_REG", "PIPELINE_16x16_MULT_REG1"
        stages.append((_DSP_MULTIPLY_8X8_NS, is_enabled(*product_registers)))
        sum_ns = _DSP_MULTIPLY_16X16_NS - _DSP_MULTIPLY_8X8_NS
        stages.append((sum_ns, is_enabled("PIPELINE_16x16_MULT_REG2")))
    if uses_adder:
        stages.append((_DSP_ADD_NS, output_select == _OUTPUT_ACCUMULATOR))
    segments_ns = [0.0]
    for delay_ns, is_registered in stages:
        segments_ns[-1] += delay_ns
        if is_registered:
            segments_ns.append(0.0)
    return segments_ns
