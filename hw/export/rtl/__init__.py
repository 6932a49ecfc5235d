"""Turns the Verilog that Yosys writes into modules that a person can review."""
