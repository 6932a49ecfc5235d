"""A waveform codec at 2 to 5 bits per sample, based on conditional quantiles."""
