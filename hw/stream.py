"""Flow control: puts a datapath between two streams with back-pressure."""

from collections.abc import Callable
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from .signature import CorePorts, CoreSignature

# From the transfer of an answer until its FIFO entry can admit another query, with one to spare.
_CREDIT_RETURN_CYCLES = 4

_FIFO_MEMORY_LATENCY_CYCLES = 2  # write and read
SKID_BUFFER_LATENCY_CYCLES = 1

# LUT RAM of this depth has two levels of read multiplexers. A deeper FIFO is in block RAM.
MAX_LUT_RAM_FIFO_DEPTH = 64


class AnswerFifo(NamedTuple):
    """The `depth` of the answer FIFO, and whether a register follows its memory's read data."""

    depth: int
    has_output_register: bool

    @property
    def latency(self) -> int:
        """The cycles from a write until the earliest transfer of that answer."""
        return _FIFO_MEMORY_LATENCY_CYCLES + self.has_output_register


def choose_answer_fifo(datapath_latency: int, interval: int, has_lut_ram: bool) -> AnswerFifo:
    """Return a FIFO whose depth is a power of two that sustains a query every `interval` cycles.

    Shallow LUT RAM is read into ordinary flip-flops, so it needs no output register.
    """

    def create_fifo(has_output_register: bool) -> AnswerFifo:
        latency = datapath_latency + _FIFO_MEMORY_LATENCY_CYCLES + has_output_register
        in_flight_count = (latency + _CREDIT_RETURN_CYCLES) // interval
        return AnswerFifo(1 << max(1, in_flight_count.bit_length()), has_output_register)

    return create_fifo(not has_lut_ram or create_fifo(False).depth >= MAX_LUT_RAM_FIFO_DEPTH)


def _count_up_and_down(m: Module, counter: Signal, increment: Value, decrement: Value) -> None:
    """Add the difference of two flags to `counter`. Only `increment` enters its carry chain."""
    with m.If(increment != decrement):
        m.d.sync += counter.eq(counter - Cat(1, increment).as_signed())


