"""The resources of an FPGA, and the delay and area model of each FPGA family."""

import math
from dataclasses import dataclass, replace

# The routing margin grows in steps of a fifth, so that designs of similar size share a schedule.
_MARGIN_STEPS = 5
_MARGIN_REFERENCE_LUTS = 1000

_INVERTER_LUTS_PER_BIT = 0.8  # the iCE40's carry cannot invert an operand


@dataclass(frozen=True)
class Device:
    """The resources that a core may use. `family` is a key of `FAMILIES`.

    On iCE40, `luts` counts logic cells.
    """

    family: str
    luts: int
    flipflops: int
    dsps: int
    brams: int


@dataclass(frozen=True, kw_only=True)
class Family:
    """The scheduler's model of an FPGA family. Delays are in nanoseconds, with typical routing."""

    register_delay_ns: float  # clock-to-output plus setup time
    lut_delay_ns: float  # one level of LUTs
    adder_delay_ns: float  # entering and leaving a carry chain
    carry_delay_ns: float  # each bit of a carry chain
    dsp_delay_ns: float  # a DSP multiplier, between registers
    bram_delay_ns: float  # a block RAM's clock-to-output time
    routing_delay_ns: float  # what the longest route adds in a design of 1,000 LUTs
    target_clocks_mhz: tuple[float, ...]  # the usual clock, then faster ones for small designs
    lut_input_count: int = 4
    shift_register_depth: int = 0  # the pipeline registers that one LUT replaces, if any
    chain_overhead_luts: float = 2.5  # the cells that enter and leave a carry chain
    dsp_operand_bits: int = 18  # the width of a DSP multiplier's signed operands
    bram_bits: int = 18 * 1024  # a block RAM's capacity
    bram_width: int = 36  # its widest word
    min_luts_per_bram: int = 300  # the LUTs that a table must save for each block RAM that it takes
    has_lut_ram: bool = True  # whether LUTs can be used as RAM
    # Whether a flip-flop takes a whole cell, unless that cell's LUT feeds it.
    flipflop_occupies_cell: bool = False
    synthesis_lut_ratio: float = 1.0  # synthesised LUTs for each LUT that the scheduler counts
    synthesis_flipflop_ratio: float = 1.0  # the same for flip-flops
    # Beyond this fraction of the device's LUTs, a plan saves LUTs even if DSP blocks add area.
    scarce_lut_fraction: float = 1.0

    def estimate_route_delay(self, lut_count: float) -> float:
        """Return the nanoseconds of the longest route, which grows with the side of the logic."""
        return self.routing_delay_ns * math.sqrt(lut_count / _MARGIN_REFERENCE_LUTS)

    def compute_routing_margin(self, lut_count: float) -> float:
        """Return the nanoseconds of each cycle to reserve for long routes."""
        step_ns = self.routing_delay_ns / _MARGIN_STEPS
        return round(step_ns * math.ceil(self.estimate_route_delay(lut_count) / step_ns - 1e-9), 2)

    def estimate_adder_delay(self, bits: int) -> float:
        """Return the nanoseconds through a carry chain that is `bits` long."""
        return self.adder_delay_ns + self.carry_delay_ns * bits

    def estimate_adder_luts(self, bits: int, subtracts: bool) -> float:
        """Return the LUTs of an adder or subtractor that is `bits` wide."""
        needs_inverters = subtracts and self.flipflop_occupies_cell
        return bits * (1 + _INVERTER_LUTS_PER_BIT * needs_inverters) + self.chain_overhead_luts


