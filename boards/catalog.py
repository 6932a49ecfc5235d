"""The catalog of boards. Pins, parts and programmers come from amaranth-boards."""

from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from importlib import import_module

from amaranth.build import Attrs, Pins, Platform, Resource
from amaranth_boards.resources import UARTResource

from ..hw.device import Device
from ..utils.errors import InputError
from . import devices
from .toolchains.base import Toolchain
from .toolchains.ecp5 import Ecp5Pll
from .toolchains.gowin import GowinPll
from .toolchains.ice40 import Ice40PadPll, Ice40Pll
from .toolchains.pll import Pll, PllSetting
from .toolchains.registry import TOOLCHAINS
from .toolchains.vendor import Series7Pll

# How far each board has been tested. No design has run on a physical board.
ROUTED = "routed"  # a small model was built to a bitstream
TOP_ROUTED = "top routed"  # the top level was built, around a core of one register
CONSTRAINTS_CHECKED = "constraints checked"  # its pins were checked, and nothing was routed
NOT_BUILT = "not built"  # Verilog, constraints and the vendor's script are written
CORE_ONLY = "core only"  # there is no top level

_GENERIC_CLOCKS_MHZ = range(10, 251, 5)
# Beyond these, a clock is far more likely to be in the wrong unit than to exist.
_MIN_CLOCK_HZ, _MAX_CLOCK_HZ = 1e4, 2e9
_GENERIC_NOTE = (
    "No vendor tool has run: the clock is an estimate, so check timing in your own flow."
)


@dataclass(frozen=True)
class Board:
    """One entry of the catalog.

    Attributes:
        name: The value of `--board`.
        source: The platform in amaranth-boards, as "module.Class". Empty for `generic`.
        device: The FPGA.
        pll: Its PLL. The default is none, so that the oscillator is the only clock.
        checked: How far the board has been tested.
        notes: What a user must know or do before the board works.
        resources: Pins that add to or replace those of the platform.
        high_outputs: The names of resources that the top level drives high.
        user_clock_mhz: For `generic`, the only clock, if the user gave one.
    """

    name: str
    platform_name: str
    device: Device
    pll: Pll = field(default_factory=Pll)
    test_status: str = NOT_BUILT
    notes: tuple[str, ...] = ()
    resources: tuple[Resource, ...] = ()
    high_outputs: tuple[str, ...] = ()
    user_clock_mhz: float | None = None

    def create_platform(self) -> Platform:
        """Return a new Amaranth platform. Each can elaborate only one design."""
        module_name, class_name = self.platform_name.split(".")
        platform = getattr(import_module(f"amaranth_boards.{module_name}"), class_name)()
        for resource in self.resources:
            platform.resources[resource.name, resource.number] = resource
        return platform

    @property
    def toolchain(self) -> Toolchain:
        """The toolchain of the device's family."""
        return TOOLCHAINS[self.device.family]

    @property
    def bitstream_name(self) -> str | None:
        """The bitstream's file name, or None if the open tools cannot build one."""
        return self.toolchain.bitstream_name if self.platform_name else None

    @cached_property
    def oscillator_mhz(self) -> float:
        """The frequency of the platform's default clock."""
        platform = self.create_platform()
        return platform.lookup(platform.default_clk).clock.frequency / 1e6

    @cached_property
    def pll_settings(self) -> dict[float, PllSetting]:
        """The PLL setting of each clock in MHz that the board can generate, in increasing order."""
        if self.user_clock_mhz:
            return {self.user_clock_mhz: {}}
        if not self.platform_name:
            return {float(mhz): {} for mhz in _GENERIC_CLOCKS_MHZ}
        return self.pll.list_settings(self.oscillator_mhz)

    @property
    def clocks_mhz(self) -> tuple[float, ...]:
        """The clocks in MHz that every design may use, in increasing order."""
        return self.list_clocks_mhz(self.device.dsps)

    def list_clocks_mhz(self, dsps: int) -> tuple[float, ...]:
        """Return the clocks in MHz for a design with `dsps` DSP blocks, in increasing order."""
        if dsps == 0:
            return tuple(self.pll_settings)
        return tuple(mhz for mhz in self.pll_settings if mhz <= self.toolchain.max_dsp_clock_mhz)


def _create_ulx3s(size: str, device: Device, checked: str) -> Board:
    # The ESP32 loads a bitstream of its own if wifi_gpio0 stays low for a few seconds.
    wifi_gpio0 = Resource("wifi_gpio0", 0, Pins("L2", dir="o"), Attrs(IO_TYPE="LVCMOS33"))
    return Board(
        f"ulx3s-{size}",
        f"ulx3s.ULX3S_{size.upper()}_Platform",
        device,
        Ecp5Pll(),
        checked,
        resources=(wifi_gpio0,),
        high_outputs=("wifi_gpio0",),
    )


