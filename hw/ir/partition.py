"""Splits the nodes of a lane into stages, each of which becomes one Verilog module."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .parameter_store import WeightMemory
from .pipeline import get_view_source
from .schedule import CONTROL_STAGE, Node, NodeKind
from .tables import Rom


@dataclass(frozen=True, eq=False)
class Stage:
    """The nodes of one stage, and those that cross its boundary, each with its Verilog name.

    No node here is a view: each stage computes the views that it reads from their sources.

    Attributes:
        name: The name that `Schedule.enter_stage` was given.
        nodes: The nodes that the stage drives, in order of creation.
        inputs: The query fields and the nodes of other stages that it reads.
        outputs: Those of `nodes` that another stage or the answer reads.
    """

    name: str
    nodes: dict[Node, str] = field(default_factory=dict)
    inputs: dict[Node, str] = field(default_factory=dict)
    outputs: dict[Node, str] = field(default_factory=dict)

    @property
    def has_clock(self) -> bool:
        return any(map(_is_clocked, self.nodes))

    @property
    def has_reset(self) -> bool:
        return any(node.reset_value is not None for node in self.nodes)

    @property
    def has_write_port(self) -> bool:
        return any(isinstance(node.logic, WeightMemory) for node in self.nodes)


def partition_nodes(
    names: Mapping[Node, str], results: Iterable[Node], feedback_registers: Mapping[Node, Node]
) -> list[Stage]:
    """Return the control stage, and then the others in the order of their first nodes.

    Args:
        names: The ports and the nodes that are no views, in order of creation, with their names.
        results: The nodes that the answer reads.
        feedback_registers: The register behind each FEEDBACK node.
    """

    def find_driver(node: Node) -> Node:
        source = get_view_source(node)
        return feedback_registers.get(source, source)

    stages = {CONTROL_STAGE: Stage(CONTROL_STAGE)}
    exported = set(map(find_driver, results))
    for node, name in names.items():
        if node.kind is NodeKind.PORT:
            continue
        if node.stage not in stages:
            stages[node.stage] = Stage(node.stage)
        stage = stages[node.stage]
        stage.nodes[node] = name
        for driver in map(find_driver, node.inputs):
            if driver.kind is NodeKind.PORT or driver.stage != node.stage:
                stage.inputs[driver] = names[driver]
                exported.add(driver)
    for stage in stages.values():
        stage.outputs.update(item for item in stage.nodes.items() if item[0] in exported)
    return [stage for stage in stages.values() if stage.nodes]


def _is_clocked(node: Node) -> bool:
    if isinstance(node.logic, Rom):
        return node.logic.is_block_ram
    return node.kind in (NodeKind.REGISTER, NodeKind.MEMORY)
