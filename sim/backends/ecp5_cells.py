"""Models of the ECP5's multiplier and block RAM, for which Yosys has only black boxes.

They cover the modes that Yosys infers. A block RAM in any other mode gives unknown bits.
"""


def _join_pins(name: str, count: int) -> str:
    """Return a bus as the cells declare it, with one port per bit: `A17, A16, … A0`."""
    return ", ".join(f"{name}{bit}" for bit in reversed(range(count)))


_MULTIPLIER = f"""
module MULT18X18D (
  input {_join_pins("A", 18)}, {_join_pins("B", 18)}, {_join_pins("C", 18)},
    SIGNEDA, SIGNEDB, SOURCEA, SOURCEB,
  output {_join_pins("P", 36)}
);
  wire signed [35:0] a = $signed({{SIGNEDA & A17, {_join_pins("A", 18)}}});
  wire signed [35:0] b = $signed({{SIGNEDB & B17, {_join_pins("B", 18)}}});
  assign {{{_join_pins("P", 36)}}} = SOURCEA | SOURCEB ? 36'bx : a * b;
endmodule
"""

_INIT_PARAMETERS = [f"INITVAL_{row:02X}" for row in range(64)]

_RAM = f"""
module DP16KD (
  input {_join_pins("DIA", 18)}, {_join_pins("ADA", 14)}, {_join_pins("CSA", 3)},
    CLKA, CEA, OCEA, WEA, RSTA,
  input {_join_pins("DIB", 18)}, {_join_pins("ADB", 14)}, {_join_pins("CSB", 3)},
    CLKB, CEB, OCEB, WEB, RSTB,
  output {_join_pins("DOA", 18)}, {_join_pins("DOB", 18)}
);
  parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18, WRITEMODE_A = "NORMAL", WRITEMODE_B = "NORMAL";
  parameter REGMODE_A = "NOREG", REGMODE_B = "NOREG", CLKAMUX = "CLKA", CLKBMUX = "CLKB";
  parameter RESETMODE = "SYNC", ASYNC_RESET_RELEASE = "SYNC", GSR = "AUTO";
  parameter CSDECODE_A = "0b000", CSDECODE_B = "0b000";
  parameter [319:0] {", ".join(f"{name} = 0" for name in _INIT_PARAMETERS)};
  wire is_supported_mode = REGMODE_A == "NOREG" && REGMODE_B == "NOREG" && CLKAMUX == "CLKA"
    && CLKBMUX == "CLKB" && (RESETMODE == "SYNC" || !RSTA && !RSTB);

  // A row is four 9-bit bytes. Ports of 1, 2 and 4 bits skip the ninth bit of each.
  reg [35:0] rows [0:511];
  reg [20479:0] contents;
  integer i;
  initial begin
    contents = {{{", ".join(reversed(_INIT_PARAMETERS))}}};
    for (i = 0; i < 512; i = i + 1) rows[i] = {{contents[40*i+20 +: 18], contents[40*i +: 18]}};
  end

  function [5:0] offset(input [13:0] address, input integer width);
    reg [4:0] aligned;
    begin
      aligned = address[4:0] & -(width - width / 9);
      offset = aligned + aligned[4:3];
    end
  endfunction

  // From 18 bits up, the lowest address bits enable the bytes.
  task write(input [13:0] address, input integer width, input [35:0] data);
    integer j;
    for (j = 0; j < width; j = j + 1)
      if (width < 18 || address[j / 9]) rows[address[13:5]][offset(address, width) + j] <= data[j];
  endtask

  function [35:0] read(input [13:0] address, input integer width);
    read = rows[address[13:5]] >> offset(address, width);
  endfunction

  wire [13:0] address_a = {{{_join_pins("ADA", 14)}}};
  wire [13:0] address_b = {{{_join_pins("ADB", 14)}}};
  wire [35:0] data = {{{_join_pins("DIB", 18)}, {_join_pins("DIA", 18)}}};
  reg [35:0] a = 0, b = 0;

  always @(posedge CLKA) begin
    if (CEA && WEA) write(address_a, DATA_WIDTH_A, data);
    if (RSTA) a <= 0;
    else if (CEA && (!WEA || WRITEMODE_A == "READBEFOREWRITE")) a <= read(address_a, DATA_WIDTH_A);
    else if (CEA && WRITEMODE_A == "WRITETHROUGH") a <= data;
  end

  always @(posedge CLKB) begin
    if (CEB && WEB) write(address_b, DATA_WIDTH_B, data >> 18);
    if (RSTB) b <= 0;
    else if (CEB && (!WEB || WRITEMODE_B == "READBEFOREWRITE")) b <= read(address_b, DATA_WIDTH_B);
    else if (CEB && WRITEMODE_B == "WRITETHROUGH") b <= data >> 18;
  end

  assign {{{_join_pins("DOB", 18)}, {_join_pins("DOA", 18)}}} =
    !is_supported_mode ? 36'bx : DATA_WIDTH_B == 36 ? b : {{b[17:0], a[17:0]}};
endmodule
"""

MODELS = _MULTIPLIER + _RAM
