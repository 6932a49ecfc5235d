"""Moves vectors into and out of loops: reductions over iterations, and buffers between loops."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from amaranth.hdl import Module, Value
from amaranth.lib.memory import Memory

from .arithmetic import add, assume_range, build_adder_tree, get_bounds, shift_left
from .logic import compare_greater_equal, compare_less, find_maximum, mux, select_by_index
from .loops import build_loop, sample_iteration
from .multiply import multiply
from .pipeline import align_inputs, delay_to_cycle, get_earliest_cycle, get_registered_cycle
from .schedule import Loop, MemoryLogic, Node, NodeKind, Operand
from .tables import estimate_ram_cost

_MAX_REGISTERED_ITERATIONS = 4  # up to here, registers are cheaper than a buffer memory
_BUFFER_LATENCY_CYCLES = 3  # from a buffer's write data to its read data


def sum_over_loop(loop: Loop, terms: Sequence[Operand]) -> Operand:
    """Return the sum of `terms` over all iterations of `loop`.

    Raises:
        InfeasibleScheduleError: The accumulator's adder takes longer than the loop's period.
    """
    term = build_adder_tree(terms)
    low, high = (bound * loop.iteration_count for bound in get_bounds(term))
    bounds = min(low, 0), max(high, 0)

    def accumulate(accumulator: Operand) -> list[Operand]:
        return [assume_range(add(accumulator, term), *bounds)]

    (total,) = build_loop(loop, [0], [bounds], accumulate, get_registered_cycle(term))
    return assume_range(total, low, high)


def find_maximum_over_loop(loop: Loop, lanes: Sequence[Operand]) -> tuple[Operand, Operand]:
    """Return the maximum of `lanes` over all iterations of `loop`, and its index.

    The index is ``iteration · len(lanes) + lane``, the lowest on a tie.

    Raises:
        InfeasibleScheduleError: Comparing and selecting take longer than the loop's period.
    """
    value, lane = find_maximum(lanes)
    if loop.iteration_count == 1:
        return value, lane
    index = add(multiply(loop.get_index(get_registered_cycle(value) - 2), len(lanes)), lane)

    def update_maximum(maximum: Operand, maximum_index: Operand) -> list[Operand]:
        is_unchanged = compare_greater_equal(maximum, value)
        return [mux(is_unchanged, maximum, value), mux(is_unchanged, maximum_index, index)]

    maximum, maximum_index = build_loop(
        loop,
        initial_values=[get_bounds(value)[0], 0],
        bounds=[get_bounds(value), (0, get_bounds(index)[1])],
        body=update_maximum,
        start_cycle=get_registered_cycle(value, index),
    )
    return maximum, maximum_index


@dataclass(frozen=True)
class TimeMultiplexedVector:
    """A vector that is processed `lane_count` elements per iteration.

    Element ``iteration · lane_count + lane`` belongs to that lane in that iteration.

    Attributes:
        operands: With a `loop`, one operand per lane. Without one, all elements of the vector.
        lane_count: The number of elements per iteration.
        loop: The loop that produces the elements, or None if they all exist in parallel.
    """

    operands: Sequence[Operand]
    lane_count: int
    loop: Loop | None = None

    @classmethod
    def from_loop(cls, loop: Loop, lanes: Sequence[Operand]) -> TimeMultiplexedVector:
        """Collect the values that `lanes` have in the iterations of `loop`."""
        if loop.iteration_count > _MAX_REGISTERED_ITERATIONS:
            return cls(lanes, len(lanes), loop)
        elements = [
            sample_iteration(loop, operand, iteration)
            for iteration in range(loop.iteration_count)
            for operand in lanes
        ]
        return cls(elements, len(lanes))

    @property
    def iteration_count(self) -> int:
        return self.loop.iteration_count if self.loop else len(self.operands) // self.lane_count

    def get_ready_cycle(self, reader_period: int = 1) -> int:
        """Return the first cycle in which a loop of `reader_period` can start to read."""
        cycle = get_registered_cycle(*self.operands)
        if self.loop is None:
            return cycle
        # A faster reader starts late enough that it never overtakes the writer.
        lag = max(0, self.loop.period - reader_period) * (self.iteration_count - 1)
        return cycle + lag + _BUFFER_LATENCY_CYCLES

    def read_lanes(self, reader: Loop, cycle: int = 0) -> list[Operand]:
        """Return one operand per lane, which has that lane's element in each iteration of `reader`.

        `reader` has the same iteration count. Reading starts in `cycle`, or when the data is ready.
        """
        cycle = max(cycle, self.get_ready_cycle(reader.period))
        if self.loop:
            return [_build_buffer(self.loop, operand, reader, cycle) for operand in self.operands]
        index = reader.get_index(cycle)
        return [
            select_by_index(index, self.operands[lane :: self.lane_count])
            for lane in range(self.lane_count)
        ]


@dataclass(frozen=True, eq=False)
class Ram(MemoryLogic):
    """A buffer that one loop writes and another reads, with one cycle of read latency."""

    name_suffix: ClassVar[str] = "_buffer"

    width: int
    depth: int
    is_block_ram: bool

    def build(
        self,
        m: Module,
        name: str,
        read_address: Value,
        write_address: Value,
        write_data: Value,
        write_enable: Value,
    ) -> Value:
        """Add the memory to `m` as the submodule `name`, and return its read data."""
        memory = create_writable_memory(self.width, self.depth, self.is_block_ram)
        m.submodules[name] = memory
        write = memory.write_port()
        read = memory.read_port()
        m.d.comb += [
            write.addr.eq(write_address),
            write.data.eq(write_data),
            write.en.eq(write_enable),
            read.addr.eq(read_address),
        ]
        return read.data


def create_writable_memory(
    width: int, depth: int, is_block_ram: bool, initial_words: Sequence[int] = ()
) -> Memory:
    """Return a memory whose user never reads a word in the cycle in which it is written."""
    attrs = {"ram_style": "block" if is_block_ram else "distributed", "no_rw_check": 1}
    return Memory(shape=width, depth=depth, init=initial_words, attrs=attrs)


def _build_buffer(writer: Loop, operand: Operand, reader: Loop, read_cycle: int) -> Operand:
    """Store `operand` in each iteration of `writer`, and read it in `reader` from `read_cycle`."""
    if isinstance(operand, int) or operand.loop is not writer:
        return operand
    schedule = writer.schedule
    data_cycle = get_registered_cycle(operand)
    last_read_cycle = (
        read_cycle
        + reader.outer.get_hold_cycles(schedule.root)
        + max(0, reader.period - writer.period) * reader.iteration_count
    )
    # Queries that are in flight together use different pages, which the low address bits select.
    page_bits = ((last_read_cycle + 2 - data_cycle) // schedule.plan.interval).bit_length()
    page: Operand = 0
    if page_bits:
        page = schedule.root.add_register(0, 0, (1 << page_bits) - 1, (), lambda page: page + 1)
    write_port = _build_write_port(writer, operand, page, page_bits)

    read_address = add(shift_left(reader.get_index(read_cycle - 1), page_bits), page)
    assert isinstance(read_address, Node)
    loop, address_cycle, read_port, _ = align_inputs((read_address,), schedule.family.lut_delay_ns)
    depth = writer.iteration_count << page_bits
    cost = estimate_ram_cost(schedule.family, depth, operand.bits)
    return schedule.add_node(
        NodeKind.MEMORY,
        loop,
        address_cycle + 1,
        operand.low,
        operand.high,
        (*read_port, *write_port),
        Ram(operand.bits, depth, is_block_ram=cost.brams > 0),
        delay_ns=cost.delay_ns,
        luts=cost.luts,
        brams=cost.brams,
    )


def _build_write_port(
    writer: Loop, data: Node, page: Operand, page_bits: int
) -> tuple[Node, Node, Node]:
    """Return the address, the data and the enable of a buffer's write port, in the same cycle."""
    schedule, count = writer.schedule, writer.iteration_count
    iteration = writer.get_counter(get_registered_cycle(data), count)  # `count` while idle
    address = add(shift_left(assume_range(iteration, 0, count - 1), page_bits), page)
    enable = compare_less(iteration, count)
    assert isinstance(address, Node) and isinstance(enable, Node)
    cycle = max(get_earliest_cycle(node, writer) for node in (address, data, enable))
    address = delay_to_cycle(address, cycle, writer)
    data = delay_to_cycle(data, cycle, writer)
    enable = delay_to_cycle(enable, cycle, writer)
    if writer.period > 1:  # write only in the cycle in which the data is valid
        inputs = enable, schedule.get_strobe(cycle, writer.period)
        enable = schedule.add_node(NodeKind.LOGIC, writer, cycle, 0, 1, inputs, operator.and_)
    return address, data, enable
