"""The graph of a datapath: immutable nodes, the loops that they run in, and their schedule.

The datapath never stalls, and accepts a query every `plan.interval` cycles. Each value therefore
exists in a fixed cycle after its query, and all control signals come from free-running counters.

Building the graph creates no Amaranth object, so the planner can afford to build many graphs.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Protocol

from amaranth.hdl import Mux, Value

from ...model.formats import compute_bit_width
from ...utils.arrays import Ints
from ...utils.errors import CheckError
from ..device import FAMILIES
from ..plan import Plan

CONTROL_STAGE = "control"
COUNTER_LUTS_PER_BIT = 1.5  # an incrementer, and the comparison with the last count
TWO_LEVEL_DELAY_FACTOR = 1.5  # of a few LUTs in two levels, in LUT delays: their routes are short

# Computes a node's Amaranth value from the Amaranth values of its inputs.
type Logic = Callable[..., Value]


class InfeasibleScheduleError(CheckError):
    """The plan gives a loop fewer cycles than its iterations or its logic need."""


class LoadableParameters(Protocol):
    """The parameters that a reloadable core keeps in memory, as one flat vector.

    `low` and `high` bound each entry of `values` in any image. Entry 0 is the constant 0.
    """

    @property
    def values(self) -> Ints: ...

    @property
    def low(self) -> Ints: ...

    @property
    def high(self) -> Ints: ...

    def get_indices(self, key: str) -> Ints:
        """Return the index in `values` of each entry of the array `key`, or raise KeyError."""


class MemoryLogic:
    """The base class of the memories that a node of kind MEMORY reads."""

    name_suffix: ClassVar[str]  # follows the stage's name in the Verilog


class NodeKind(Enum):
    """What a node becomes in hardware."""

    PORT = auto()  # a query field
    VIEW = auto()  # a rearrangement of the bits of one input: no logic and no signal
    LOGIC = auto()  # combinational logic
    ADDER = auto()  # combinational logic on a carry chain
    REGISTER = auto()  # flip-flops; `logic` receives their current value before the inputs
    MEMORY = auto()  # the read data of a `MemoryLogic`
    FEEDBACK = auto()  # a forward reference to the register in `Schedule.feedback_registers`


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """An integer signal, with its range, its timing and its estimated cost.

    Nodes compare by identity. Create them with `Schedule.add_node`.

    Attributes:
        kind: What the node becomes in hardware.
        loop: The loop in each iteration of which the node has a new value.
        cycle: The cycle after the query in which the value of the first iteration is valid.
        low: The minimum value.
        high: The maximum value.
        inputs: The nodes that `logic` reads.
        logic: The function of the inputs. None for the kinds PORT and FEEDBACK.
        delay: The combinational delay since the last register, in nanoseconds.
        valid_cycle_count: The number of cycles for which each value stays valid.
        zeros: The number of low bits that are always 0.
        luts: The estimated number of LUTs.
        dsps: The number of hard multipliers.
        brams: The number of block RAMs.
        reset_value: A register's value after reset, or None if it has no reset.
        stage: The node's stage, for Verilog names and the area report.
    """

    kind: NodeKind
    loop: Loop
    cycle: int
    low: int
    high: int
    inputs: tuple[Node, ...]
    logic: Logic | MemoryLogic | None
    delay_ns: float
    valid_cycle_count: int
    zero_bit_count: int
    luts: float
    dsps: int
    brams: int
    reset_value: int | None
    stage: str

    @property
    def bits(self) -> int:
        """The width: two's complement if `low` is negative, else unsigned."""
        return compute_bit_width(self.low, self.high)

    @property
    def is_register(self) -> bool:
        return self.kind is NodeKind.REGISTER

    @property
    def is_view(self) -> bool:
        return self.kind is NodeKind.VIEW

    def __repr__(self) -> str:
        # The generated method would print every path through the graph.
        return f"<{self.kind.name} [{self.low}, {self.high}] in {self.stage}, cycle {self.cycle}>"


# A node or a constant. Operations on constants are evaluated while the graph is built.
Operand = Node | int


