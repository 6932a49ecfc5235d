"""Quantization: chooses word lengths, and rounds float parameters into the integer model."""
