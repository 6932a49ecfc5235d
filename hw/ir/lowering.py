"""Translates the nodes of a stage to Amaranth signals and statements."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from amaranth.hdl import (
    Cat,
    ClockDomain,
    Const,
    Elaboratable,
    EnableInserter,
    Instance,
    Module,
    Signal,
    Value,
)

from .folding import Ram
from .parameter_store import WeightMemory, WritePort
from .partition import Stage
from .pipeline import get_view_source
from .schedule import Node, NodeKind
from .tables import Rom


def resize_value(value: Value, width: int, signed: bool) -> Value:
    """Return `value`, truncated or extended to `width` bits without any logic."""
    if len(value) < width:
        fill = value[-1] if value.shape().signed else Const(0, 1)
        value = Cat(value, fill.replicate(width - len(value)))
    if len(value) > width:
        value = value[:width]
    if signed == value.shape().signed:
        return value
    return value.as_signed() if signed else value.as_unsigned()


@dataclass(frozen=True)
class LoweringContext:
    """What all stages of a datapath share.

    Attributes:
        feedback_registers: The register behind each FEEDBACK node.
        base_addresses: The first write address of each table of loadable parameters.
        chained_adders: The result of `find_chained_adders`.
    """

    feedback_registers: Mapping[Node, Node]
    base_addresses: Mapping[WeightMemory, int]
    chained_adders: frozenset[Node]


class NodeValues(dict[Node, Value]):
    """The Amaranth value of each node, computed from `signals` when it is first read."""

    def __init__(self, signals: Mapping[Node, Signal], context: LoweringContext) -> None:
        self._signals = signals
        self._feedback_registers = context.feedback_registers

    def __missing__(self, node: Node) -> Value:
        if node.kind is NodeKind.VIEW:
            assert callable(node.logic)
            bits = node.logic(self[node.inputs[0]])
        else:
            bits = self._signals[self._feedback_registers.get(node, node)]
        self[node] = resize_value(bits, node.bits, node.low < 0)
        return self[node]


@runtime_checkable
class StageLibrary(Protocol):
    """An Amaranth platform that defines each stage once, however many lanes instantiate it."""

    def instantiate_stage(self, module: StageModule) -> Instance:
        """Return an instance of the definition of `module.stage`, connected to its signals."""


class StageModule(Elaboratable):
    """One stage of one lane.

    Args:
        stage: The nodes to lower.
        signals: A signal for each of `stage.inputs` and `stage.outputs`.
        write_port: The port that writes the tables of loadable parameters, if there are any.
        enable: The clock enable of every register and memory, if the datapath can stall.
        context: What the stages share.
    """

    _MustUse__silence = True  # a definition is made by `build_logic`, without elaboration

    def __init__(
        self,
        stage: Stage,
        signals: Mapping[Node, Signal],
        write_port: WritePort | None,
        enable: Signal | None,
        context: LoweringContext,
    ) -> None:
        self.stage = stage
        self.signals = signals
        self.write_port = write_port
        self.enable = enable
        self.context = context

    def elaborate(self, platform: object) -> Elaboratable:
        if isinstance(platform, StageLibrary):
            return platform.instantiate_stage(self)
        return self.build_logic()

    def build_logic(self, domain: ClockDomain | None = None) -> Elaboratable:
        """Return the statements and the memories of the stage. `domain` replaces its parent's."""
        m, stage = Module(), self.stage
        if domain:
            m.domains.sync = domain
        signals = {node: self.signals[node] for node in stage.inputs | stage.outputs}
        for node, name in stage.nodes.items():
            if node not in signals:
                signals[node] = declare_signal(node, name, self.context)
        values = NodeValues(signals, self.context)
        for node, name in stage.nodes.items():
            signal, logic = signals[node], node.logic
            inputs = [values[source] for source in node.inputs]
            if isinstance(logic, WeightMemory):
                assert self.write_port is not None
                base_address = self.context.base_addresses[logic]
                row = logic.build(m, name, self.write_port, base_address, *inputs)
                m.d.comb += signal.eq(row)
            elif isinstance(logic, Rom | Ram):
                word = logic.build(m, name, *inputs)
                m.d.comb += signal.eq(word)
            elif node.kind is NodeKind.REGISTER:
                assert callable(logic)
                m.d.sync += signal.eq(logic(values[node], *inputs))
            else:
                assert callable(logic)
                m.d.comb += signal.eq(logic(*inputs))
        return m if self.enable is None else EnableInserter(self.enable)(m)


def get_signal_name(node: Node, name: str) -> str:
    """Return the name of the signal of the node `name`. A memory has that name itself."""
    return f"{name}_word" if node.kind is NodeKind.MEMORY else name


def declare_signal(node: Node, name: str, context: LoweringContext) -> Signal:
    """Create the signal of a node that is not a view."""
    # Always unsigned: Yosys would write a signed table address as a negative index.
    signal = Signal(
        node.bits,
        name=get_signal_name(node, name),
        init=node.reset_value or 0,
        reset_less=node.reset_value is None,
    )
    if node in context.chained_adders:
        # Yosys would merge chained adders into a tree that is a third larger.
        signal.attrs["keep"] = 1
    return signal


def find_chained_adders(nodes: Iterable[Node]) -> frozenset[Node]:
    """Return the adders that feed another adder directly."""
    adders = [node for node in nodes if node.kind is NodeKind.ADDER]
    sources = (get_view_source(source) for adder in adders for source in adder.inputs)
    return frozenset(source for source in sources if source.kind is NodeKind.ADDER)
