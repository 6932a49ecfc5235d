"""Models of Gowin's multipliers and block RAMs, for which Yosys has only black boxes.

They cover the modes that Yosys infers: no register in a multiplier, and none behind a RAM.
"""

_INIT_PARAMETERS = [f"INIT_RAM_{row:02X}" for row in range(64)]

# Yosys's model of the carry cell has a process with constant inputs, on which Icarus 11 aborts.
_ADDER = """
module ALU (input I0, I1, I3, CIN, output SUM, COUT);
  parameter ALU_MODE = 0;  // 2 adds if I3 is high, and else subtracts
  wire propagates = ALU_MODE == 2 ? I0 ^ I1 ^ !I3 : 1'bx;
  assign SUM = propagates ^ CIN;
  assign COUT = propagates ? CIN : I0;
endmodule
"""


def _render_multiplier(width: int) -> str:
    shift_ports = f"input [{width - 1}:0] SIA, SIB, input ASEL, BSEL," * (width < 36)
    return f"""
module MULT{width}X{width} (
  input [{width - 1}:0] A, B, {shift_ports} input ASIGN, BSIGN, CLK, CE, RESET,
  output [{2 * width - 1}:0] DOUT
);
  assign DOUT = $signed({{ASIGN & A[{width - 1}], A}}) * $signed({{BSIGN & B[{width - 1}], B}});
endmodule
"""


def _render_storage(byte_bits: int) -> str:
    """Return the contents of a RAM with bytes of 8 or 9 bits, and the routines that access it."""
    return f"""
  localparam BYTE = {byte_bits};
  parameter RESET_MODE = "SYNC";
  parameter [32*BYTE-1:0] {", ".join(f"{name} = 0" for name in _INIT_PARAMETERS)};
  reg [4*BYTE-1:0] rows [0:511];
  reg [2048*BYTE-1:0] contents;
  integer i;
  initial begin
    contents = {{{", ".join(reversed(_INIT_PARAMETERS))}}};
    for (i = 0; i < 512; i = i + 1) rows[i] = contents[4*BYTE*i +: 4*BYTE];
  end

  function [5:0] offset(input [13:0] address, input integer width);
    offset = address[4:0] / (width * 8 / BYTE) * width;
  endfunction

  // From two bytes up, the lowest address bits enable the bytes.
  task write(input [13:0] address, input integer width, input [35:0] data);
    integer j;
    for (j = 0; j < width; j = j + 1)
      if (width <= BYTE || address[j / BYTE])
        rows[address[13:5]][offset(address, width) + j] <= data[j];
  endtask

  function [35:0] read(input [13:0] address, input integer width);
    read = rows[address[13:5]] >> offset(address, width);
  endfunction
"""


def _render_port(suffix: str, index: str) -> str:
    """Return a read-write port. Its write mode is 0 to hold, 1 for new data and 2 for old data."""
    width, mode = f"BIT_WIDTH{index and '_' + index}", f"WRITE_MODE{index}"
    return f"""
  parameter {width} = 1, {mode} = 0, READ_MODE{index} = 0, BLK_SEL{index and "_" + index} = 0;
  initial DO{suffix} = 0;
  always @(posedge CLK{suffix}) begin
    if (CE{suffix} && WRE{suffix}) write(AD{suffix}, {width}, DI{suffix});
    if (RESET{suffix}) DO{suffix} <= RESET_MODE == "SYNC" ? 0 : 'bx;
    else if (CE{suffix} && (!WRE{suffix} || {mode} == 2)) DO{suffix} <= read(AD{suffix}, {width});
    else if (CE{suffix} && {mode} == 1) DO{suffix} <= DI{suffix};
  end
"""


def _render_rams(infix: str, byte_bits: int) -> str:
    """Return the single-port, the dual-port and the semi-dual-port RAM."""
    storage = _render_storage(byte_bits)
    return f"""
module SP{infix} (
  input CLK, CE, WRE, RESET, OCE, input [2:0] BLKSEL, input [13:0] AD,
  input [{4 * byte_bits - 1}:0] DI, output reg [{4 * byte_bits - 1}:0] DO
);{storage}{_render_port("", "")}endmodule

module DP{infix}B (
  input CLKA, CEA, WREA, RESETA, OCEA, CLKB, CEB, WREB, RESETB, OCEB,
  input [2:0] BLKSELA, BLKSELB, input [13:0] ADA, ADB,
  input [{2 * byte_bits - 1}:0] DIA, DIB, output reg [{2 * byte_bits - 1}:0] DOA, DOB
);{storage}{_render_port("A", "0")}{_render_port("B", "1")}endmodule

module SDP{infix}B (
  input CLKA, CEA, RESETA, CLKB, CEB, RESETB, OCE, input [2:0] BLKSELA, BLKSELB,
  input [13:0] ADA, ADB, input [{4 * byte_bits - 1}:0] DI, output reg [{4 * byte_bits - 1}:0] DO
);{storage}
  parameter BIT_WIDTH_0 = 1, BIT_WIDTH_1 = 1, READ_MODE = 0, BLK_SEL_0 = 0, BLK_SEL_1 = 0;
  initial DO = 0;
  always @(posedge CLKA) if (CEA) write(ADA, BIT_WIDTH_0, DI);
  always @(posedge CLKB)
    if (RESETB) DO <= RESET_MODE == "SYNC" ? 0 : 'bx;
    else if (CEB) DO <= read(ADB, BIT_WIDTH_1);
endmodule
"""


MODELS = _ADDER + "".join(
    [*map(_render_multiplier, (9, 18, 36)), _render_rams("", 8), _render_rams("X9", 9)]
)
