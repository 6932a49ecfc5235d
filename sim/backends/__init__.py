"""Simulators: cocotb with Icarus, CXXRTL and the synthesised netlist."""