_COLORLIGHT_SOURCE = "colorlight_5a75b_r7_0.Colorlight_5A75B_R70Platform"
_COLORLIGHT_SERIAL_NOTE = (
    "Connect a 3.3 V serial adapter to J19: its TX to KEY+, its RX to DATA_LED-."
)
_GW1NR_9C_PLL = GowinPll("GW1NR-9C", min_vco_mhz=400, max_vco_mhz=1200)
_GW2A_18C_PLL = GowinPll("GW2A-18C", min_vco_mhz=500, max_vco_mhz=1250)

_CATALOG = [
    Board("icebreaker", "icebreaker.ICEBreakerPlatform", devices.ICE40_UP5K, Ice40PadPll(), ROUTED),
    Board("icesugar", "icesugar.ICESugarPlatform", devices.ICE40_UP5K, Ice40PadPll(), ROUTED),
    Board(
        "icesugar-nano",
        "icesugar_nano.ICESugarNanoPlatform",
        devices.ICE40_1K,
        test_status=TOP_ROUTED,
    ),
    Board("icestick", "icestick.ICEStickPlatform", devices.ICE40_1K, Ice40Pll(), TOP_ROUTED),
    Board(
        "nandland-go", "nandland_go.NandlandGoPlatform", devices.ICE40_1K, test_status=TOP_ROUTED
    ),
    Board(
        "ice40-hx8k-evn",
        "ice40_hx8k_b_evn.ICE40HX8KBEVNPlatform",
        devices.ICE40_8K,
        Ice40Pll(),
        ROUTED,
    ),
    Board("blackice", "blackice.BlackIcePlatform", devices.ICE40_8K, Ice40Pll(), TOP_ROUTED),
    Board(
        "blackice-ii", "blackice_ii.BlackIceIIPlatform", devices.ICE40_8K, Ice40Pll(), TOP_ROUTED
    ),
    _create_ulx3s("12f", devices.ECP5_12F, TOP_ROUTED),
    _create_ulx3s("25f", devices.ECP5_25F, ROUTED),
    _create_ulx3s("45f", devices.ECP5_45F, TOP_ROUTED),
    _create_ulx3s("85f", devices.ECP5_85F, ROUTED),
    Board(
        "colorlight-5a-75b",
        _COLORLIGHT_SOURCE,
        devices.ECP5_25F,
        Ecp5Pll(),
        TOP_ROUTED,
        notes=(
            "These are the pins of revision 7.0. For revision 8, use colorlight-5a-75b-v8.",
            _COLORLIGHT_SERIAL_NOTE,
        ),
    ),
    Board(
        "colorlight-5a-75b-v8",
        _COLORLIGHT_SOURCE,
        devices.ECP5_25F,
        Ecp5Pll(),
        CONSTRAINTS_CHECKED,
        notes=("These are the pins of revisions 8.0 and 8.2.", _COLORLIGHT_SERIAL_NOTE),
        resources=(UARTResource(0, rx="R7", tx="T6", attrs=Attrs(IO_TYPE="LVCMOS33")),),
    ),
    Board(
        "ecp5-5g-evn",
        "ecp5_5g_evn.ECP55GEVNPlatform",
        devices.ECP5_85F,
        Ecp5Pll(),
        TOP_ROUTED,
        notes=(
            "The serial port needs two resistors moved, and may need the FTDI chip reconfigured: "
            "see section 6.2 of the board's user guide.",
        ),
    ),
    Board("ecpix5-45f", "ecpix5.ECPIX545Platform", devices.ECP5_45F, Ecp5Pll(), TOP_ROUTED),
    Board("ecpix5-85f", "ecpix5.ECPIX585Platform", devices.ECP5_85F, Ecp5Pll(), TOP_ROUTED),
    Board("icepi-zero", "icepi_zero.IcepiZero1_3Platform", devices.ECP5_25F, Ecp5Pll(), TOP_ROUTED),
    Board(
        "icesugar-pro", "icesugar_pro.ICESugarProPlatform", devices.ECP5_25F, Ecp5Pll(), TOP_ROUTED
    ),
    Board(
        "supercon19-badge",
        "supercon19badge.Supercon19BadgePlatform",
        devices.ECP5_45F,
        Ecp5Pll(),
        TOP_ROUTED,
        notes=(
            "The 8 MHz oscillator runs the PLL's phase detector below its specified 10 MHz, "
            "so the clock may have more jitter than the timing report allows for.",
        ),
    ),
    Board("versa-ecp5", "versa_ecp5.VersaECP5Platform", devices.ECP5_45F, Ecp5Pll(), TOP_ROUTED),
    Board(
        "versa-ecp5-5g",
        "versa_ecp5_5g.VersaECP55GPlatform",
        devices.ECP5_45F,
        Ecp5Pll(),
        TOP_ROUTED,
    ),
    Board("tang-nano-9k", "tang_nano_9k.TangNano9kPlatform", devices.GW1N_9, _GW1NR_9C_PLL, ROUTED),
    Board(
        "tang-primer-20k",
        "tang_primer_20k.TangPrimer20kPlatform",
        devices.GW2A_18,
        _GW2A_18C_PLL,
        ROUTED,
    ),
    Board("alchitry-pt-v2", "alchitry_ptv2.AlchitryPtV2Platform", devices.XC7A100T, Series7Pll()),
    Board("alinx-ax7325b", "alinx_ax7325b.AX7325BPlatform", devices.XC7K325T, Series7Pll()),
    Board("arty-a7-35", "arty_a7.ArtyA7_35Platform", devices.XC7A35T, Series7Pll()),
    Board("arty-a7-100", "arty_a7.ArtyA7_100Platform", devices.XC7A100T, Series7Pll()),
    Board("arty-s7-25", "arty_s7.ArtyS7_25Platform", devices.XC7S25, Series7Pll()),
    Board("arty-s7-50", "arty_s7.ArtyS7_50Platform", devices.XC7S50, Series7Pll()),
    Board("atlys", "atlys.AtlysPlatform", devices.XC6SLX45),
    Board("cmod-a7-15", "cmod_a7.CmodA7_15Platform", devices.XC7A15T, Series7Pll()),
    Board("cmod-a7-35", "cmod_a7.CmodA7_35Platform", devices.XC7A35T, Series7Pll()),
    Board("cmod-s7", "cmod_s7.CmodS7_Platform", devices.XC7S25, Series7Pll()),
    Board("ebaz4205", "ebaz4205.EBAZ4205Platform", devices.XC7Z010, Series7Pll()),
    Board("genesys2", "genesys2.Genesys2Platform", devices.XC7K325T, Series7Pll()),
    Board("kc705", "kc705.KC705Platform", devices.XC7K325T, Series7Pll()),
    Board("nexys4-ddr", "nexys4ddr.Nexys4DDRPlatform", devices.XC7A100T, Series7Pll()),
    Board("de0", "de0.DE0Platform", devices.EP3C16),
    Board("de10-lite", "de10_lite.DE10LitePlatform", devices.MAX10_50),
    Board("de10-nano", "de10_nano.DE10NanoPlatform", devices.CYCLONE_V_SE6),
    Board("mist", "mist.MiSTPlatform", devices.EP3C25),
    Board("mister", "mister.MisterPlatform", devices.CYCLONE_V_SE6),
    Board("rz-easyfpga", "rz_easyfpga_a2_2.RZEasyFPGAA2_2Platform", devices.EP4CE6),
    Board("generic", "", devices.GENERIC, test_status=CORE_ONLY, notes=(_GENERIC_NOTE,)),
]
BOARDS = {board.name: board for board in _CATALOG}

