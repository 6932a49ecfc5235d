"""The toolchain of each FPGA family of `hw.device.FAMILIES`."""

from ...utils.errors import InputError
from .base import OpenToolchain, Toolchain
from .ecp5 import Ecp5Toolchain
from .gowin import GowinToolchain
from .ice40 import Ice40Toolchain, Ice40UltraPlusToolchain
from .vendor import IntelToolchain, XilinxToolchain

OPEN_TOOLCHAINS: dict[str, OpenToolchain] = {
    "ice40": Ice40Toolchain(),
    "ice40up": Ice40UltraPlusToolchain(),
    "ecp5": Ecp5Toolchain(),
    "gowin": GowinToolchain(),
}
TOOLCHAINS: dict[str, Toolchain] = {
    **OPEN_TOOLCHAINS,
    "xilinx": XilinxToolchain(),
    "intel": IntelToolchain(),
    **dict.fromkeys(
        ("generic", "lfe5u", "gw2a", "xilinx7", "ultrascale", "intel_alm"), Toolchain()
    ),
}


def get_open_toolchain(family: str) -> OpenToolchain:
    """Return the toolchain of `family`. Raises InputError if the open tools do not support it."""
    if family not in OPEN_TOOLCHAINS:
        raise InputError(
            f"the open tools synthesise for {', '.join(OPEN_TOOLCHAINS)}, not for {family}"
        )
    return OPEN_TOOLCHAINS[family]