class Schedule:
    """The graph under construction: its nodes, and all state that changes while they are added.

    Attributes:
        plan: The clock, the folding and the resource limits.
        family: The delays and resources of the plan's FPGA family.
        parameters: The loadable parameters of a reloadable core, else None.
        root: The outermost loop, which has one iteration per query.
        nodes: Every node, in order of creation, whether a result depends on it or not.
        delay_budget_ns: The combinational delay that fits into one cycle in the current stage.
        free_dsp_count: The number of hard multipliers that are not allocated yet.
        feedback_registers: The register that each FEEDBACK node refers to.
    """

    def __init__(self, plan: Plan, parameters: LoadableParameters | None = None) -> None:
        self.plan = plan
        self.family = FAMILIES[plan.family]
        self.parameters = parameters
        self.root = Loop(self, parent=None, depth=0, iteration_count=1, period=plan.interval)
        self.nodes: list[Node] = []
        self._default_budget_ns = (
            1000 / plan.clock_mhz - self.family.register_delay_ns - plan.routing_margin_ns
        )
        self.delay_budget_ns = self._default_budget_ns
        self.free_dsp_count = plan.dsps_per_lane
        self.feedback_registers: dict[Node, Node] = {}
        self._stage = CONTROL_STAGE

        # Caches through which all users of a value share its hardware.
        self.delay_registers: dict[tuple[Node, int], Node] = {}  # by input and output cycle
        self.comparators: dict[tuple[Node, int], Node] = {}  # by input and threshold
        self.odd_multiples: dict[Node, dict[int, Node]] = {}  # by input, then by factor
        self.counters: dict[tuple[Loop, int, int], Node] = {}  # by loop, cycle and last count
        self._strobes: dict[tuple[int, int], Node] = {}  # by period and phase
        self._phase_counters: dict[int, Node] = {}  # by period

    @contextmanager
    def enter_stage(self, name: str, has_high_fanout: bool = False) -> Iterator[None]:
        """Assign the nodes that the `with` block creates to the stage `name`.

        A stage with `has_high_fanout` drives logic all over the chip, so it gets twice the plan's
        routing margin.
        """
        outer_stage, outer_budget_ns = self._stage, self.delay_budget_ns
        self._stage = name
        self.delay_budget_ns = self._default_budget_ns
        if has_high_fanout:
            self.delay_budget_ns -= self.plan.routing_margin_ns
        try:
            yield
        finally:
            self._stage, self.delay_budget_ns = outer_stage, outer_budget_ns

    def add_node(
        self,
        kind: NodeKind,
        loop: Loop,
        cycle: int,
        low: int,
        high: int,
        inputs: tuple[Node, ...] = (),
        logic: Logic | MemoryLogic | None = None,
        *,
        delay_ns: float = 0.0,
        valid_cycle_count: int = 1,
        zero_bit_count: int = 0,
        luts: float = 0.0,
        dsps: int = 0,
        brams: int = 0,
        reset_value: int | None = None,
        stage: str | None = None,
    ) -> Node:
        """Add a node with the given attributes (see `Node`), by default in the current stage.

        The inputs must be valid in `cycle` already. `pipeline.add_operation` ensures that.
        """
        node = Node(
            kind, loop, cycle, int(low), int(high), inputs, logic, delay_ns, valid_cycle_count,
            zero_bit_count, luts, dsps, brams, reset_value, stage or self._stage,
        )  # fmt: skip
        self.nodes.append(node)
        return node

    @property
    def can_use_block_ram(self) -> bool:
        """Whether a block RAM's read data settles within the cycle."""
        return self.family.bram_delay_ns <= self.delay_budget_ns

    def has_time_for_two_levels(self, lut_count: int) -> bool:
        """Return whether a cycle holds a route across `lut_count` LUTs, and two levels of LUTs."""
        logic_delay_ns = TWO_LEVEL_DELAY_FACTOR * self.family.lut_delay_ns
        return self.family.estimate_route_delay(lut_count) + logic_delay_ns <= self.delay_budget_ns

    def build_smallest[T](self, builders: Iterable[Callable[[], T]]) -> T:
        """Call all `builders`, and return the result of least area. The other nodes stay dead.

        A builder may raise `InfeasibleScheduleError`, if another one does not.
        """
        candidates = []
        for build in builders:
            first_node, bram_luts = len(self.nodes), self.plan.min_luts_per_bram
            with suppress(InfeasibleScheduleError):
                result = build()
                luts = sum(node.luts + bram_luts * node.brams for node in self.nodes[first_node:])
                candidates.append((luts, result))
        return min(candidates, key=lambda candidate: candidate[0])[1]

    def add_port(self, low: int, high: int) -> Node:
        """Add an input. It uses the whole delay budget, so it is registered before any logic."""
        return self.add_node(NodeKind.PORT, self.root, 0, low, high, delay_ns=self.delay_budget_ns)

    def get_strobe(self, cycle: int, period: int) -> Node:
        """Return a flag that is 1 in each cycle that is congruent to `cycle` modulo `period`."""
        key = period, cycle % period
        if key not in self._strobes:
            counter = self._get_phase_counter(period)
            previous_phase = (cycle - 1) % period
            self._strobes[key] = self._add_control_register(
                high=1,
                inputs=(counter,),
                logic=lambda _, phase: phase == previous_phase,
                luts=(counter.bits + 1) // 3,
                reset_value=int(cycle % period == 0),
            )
        return self._strobes[key]

    def _get_phase_counter(self, period: int) -> Node:
        """Return the counter of the cycles since reset, modulo `period`."""
        if period not in self._phase_counters:
            self._phase_counters[period] = self._add_control_register(
                high=period - 1,
                inputs=(),
                logic=lambda phase: Mux(phase == period - 1, 0, phase + 1),
                luts=COUNTER_LUTS_PER_BIT * compute_bit_width(0, period - 1),
                reset_value=0,
            )
        return self._phase_counters[period]

    def _add_control_register(
        self, high: int, inputs: tuple[Node, ...], logic: Logic, luts: float, reset_value: int
    ) -> Node:
        return self.add_node(
            NodeKind.REGISTER, self.root, 0, 0, high, inputs, logic,
            luts=luts, reset_value=reset_value, stage=CONTROL_STAGE,
        )  # fmt: skip


