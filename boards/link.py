"""The board's side of the serial protocol in `protocol.py`, around the core's Verilog module.

The link shares the core's clock and must not limit it. So counters are one-hot, and every signal
that enables a wide register is itself a register.
"""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from ..hw.device import FAMILIES
from ..hw.signature import CoreInstance, CoreSignature
from .protocol import CHECKSUM_BITS, CRC_POLYNOMIAL, LANE_COUNT_BITS, LOAD_FRAME_BITS, Framing

TICKS_PER_BIT = 5

# The indices of the bits of a character on the line.
_START_BIT, _TYPE_BIT, _LAST_PAYLOAD_BIT, _STOP_BIT = 0, 1, 8, 9
_CHARACTER_BITS = 10

# The routed size of the top level, besides its query and answer registers.
_BASE_FLIPFLOPS = 110
_BASE_LUTS = 90
_LOADER_LUTS = 40
_ICE40_LUT_ONLY_CELLS = 40


class Receiver(wiring.Component):
    """Samples the serial line in the middle of each bit.

    Members:
        tick: Pulses `TICKS_PER_BIT` times in each bit period.
        rx: The asynchronous serial input.
        bit: The latest sample.
        strobe: One-hot for a cycle after each sample: its index in the character, from the start
            bit through data bits 0 to 7 to the stop bit.
        payload_strobe: Whether `strobe` marks one of the payload bits.
    """

    tick: In(1)  # type: ignore[valid-type]
    rx: In(1, init=1)  # type: ignore[valid-type]
    bit: Out(1, init=1)  # type: ignore[valid-type]
    strobe: Out(_CHARACTER_BITS)  # type: ignore[valid-type]
    payload_strobe: Out(1)  # type: ignore[valid-type]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        line = Signal(init=1)
        m.submodules.line = FFSynchronizer(self.rx, line, init=1)
        delayed_line = Signal(init=1)
        m.d.sync += delayed_line.eq(line)

        phase = Signal(TICKS_PER_BIT, init=1)  # one-hot: the tick within a bit
        bit_index = Signal(_CHARACTER_BITS, init=1)  # one-hot: the bit within a character
        sample = Signal(reset_less=True)  # a reset would add a LUT to its long route
        m.d.sync += sample.eq(0)
        with m.FSM(name="receiver"):
            with m.State("IDLE"), m.If(self.tick):
                m.d.sync += phase.eq(1)
                with m.If(~line):
                    m.next = "RECEIVE"
            with m.State("RECEIVE"):
                with m.If(self.tick):
                    m.d.sync += phase.eq(phase.rotate_left(1))
                    m.d.sync += sample.eq(phase[TICKS_PER_BIT // 2 - 1])
                with m.If(sample & bit_index[_STOP_BIT]):
                    m.next = "IDLE"

        m.d.sync += self.strobe.eq(Mux(sample, bit_index, 0))
        is_framing = bit_index[_START_BIT] | bit_index[_TYPE_BIT] | bit_index[_STOP_BIT]
        m.d.sync += self.payload_strobe.eq(sample & ~is_framing)
        with m.If(sample):
            m.d.sync += [self.bit.eq(delayed_line), bit_index.eq(bit_index.rotate_left(1))]
        return m


class ByteDecoder(wiring.Component):
    """Turns each received bit into one-cycle commands, a cycle after the receiver's strobe.

    Members:
        bit, strobe, payload_strobe: From `Receiver`.
        busy: The core has not answered yet. A data byte is then dropped, which invalidates the
            frame's checksum.
        echo: Transmit the received bit, as for the start, type and stop bits.
        flag_busy: Transmit a 1 as the type bit, to report a dropped byte.
        start: A READ or END byte has begun.
        shift: A payload bit of a data byte has arrived.
        delayed_shift: `shift`, one cycle later. The received bit is still valid then.
        read: A payload bit of a READ or END byte has arrived.
        reset_checksum: An END byte is complete.
    """

    bit: In(1)  # type: ignore[valid-type]
    strobe: In(_CHARACTER_BITS)  # type: ignore[valid-type]
    payload_strobe: In(1)  # type: ignore[valid-type]
    busy: In(1)  # type: ignore[valid-type]
    echo: Out(1)  # type: ignore[valid-type]
    flag_busy: Out(1)  # type: ignore[valid-type]
    start: Out(1)  # type: ignore[valid-type]
    shift: Out(1)  # type: ignore[valid-type]
    delayed_shift: Out(1)  # type: ignore[valid-type]
    read: Out(1)  # type: ignore[valid-type]
    reset_checksum: Out(1)  # type: ignore[valid-type]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bit, strobe, is_payload = self.bit, self.strobe, self.payload_strobe
        end_received = Signal()
        m.d.sync += [
            self.echo.eq(strobe[_START_BIT] | strobe[_TYPE_BIT] | strobe[_STOP_BIT]),
            self.flag_busy.eq(strobe[_TYPE_BIT] & self.busy),
            self.start.eq(strobe[_TYPE_BIT] & bit),
            self.reset_checksum.eq(end_received),  # after the last `read`
            self.delayed_shift.eq(self.shift),
            self.shift.eq(0),
            self.read.eq(0),
            end_received.eq(0),
        ]
        with m.FSM(name="byte_type"):
            with m.State("DATA"):
                m.d.sync += self.shift.eq(is_payload & ~self.busy)
                with m.If(strobe[_TYPE_BIT] & bit):
                    m.next = "CONTROL"
            with m.State("CONTROL"):
                m.d.sync += self.read.eq(is_payload)
                m.d.sync += end_received.eq(strobe[_LAST_PAYLOAD_BIT] & bit)
                with m.If(strobe[_TYPE_BIT] & ~bit):
                    m.next = "DATA"
        return m


class Link(wiring.Component):
    """Shifts queries into the Verilog module `core_module`, and its answers out.

    Every port of the core is driven by a register or read into one, so synthesis keeps all of it.

    Members:
        tick: Pulses `TICKS_PER_BIT` times in each bit period.
        rx, tx: The serial line. One bit is transmitted for each bit received.
    """

    tick: In(1)  # type: ignore[valid-type]
    rx: In(1, init=1)  # type: ignore[valid-type]
    tx: Out(1, init=1)  # type: ignore[valid-type]

    def __init__(self, framing: Framing, core_module: str) -> None:
        self.framing = framing
        self.core_module = core_module
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        framing = self.framing
        signature = CoreSignature(
            framing.query_bits - 1, framing.answer_bits - 1, framing.reloadable
        )
        m.submodules.core = core = CoreInstance(self.core_module, signature)
        m.submodules.receiver = receiver = Receiver()
        m.submodules.decoder = decoder = ByteDecoder()
        m.d.comb += [
            receiver.rx.eq(self.rx),
            receiver.tick.eq(self.tick),
            decoder.bit.eq(receiver.bit),
            decoder.strobe.eq(receiver.strobe),
            decoder.payload_strobe.eq(receiver.payload_strobe),
        ]

        query = Signal(framing.register_bits, reset_less=True)
        # The enable of `query` spans the core, so the control logic must not share its register.
        with m.If(decoder.delayed_shift):
            m.d.sync += query.eq(Cat(query[1:], receiver.bit))
        core_query = query[-1 - framing.query_bits : -1] if framing.reloadable else query
        m.d.comb += Cat(core.query.payload, core.query_last).eq(core_query)

        busy = self._build_controller(m, core, decoder, query)
        m.d.comb += [decoder.busy.eq(busy), core.answer.ready.eq(busy)]

        answer = Signal(framing.answer_bits, reset_less=True)
        with m.If(busy):
            m.d.sync += answer.eq(Cat(core.answer.payload, core.answer_last))
        with m.Elif(decoder.shift):
            m.d.sync += answer.eq(answer >> 1)

        checksum = self._build_checksum(m, core, decoder, query)
        with m.If(decoder.echo):
            m.d.sync += self.tx.eq(receiver.bit | decoder.flag_busy)
        with m.Elif(decoder.shift):
            m.d.sync += self.tx.eq(answer[0])
        with m.Elif(decoder.read):
            m.d.sync += self.tx.eq(checksum[0])
        return m

    def _build_controller(
        self, m: Module, core: CoreInstance, decoder: ByteDecoder, query: Signal
    ) -> Signal:
        """Pass each frame to the core, and return the register that is high until that is done."""
        busy = Signal()
        has_new_data = Signal()  # `query` has changed since the core last read it
        with m.If(decoder.shift):
            m.d.sync += has_new_data.eq(1)
        with m.Elif(decoder.start):
            m.d.sync += has_new_data.eq(0)
        is_frame_complete = decoder.start & has_new_data
        is_load_frame: Value = Const(0)
        is_load_done: Value = Const(0)
        if self.framing.reloadable:
            is_load_frame = _build_load_port(m, core, query, is_frame_complete)
            is_load_done = core.load.valid & core.load.ready

        with m.If(core.query.ready):
            m.d.sync += core.query.valid.eq(0)
        with m.FSM(name="transfer") as fsm:
            with m.State("IDLE"), m.If(is_frame_complete):
                m.d.sync += core.query.valid.eq(~is_load_frame)
                m.next = "BUSY"
            with m.State("BUSY"), m.If(core.answer.valid | is_load_done):
                m.next = "IDLE"
        m.d.comb += busy.eq(fsm.ongoing("BUSY"))  # with two states, this is the state register
        return busy

    def _build_checksum(
        self, m: Module, core: CoreInstance, decoder: ByteDecoder, query: Signal
    ) -> Signal:
        """Return the CRC register, behind which the rest of `DeviceInfo` is shifted out."""
        framing = self.framing
        model_id: Value = Const(framing.model_id)
        if framing.reloadable:
            model_id = Mux(core.loaded, core.identity, 0)
        # An ECP5 flip-flop can be loaded without a LUT only with its initial value.
        checksum = Signal(CHECKSUM_BITS, init=framing.model_id, reset_less=True)
        core_info = Signal(LANE_COUNT_BITS + 1, reset_less=True)

        # A shift adds two bits to the CRC: the one that leaves `query`, then the one transmitted.
        crc_enable = Signal()
        crc_input = Signal()
        m.d.sync += [
            crc_enable.eq(decoder.shift | decoder.delayed_shift),
            crc_input.eq(Mux(decoder.shift, query[0], self.tx)),
        ]
        with m.If(decoder.reset_checksum):
            m.d.sync += checksum.eq(model_id)
            m.d.sync += core_info.eq(framing.lane_count | framing.reloadable << LANE_COUNT_BITS)
        with m.Else():
            # One shift for both uses keeps each bit within one LUT.
            with m.If(crc_enable | decoder.read):
                feedback = Mux(crc_enable & (checksum[0] ^ crc_input), Const(CRC_POLYNOMIAL), 0)
                m.d.sync += checksum.eq(Cat(checksum[1:], core_info[0] & ~crc_enable) ^ feedback)
            with m.If(decoder.read):
                m.d.sync += core_info.eq(core_info >> 1)
        return checksum


def _build_load_port(
    m: Module, core: CoreInstance, query: Signal, is_frame_complete: Value
) -> Value:
    """Drive the core's `load` stream from `query`. Returns whether the frame goes to that stream.

    A core that expects weights accepts no query, which would leave the link busy for ever. So a
    query is then converted into a last word, which ends the load and invalidates its checksum.
    """
    word, last, is_marked = query[-LOAD_FRAME_BITS:-2], query[-2], query[-1]
    m.d.comb += [core.load.payload.eq(word), core.load_last.eq(last)]
    is_mid_image = Signal()
    expects_weights = Signal()
    m.d.sync += expects_weights.eq(is_mid_image | ~core.loaded)
    is_load_frame = is_marked | expects_weights
    with m.If(core.load.valid & core.load.ready):
        m.d.sync += [core.load.valid.eq(0), is_mid_image.eq(~last)]
    with m.If(is_frame_complete):
        m.d.sync += core.load.valid.eq(is_load_frame)
        with m.If(expects_weights & ~is_marked):
            m.d.sync += [last.eq(1), is_marked.eq(1)]
    return is_load_frame


def estimate_link_area(framing: Framing, family: str) -> tuple[int, int]:
    """Return the estimated (LUTs, flip-flops) of the link and the rest of the top level."""
    flipflop_count = _BASE_FLIPFLOPS + framing.register_bits + framing.answer_bits
    if FAMILIES[family].flipflop_occupies_cell:  # every flip-flop takes a logic cell
        return flipflop_count + _ICE40_LUT_ONLY_CELLS, flipflop_count
    lut_count = _BASE_LUTS + framing.answer_bits
    if framing.reloadable:
        lut_count += _LOADER_LUTS
    return lut_count, flipflop_count
