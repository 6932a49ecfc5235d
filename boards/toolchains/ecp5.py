"""Lattice ECP5."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from amaranth.hdl import Instance, Module, Signal, Value

from ...utils.errors import CheckError
from .base import Commands, OpenToolchain
from .pll import Pll, PllPorts, PllSetting, to_instance_parameters

# The PLL's limits in MHz.
_MIN_DETECTOR_MHZ = 10
_MIN_VCO_MHZ, _MAX_VCO_MHZ = 400, 800

# With its default weights, the placer lets a few critical paths of a large design cross the chip.
_PLACER_OPTIONS = ("--placer-heap-timingweight", "30", "--placer-heap-critexp", "5")

# A flip-flop with an enable or a reset of its own fits no used tile, so nextpnr places it far away.
_CONTROL_SET_COMMAND = (
    "dfflegalize -mince 4 -minsrst 4 -cell $_DFF_?_ 01 -cell $_DFFE_??_ 01 -cell $_DFF_???_ 01 "
    "-cell $_DFFE_????_ 01 -cell $_SDFF_???_ 01 -cell $_SDFFE_????_ 01"
)
# Yosys's script, with `&if -t`. Without that, ABC deepens all logic to match the deepest path.
_ABC_COMMAND = (
    'scratchpad -set abc9.script "+&scorr;&sweep;&dc2;&dch -f -r;&if {W} {D} {R} -t;&mfs"'
)


@dataclass(frozen=True)
class Ecp5Pll(Pll):
    """EHXPLLL. CLKOP closes the loop and CLKOS is the clock, which gives finer steps than CLKOP."""

    def enumerate_settings(self, oscillator_mhz: float) -> Iterator[tuple[float, PllSetting]]:
        max_input_divider = max(1, int(oscillator_mhz / _MIN_DETECTOR_MHZ))
        for input_divider, feedback_divider, output_divider in product(
            range(1, max_input_divider + 1), range(1, 129), range(2, 81)
        ):
            vco_mhz = oscillator_mhz / input_divider * feedback_divider
            if _MIN_VCO_MHZ <= vco_mhz <= _MAX_VCO_MHZ:
                setting = {
                    "CLKI_DIV": input_divider,
                    "CLKOP_DIV": feedback_divider,
                    "CLKOS_DIV": output_divider,
                    "CLKOP_CPHASE": feedback_divider - 1,
                    "CLKOS_CPHASE": output_divider - 1,
                }
                yield vco_mhz / output_divider, setting

    def instantiate(self, m: Module, setting: PllSetting, ports: PllPorts) -> Value:
        locked = Signal()
        feedback = Signal()
        m.submodules.pll = Instance(
            "EHXPLLL",
            *to_instance_parameters(setting),
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKFB_DIV=1,
            p_FEEDBK_PATH="CLKOP",
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOS_ENABLE="ENABLED",
            i_RST=0,
            i_STDBY=0,
            i_CLKI=ports.oscillator,
            i_CLKFB=feedback,
            o_CLKOP=feedback,
            o_CLKOS=ports.clock,
            o_LOCK=locked,
        )
        return locked


class Ecp5Toolchain(OpenToolchain):
    """nextpnr times every ECP5 cell that Fractile uses."""

    bitstream_name = "top.bit"
    synthesis_command = "synth_ecp5 -nowidelut"
    reference_board = "ulx3s-85f"
    lut_cell_types = ("TRELLIS_COMB",)
    dsp_cell_types = ("MULT18X18D",)
    bram_cell_types = ("DP16KD",)

    def adapt_commands(self, commands: Commands) -> Commands:
        commands = super().adapt_commands(commands)
        return replace(commands, route=[*commands.route, *_PLACER_OPTIONS])

    def format_synthesis_script(self) -> str:
        """Also move each enable or reset that few flip-flops share into their LUTs."""
        command = f"{self.synthesis_command} -top top"
        steps = f"{command} -run :map_ffs", _CONTROL_SET_COMMAND, f"{command} -run map_ffs:"
        return f"{_ABC_COMMAND}\n{'; '.join(steps)} -json top.json"

    def edit_netlist(self, path: Path) -> None:
        """Disconnect each unread carry output, for which nextpnr would add two LUTs."""
        netlist = json.loads(path.read_bytes())
        cells = netlist["modules"]["top"]["cells"].values()
        pin_counts = Counter(
            net for cell in cells for nets in cell["connections"].values() for net in nets
        )
        for cell in cells:
            if cell["type"] == "CCU2C" and pin_counts[cell["connections"]["COUT"][0]] == 1:
                cell["connections"]["COUT"] = ["x"]
        path.write_text(json.dumps(netlist))

    def list_output_options(self) -> list[str]:
        return []  # top.config is all that is read

    def reconfigure_pll(self, directory: Path, setting: PllSetting, commands: Commands) -> None:
        """Rewrite the PLL's words in top.config, which stores each divider minus one."""
        path = directory / "top.config"
        text = path.read_text()
        for name, value in setting.items():
            stored_value = value - 1 if name.endswith("_DIV") else value
            text, match_count = re.subn(
                f"word: {name} [01]{{7}}$",
                f"word: {name} {stored_value:07b}",
                text,
                flags=re.MULTILINE,
            )
            if match_count != 1:
                raise CheckError(
                    f"cannot set the clock: expected 1 {name} word in {path.name}, "
                    f"found {match_count}"
                )
        path.write_text(text)