@dataclass(frozen=True, eq=False, slots=True)
class Loop:
    """Logic that runs `iteration_count` times, `period` cycles apart, per iteration of `parent`.

    Each period divides the parent's period, so the free-running counters never need a restart.
    `depth` is the number of enclosing loops.
    """

    schedule: Schedule
    parent: Loop | None
    depth: int
    iteration_count: int
    period: int

    @property
    def outer(self) -> Loop:
        """The parent of a loop that is not the root."""
        assert self.parent is not None
        return self.parent

    def create_inner_loop(self, iteration_count: int, back_to_back: bool = False) -> Loop:
        """Return a loop that completes within one period of this loop.

        It has the longest period that fits, or with `back_to_back` one iteration per cycle.

        Raises:
            InfeasibleScheduleError: `iteration_count` exceeds this loop's period.
        """
        if iteration_count > self.period:
            raise InfeasibleScheduleError(
                f"iteration_count {iteration_count} exceeds the period of {self.period} cycles"
            )
        period = 1 if back_to_back and iteration_count > 1 else self.period // iteration_count
        while self.period % period:
            period -= 1
        # An inner loop of one iteration has no hardware, so no node or loop belongs to it.
        parent = self.parent if self.iteration_count == 1 and self.parent else self
        return Loop(self.schedule, parent, parent.depth + 1, iteration_count, period)

    def fold_items(self, item_count: int) -> tuple[Loop, int]:
        """Return an inner loop over `item_count` items, and the minimum lane count that fits."""
        lane_count = divide_rounding_up(item_count, self.period)
        return self.create_inner_loop(divide_rounding_up(item_count, lane_count)), lane_count

    def get_hold_cycles(self, outer: Loop) -> int:
        """Return how many cycles a node of `outer` must stay valid to serve every iteration."""
        if self is outer:
            return 1
        return (self.iteration_count - 1) * self.period + self.outer.get_hold_cycles(outer)

    def get_index(self, cycle: int) -> Operand:
        """Return the iteration index, which is 0 in `cycle`."""
        if self.iteration_count == 1:
            return 0
        return self.get_counter(max(cycle, 1), self.iteration_count - 1)

    def get_counter(self, cycle: int, last_count: int) -> Node:
        """Return an iteration counter that is 0 in `cycle`, and saturates at `last_count`."""
        counters, key = self.schedule.counters, (self, cycle, last_count)
        if key not in counters:
            counters[key] = self.add_register(
                cycle,
                0,
                last_count,
                (self.schedule.get_strobe(cycle - 1, self.outer.period),),
                lambda count, restart: Mux(restart, 0, count + (count != last_count)),
                luts=COUNTER_LUTS_PER_BIT * compute_bit_width(0, last_count),
            )
        return counters[key]

    def add_register(
        self,
        cycle: int,
        low: int,
        high: int,
        inputs: tuple[Node, ...],
        logic: Logic,
        luts: float = 0.0,
        zero_bit_count: int = 0,
        reset_value: int | None = None,
    ) -> Node:
        """Add a register that loads ``logic(current_value, *inputs)`` once per iteration.

        It samples its inputs in ``cycle - 1``, and holds the result for one period from `cycle`.
        """
        if self.period > 1:
            inputs = (self.schedule.get_strobe(cycle - 1, self.period), *inputs)
            logic = _add_clock_enable(logic)
        return self.schedule.add_node(
            NodeKind.REGISTER, self, cycle, low, high, inputs, logic,
            valid_cycle_count=self.period, zero_bit_count=zero_bit_count, luts=luts,
            reset_value=reset_value,
        )  # fmt: skip


def _add_clock_enable(logic: Logic) -> Logic:
    return lambda current, enable, *values: Mux(enable, logic(current, *values), current)


def divide_rounding_up(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)
