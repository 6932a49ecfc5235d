"""The datapath of an adaptive classifier. `model.adaptive.fixed` documents the arithmetic.

Each module imports only those above it.

    update_queue  Holds each update for a constant number of queries
    folding       Assigns the prototypes' coordinates to units and cycles
    prototypes    The rings of registers that hold the prototypes, with their scores and updates
    datapath      The complete graph, with the choice of the winner
"""
