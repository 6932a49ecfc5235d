// A Yosys techmap rule. Verilog writes a truth table as `constant[address]`, and Yosys would
// expand that into a barrel shifter, which takes most of the synthesis time of a table layer.
(* techmap_celltype = "$shiftx" *)
module map_truth_table (A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  parameter _TECHMAP_CONSTMSK_A_ = 0, _TECHMAP_CONSTVAL_A_ = 0;
  input [A_WIDTH-1:0] A;
  input [B_WIDTH-1:0] B;
  output [Y_WIDTH-1:0] Y;

  localparam [A_WIDTH-1:0] IS_CONSTANT = _TECHMAP_CONSTMSK_A_;
  localparam [2**B_WIDTH-1:0] TRUTH_TABLE = _TECHMAP_CONSTVAL_A_;
  wire _TECHMAP_FAIL_ = !(&IS_CONSTANT) || A_SIGNED;
`ifdef synth_ecp5
  // ABC leaves a primitive alone. It would turn some tables into three or four levels of LUTs.
  wire [3:0] address = B;
  LUT4 #(.INIT({(16 >> B_WIDTH){TRUTH_TABLE}})) _TECHMAP_REPLACE_ (
    .A(address[0]), .B(address[1]), .C(address[2]), .D(address[3]), .Z(Y)
  );
`else
  \$lut #(.WIDTH(B_WIDTH), .LUT(TRUTH_TABLE)) _TECHMAP_REPLACE_ (.A(B), .Y(Y));
`endif
endmodule
