"""AMD/Xilinx and Intel devices, which the user builds with Vivado, ISE or Quartus."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from amaranth.build import Platform
from amaranth.hdl import Instance, Module, Signal, Value

from ...utils.errors import CheckError
from .base import Toolchain
from .pll import Pll, PllPorts, PllSetting

# The MMCM's limits in MHz, at the slowest speed grade.
_MIN_DETECTOR_MHZ = 10
_MIN_VCO_MHZ, _MAX_VCO_MHZ = 600, 1200
_MAX_FRACTION_MHZ = 0.05  # of its thousands of clocks, only those near an integer are offered

_MISSED_TIMING = "ERROR: the design missed timing, so no bitstream is written"

# Each check goes before the step that writes the bitstream. A missing report fails it too.
_VIVADO_CHECK = f"""\
foreach delay_type {{max min}} {{
    if {{[llength [get_timing_paths -delay_type $delay_type -slack_lesser_than 0]] > 0}} {{
        puts "{_MISSED_TIMING}: see top_timing.rpt"
        exit 1
    }}
}}
"""
_ISE_CHECKS = {
    "build_top.sh": f"""\
grep -q "^All constraints were met" top_par.par ||
    {{ echo "{_MISSED_TIMING}: see top_par.par" >&2; exit 1; }}
""",
    "build_top.bat": f"""\
findstr /b /c:"All constraints were met" top_par.par >nul || (
    echo {_MISSED_TIMING}: see top_par.par
    exit /b 1
)
""",
}
_QUARTUS_CHECKS = {
    "build_top.sh": f"""\
grep -q "^Slack *: " top.sta.summary && ! grep -q "^Slack *: -" top.sta.summary ||
    {{ echo "{_MISSED_TIMING}: see top.sta.summary" >&2; exit 1; }}
""",
    "build_top.bat": f"""\
findstr /b /c:"Slack" top.sta.summary >nul || exit /b 1
findstr /r /c:"^Slack *: -" top.sta.summary && (
    echo {_MISSED_TIMING}: see top.sta.summary
    exit /b 1
)
""",
}
# In its default mode, a MAX 10 cannot initialise block RAM, which holds the core's tables.
_MAX10_SETTING = 'set_global_assignment -name INTERNAL_FLASH_UPDATE_MODE "SINGLE IMAGE WITH ERAM"'


@dataclass(frozen=True)
class Series7Pll(Pll):
    """MMCME2_BASE, with a global buffer on its output."""

    def enumerate_settings(self, oscillator_mhz: float) -> Iterator[tuple[float, PllSetting]]:
        for input_divider, multiplier, output_divider in product(
            range(1, 6), range(2, 65), range(3, 121)
        ):
            detector_mhz = oscillator_mhz / input_divider
            vco_mhz = detector_mhz * multiplier
            clock_mhz = vco_mhz / output_divider
            if (
                detector_mhz >= _MIN_DETECTOR_MHZ
                and _MIN_VCO_MHZ <= vco_mhz <= _MAX_VCO_MHZ
                and clock_mhz % 1 < _MAX_FRACTION_MHZ
            ):
                setting = {
                    "DIVCLK_DIVIDE": input_divider,
                    "CLKFBOUT_MULT_F": multiplier,
                    "CLKOUT0_DIVIDE_F": output_divider,
                }
                yield clock_mhz, setting

    def instantiate(self, m: Module, setting: PllSetting, ports: PllPorts) -> Value:
        locked = Signal()
        feedback = Signal()
        unbuffered_clock = Signal()
        m.submodules.pll = Instance(
            "MMCME2_BASE",
            p_CLKIN1_PERIOD=round(1000 / ports.oscillator_mhz, 3),
            p_DIVCLK_DIVIDE=setting["DIVCLK_DIVIDE"],
            p_CLKFBOUT_MULT_F=float(setting["CLKFBOUT_MULT_F"]),
            p_CLKOUT0_DIVIDE_F=float(setting["CLKOUT0_DIVIDE_F"]),
            i_RST=0,
            i_PWRDWN=0,
            i_CLKIN1=ports.oscillator,
            i_CLKFBIN=feedback,
            o_CLKFBOUT=feedback,
            o_CLKOUT0=unbuffered_clock,
            o_LOCKED=locked,
        )
        m.submodules.buffer = Instance("BUFG", i_I=unbuffered_clock, o_O=ports.clock)
        return locked


class XilinxToolchain(Toolchain):
    """Vivado, or ISE for devices older than the 7 series."""

    def edit_sources(self, files: dict[str, str], platform: Platform) -> None:
        """Stop before the bitstream if timing is missed, which the tools only warn about."""
        if platform.toolchain == "Vivado":
            lines = files["top.tcl"].splitlines(keepends=True)
            lines.insert(_find_line(lines, "write_bitstream "), _VIVADO_CHECK)
            files["top.tcl"] = "".join(lines)
            return
        for name, check in _ISE_CHECKS.items():
            lines = files[name].splitlines(keepends=True)
            lines.insert(_find_line(lines, '"$BITGEN"', '"%BITGEN%"'), check)
            files[name] = "".join(lines)


class IntelToolchain(Toolchain):
    """Quartus."""

    def edit_sources(self, files: dict[str, str], platform: Platform) -> None:
        """Assemble the bitstream last, and only if timing analysis found no negative slack."""
        for name, check in _QUARTUS_CHECKS.items():
            lines = files[name].splitlines(keepends=True)
            assembler = lines.pop(_find_line(lines, '"$QUARTUS_ASM"', '"%QUARTUS_ASM%"'))
            files[name] = "".join(lines).rstrip() + "\n" + check + assembler
        if platform.device.startswith("10M"):
            files["top.qsf"] += f"\n{_MAX10_SETTING}\n"


def _find_line(lines: list[str], *prefixes: str) -> int:
    """Return the index of the first line that starts with one of `prefixes`."""
    for index, line in enumerate(lines):
        if line.lstrip().startswith(prefixes):
            return index
    raise CheckError(f"cannot add a timing check: Amaranth's script has no {prefixes[0]} command")
