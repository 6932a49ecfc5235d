"""The bit-exact integer gate and heads. `hw.stages` builds the same stages in hardware."""
