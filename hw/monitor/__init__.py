"""The monitor's datapath: a delay line, the model, and the tracker.

Each module imports only those above it.

    registers   Registers that advance once per sample, so that pauses change no result
    delay_line  The history of each series, and the warm-up
    tracker     The running means, the offsets, and the alarm and drift counters
    datapath    The complete graph, with or without access to its state
"""
