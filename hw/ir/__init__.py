"""The intermediate representation (IR): a statically scheduled graph of integer operations.

Each module imports only those above it. None of them knows the model that the graph computes.

    schedule         Immutable nodes, loops, and the schedule that owns them
    pipeline         Assigns operations to cycles, and inserts pipeline registers
    loops            Values that are carried from one iteration to the next
    arithmetic       Shifts, bit fields and adders
    logic            Comparators and multiplexers
    bits             Single bits, and functions that take one LUT per result bit
    comparator_bank  Comparators against many constants, which share their LUTs
    compressor       The sum of many short numbers
    multiply         Multipliers
    adder_graph      Products with a constant matrix, whose rows share adders
    divide           The divider
    decision_diagram The decomposition of a table into LUTs that share subfunctions
    tables           Read-only tables, and the cost of memories
    folding          Reductions over a loop, and buffers between loops
    memory_layout    The packing of loadable parameters into image words
    parameter_store  Parameters, as constants or in writable memories
    shift_registers  The chains of registers that a LUT replaces
    partition        The stages of a lane, and their ports
    lowering         Translates nodes to Amaranth statements
    datapath         A complete graph, from query fields to answer fields
"""