_ECP5 = Family(  # speed grade 6, the slowest
    register_delay_ns=1.3,
    lut_delay_ns=1.15,
    adder_delay_ns=1.8,
    carry_delay_ns=0.02,
    dsp_delay_ns=7.0,  # 3.93 ns in the block, and the routes to and from its row
    bram_delay_ns=6.0,  # without the output register, which Yosys does not infer
    routing_delay_ns=0.5,
    target_clocks_mhz=(100, 150, 200, 250),
)
_ICE40_HX = Family(
    register_delay_ns=1.6,
    lut_delay_ns=1.45,
    adder_delay_ns=1.9,
    carry_delay_ns=0.14,
    dsp_delay_ns=0,  # there are none
    bram_delay_ns=2.8,
    routing_delay_ns=0.6,
    target_clocks_mhz=(72, 96),  # multiples of the usual 12 MHz oscillator
    chain_overhead_luts=0.5,
    dsp_operand_bits=16,
    bram_bits=4096,
    bram_width=16,
    min_luts_per_bram=100,  # its blocks are small, and so are the devices
    has_lut_ram=False,
    flipflop_occupies_cell=True,
    synthesis_lut_ratio=0.88,
)
_ICE40_ULTRAPLUS = replace(  # the same architecture in a slower, low-power process
    _ICE40_HX,
    register_delay_ns=4,
    lut_delay_ns=3.4,
    adder_delay_ns=4.6,
    carry_delay_ns=0.3,
    dsp_delay_ns=15,  # with `register`, just within the period of the blocks' rated 50 MHz
    bram_delay_ns=3.5,
    routing_delay_ns=2,
    target_clocks_mhz=(36, 48),
)
_GOWIN = Family(  # with the cells that nextpnr omits and `GowinToolchain` charges for
    register_delay_ns=1.8,
    lut_delay_ns=1.9,
    adder_delay_ns=2.7,
    carry_delay_ns=0.07,
    dsp_delay_ns=9.0,
    bram_delay_ns=5.0,
    routing_delay_ns=0.7,
    target_clocks_mhz=(81,),  # three times the Tang boards' oscillator
)
# No vendor tool has been run, so the delays of the remaining families are assumptions.
_XILINX = Family(
    register_delay_ns=1.0,
    lut_delay_ns=0.8,
    adder_delay_ns=1.4,
    carry_delay_ns=0.03,
    dsp_delay_ns=4.6,
    bram_delay_ns=3.0,
    routing_delay_ns=0.2,
    target_clocks_mhz=(150,),
    lut_input_count=6,
    shift_register_depth=32,
    chain_overhead_luts=0,
    scarce_lut_fraction=0.5,
    synthesis_lut_ratio=0.75,  # between small cores (0.63) and large table layers (0.92)
    synthesis_flipflop_ratio=0.86,
)
_ULTRASCALE = replace(
    _XILINX,
    register_delay_ns=0.6,
    lut_delay_ns=0.5,
    adder_delay_ns=0.9,
    carry_delay_ns=0.015,
    dsp_delay_ns=3.2,
    bram_delay_ns=1.8,
    routing_delay_ns=0.12,
    target_clocks_mhz=(250,),
)
_INTEL = Family(
    register_delay_ns=1.0,
    lut_delay_ns=0.9,
    adder_delay_ns=1.4,
    carry_delay_ns=0.06,
    dsp_delay_ns=5.0,
    bram_delay_ns=3.5,
    routing_delay_ns=0.2,
    target_clocks_mhz=(100,),
    bram_bits=9216,  # M9K
    has_lut_ram=False,  # Cyclone III and IV and MAX 10 have none
)
_INTEL_ALM = replace(  # Cyclone V
    _INTEL,
    lut_input_count=6,
    chain_overhead_luts=2,
    synthesis_lut_ratio=0.9,
    bram_bits=10240,  # M10K
    bram_width=40,
    has_lut_ram=True,
)

FAMILIES = {
    "ecp5": _ECP5,
    "ice40": _ICE40_HX,
    "ice40up": _ICE40_ULTRAPLUS,
    "gowin": _GOWIN,
    # These two estimate Yosys's count for `--family`. nextpnr adds LUTs at the ends of carry
    # chains and in front of flip-flops, which a board's estimate must include.
    "lfe5u": replace(_ECP5, synthesis_lut_ratio=0.85, synthesis_flipflop_ratio=0.86),
    "gw2a": replace(_GOWIN, synthesis_lut_ratio=0.86, synthesis_flipflop_ratio=0.86),
    "xilinx": _XILINX,  # the boards of the catalog: 7 series and Spartan-6
    "xilinx7": _XILINX,
    "ultrascale": _ULTRASCALE,
    "intel": _INTEL,
    "intel_alm": _INTEL_ALM,
    "generic": replace(_ECP5, target_clocks_mhz=(100,)),  # a clock that most FPGAs reach
}
