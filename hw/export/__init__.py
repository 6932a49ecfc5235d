"""Writers of Verilog, C, the data sheet and the testbench."""
