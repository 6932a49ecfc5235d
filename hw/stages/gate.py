"""The interface of all gates. A gate selects the neurons that answer a query, and weights them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch

from ...model.integer.interfaces import IntegerGate
from ...utils.arrays import Ints
from ..ir.folding import TimeMultiplexedVector
from ..ir.schedule import Operand, Schedule
from .flags import Flags


@dataclass(frozen=True)
class GateOutput:
    """What a gate passes to a head. The vectors have one element per bank.

    Attributes:
        z: The scaled inputs.
        flags: The flags that the inputs raise.
        neurons: The index of each neuron of each bank, shape (lanes, iterations, bank size).
            Repeated neurons pad the array.
        members: Each bank's kept neuron, as an index into the last axis of `neurons`.
        weights: Each kept neuron's weight. It is 0 for a bank that is only padding.
        weight_sum: The sum of `weights`.
        max_weight: The weight of the neuron with the highest score.
        exp_addresses: The address of each weight in `exp_table`, or None if there is no table.
            A head that needs a function of the weights reads its own table at these addresses.
        exp_table: The weight at each address.
        best_bank: The index of the first bank with the highest score.
    """

    z: list[Operand]
    flags: Flags
    neurons: Ints
    members: TimeMultiplexedVector
    weights: TimeMultiplexedVector
    weight_sum: Operand
    max_weight: int
    exp_addresses: TimeMultiplexedVector | None = None
    exp_table: Ints | None = None
    best_bank: Operand = 0


@singledispatch
def build_gate(gate: IntegerGate, schedule: Schedule, codes: Sequence[Operand]) -> GateOutput:
    """Add the hardware of the integer `gate` to `schedule`. `codes` has one operand per input.

    Raises:
        TypeError: No implementation is registered for the type of `gate`.
    """
    raise TypeError(f"gate has no hardware implementation, got {type(gate).__name__}")
