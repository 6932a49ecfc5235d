"""Models of Xilinx's block RAMs and of the DSP48E2, for which Yosys has only black boxes.

They cover the modes that Yosys infers. A cell in any other mode gives unknown bits.
"""

_DSP_REGISTERS = (
    *("ACASCREG", "ADREG", "ALUMODEREG", "AREG", "BCASCREG", "BREG", "CARRYINREG"),
    *("CARRYINSELREG", "CREG", "DREG", "INMODEREG", "MREG", "OPMODEREG", "PREG"),
)
_MULTIPLIER = f"""
module DSP48E2 (
  input [29:0] A, ACIN, input [17:0] B, BCIN, input [47:0] C, PCIN, input [26:0] D,
  input [4:0] INMODE, input [3:0] ALUMODE, input [8:0] OPMODE, input [2:0] CARRYINSEL,
  input CARRYIN, output [47:0] P
);
  parameter {", ".join(f"{name} = 0" for name in _DSP_REGISTERS)};
  parameter A_INPUT = "DIRECT", B_INPUT = "DIRECT", USE_MULT = "MULTIPLY", USE_SIMD = "ONE48";
  parameter AMULTSEL = "A", BMULTSEL = "B";
  wire signed [47:0] product = $signed(A[26:0]) * $signed(B);
  assign P = OPMODE == 5 && !({" | ".join(_DSP_REGISTERS)}) ? product : 48'bx;
endmodule
"""

# The names of the data input, the parity input and the two outputs, for the port `{0}`.
_DATA_PORTS = {
    "E1": ("DI{0}DI", "DIP{0}DIP", "DO{0}DO", "DOP{0}DOP"),
    "E2": ("DIN{0}DIN", "DINP{0}DINP", "DOUT{0}DOUT", "DOUTP{0}DOUTP"),
}


def _render_ram(kilobits: int, generation: str) -> str:
    """Return RAMB18 or RAMB36. Data and parity bits are separate vectors, as in the INIT values."""
    scale = kilobits // 18
    data_names = [f"INIT_{row:02X}" for row in range(64 * scale)]
    parity_names = [f"INITP_{row:02X}" for row in range(8 * scale)]
    (di_a, dip_a, do_a, dop_a), (di_b, dip_b, do_b, dop_b) = (
        [name.format(port) for name in _DATA_PORTS[generation]] for port in "AB"
    )
    return f"""
module RAMB{kilobits}{generation} (
  input CLKARDCLK, CLKBWRCLK, ENARDEN, ENBWREN, REGCEAREGCE, REGCEB, ADDRENA, ADDRENB, SLEEP,
  input RSTRAMARSTRAM, RSTRAMB, RSTREGARSTREG, RSTREGB,
  input [{12 + scale + (scale == 2 and generation == "E1")}:0] ADDRARDADDR, ADDRBWRADDR,
  input [{2 * scale - 1}:0] WEA, {dip_a}, {dip_b}, input [{4 * scale - 1}:0] WEBWE,
  input [{16 * scale - 1}:0] {di_a}, {di_b},
  output [{16 * scale - 1}:0] {do_a}, {do_b}, output [{2 * scale - 1}:0] {dop_a}, {dop_b}
);
  localparam BYTES = {2 * scale}, SIZE = {16384 * scale};  // of one port, and in data bits
  parameter READ_WIDTH_A = 0, READ_WIDTH_B = 0, WRITE_WIDTH_A = 0, WRITE_WIDTH_B = 0;
  parameter WRITE_MODE_A = "READ_FIRST", WRITE_MODE_B = "READ_FIRST", DOA_REG = 0, DOB_REG = 0;
  parameter RAM_MODE = "TDP", RAM_EXTENSION_A = "NONE", RAM_EXTENSION_B = "NONE";
  parameter [9*BYTES-1:0] INIT_A = 0, INIT_B = 0, SRVAL_A = 0, SRVAL_B = 0;
  parameter [255:0] {", ".join(f"{name} = 0" for name in data_names + parity_names)};
  // A word of twice a port's width uses the data pins of both ports.
  localparam WIDE_READ = READ_WIDTH_A > 9 * BYTES, WIDE_WRITE = WRITE_WIDTH_B > 9 * BYTES;
  wire is_supported_mode = !DOA_REG && !DOB_REG && RAM_EXTENSION_A == "NONE";

  reg [SIZE-1:0] data;
  reg [SIZE/8-1:0] parity;
  reg [9*BYTES-1:0] a = INIT_A, b = INIT_B;  // the parity bits are above the data bits
  initial data = {{{", ".join(reversed(data_names))}}};
  initial parity = {{{", ".join(reversed(parity_names))}}};

  function integer offset(input [15:0] address, input integer width);
    offset = address % SIZE & -(width - width / 9);
  endfunction

  task write(input integer start, width, input [7:0] enables, input [63:0] bits, input [7:0] odd);
    integer j;
    for (j = 0; j < width - width / 9; j = j + 1)
      if (enables[j / 8]) begin
        data[start + j] <= bits[j];
        if (j % 8 == 7) parity[(start + j) / 8] <= odd[j / 8];
      end
  endtask

  function [9*BYTES-1:0] read(input integer start);
    read = {{parity[start / 8 +: BYTES], data[start +: 8*BYTES]}};
  endfunction

  always @(posedge CLKARDCLK) if (ENARDEN) begin
    if (WRITE_WIDTH_A && WEA)
      write(offset(ADDRARDADDR, WRITE_WIDTH_A), WRITE_WIDTH_A, WEA, {di_a}, {dip_a});
    if (RSTRAMARSTRAM) a <= SRVAL_A;
    else if (!WRITE_WIDTH_A || !WEA || WRITE_MODE_A == "READ_FIRST")
      a <= read(offset(ADDRARDADDR, READ_WIDTH_A));
    else if (WRITE_MODE_A == "WRITE_FIRST") a <= {{{dip_a}, {di_a}}};
    if (WIDE_READ)
      b <= RSTRAMARSTRAM ? SRVAL_B : read(offset(ADDRARDADDR, READ_WIDTH_A) + 8 * BYTES);
  end

  always @(posedge CLKBWRCLK) if (ENBWREN) begin
    if (WRITE_WIDTH_B && WEBWE) write(offset(ADDRBWRADDR, WRITE_WIDTH_B), WRITE_WIDTH_B, WEBWE,
      WIDE_WRITE ? {{{di_b}, {di_a}}} : {di_b}, WIDE_WRITE ? {{{dip_b}, {dip_a}}} : {dip_b});
    if (READ_WIDTH_B && !WIDE_READ) begin
      if (RSTRAMB) b <= SRVAL_B;
      else if (!WRITE_WIDTH_B || !WEBWE || WRITE_MODE_B == "READ_FIRST")
        b <= read(offset(ADDRBWRADDR, READ_WIDTH_B));
      else if (WRITE_MODE_B == "WRITE_FIRST") b <= {{{dip_b}, {di_b}}};
    end
  end

  assign {{{dop_a}, {do_a}, {dop_b}, {do_b}}} = is_supported_mode ? {{a, b}} : {{18*BYTES{{1'bx}}}};
endmodule
"""


MODELS = _MULTIPLIER + "".join(
    _render_ram(kilobits, generation) for kilobits in (18, 36) for generation in _DATA_PORTS
)
