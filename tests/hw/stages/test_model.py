"""`build_model` dispatches on the types of the gate and the head."""

from types import SimpleNamespace

import pytest

from fractile.hw.ir.arithmetic import add, subtract
from fractile.hw.ir.folding import TimeMultiplexedVector
from fractile.hw.stages.gate import GateOutput, build_gate
from fractile.hw.stages.head import build_head
from fractile.hw.stages.model import build_model


class DifferenceGate:
    pass


class OffsetHead:
    pass


@build_gate.register
def build_difference_gate(gate: DifferenceGate, schedule, codes):
    empty = TimeMultiplexedVector([], 1)
    return GateOutput([subtract(*codes)], {}, None, empty, empty, 0, 0)


@build_head.register
def build_offset_head(head: OffsetHead, schedule, gate_output, arguments):
    return [add(*gate_output.z, *arguments)]


def test_registered_gate_and_head_receive_their_query_fields(make_circuit):
    model = SimpleNamespace(
        gate=DifferenceGate(), head=OffsetHead(), columns=("a", "b"), valid_bit_inputs=[]
    )
    circuit = make_circuit(lambda schedule, *x: build_model(schedule, model, x), [(0, 15)] * 3)
    circuit.assert_computes(lambda a, b, offset: a - b + offset)


@pytest.mark.parametrize("part", ["gate", "head"])
def test_unregistered_type_is_named(schedule, part):
    parts = {"gate": DifferenceGate(), "head": OffsetHead(), part: 1.5}
    with pytest.raises(TypeError, match=f"{part} has no hardware implementation, got float"):
        build_model(
            schedule, SimpleNamespace(columns=("a", "b"), valid_bit_inputs=[], **parts), [1, 2, 3]
        )
