"""Defines one Verilog module for each stage, which every lane instantiates."""

from typing import NamedTuple

from amaranth.back import rtlil
from amaranth.hdl import ClockDomain, ClockSignal, Instance, ResetSignal, Signal, Value

from ...ir.lowering import StageModule, declare_signal, get_signal_name
from ...ir.parameter_store import WritePort
from ...ir.partition import Stage
from .headers import describe_ports, describe_stage
from .module_text import split_numbers


class StageDefinition(NamedTuple):
    """The module of one stage, with the comments above it and beside its ports."""

    module_name: str
    rtlil: str
    port_names: list[str]
    header: list[str]
    port_comments: dict[str, str]


class StageDefinitions:
    """A `StageLibrary` that names its modules ``<prefix>_<stage>``.

    Amaranth would infer the ports of a submodule from the bits that cross its boundary, and leave
    many of them without a name. Each stage is therefore converted as a design of its own.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._by_stage: dict[Stage, StageDefinition] = {}

    @property
    def definitions(self) -> list[StageDefinition]:
        """The definitions so far, in the order of their first instances."""
        return list(self._by_stage.values())

    def instantiate_stage(self, module: StageModule) -> Instance:
        """Return an instance of the definition of `module.stage`, connected to its signals."""
        if module.stage not in self._by_stage:
            self._by_stage[module.stage] = self._define_stage(module)
        ports = _list_ports(module, ClockSignal(), ResetSignal())
        return Instance(self._by_stage[module.stage].module_name, *ports)

    def _define_stage(self, instance: StageModule) -> StageDefinition:
        stage, context = instance.stage, instance.context
        module_name = f"{self._prefix}_{stage.name}"
        if namesake_count := sum(other.name == stage.name for other in self._by_stage):
            module_name += f"_{namesake_count}"  # the design has several datapaths
        signals = {
            node: declare_signal(node, name, context)
            for node, name in (stage.inputs | stage.outputs).items()
        }
        write_port = None
        if instance.write_port:
            fields = instance.write_port._asdict().items()
            write_port = WritePort(*(Signal(len(v), name=f"write_{key}") for key, v in fields))
        enable = None if instance.enable is None else Signal()
        module = StageModule(stage, signals, write_port, enable, context)
        domain = ClockDomain("sync", reset_less=not stage.has_reset)
        ports = {
            name: (signal, None) for _, name, signal in _list_ports(module, domain.clk, domain.rst)
        }
        text = rtlil.convert(module.build_logic(domain), module_name, ports=ports, emit_src=False)
        return StageDefinition(
            module_name, text, list(ports), describe_stage(stage), describe_ports(stage)
        )


def _list_ports(module: StageModule, clock: Value, reset: Value) -> list[tuple[str, str, Value]]:
    """Return the direction ("i" or "o"), the name and the value of each port."""
    stage, ports = module.stage, []
    if stage.has_clock:
        ports.append(("i", "clk", clock))
    if stage.has_reset:
        ports.append(("i", "rst", reset))
    if stage.has_clock and module.enable is not None:
        ports.append(("i", "enable", module.enable))
    if stage.has_write_port:
        assert module.write_port is not None
        ports += [("i", f"write_{key}", v) for key, v in module.write_port._asdict().items()]
    for direction, names in (("i", stage.inputs), ("o", stage.outputs)):
        signals = {
            get_signal_name(node, name): module.signals[node] for node, name in names.items()
        }
        ports += [(direction, name, signals[name]) for name in sorted(signals, key=split_numbers)]
    return ports
