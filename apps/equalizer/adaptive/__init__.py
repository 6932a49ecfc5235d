"""The adaptive equalizer: one neuron for each channel state, with prototypes that they share.

Each module imports only those above it.

    patterns  Finds the symbols that a sample depends on, and the mean sample of each pattern
    kernel    The scores and the update, compiled
    fixed     `AdaptiveEqualizer`, which is the specification of the hardware
    design    Chooses its formats and its score table
    datapath  The same arithmetic in hardware
    stimulus  The queries that verify it
    core      The datapath between two streams, and its plan
"""
