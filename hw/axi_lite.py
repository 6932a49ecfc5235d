"""The core behind AXI4-Lite: single queries, the model ID, counters and weight loading."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..model.parameters import Flag
from .axi_stream import (
    AxiStreamInterface,
    add_stream_adapter,
    build_stream_members,
    count_beats_in_flight,
)
from .core import AnyCore
from .model_id import MODEL_ID_BITS, compute_model_id
from .records import BUS_WORD_BYTES, Record
from .registers import Control, Status, build_register_map, count_address_bits

_DATA_BITS = 8 * BUS_WORD_BYTES
_OKAY = 0b00
_SLVERR = 0b10

# A weight waits for at least this long, plus twice the core's latency and interval.
_MIN_LOAD_TIMEOUT_CYCLES = 1024


class AxiLiteInterface(wiring.PureInterface):
    """The signals of `build_lite_signature`, for type checkers."""

    awvalid: Signal
    awready: Signal
    awaddr: Signal
    wvalid: Signal
    wready: Signal
    wdata: Signal
    wstrb: Signal
    bvalid: Signal
    bready: Signal
    bresp: Signal
    arvalid: Signal
    arready: Signal
    araddr: Signal
    rvalid: Signal
    rready: Signal
    rdata: Signal
    rresp: Signal


def build_lite_signature(address_bits: int) -> wiring.Signature:
    """Return the signature of an AXI4-Lite manager with 32 data bits."""
    return wiring.Signature(
        {
            "awvalid": Out(1),
            "awready": In(1),
            "awaddr": Out(address_bits),
            "wvalid": Out(1),
            "wready": In(1),
            "wdata": Out(_DATA_BITS),
            "wstrb": Out(BUS_WORD_BYTES, init=0b1111),
            "bvalid": In(1),
            "bready": Out(1),
            "bresp": In(2),
            "arvalid": Out(1),
            "arready": In(1),
            "araddr": Out(address_bits),
            "rvalid": In(1),
            "rready": Out(1),
            "rdata": In(_DATA_BITS),
            "rresp": In(2),
        }
    )


class AxiLite(wiring.Component):
    """The registers of `build_register_map` on `s_axi`. An access without effect gets SLVERR.

    Args:
        core: The core to wrap, which becomes a submodule.
        streams: Whether to add the `s_axis` and `m_axis` of `AxiStream`. A query from the
            registers then takes the place of one beat, and the counters cover both buses.
    """

    s_axi: AxiLiteInterface
    s_axis: AxiStreamInterface
    m_axis: AxiStreamInterface

    def __init__(self, core: AnyCore, streams: bool = False) -> None:
        self.core = core
        self.has_streams = streams
        self.registers = build_register_map(core.model, core.plan.reloadable)
        members = {"s_axi": In(build_lite_signature(count_address_bits(self.registers)))}
        if streams:
            members |= build_stream_members(core)
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        core, bus = self.core, self.s_axi
        query_words = [
            Signal(_DATA_BITS, name=f"query_{index}")
            for index in range(self.registers["QUERY"].word_count)
        ]
        answer = Signal(_DATA_BITS * self.registers["ANSWER"].word_count)
        start = Signal()
        clear = Signal()
        busy = Signal()
        done = Signal()

        answers = self._add_core(m, Cat(query_words), start)
        with m.If(answers.tvalid & answers.tuser):
            m.d.sync += [answer.eq(answers.tdata), busy.eq(0), done.eq(1)]
        with m.If(start):  # only while not busy, so never together with an answer
            m.d.sync += [busy.eq(1), done.eq(0)]

        start_requested = (bus.wdata & int(Control.START)).any()
        control_write = self._is_writing("CONTROL") & bus.wstrb[0] & ~(start_requested & busy)
        m.d.comb += start.eq(control_write & start_requested)
        m.d.sync += clear.eq(control_write & (bus.wdata & int(Control.CLEAR)).any())
        query_write = self._add_query_writes(m, query_words, busy)

        if core.plan.reloadable:
            weight_write, write_stalled = self._add_weight_writes(m)
            loaded, model_id = core.loaded, core.identity
        else:
            weight_write, write_stalled = Const(0), Const(0)
            loaded, model_id = Const(1), Const(compute_model_id(core.model), MODEL_ID_BITS)
        self._add_write_channels(m, control_write | query_write | weight_write, write_stalled)

        status_bits = {Status.BUSY: busy, Status.DONE: done, Status.LOADED: loaded}
        register_values = {
            "IDENTITY": model_id,
            "STATUS": Cat(status_bits[flag] for flag in Status),
            **self._add_counters(m, answers, clear),
            "QUERY": Cat(query_words),
            "ANSWER": answer,
        }
        self._add_read_channels(m, register_values)
        return m

    def _add_core(self, m: Module, query: Value, start: Value) -> AxiStreamInterface:
        """Add the core, and return the stream of its answers. TUSER marks the one to `query`."""
        core = self.core
        members = build_stream_members(core, user_bits=1)
        queries = members["s_axis"].signature.flip().create(path=("queries",))
        answers: AxiStreamInterface = members["m_axis"].signature.create(path=("answers",))
        in_flight_count = count_beats_in_flight(core) if self.has_streams else 0
        add_stream_adapter(m, core, queries, answers, in_flight_count)

        query_pending = Signal()
        m.d.sync += query_pending.eq(start | (query_pending & ~queries.tready))
        m.d.comb += [
            queries.tvalid.eq(query_pending),
            queries.tdata.eq(query),
            queries.tkeep.eq((1 << Record(core.model.query_fields).size) - 1),  # lane 0 only
            queries.tlast.eq(1),
            queries.tuser.eq(query_pending),
        ]
        if not self.has_streams:
            m.d.comb += answers.tready.eq(1)
            return answers

        with m.If(~query_pending):
            m.d.comb += [
                queries.tvalid.eq(self.s_axis.tvalid),
                queries.tdata.eq(self.s_axis.tdata),
                queries.tkeep.eq(self.s_axis.tkeep),
                queries.tlast.eq(self.s_axis.tlast),
            ]
        m.d.comb += [
            self.s_axis.tready.eq(queries.tready & ~query_pending),
            self.m_axis.tvalid.eq(answers.tvalid & ~answers.tuser),
            self.m_axis.tdata.eq(answers.tdata),
            self.m_axis.tkeep.eq(answers.tkeep),
            self.m_axis.tlast.eq(answers.tlast),
            answers.tready.eq(self.m_axis.tready | answers.tuser),
        ]
        return answers

    def _list_events(self, answers: AxiStreamInterface) -> dict[str, list[Value]]:
        """Return each lane's event by counter: any answer, and one with each flag."""
        record = Record(self.core.model.answer_fields)
        lanes = range(self.core.plan.lanes if self.has_streams else 1)
        transfer = answers.tvalid & answers.tready
        has_answer = [transfer & answers.tkeep[lane * record.size] for lane in lanes]
        flag_bits = record.slots[-1].bit_slice
        flags = [answers.tdata.word_select(lane, 8 * record.size)[flag_bits] for lane in lanes]
        events = {"ANSWER_COUNT": has_answer}
        for bit, flag in enumerate(Flag):
            events[f"{flag.name}_COUNT"] = [has_answer[lane] & flags[lane][bit] for lane in lanes]
        return events

    def _add_counters(
        self, m: Module, answers: AxiStreamInterface, clear: Value
    ) -> dict[str, Value]:
        """Count the events of `answers`. Returns the counters by register name."""
        counters: dict[str, Value] = {}
        for name, lane_events in self._list_events(answers).items():
            registered_events = Signal(len(lane_events), name=f"{name.lower()}_events")
            counter = Signal(_DATA_BITS, name=name.lower())
            m.d.sync += registered_events.eq(Cat(lane_events))
            m.d.sync += counter.eq(Mux(clear, 0, counter + sum(registered_events)))
            counters[name] = counter
        return counters

    def _add_query_writes(self, m: Module, query_words: list[Signal], busy: Value) -> Value:
        """Make QUERY writable unless `busy`. Returns whether a write to it takes effect."""
        bus = self.s_axi
        write_enables = []
        for index, word in enumerate(query_words):
            write_enable = self._is_writing("QUERY", index) & ~busy
            for byte in range(BUS_WORD_BYTES):
                with m.If(write_enable & bus.wstrb[byte]):
                    m.d.sync += word.word_select(byte, 8).eq(bus.wdata.word_select(byte, 8))
            write_enables.append(write_enable)
        return Cat(write_enables).any()

    def _add_weight_writes(self, m: Module) -> tuple[Value, Value]:
        """Pass WEIGHT and LAST_WEIGHT to the core's `load` stream.

        Returns whether a write takes effect, and whether one must wait for the previous word.
        """
        core, bus = self.core, self.s_axi
        is_last_weight = self._matches_address(bus.awaddr, "LAST_WEIGHT")
        is_weight = self._matches_address(bus.awaddr, "WEIGHT") | is_last_weight
        weight_write = bus.awready & is_weight & bus.wstrb.all() & ~core.load.valid
        m.d.sync += core.load.valid.eq(weight_write | (core.load.valid & ~core.load.ready))
        with m.If(~core.load.valid):
            m.d.sync += [core.load.payload.eq(bus.wdata), core.load_last.eq(is_last_weight)]

        # The core drains before it accepts a word. The timeout keeps a stalled core from hanging
        # the bus: once the top bit of the counter is set, the write completes with SLVERR.
        timeout_cycles = _MIN_LOAD_TIMEOUT_CYCLES + 2 * (core.latency + core.plan.interval)
        wait_cycles = Signal(timeout_cycles.bit_length() + 1)
        timed_out = wait_cycles[-1]
        m.d.sync += wait_cycles.eq(Mux(core.load.valid, wait_cycles + ~timed_out, 0))
        return weight_write, is_weight & core.load.valid & ~timed_out

    def _add_write_channels(self, m: Module, has_effect: Value, stalled: Value) -> None:
        """Accept address and data together, in the one cycle in which `awready` is high."""
        bus = self.s_axi
        is_blocked = bus.awready | bus.bvalid | stalled
        m.d.sync += bus.awready.eq(bus.awvalid & bus.wvalid & ~is_blocked)
        m.d.comb += bus.wready.eq(bus.awready)
        with m.If(bus.awready):
            m.d.sync += [bus.bvalid.eq(1), bus.bresp.eq(Mux(has_effect, _OKAY, _SLVERR))]
        with m.Elif(bus.bready):
            m.d.sync += bus.bvalid.eq(0)

    def _add_read_channels(self, m: Module, register_values: dict[str, Value]) -> None:
        """Serve reads. A write-only register, which is not in `register_values`, reads as 0."""
        bus = self.s_axi
        read_data: Value = Const(0, _DATA_BITS)
        address_matches = []
        for name, register in self.registers.items():
            for index in range(register.word_count):
                is_selected = self._matches_address(bus.araddr, name, index)
                address_matches.append(is_selected)
                if name in register_values:
                    word = register_values[name][_DATA_BITS * index :][:_DATA_BITS]
                    read_data |= Mux(is_selected, word, 0)
        response = Mux(Cat(address_matches).any(), _OKAY, _SLVERR)
        m.d.sync += bus.arready.eq(bus.arvalid & ~(bus.arready | bus.rvalid))
        with m.If(bus.arready):
            m.d.sync += [bus.rvalid.eq(1), bus.rdata.eq(read_data), bus.rresp.eq(response)]
        with m.Elif(bus.rready):
            m.d.sync += bus.rvalid.eq(0)

    def _matches_address(self, address: Value, name: str, word_index: int = 0) -> Value:
        return address[2:] == self.registers[name].address // BUS_WORD_BYTES + word_index

    def _is_writing(self, name: str, word_index: int = 0) -> Value:
        return self.s_axi.awready & self._matches_address(self.s_axi.awaddr, name, word_index)