class Pipeline(CorePorts):
    """The flow control around a datapath. No output depends combinationally on an input.

    Without `enable`, it accepts a query only if a FIFO has room for the answer. With `enable`, it
    stalls the datapath while a skid buffer is full. That area does not grow with the latency, but
    the enable must reach every register within a cycle.

    Args:
        build_datapath: Called as ``build_datapath(m, query)``; adds the datapath to `m` and
            returns its answer. The datapath samples `query` in the cycles whose number since
            reset is a multiple of `interval`.
        signature: The ports.
        datapath_latency: Cycles from a query to its answer within the datapath.
        interval: Cycles from one query to the next.
        has_lut_ram: Whether the FPGA's LUTs can hold a shallow FIFO.
        enable: The datapath's clock enable, which resets to 1. It needs an `interval` of 1.

    Attributes:
        latency: Cycles from the transfer of a query to the earliest transfer of its answer.
        block_queries: Without `enable`, `build_datapath` may replace this with a signal. While it
            is high, `query.ready` is low from the next cycle on.
    """

    def __init__(
        self,
        build_datapath: Callable[[Module, Value], Value],
        signature: CoreSignature,
        datapath_latency: int,
        interval: int,
        has_lut_ram: bool = False,
        enable: Signal | None = None,
    ) -> None:
        self._enable = enable
        self._has_lut_ram = has_lut_ram
        self.fifo = choose_answer_fifo(datapath_latency, interval, has_lut_ram)
        self._build_datapath = build_datapath
        self._datapath_latency = datapath_latency
        self.interval = interval
        output_latency = self.fifo.latency if enable is None else SKID_BUFFER_LATENCY_CYCLES
        self.latency = datapath_latency + output_latency
        self.block_queries: Value = Const(0)
        super().__init__(signature)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        answer = self._build_datapath(m, self.query.payload)
        if self._enable is None:
            self._add_credit_flow_control(m, answer)
        else:
            self._add_skid_buffer(m, answer, self._enable)
        return m

    def _add_marker_stages(self, m: Module, advance: Value) -> tuple[Value, Value]:
        """Return the valid and last bits of the datapath's answer. They shift on `advance`."""
        stage_count = (self._datapath_latency - 1) // self.interval + 1
        stage_valid = Signal(stage_count)
        stage_last = Signal(stage_count, reset_less=True)
        with m.If(advance):
            m.d.sync += stage_valid.eq(Cat(self.query_transfer, stage_valid))
            m.d.sync += stage_last.eq(Cat(self.query_last, stage_last))
        return stage_valid[-1], stage_last[-1]

    def _add_skid_buffer(self, m: Module, answer: Value, enable: Signal) -> None:
        """Add the output register, and one more for the answer that arrives while it waits."""
        has_answer, is_last = self._add_marker_stages(m, enable)
        word = Cat(answer, is_last)
        skid_word = Signal(len(word), reset_less=True)
        output_word = Signal(len(word), reset_less=True)
        skid_valid = Signal()  # the inverse of `enable`, without its fanout
        has_word = skid_valid | has_answer
        output_enable = ~self.answer.valid | self.answer.ready
        must_stall = has_word & ~output_enable
        m.d.sync += [
            skid_valid.eq(must_stall),
            enable.eq(~must_stall),
            self.query.ready.eq(~must_stall),
        ]
        with m.If(enable):
            m.d.sync += skid_word.eq(word)
        with m.If(output_enable):
            m.d.sync += self.answer.valid.eq(has_word)
            m.d.sync += output_word.eq(Mux(skid_valid, skid_word, word))
        m.d.comb += Cat(self.answer.payload, self.answer_last).eq(output_word)

    def _add_credit_flow_control(self, m: Module, answer: Value) -> None:
        phase = Signal(range(max(2, self.interval)))
        is_last_phase = phase == self.interval - 1
        m.d.sync += phase.eq(Mux(is_last_phase, 0, phase + 1))

        has_credit = self._add_credit_counter(m, self.fifo.depth)
        m.d.sync += self.query.ready.eq(is_last_phase & has_credit & ~self.block_queries)

        has_answer, is_last = self._add_marker_stages(m, phase == 0)
        if self.interval > 1:  # synthesis cannot tell that the phase is otherwise constant
            has_answer &= phase == self._datapath_latency % self.interval
        self._add_answer_fifo(m, self.fifo.depth, has_answer, Cat(answer, is_last))

    def _add_credit_counter(self, m: Module, fifo_depth: int) -> Value:
        """Count the unanswered queries, and return whether another one fits."""
        # Transfers are counted one cycle late, which keeps the ports off the carry chain.
        query_accepted = Signal()
        answer_delivered = Signal()
        outstanding_count = Signal(range(fifo_depth + 1))
        _count_up_and_down(m, outstanding_count, query_accepted, answer_delivered)
        m.d.sync += [
            query_accepted.eq(self.query_transfer),
            answer_delivered.eq(self.answer.valid & self.answer.ready),
        ]
        if self.interval == 1:
            # The queries of this cycle and of the previous one are not counted yet.
            return ~(outstanding_count[-1] | outstanding_count[1:-1].all())  # below depth - 2
        return outstanding_count + query_accepted < fifo_depth

    def _add_answer_fifo(self, m: Module, depth: int, write_enable: Value, word: Value) -> None:
        """Add the FIFO that drives the answer stream.

        `amaranth.lib.fifo.SyncFIFOBuffered` does not suit. As a submodule, it would add a second
        module to core.v. It drives its output straight from block RAM, so it would need the same
        output register. And its full flag duplicates the credit counter.
        """
        write_pointer = Signal(range(depth))
        read_pointer = Signal(range(depth))
        # One less than the number of entries, so that no comparator is needed to detect none.
        last_entry = Signal(range(-1, depth), init=-1)
        read_data_valid = Signal()

        has_entries = ~last_entry[-1]
        output_enable = ~self.answer.valid | self.answer.ready
        read_enable = output_enable
        if self.fifo.has_output_register:
            read_enable |= ~read_data_valid

        def add_memory(name: str, word_count: int, enable: Value) -> Value:
            attributes = {"no_rw_check": 1}  # no entry is read in the cycle in which it is written
            memory = Memory(shape=len(word), depth=word_count, init=[], attrs=attributes)
            m.submodules[name] = memory
            write_port = memory.write_port()
            read_port = memory.read_port()
            m.d.comb += [
                write_port.addr.eq(write_pointer),
                write_port.data.eq(word),
                write_port.en.eq(enable),
                read_port.addr.eq(read_pointer),
                read_port.en.eq(read_enable),
            ]
            return read_port.data

        if self._has_lut_ram and depth == MAX_LUT_RAM_FIFO_DEPTH:
            # The last multiplexer moves behind the read registers.
            is_upper_read = Signal(reset_less=True)
            with m.If(read_enable):
                m.d.sync += is_upper_read.eq(read_pointer[-1])
            lower = add_memory("answer_fifo_lower", depth // 2, write_enable & ~write_pointer[-1])
            upper = add_memory("answer_fifo_upper", depth // 2, write_enable & write_pointer[-1])
            read_data = Mux(is_upper_read, upper, lower)
        else:
            read_data = add_memory("answer_fifo", depth, write_enable)
        m.d.sync += write_pointer.eq(write_pointer + write_enable)
        is_read = read_enable & has_entries
        _count_up_and_down(m, last_entry, write_enable, is_read)
        with m.If(is_read):
            m.d.sync += read_pointer.eq(read_pointer + 1)
        with m.If(read_enable):
            m.d.sync += read_data_valid.eq(has_entries)
        output_word = read_data
        if self.fifo.has_output_register:
            output_word = Signal(len(word), reset_less=True)
            with m.If(output_enable):
                m.d.sync += [self.answer.valid.eq(read_data_valid), output_word.eq(read_data)]
        else:
            m.d.comb += self.answer.valid.eq(read_data_valid)
        m.d.comb += Cat(self.answer.payload, self.answer_last).eq(output_word)