# The reason for each board that an earlier release listed.
_REMOVED_BOARDS = {"tang-nano": "its GW1N-1 has no LUT RAM, which every core uses"}


def find_board(name: str) -> Board:
    """Return the board called `name`, in any letter case. Raises InputError if there is none."""
    key = name.lower()
    if key in _REMOVED_BOARDS:
        raise InputError(f"the board {name!r} is not supported: {_REMOVED_BOARDS[key]}")
    if key not in BOARDS:
        similar_names = get_close_matches(key, BOARDS)
        hint = f"did you mean {' or '.join(similar_names)}? " if similar_names else ""
        raise InputError(f"unknown board {name!r}: {hint}`fractile boards` lists them all")
    return BOARDS[key]


def configure_board(name: str, family: str | None = None, clock_hz: float | None = None) -> Board:
    """Return the board called `name`. `generic` also takes the user's FPGA family and clock.

    Raises InputError if an argument is invalid, or if another board is given either of those two.
    """
    board = find_board(name)
    if board.platform_name and (family is not None or clock_hz is not None):
        raise InputError(f"--family and --clock need --board generic, got the board {name!r}")
    if family is not None:
        if family.lower() not in devices.GENERIC_BY_FAMILY:
            choices = ", ".join(devices.GENERIC_BY_FAMILY)
            raise InputError(f"family must be one of {choices}, got {family!r}")
        board = replace(board, device=devices.GENERIC_BY_FAMILY[family.lower()])
    if clock_hz is not None:
        if not _MIN_CLOCK_HZ <= clock_hz <= _MAX_CLOCK_HZ:
            raise InputError(
                f"clock must be in Hz, from {_MIN_CLOCK_HZ:g} to {_MAX_CLOCK_HZ:g}, "
                f"such as 125e6, got {clock_hz:g}"
            )
        board = replace(board, user_clock_mhz=clock_hz / 1e6)
    return board
