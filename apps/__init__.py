"""Applications of the networks, the quantizer and the hardware generator."""
