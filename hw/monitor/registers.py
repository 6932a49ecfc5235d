"""Registers that advance once per sample. The rest of a datapath runs in every interval.

A pipelined loop is a chain of such registers with one enable. Its delay is then a number of
samples, not of cycles, so gaps and back-pressure change no result.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Mux, Value

from ...model.formats import Field, compute_bit_width
from ...utils.errors import InputError
from ..ir.pipeline import bind_constants, delay_to_cycle, get_registered_cycle, pass_through
from ..ir.schedule import Logic, Node, NodeKind, Operand, Schedule
from ..plan import Plan

TRANSFER_FIELD = Field("transfer", 1)  # the input that is 1 for a sample, and 0 in an idle interval

_ALWAYS_VALID_CYCLES = 1 << 30


def check_stateful_plan(plan: Plan, subject: str) -> None:
    """Raise `InputError`, naming `subject`, if `plan` has several lanes or is reloadable."""
    if plan.lanes > 1 or plan.reloadable:
        raise InputError(f"{subject} has one lane and built-in weights, got {plan}")


class Controls(NamedTuple):
    """The inputs that change the state between samples. They act at once, in every stage."""

    freeze: Operand = 0  # holds the accumulators
    clear: Operand = 0  # acts like a reset
    data: Operand = 0
    write_enables: Mapping[str, Operand] = {}  # by accumulator: loads it with `data`


@dataclass(frozen=True)
class SampleRegisters:
    """Creates the registers of one datapath.

    Attributes:
        schedule: The graph under construction.
        has_sample: The flag that an interval carries a sample for these registers.
        controls: The inputs that freeze, clear and load them.
        accumulators: The current value of each accumulator, by name. It is valid in every cycle.
    """

    schedule: Schedule
    has_sample: Node
    controls: Controls
    accumulators: dict[str, Node] = field(default_factory=dict)
    _delayed_flags: dict[Node, Node] = field(default_factory=dict)

    def with_enable(self, has_sample: Node) -> SampleRegisters:
        """Return a factory whose registers advance only if `has_sample` is 1."""
        return replace(self, has_sample=has_sample)

    def get_sample_flag(self, cycle: int) -> Node:
        """Return `has_sample`, delayed to `cycle`.

        Unlike other pipeline registers these have a reset, so that the samples that a reset drops
        do not change the state after it.
        """
        schedule, flag = self.schedule, self.has_sample
        while flag.cycle + flag.valid_cycle_count <= cycle:
            if flag not in self._delayed_flags:
                load_cycle, period = flag.cycle + flag.valid_cycle_count - 1, schedule.root.period
                strobes = [schedule.get_strobe(load_cycle, period)] if period > 1 else []
                self._delayed_flags[flag] = schedule.add_node(
                    NodeKind.REGISTER, schedule.root, load_cycle + 1, 0, 1, (flag, *strobes),
                    _load_on_strobe, valid_cycle_count=period, reset_value=0,
                )  # fmt: skip
            flag = self._delayed_flags[flag]
        return flag

    def align(self, *operands: Operand) -> tuple[int, list[Operand]]:
        """Return the first cycle in which registers hold all `operands`, and those registers."""
        cycle = get_registered_cycle(self.has_sample, *operands)
        return cycle, [delay_to_cycle(operand, cycle) for operand in operands]

    def add_logic(
        self,
        cycle: int,
        value_range: tuple[int, int],
        logic: Logic,
        inputs: Sequence[Operand],
        luts: float = 0.0,
        delay_ns: float = 0.0,
    ) -> Node:
        """Add logic that reads the signals of `inputs` as they are in `cycle`, with no delay."""
        nodes, logic = bind_constants(logic, inputs)
        root = self.schedule.root
        return self.schedule.add_node(
            NodeKind.LOGIC, root, cycle, *value_range, tuple(nodes), logic,
            luts=luts, delay_ns=delay_ns,
        )  # fmt: skip

    def add_adder(
        self, cycle: int, value_range: tuple[int, int], logic: Logic, inputs: Sequence[Operand]
    ) -> Node:
        """Do as `add_logic`, for `logic` that is one addition as wide as `value_range`."""
        family, bits = self.schedule.family, compute_bit_width(*value_range)
        luts = family.estimate_adder_luts(bits, subtracts=False)
        delay_ns = family.estimate_adder_delay(bits)
        return self.add_logic(cycle, value_range, logic, inputs, luts, delay_ns)

    def add_register(
        self,
        cycle: int,
        value_range: tuple[int, int],
        update: Logic,
        inputs: Sequence[Operand],
        reset_value: int | None = 0,
        luts: float = 0.0,
    ) -> Node:
        """Add a register that loads ``update(current, *inputs)`` in `cycle` of each sample."""
        return self._add_register(cycle, value_range, update, inputs, reset_value, luts, (), 0)

    def add_copy(self, cycle: int, source: Node, reset_value: int | None = 0) -> Node:
        """Add a register that loads `source` in `cycle` of each sample."""
        low, high = source.low, source.high
        if reset_value is not None:
            low, high = min(low, reset_value), max(high, reset_value)
        return self.add_register(cycle, (low, high), _load_input, [source], reset_value)

    def add_history(self, value: Operand, max_lag: int, reset_value: int | None) -> list[Operand]:
        """Return `value` of the current sample, and then of each earlier one up to `max_lag`."""
        if isinstance(value, int):
            return [value] * (max_lag + 1)
        cycle = get_registered_cycle(value)
        line = [delay_to_cycle(value, cycle)]
        for _ in range(max_lag + 1):
            line.append(self.add_copy(cycle, line[-1], reset_value))
        return [*line[1:]]  # after the line has shifted, entry 1 is the current sample

    def add_accumulator(
        self,
        name: str,
        cycle: int,
        value_range: tuple[int, int],
        reset_value: int,
        build_update: Callable[[Node], tuple[Node, Sequence[Node]]],
    ) -> Node:
        """Add a register that `controls` can freeze and load.

        Args:
            name: The key in `accumulators` and in `Controls.write_enables`.
            cycle: The cycle of each sample in which it is read and updated.
            value_range: The values that it can reach.
            reset_value: Its value after a reset.
            build_update: Takes its value, and returns the next value and the flags that must all
                be 1 for an update.

        Returns:
            Its value before the update.
        """
        schedule, controls = self.schedule, self.controls
        current = schedule.add_node(NodeKind.FEEDBACK, schedule.root, cycle, *value_range)
        next_value, conditions = build_update(current)
        enables: list[Operand] = [*conditions]
        if isinstance(controls.freeze, Node):
            enables.append(self.add_logic(cycle, (0, 1), operator.invert, [controls.freeze]))
        elif controls.freeze:
            enables.append(0)
        schedule.feedback_registers[current] = self._add_register(
            cycle, value_range, _load_input, [next_value], reset_value, 1, enables,
            controls.write_enables.get(name, 0),
        )  # fmt: skip
        self.accumulators[name] = schedule.add_node(
            NodeKind.LOGIC, schedule.root, 0, *value_range, (current,), pass_through,
            valid_cycle_count=_ALWAYS_VALID_CYCLES,
        )  # fmt: skip
        return current

    def _add_register(
        self,
        cycle: int,
        value_range: tuple[int, int],
        update: Logic,
        inputs: Sequence[Operand],
        reset_value: int | None,
        luts: float,
        conditions: Sequence[Operand],
        write_enable: Operand,
    ) -> Node:
        schedule, controls, period = self.schedule, self.controls, self.schedule.root.period
        enables = [self.get_sample_flag(cycle), *conditions]
        if period > 1:
            enables.append(schedule.get_strobe(cycle, period))
        clear = 0 if reset_value is None else controls.clear

        data = controls.data if write_enable != 0 else 0
        operands = [clear, write_enable, data, *enables, *inputs]
        nodes = [operand for operand in operands if isinstance(operand, Node)]

        def compute_next(current: Value, *node_values: Value) -> Value:
            values = iter(node_values)
            clear_flag, write_flag, word, *others = (
                next(values) if isinstance(each, Node) else Const(each) for each in operands
            )
            is_enabled = Cat(others[: len(enables)]).all()
            value = Mux(is_enabled, update(current, *others[len(enables) :]), current)
            if write_enable != 0:
                value = Mux(write_flag, word, value)
            return value if clear == 0 else Mux(clear_flag, reset_value or 0, value)

        if reset_value is not None:
            reset_value %= 1 << compute_bit_width(*value_range)
        return schedule.add_node(
            NodeKind.REGISTER, schedule.root, cycle + 1, *value_range, tuple(nodes), compute_next,
            valid_cycle_count=period, luts=luts, reset_value=reset_value,
        )  # fmt: skip


def _load_input(_current: Value, value: Value) -> Value:
    return value


def _load_on_strobe(current: Value, value: Value, strobe: Value | None = None) -> Value:
    return value if strobe is None else Mux(strobe, value, current)
