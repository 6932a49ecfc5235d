"""The FPGA devices of the catalog. Xilinx block RAMs are counted in units of 18 kbit."""

from dataclasses import replace

from ..hw.device import Device

ICE40_1K = Device("ice40", luts=1280, flipflops=1280, dsps=0, brams=16)
# To the open tools, an HX4K is an HX8K.
ICE40_8K = Device("ice40", luts=7680, flipflops=7680, dsps=0, brams=32)
ICE40_UP5K = Device("ice40up", luts=5280, flipflops=5280, dsps=8, brams=30)
ECP5_12F = Device("ecp5", luts=12144, flipflops=12144, dsps=28, brams=32)
ECP5_25F = Device("ecp5", luts=24288, flipflops=24288, dsps=28, brams=56)
ECP5_45F = Device("ecp5", luts=43848, flipflops=43848, dsps=72, brams=108)
ECP5_85F = Device("ecp5", luts=83640, flipflops=83640, dsps=156, brams=208)
GW1N_9 = Device("gowin", luts=8640, flipflops=6480, dsps=20, brams=26)
GW2A_18 = Device("gowin", luts=20736, flipflops=15552, dsps=48, brams=46)
XC7A15T = Device("xilinx", luts=10400, flipflops=20800, dsps=45, brams=50)
XC7A35T = Device("xilinx", luts=20800, flipflops=41600, dsps=90, brams=100)
XC7A100T = Device("xilinx", luts=63400, flipflops=126800, dsps=240, brams=270)
XC7S25 = Device("xilinx", luts=14600, flipflops=29200, dsps=80, brams=90)
XC7S50 = Device("xilinx", luts=32600, flipflops=65200, dsps=120, brams=150)
XC7K325T = Device("xilinx", luts=203800, flipflops=407600, dsps=840, brams=890)
XC7Z010 = Device("xilinx", luts=17600, flipflops=35200, dsps=80, brams=120)
XC6SLX45 = Device("xilinx", luts=27288, flipflops=54576, dsps=58, brams=116)
EP3C16 = Device("intel", luts=15408, flipflops=15408, dsps=56, brams=56)
EP3C25 = Device("intel", luts=24624, flipflops=24624, dsps=66, brams=66)
EP4CE6 = Device("intel", luts=6272, flipflops=6272, dsps=15, brams=30)
MAX10_50 = Device("intel", luts=49760, flipflops=49760, dsps=144, brams=182)
CYCLONE_V_SE6 = Device("intel", luts=83820, flipflops=167640, dsps=224, brams=553)
# `generic` is planned as a mid-sized FPGA.
GENERIC = Device("generic", luts=83640, flipflops=83640, dsps=156, brams=208)
# The part that `generic` is planned for, by the value of `--family`.
GENERIC_BY_FAMILY = {
    "ice40": ICE40_8K,
    "ecp5": replace(ECP5_85F, family="lfe5u"),
    "gowin": replace(GW2A_18, family="gw2a"),
    "xilinx7": replace(XC7A100T, family="xilinx7"),
    "ultrascale": Device("ultrascale", luts=162720, flipflops=325440, dsps=1368, brams=720),  # KU3P
    "intel": replace(CYCLONE_V_SE6, family="intel_alm"),
}
