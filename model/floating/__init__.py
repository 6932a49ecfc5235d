"""Floating-point inference: the gate, the mixture and the heads."""
