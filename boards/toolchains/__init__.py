"""PLL configuration, synthesis, routing and packing, with one module for each FPGA family.

`base.py` defines the interface, and `registry.py` maps each family to its implementation.
"""
