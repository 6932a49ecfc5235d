"""The core behind AXI4-Stream, with byte-aligned fields."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ..model.formats import Field, sum_field_bits
from ..model.parameters import Flag
from .core import AnyCore
from .ir.memory_layout import WORD_BITS
from .records import Record
from .signature import LOADER_MEMBERS

ADDED_LATENCY_CYCLES = 1  # the input register


class AxiStreamInterface(wiring.PureInterface):
    """The signals of `build_stream_signature`, for type checkers. The last two are optional."""

    tvalid: Signal
    tready: Signal
    tdata: Signal
    tlast: Signal
    tkeep: Signal
    tuser: Signal


def build_stream_signature(
    beat_bytes: int, user_bits: int = 0, has_keep: bool = True
) -> wiring.Signature:
    """Return the signature of an AXI4-Stream transmitter, with TUSER if `user_bits` is above 0."""
    members = {"tvalid": Out(1), "tready": In(1), "tdata": Out(8 * beat_bytes), "tlast": Out(1)}
    if has_keep:
        members["tkeep"] = Out(beat_bytes, init=(1 << beat_bytes) - 1)
    if user_bits:
        members["tuser"] = Out(user_bits)
    return wiring.Signature(members)


def build_stream_members(core: AnyCore, user_bits: int = 0) -> dict[str, wiring.Member]:
    """Return the ports `s_axis` and `m_axis`, whose beats hold one record per lane of `core`."""
    query_bytes = core.plan.lanes * Record(core.model.query_fields).size
    answer_bytes = core.plan.lanes * Record(core.model.answer_fields).size
    return {
        "s_axis": In(build_stream_signature(query_bytes, user_bits)),
        "m_axis": Out(build_stream_signature(answer_bytes, user_bits)),
    }


class AxiStream(wiring.Component):
    """Receives query records on `s_axis` and sends answer records on `m_axis`, at the core's rate.

    A beat has one record per lane. TLAST and TUSER are returned with the beat's answers, and TKEEP
    marks the lanes that had a query. A code outside its field's range saturates, and sets
    OUT_OF_RANGE. A reloadable core adds the ports `s_axis_weights`, `loaded` and `identity`.

    Args:
        core: The core to wrap, which becomes a submodule.
        user_bits: The width of TUSER, or 0 for none.

    Attributes:
        latency: Minimum clock cycles from the transfer of a query to that of its answer.
    """

    s_axis: AxiStreamInterface
    m_axis: AxiStreamInterface
    s_axis_weights: AxiStreamInterface
    loaded: Signal
    identity: Signal

    def __init__(self, core: AnyCore, user_bits: int = 0) -> None:
        self.core = core
        self.latency = core.latency + ADDED_LATENCY_CYCLES
        members = build_stream_members(core, user_bits)
        if core.plan.reloadable:
            members["s_axis_weights"] = In(build_stream_signature(WORD_BITS // 8, has_keep=False))
            members |= {name: LOADER_MEMBERS[name] for name in ("loaded", "identity")}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        core = self.core
        add_stream_adapter(m, core, self.s_axis, self.m_axis, count_beats_in_flight(core))
        if core.plan.reloadable:
            m.d.comb += [
                core.load.valid.eq(self.s_axis_weights.tvalid),
                core.load.payload.eq(self.s_axis_weights.tdata),
                core.load_last.eq(self.s_axis_weights.tlast),
                self.s_axis_weights.tready.eq(core.load.ready),
                self.loaded.eq(core.loaded),
                self.identity.eq(core.identity),
            ]
        return m


def count_beats_in_flight(core: AnyCore) -> int:
    """Return how many beats are inside the wrapper when `core` runs at its full rate."""
    return (core.latency + ADDED_LATENCY_CYCLES) // core.plan.interval


def add_stream_adapter(
    m: Module,
    core: AnyCore,
    queries: AxiStreamInterface,
    answers: AxiStreamInterface,
    in_flight_count: int,
) -> None:
    """Add `core` to `m`, between two streams, with room for `in_flight_count` beats or more."""
    m.submodules.core = core
    lane_count = core.plan.lanes
    query_record = Record(core.model.query_fields)
    codes, lane_has_query, lane_saturated = [], [], []
    for lane in range(lane_count):
        data = queries.tdata.word_select(lane, 8 * query_record.size)
        keep = queries.tkeep.word_select(lane, query_record.size)
        fields = [_saturate_slot(data[slot.bit_slice], slot.field) for slot in query_record.slots]
        codes += [code for code, _ in fields]
        lane_saturated.append(Cat(is_saturated for _, is_saturated in fields).any())
        lane_has_query.append(keep[: query_record.unpadded_size].all())

    # The input register keeps the saturation logic out of the core's first pipeline stage.
    input_register = Signal(len(core.query.payload) + 1, reset_less=True)
    input_enable = ~core.query.valid | core.query.ready
    query_transfer = queries.tvalid & queries.tready
    with m.If(input_enable):
        m.d.sync += input_register.eq(Cat(codes, queries.tlast))
        m.d.sync += core.query.valid.eq(query_transfer)
    m.d.comb += Cat(core.query.payload, core.query_last).eq(input_register)

    # What does not pass through the core waits for its answer in a FIFO.
    has_user = hasattr(queries, "tuser")
    sideband, sideband_ready = _add_sideband_fifo(
        m,
        Cat(lane_has_query, lane_saturated, queries.tuser if has_user else Cat()),
        push=query_transfer,
        pop=answers.tvalid & answers.tready,
        min_depth=in_flight_count,
    )
    m.d.comb += queries.tready.eq(input_enable & sideband_ready)

    answer_record = Record(core.model.answer_fields)
    answer_bits = sum_field_bits(core.model.answer_fields)
    records = [
        _pack_answer(answer_record, core.answer.payload.word_select(lane, answer_bits), saturated)
        for lane, saturated in enumerate(sideband[lane_count : 2 * lane_count])
    ]
    m.d.comb += [
        core.answer.ready.eq(answers.tready),
        answers.tvalid.eq(core.answer.valid),
        answers.tdata.eq(Cat(records)),
        answers.tkeep.eq(Cat(bit.replicate(answer_record.size) for bit in sideband[:lane_count])),
        answers.tlast.eq(core.answer_last),
    ]
    if has_user:
        m.d.comb += answers.tuser.eq(sideband[2 * lane_count :])


def _saturate_slot(slot_value: Value, field: Field) -> tuple[Value, Value]:
    """Return the code of `field` that is nearest to `slot_value`, and whether the two differ."""
    if len(slot_value) == field.bits:
        return slot_value, Const(0)
    if field.signed:
        sign_bits, is_negative = slot_value[field.bits - 1 :], slot_value[-1]
        is_saturated = sign_bits.any() & ~sign_bits.all()
        limit = Cat((~is_negative).replicate(field.bits - 1), is_negative)
    else:
        is_saturated = slot_value[field.bits :].any()
        limit = Const(field.high)
    return Mux(is_saturated, limit, slot_value[: field.bits]), is_saturated


def _pack_answer(record: Record, answer: Value, query_saturated: Value) -> Value:
    """Return the bits of `record` for one lane's packed `answer`, whose last field is the flags."""
    parts, record_bits = [], 0
    for slot in record.slots:
        code, answer = answer[: slot.field.bits], answer[slot.field.bits :]
        if slot is record.slots[-1]:
            code |= Mux(query_saturated, int(Flag.OUT_OF_RANGE), 0)
        padding = Const(0, slot.bit_slice.start - record_bits)
        extension_bit = code[-1] if slot.field.signed else Const(0)
        parts += [padding, code, extension_bit.replicate(8 * slot.size - len(code))]
        record_bits = slot.bit_slice.stop
    return Cat(parts, Const(0, 8 * record.size - record_bits))


