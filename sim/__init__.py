"""Simulation of generated Verilog, and its verification against the integer model."""
