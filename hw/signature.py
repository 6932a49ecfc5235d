"""The ports of a core. The component, its Verilog and every wrapper derive theirs from here."""

from typing import NamedTuple, Self

from amaranth.hdl import ClockSignal, Instance, ResetSignal, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..model.fixed_base import FixedPointModel
from ..model.formats import sum_field_bits
from .ir.memory_layout import WORD_BITS
from .model_id import MODEL_ID_BITS
from .plan import Plan

LOADER_MEMBERS = {
    "load": In(stream.Signature(WORD_BITS)),
    "load_last": In(1),
    "loaded": Out(1),
    "identity": Out(MODEL_ID_BITS),
}


class CoreSignature(wiring.Signature):
    """The ports of a core, with directions as seen from inside it.

    Members:
        query: Stream of `query_bits` bits: one query per lane, lane 0 in the lowest bits.
        query_last: Marker that is returned on `answer_last` with the same transfer's answers.
        answer: Stream of `answer_bits` bits: one answer per lane.
        answer_last: See `query_last`.

    Further members if `reloadable`:
        load: Stream of the words of a weight image.
        load_last: High with the last word of an image.
        loaded: Low from the start of an image until a complete, valid image has arrived.
        identity: The ID of the model that was last loaded.
    """

    def __init__(self, query_bits: int, answer_bits: int, reloadable: bool = False) -> None:
        members = {
            "query": In(stream.Signature(query_bits)),
            "query_last": In(1),
            "answer": Out(stream.Signature(answer_bits)),
            "answer_last": Out(1),
        }
        if reloadable:
            members |= LOADER_MEMBERS
        super().__init__(members)

    @classmethod
    def from_model(cls, model: FixedPointModel, plan: Plan) -> Self:
        """Return the signature of the core that implements `model` with `plan`."""
        query_bits = plan.lanes * sum_field_bits(model.query_fields)
        answer_bits = plan.lanes * sum_field_bits(model.answer_fields)
        return cls(query_bits, answer_bits, plan.reloadable)


class CorePorts(wiring.Component):
    """Base class that declares the attributes of `CoreSignature` for type checkers."""

    _MustUse__silence = True  # a core is also constructed only to read its latency or its ports

    query: stream.Interface
    query_last: Signal
    answer: stream.Interface
    answer_last: Signal
    load: stream.Interface
    load_last: Signal
    loaded: Signal
    identity: Signal

    @property
    def query_transfer(self) -> Value:
        """High in each cycle in which the core accepts a query."""
        return self.query.valid & self.query.ready


class CoreInstance(CorePorts):
    """Instantiates the Verilog module `module_name` of core.v in the `sync` domain."""

    def __init__(self, module_name: str, signature: CoreSignature) -> None:
        self.module_name = module_name
        super().__init__(signature)

    def elaborate(self, platform: object) -> Instance:
        connections = {
            f"{port.direction[0]}_{port.name}": port.signal for port in list_verilog_ports(self)
        }
        return Instance(self.module_name, i_clk=ClockSignal(), i_rst=ResetSignal(), **connections)


class VerilogPort(NamedTuple):
    """One port of a Verilog module. `direction` is "in" or "out"."""

    name: str
    direction: str
    signal: Signal


def list_verilog_ports(component: wiring.Component) -> list[VerilogPort]:
    """Return the ports of `component`. Member `a.b` is named `a_b`, and `a.payload` `a_data`."""
    ports = []
    for path, member, signal in component.signature.flatten(component):
        name = "_".join(map(str, path)).replace("_payload", "_data")
        ports.append(VerilogPort(name, member.flow.name.lower(), signal))
    return ports
