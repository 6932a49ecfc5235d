"""The adaptive scheme in hardware: a vector processor, its assembler and its program."""
