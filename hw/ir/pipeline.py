"""Assigns each operation to a cycle, so that a stage can be written as plain arithmetic.

Pipeline registers are inserted wherever operands are valid in different cycles, and wherever a
combinational path would exceed the schedule's delay budget.
"""

from collections.abc import Sequence
from typing import overload

from amaranth.hdl import Value

from .schedule import Logic, Loop, Node, NodeKind, Operand

# A delay of 0 marks a register's output, so logic that costs no time gets this delay.
MIN_DELAY_NS = 1e-3


def pass_through(value: Value) -> Value:
    """The logic of a node that has the value of its input."""
    return value


def get_registered_cycle(*operands: Operand) -> int:
    """Return the first cycle in which registers can hold all `operands` for a whole iteration.

    The result is 1 if all operands are constants.
    """
    cycles = [
        node.cycle + (node.delay_ns > 0 or node.valid_cycle_count < node.loop.period)
        for node in operands
        if isinstance(node, Node)
    ]
    return max(cycles, default=1)


def get_earliest_cycle(node: Node, loop: Loop) -> int:
    """Return the first cycle from which every iteration of `loop` can read `node`."""
    if loop is node.loop:
        return node.cycle
    hold_cycles = loop.get_hold_cycles(node.loop)
    needs_register = hold_cycles > node.valid_cycle_count or (hold_cycles > 1 and node.delay_ns > 0)
    return node.cycle + needs_register


def get_innermost_loop(nodes: Sequence[Node]) -> Loop:
    """Return the most deeply nested loop that any of `nodes` belongs to."""
    loop = nodes[0].loop
    for node in nodes:
        if node.loop.depth > loop.depth:
            loop = node.loop
    return loop


@overload
def delay_to_cycle(operand: Node, cycle: int, loop: Loop | None = None) -> Node: ...
@overload
def delay_to_cycle(operand: Operand, cycle: int, loop: Loop | None = None) -> Operand: ...
def delay_to_cycle(operand: Operand, cycle: int, loop: Loop | None = None) -> Operand:
    """Return `operand`, valid in `cycle` and through every iteration of `loop`.

    `loop` defaults to the operand's own loop. `cycle` must not be before `get_earliest_cycle`.
    All users of an operand share its registers.
    """
    if not isinstance(operand, Node):
        return operand
    loop = loop or operand.loop
    assert cycle >= get_earliest_cycle(operand, loop)
    if operand.kind is NodeKind.VIEW:  # delay the source, whose registers all its views share
        source = delay_to_cycle(operand.inputs[0], cycle, loop)
        if source is operand.inputs[0]:
            return operand
        assert callable(operand.logic)
        return add_view(source, operand.logic, operand.low, operand.high, operand.zero_bit_count)
    required_end = cycle + loop.get_hold_cycles(operand.loop)
    node, registers = operand, loop.schedule.delay_registers
    while True:
        # Combinational logic is read only in its own cycle, so that there is no multicycle path.
        valid_end = node.cycle + (1 if node.delay_ns else node.valid_cycle_count)
        if required_end <= valid_end:
            return node
        register_cycle = min(cycle, valid_end)
        register = registers.get((node, register_cycle))
        if register is None:
            register = registers[node, register_cycle] = node.loop.add_register(
                register_cycle,
                node.low,
                node.high,
                (node,),
                _load_input,
                zero_bit_count=node.zero_bit_count,
            )
        node = register


def _load_input(_current: Value, value: Value) -> Value:
    return value


def add_view(node: Node, logic: Logic, low: int, high: int, zero_bit_count: int = 0) -> Node:
    """Add a rearrangement of the bits of `node`, cut or extended to the range [low, high]."""
    return node.loop.schedule.add_node(
        NodeKind.VIEW, node.loop, node.cycle, low, high, (node,), logic,
        delay_ns=node.delay_ns, valid_cycle_count=node.valid_cycle_count,
        zero_bit_count=zero_bit_count,
    )  # fmt: skip


def get_view_source(node: Node) -> Node:
    """Return the node whose bits a view rearranges, or `node` itself if it is no view."""
    while node.kind is NodeKind.VIEW:
        node = node.inputs[0]
    return node


def align_inputs(
    nodes: Sequence[Node], delay_ns: float
) -> tuple[Loop, int, tuple[Node, ...], float]:
    """Delay `nodes` to the first cycle that has all of them, and `delay_ns` of its budget left.

    Returns:
        The loop and the cycle of an operation on `nodes`, its delayed inputs, and the
        combinational delay at its output in nanoseconds.
    """
    loop = get_innermost_loop(nodes)
    cycle = max([get_earliest_cycle(node, loop) for node in nodes])
    input_delay_ns = 0.0
    for node in nodes:
        if node.cycle == cycle and node.delay_ns > input_delay_ns:
            input_delay_ns = node.delay_ns
    if input_delay_ns and input_delay_ns + delay_ns > loop.schedule.delay_budget_ns:
        cycle, input_delay_ns = cycle + 1, 0.0
    inputs = tuple([delay_to_cycle(node, cycle, loop) for node in nodes])
    return loop, cycle, inputs, input_delay_ns + max(delay_ns, MIN_DELAY_NS)


def add_operation(
    logic: Logic,
    operands: Sequence[Operand],
    low: int,
    high: int,
    *,
    luts: float,
    delay_ns: float,
    zero_bit_count: int = 0,
    kind: NodeKind = NodeKind.LOGIC,
) -> Operand:
    """Add combinational logic in the earliest possible cycle.

    Args:
        logic: Computes the Amaranth value from one argument per operand.
        operands: Nodes and constants, with at least one node.
        low: The minimum result.
        high: The maximum result. If it equals `low`, that constant is returned.
        luts: The estimated number of LUTs.
        delay_ns: The estimated delay of this operation alone.
        zero_bit_count: The number of low bits of the result that are always 0.
        kind: LOGIC or ADDER.
    """
    if low == high:
        return int(low)
    nodes, logic = bind_constants(logic, operands)
    loop, cycle, inputs, output_delay_ns = align_inputs(nodes, delay_ns)
    return loop.schedule.add_node(
        kind, loop, cycle, low, high, inputs, logic,
        delay_ns=output_delay_ns, zero_bit_count=zero_bit_count, luts=luts,
    )  # fmt: skip


def bind_constants(logic: Logic, operands: Sequence[Operand]) -> tuple[list[Node], Logic]:
    """Return the nodes among `operands`, and `logic` as a function of those nodes alone."""
    nodes = [operand for operand in operands if isinstance(operand, Node)]
    if len(nodes) == len(operands):
        return nodes, logic

    def apply_logic(*node_values: Value) -> Value:
        values = iter(node_values)
        return logic(*(next(values) if isinstance(each, Node) else each for each in operands))

    return nodes, apply_logic