def _add_sideband_fifo(
    m: Module, word: Value, push: Value, pop: Value, min_depth: int
) -> tuple[Value, Value]:
    """Add a FIFO, and return its oldest word and whether it accepts another.

    A word is readable two cycles after its push, which is before any core answers, so the FIFO
    needs no empty flag. `amaranth.lib.fifo.SyncFIFOBuffered` is larger (54 LUTs against 43 for 64
    entries on iCE40), and as a submodule it would add a second module to the wrapper's file.
    """
    reserve = 2  # `has_room` lags by a cycle, and equal pointers must mean empty
    depth = 1 << (min_depth + reserve + 1).bit_length()
    memory = Memory(shape=len(word), depth=depth, init=[], attrs={"no_rw_check": 1})
    m.submodules.sideband_fifo = memory
    write_port = memory.write_port()
    read_port = memory.read_port()
    write_pointer = Signal(range(depth))
    read_pointer = Signal(range(depth))
    has_room = Signal()
    m.d.comb += [
        write_port.addr.eq(write_pointer),
        write_port.data.eq(word),
        write_port.en.eq(push),
        read_port.addr.eq(Mux(pop, read_pointer + 1, read_pointer)),
    ]
    with m.If(push):
        m.d.sync += write_pointer.eq(write_pointer + 1)
    level = (write_pointer - read_pointer)[: len(write_pointer)]
    m.d.sync += [read_pointer.eq(read_port.addr), has_room.eq(level < depth - reserve)]
    return read_port.data, has_room
