"""Loop-carried values: state that one iteration passes to the next.

State makes the graph cyclic, although nodes are immutable. The body of a loop therefore reads a
FEEDBACK node, and the schedule maps that node to the register that is created after the body.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from amaranth.hdl import Mux

from .pipeline import (
    bind_constants,
    delay_to_cycle,
    get_earliest_cycle,
    get_registered_cycle,
    pass_through,
)
from .schedule import InfeasibleScheduleError, Loop, Node, NodeKind, Operand

# Takes one operand per state variable, and returns their values for the next iteration.
type LoopBody = Callable[..., Sequence[Operand]]


class StateVariable(NamedTuple):
    """A value that an interleaved loop carries: the loop in which it changes, and its range."""

    loop: Loop
    low: int
    high: int


def build_loop(
    loop: Loop,
    initial_values: Sequence[Operand],
    bounds: Sequence[tuple[int, int]],
    body: LoopBody,
    start_cycle: int,
) -> list[Operand]:
    """Apply `body` to the state once per iteration of `loop`, and return the final state.

    Args:
        loop: An inner loop.
        initial_values: The state before the first iteration.
        bounds: The minimum and the maximum of each state variable, in any iteration.
        body: Computes the next state.
        start_cycle: The earliest cycle for the first iteration.

    Raises:
        InfeasibleScheduleError: `body` takes longer than the loop's period.
    """
    if loop.iteration_count == 1:
        return list(body(*initial_values))
    start_cycle = max(start_cycle, 1)
    for value in initial_values:
        if isinstance(value, Node):  # registered first, and then loaded into the state
            start_cycle = max(start_cycle, value.cycle + (value.delay_ns > 0) + 1)
    last_cycle = start_cycle + loop.period - 1
    restart = loop.schedule.get_strobe(start_cycle - 1, loop.outer.period)
    state = [_add_feedback(loop, start_cycle, low, high) for low, high in bounds]
    next_values = body(*state)
    for feedback, initial, next_value in zip(state, initial_values, next_values, strict=True):
        if isinstance(next_value, Node) and get_earliest_cycle(next_value, loop) > last_cycle:
            body_cycles = get_earliest_cycle(next_value, loop) - start_cycle + 1
            raise InfeasibleScheduleError(
                f"the loop body takes {body_cycles} cycles, but the period is {loop.period}"
            )
        _connect_feedback(
            feedback,
            restart,
            delay_to_cycle(initial, start_cycle - 1),
            delay_to_cycle(next_value, last_cycle, loop),
        )
    return [sample_iteration(loop, value, loop.iteration_count - 1) for value in next_values]


def sample_iteration(loop: Loop, operand: Operand, iteration: int) -> Operand:
    """Return the value of `operand` in one iteration of `loop`, as an operand of the outer loop."""
    if isinstance(operand, int) or operand.loop is not loop:
        return operand
    return _sample_later(operand, loop.outer, iteration * loop.period)


def create_interleaved_loop(root: Loop, min_period: int, pass_count: int) -> Loop:
    """Return a loop whose iterations are the time slots of `build_interleaved_loop`.

    The slots fill the period of `root`, and each has at least `min_period` cycles.

    Raises:
        InfeasibleScheduleError: There are fewer than `pass_count` slots.
    """
    period = min(min_period, root.period)
    while root.period % period:
        period += 1
    if period * pass_count > root.period:
        raise InfeasibleScheduleError(
            f"{pass_count} passes of {period} cycles exceed the interval of {root.period} cycles"
        )
    return root.create_inner_loop(root.period // period)


def build_interleaved_loop(
    slots: Loop,
    variables: Sequence[StateVariable],
    initial_values: Sequence[Operand],
    body: LoopBody,
    pass_count: int,
) -> list[Operand]:
    """Apply a pipelined `body` to the state `pass_count` times, and return the final state.

    One pass may take longer than a slot, so several queries are in flight in `body` at once. A
    query enters in slot 0. The length of a pass is padded until none of the later passes falls on
    slot 0, which keeps all queries in different slots.

    Args:
        slots: The result of `create_interleaved_loop`.
        variables: Each state variable's range and loop, which is `slots` or a loop inside it.
        initial_values: The state before the first pass.
        body: Computes the next state.
        pass_count: The number of passes per query.
    """
    if pass_count == 1:
        return list(body(*initial_values))
    schedule = slots.schedule
    start_cycle = max(2, get_registered_cycle(*initial_values) + 1)
    strobe = schedule.get_strobe(start_cycle - 2, schedule.root.period)
    is_first_slot = slots.add_register(start_cycle - 1, 0, 1, (strobe,), lambda _, value: value)
    state = [
        _add_feedback(loop, start_cycle, low, high) if low < high else low
        for loop, low, high in variables
    ]
    next_values = body(*state)
    result_cycle = max(value.cycle for value in next_values if isinstance(value, Node))
    slots_per_pass = next(
        slot_count
        for slot_count in itertools.count((result_cycle - start_cycle) // slots.period + 1)
        if all(slot_count * index % slots.iteration_count for index in range(1, pass_count))
    )
    pass_cycles = slots_per_pass * slots.period
    last_cycle = start_cycle + pass_cycles - 1
    for feedback, initial, next_value in zip(state, initial_values, next_values, strict=True):
        if isinstance(feedback, Node):
            _connect_feedback(
                feedback,
                is_first_slot,
                delay_to_cycle(initial, start_cycle - 1, feedback.loop),
                delay_to_cycle(next_value, last_cycle),
            )
    results = [delay_to_cycle(value, last_cycle) for value in next_values]
    last_pass_offset = (pass_count - 1) * pass_cycles
    return [
        _sample_later(value, value.loop, last_pass_offset) if isinstance(value, Node) else value
        for value in results
    ]


def _add_feedback(loop: Loop, cycle: int, low: int, high: int) -> Node:
    return loop.schedule.add_node(
        NodeKind.FEEDBACK, loop, cycle, low, high, valid_cycle_count=loop.period
    )


def _connect_feedback(feedback: Node, restart: Node, initial: Operand, next_value: Operand) -> None:
    """Create the register behind `feedback`. It loads `initial` on `restart`, else `next_value`."""
    inputs, select = bind_constants(Mux, (restart, initial, next_value))
    feedback.loop.schedule.feedback_registers[feedback] = feedback.loop.add_register(
        feedback.cycle,
        feedback.low,
        feedback.high,
        tuple(inputs),
        lambda _, *values: select(*values),
        # A constant initial value uses the flip-flops' synchronous set and reset.
        luts=feedback.bits if isinstance(initial, Node) else 0,
    )


def _sample_later(node: Node, loop: Loop, cycle_count: int) -> Node:
    """Return the value that the signal of `node` has `cycle_count` cycles later, in `loop`."""
    return loop.schedule.add_node(
        NodeKind.LOGIC, loop, node.cycle + cycle_count, node.low, node.high, (node,), pass_through,
        delay_ns=node.delay_ns, valid_cycle_count=node.valid_cycle_count,
        zero_bit_count=node.zero_bit_count,
    )  # fmt: skip
