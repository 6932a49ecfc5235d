"""The monitor: a fixed-point quantile model whose limits stay calibrated on a drifting series.

Each module imports only those above it.

    kernel      The tracker's recurrence, compiled
    tracker     Its integer constants and its state
    profiles    The model's typical distribution, and the default settings
    design      Rounds a profile to a tracker
    tuning      Selects step sizes and drift limits on the validation rows of a fit
    samples     The formats of raw samples, and the delay line that makes them the model's inputs
    fixed       `FixedMonitor`, which joins them and is the specification of the core
"""
