"""A complete graph, from the fields of a query to the fields of its answer."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from amaranth.hdl import Cat, Const, Module, Signal, Value

from ...model.formats import Field
from ..plan import Plan
from .lowering import (
    LoweringContext,
    NodeValues,
    StageModule,
    declare_signal,
    find_chained_adders,
    resize_value,
)
from .parameter_store import WeightMemory, WritePort
from .partition import Stage, partition_nodes
from .pipeline import delay_to_cycle
from .schedule import LoadableParameters, MemoryLogic, Node, NodeKind, Operand, Schedule
from .tables import Rom

# Takes one operand per query field, and returns one operand per answer field.
type GraphBuilder = Callable[[Schedule, Sequence[Operand]], Sequence[Operand]]

_MAX_NARROW_ANSWER_BITS = 7  # with `last`, two LUT RAMs are as wide
_FIFO_LUTS = 100  # for such an answer


class Datapath:
    """The scheduled graph of one lane, without the nodes that no answer field depends on.

    Args:
        build_graph: Adds the nodes to a schedule.
        query_fields: The formats of the inputs.
        answer_fields: The formats of the outputs.
        plan: The clock, the folding and the lane count.
        parameters: The loadable parameters of a reloadable core.
        can_stall: Whether to give every register a clock enable, unless `plan` is folded.

    Attributes:
        enable: That clock enable, or None. Only the cycles in which it is high count.
        latency: The cycles from a query to its answer, at least 1.
        nodes: The nodes that become hardware, in order of creation.
        weight_memories: The tables of loadable parameters, in the order of the image.

    Raises:
        InfeasibleScheduleError: The graph does not fit the plan's interval and clock.
    """

    def __init__(
        self,
        build_graph: GraphBuilder,
        query_fields: Sequence[Field],
        answer_fields: Sequence[Field],
        plan: Plan,
        parameters: LoadableParameters | None = None,
        can_stall: bool = False,
    ) -> None:
        self.enable = Signal(name="enable", init=1) if can_stall and plan.interval == 1 else None
        self.query_fields = query_fields
        self.answer_fields = answer_fields
        self.plan = plan
        schedule = Schedule(plan, parameters)
        self._ports = [schedule.add_port(field.low, field.high) for field in query_fields]
        results = build_graph(schedule, self._ports)
        self.latency = _compute_latency(schedule, results)
        with schedule.enter_stage("output"):
            self._results = [delay_to_cycle(result, self.latency) for result in results]

        live_nodes = _find_live_nodes(schedule, self._results)
        self._feedback_registers = {
            feedback: register
            for feedback, register in schedule.feedback_registers.items()
            if feedback in live_nodes
        }
        live_nodes.difference_update(self._ports)
        self.nodes = [
            self._feedback_registers.get(node, node)
            for node in schedule.nodes
            if node in live_nodes
        ]
        memories = [node.logic for node in self.nodes if isinstance(node.logic, WeightMemory)]
        # Depths are powers of two, so in decreasing order each memory is aligned to its depth.
        self.weight_memories = sorted(memories, key=lambda memory: -memory.layout.depth)

    @cached_property
    def stages(self) -> list[Stage]:
        """The stages of one lane: the control counters, and then the others in order."""
        results = [result for result in self._results if isinstance(result, Node)]
        return partition_nodes(self._names, results, self._feedback_registers)

    def get_instance_name(self, stage: Stage, lane: int) -> str:
        """Return the Verilog name of `stage` in `lane`, such as ``lane1_exp_stage``."""
        return f"{self._get_lane_prefix(lane)}{stage.name}_stage"

    def get_tables(self) -> dict[str, list[int]]:
        """Return the words of each read-only table, by its hierarchical name in the Verilog."""
        return {
            f"{self.get_instance_name(stage, lane)}.{name}": list(node.logic.words)
            for lane in range(self.plan.lanes)
            for stage in self.stages
            for node, name in stage.nodes.items()
            if isinstance(node.logic, Rom)
        }

    def build(self, m: Module, query: Value, write_port: WritePort | None = None) -> Value:
        """Add all lanes to `m`, and return their answers.

        `query` is read in the cycles that are a multiple of the plan's interval after reset, and
        the result is valid `latency` cycles later. Both have the first field of lane 0 in their
        lowest bits. A reloadable datapath needs a `write_port`.
        """
        base_addresses, address = {}, 0
        for memory in self.weight_memories:
            base_addresses[memory] = address
            address += memory.layout.word_count
        chained_adders = find_chained_adders(self.nodes)
        context = LoweringContext(self._feedback_registers, base_addresses, chained_adders)

        shared_nodes = self._ports + [node for stage in self.stages for node in stage.outputs]
        offset, answer_values = 0, []
        for lane in range(self.plan.lanes):
            prefix = self._get_lane_prefix(lane)
            signals = {
                node: declare_signal(node, prefix + self._names[node], context)
                for node in shared_nodes
            }
            for port, field in zip(self._ports, self.query_fields, strict=True):
                m.d.comb += signals[port].eq(query[offset : offset + field.bits])
                offset += field.bits
            for stage in self.stages:
                module = StageModule(stage, signals, write_port, self.enable, context)
                m.submodules[self.get_instance_name(stage, lane)] = module
            values = NodeValues(signals, context)
            for result, field in zip(self._results, self.answer_fields, strict=True):
                value = values[result] if isinstance(result, Node) else Const(result)
                answer_values.append(resize_value(value, field.bits, signed=False))
        return Cat(answer_values)

    def _get_lane_prefix(self, lane: int) -> str:
        return f"lane{lane}_" if self.plan.lanes > 1 else ""

    @cached_property
    def _names(self) -> dict[Node, str]:
        """Each port's and node's Verilog name, such as ``exp_table_0`` or ``bisect_q_17``."""
        fields = zip(self._ports, self.query_fields, strict=True)
        names = {port: f"field_{field.name}" for port, field in fields}
        counts: Counter[str] = Counter()
        for node in self.nodes:
            if node.is_view:
                continue
            stem = node.stage
            if isinstance(node.logic, MemoryLogic):
                stem += node.logic.name_suffix
            elif node.kind is NodeKind.REGISTER:
                stem += "_q"
            elif node.kind is NodeKind.ADDER:
                stem += "_sum"
            names[node] = f"{stem}_{counts[stem]}"
            counts[stem] += 1
        return names


def _compute_latency(schedule: Schedule, results: Sequence[Operand]) -> int:
    """Return the first cycle that has all `results`, with one LUT delay left for the FIFO.

    The last LUTs of a narrow answer need no such delay, since they can be placed beside LUT RAM.
    """
    family, nodes = schedule.family, [result for result in results if isinstance(result, Node)]
    max_delay_ns = schedule.delay_budget_ns - family.lut_delay_ns
    is_narrow = sum(node.bits for node in nodes) <= _MAX_NARROW_ANSWER_BITS
    if is_narrow and family.has_lut_ram and schedule.has_time_for_two_levels(_FIFO_LUTS):
        max_delay_ns = max(max_delay_ns, 2 * family.lut_delay_ns)
    return max([1, *(node.cycle + (node.delay_ns > max_delay_ns) for node in nodes)])


def _find_live_nodes(schedule: Schedule, results: Sequence[Operand]) -> set[Node]:
    """Return the nodes that `results` depend on. A FEEDBACK node stands for its register."""
    live_nodes = set()
    pending = [result for result in results if isinstance(result, Node)]
    while pending:
        node = pending.pop()
        if node not in live_nodes:
            live_nodes.add(node)
            pending += schedule.feedback_registers.get(node, node).inputs
    return live_nodes
