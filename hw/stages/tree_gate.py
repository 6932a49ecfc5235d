"""Selects each bank's neuron with a decision tree, which needs no multiplier."""

from collections.abc import Sequence

from ...model.integer.gate import FixedGate
from ...utils.arrays import Ints
from ..ir.arithmetic import shift_right
from ..ir.folding import TimeMultiplexedVector
from ..ir.parameter_store import open_parameters
from ..ir.schedule import Operand, Schedule
from .tree_search import build_tree_search


def select_by_tree(
    schedule: Schedule, gate: FixedGate, z: Sequence[Operand], neurons: Ints
) -> tuple[TimeMultiplexedVector, TimeMultiplexedVector]:
    """Return the score of each bank's leaf, which is its neuron's bias, and the leaf's index.

    `neurons` is `GateOutput.neurons`. Each bank has its own comparators, whatever the folding.
    """
    assert gate.tree is not None
    lane_count, _, bank_size = neurons.shape
    neurons_by_bank = neurons.transpose(1, 0, 2).reshape(-1, bank_size)
    tree_reader, (axes, thresholds) = open_parameters(
        schedule, "gate.tree", {"axis": gate.tree.axis, "threshold": gate.tree.threshold}
    )
    bias_reader, (biases,) = open_parameters(schedule, "gate.score", {"bias": gate.score.bias})
    banks = neurons_by_bank[:, 0]  # a bank's index is that of its first neuron
    leaves = [build_tree_search(tree_reader, z, axes[bank], thresholds[bank]) for bank in banks]
    leaf_biases = [
        bias_reader.read_value(biases[bank_neurons], leaf)
        for bank_neurons, leaf in zip(neurons_by_bank, leaves, strict=True)
    ]
    scores = [shift_right(bias, gate.score.shift) for bias in leaf_biases]
    return TimeMultiplexedVector(scores, lane_count), TimeMultiplexedVector(leaves, lane_count)
