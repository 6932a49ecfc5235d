"""An encoder or decoder in hardware: a single-multiplier vector processor and a `Core`."""

from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.memory import Memory

from ....hw.core import Core
from ....hw.plan import Plan
from ....hw.signature import CorePorts, CoreSignature
from ..adaptive.parameters import (
    CONTEXT_BITS,
    CONTEXT_NAMES,
    FRACTION_BITS,
    MAX_WORD,
    RESIDUAL_BITS,
    SIGNAL_FRACTION_BITS,
    WORD_BITS,
    Coder,
)
from .assembler import REGION_WORDS, STRIDE_LOOKUP, Opcode
from .program import build_program

_PIPELINE_DEPTH = 4  # cycles from an address to the result: read, register, multiply, add
_OFFSET_BITS = (REGION_WORDS - 1).bit_length()
# The top bit of `start` selects the ring buffer. `stride` is taken modulo 4.
_ADDRESS_LAYOUT = data.StructLayout({"start": _OFFSET_BITS + 1, "stride": 2})
_INSTRUCTION_LAYOUT = data.StructLayout(
    {"opcode": 3, "last_cycle": _OFFSET_BITS + 1, "addresses": data.ArrayLayout(_ADDRESS_LAYOUT, 4)}
)


class _Sequencer(NamedTuple):
    """The outputs of the instruction sequencer."""

    instruction: data.View
    cycle: Signal  # within the instruction
    is_last_cycle: Signal
    ring_base: Signal


class VectorProcessor(CorePorts):
    """Encodes or decodes one channel, through the two streams of a core.

    Samples are signed 16-bit values, and codes are unsigned.

    Parameters
    ----------
    coder : Coder
        The parameters of the adaptive scheme.
    plan : Plan
        The folding of the network's core.
    is_encoder : bool
        If true, `query` carries samples and `answer` carries codes. Otherwise the reverse.
    """

    def __init__(self, coder: Coder, plan: Plan, is_encoder: bool) -> None:
        self._coder = coder
        self._core = Core(coder.network, plan)
        self._program = build_program(coder, is_encoder)
        sample_slice = slice(SIGNAL_FRACTION_BITS, WORD_BITS)
        code_slice = slice(1, 1 + coder.bits)  # memory holds the level, which is twice the code
        self._input_slice = sample_slice if is_encoder else code_slice
        self._output_slice = code_slice if is_encoder else sample_slice
        query_bits = self._input_slice.stop - self._input_slice.start
        answer_bits = self._output_slice.stop - self._output_slice.start
        super().__init__(CoreSignature(query_bits, answer_bits))

    @property
    def cycles_per_sample(self) -> int:
        """An upper bound on the cycles per sample, if neither stream stalls."""
        cycles = 0
        for instruction in self._program.instructions[self._program.loop_start :]:
            cycles += instruction.length + _PIPELINE_DEPTH
            if instruction.opcode == Opcode.QUERY:
                cycles += self._core.interval + self._core.latency
        return cycles

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stall = Signal()
        level = Signal(self._coder.bits + 1)  # of the last query to the core
        sequencer = self._build_sequencer(m, stall)
        destination, *sources = (sequencer.instruction.addresses[i] for i in range(4))

        def compute_address(operand: data.View, index: Value) -> Value:
            special_offset = Mux(operand.stride == STRIDE_LOOKUP, level, -index)
            offset = Mux(operand.stride.any(), Mux(operand.stride[1], special_offset, index), 0)
            is_in_ring = operand.start[-1]
            address = operand.start + offset + Mux(is_in_ring, sequencer.ring_base, 0)
            return Cat(address[:_OFFSET_BITS], is_in_ring)

        # No instruction uses a word that it reads while writing it, hence "no_rw_check".
        depth = 2 * REGION_WORDS
        contents = self._program.memory + [0] * (depth - len(self._program.memory))
        m.submodules.data_memory = memory = Memory(
            shape=signed(WORD_BITS), depth=depth, init=contents, attrs={"no_rw_check": 1}
        )
        a, b, c = (Signal(signed(WORD_BITS), name=name, reset_less=True) for name in "abc")
        for register, source in zip((a, b, c), sources, strict=True):
            read_port = memory.read_port()
            m.d.comb += read_port.addr.eq(compute_address(source, sequencer.cycle))
            m.d.sync += register.eq(read_port.data)

        result = _build_multiply_add(m, sequencer, a, b, c)
        write_data = self._build_io(m, sequencer, result, stall, level)
        write_port = memory.write_port()
        m.d.comb += [
            write_port.addr.eq(compute_address(destination, sequencer.cycle - _PIPELINE_DEPTH)),
            write_port.data.eq(write_data),
            write_port.en.eq((sequencer.cycle >= _PIPELINE_DEPTH) & ~stall),
        ]
        return m

    def _build_sequencer(self, m: Module, stall: Value) -> _Sequencer:
        """Add the program memory and the counters. `stall` prolongs an instruction's last cycle."""
        instructions = [
            {
                "opcode": opcode,
                "last_cycle": length + _PIPELINE_DEPTH - 1,
                "addresses": [
                    {"start": address.start, "stride": address.stride % 4} for address in addresses
                ],
            }
            for opcode, length, addresses in self._program.instructions
        ]
        m.submodules.program_memory = memory = Memory(
            shape=_INSTRUCTION_LAYOUT, depth=len(instructions), init=instructions
        )
        fetch_port = memory.read_port()
        running = Signal()  # low until the first instruction has been fetched
        is_last_cycle = Signal()
        program_counter = Signal(range(len(instructions)))
        cycle = Signal(_OFFSET_BITS + 1)
        ring_base = Signal(_OFFSET_BITS)
        completes = is_last_cycle & ~stall
        is_last_instruction = program_counter == len(instructions) - 1
        next_instruction = Mux(is_last_instruction, self._program.loop_start, program_counter + 1)
        m.d.comb += [
            is_last_cycle.eq(running & (cycle == fetch_port.data.last_cycle)),
            fetch_port.addr.eq(Mux(completes, next_instruction, program_counter)),
        ]
        m.d.sync += [
            running.eq(1),
            program_counter.eq(fetch_port.addr),
            cycle.eq(Mux(completes, 0, Mux(running & ~is_last_cycle, cycle + 1, cycle))),
            ring_base.eq(Mux(completes & is_last_instruction, ring_base - 1, ring_base)),
        ]
        return _Sequencer(fetch_port.data, cycle, is_last_cycle, ring_base)

    def _build_io(
        self, m: Module, sequencer: _Sequencer, result: Value, stall: Signal, level: Signal
    ) -> Value:
        """Connect the core and the streams. Drives `stall` and `level`; returns the write data."""
        m.submodules.core = core = self._core
        is_push, is_query, is_read, is_write = (
            sequencer.is_last_cycle & (sequencer.instruction.opcode == opcode)
            for opcode in (Opcode.PUSH, Opcode.QUERY, Opcode.READ, Opcode.WRITE)
        )
        context = Signal(len(CONTEXT_NAMES) * CONTEXT_BITS)
        query_sent = Signal()
        input_last = Signal()
        level_padding = Const(0, self._coder.network.head.level.bits - len(level))
        loads_output = is_write & ~self.answer.valid
        m.d.comb += [
            core.query.payload.eq(Cat(context, level_padding, level)),
            core.answer.ready.eq(1),
            self.query.ready.eq(is_read),
            stall.eq(
                (is_query & ~core.answer.valid)
                | (is_read & ~self.query.valid)
                | (is_write & ~loads_output)
            ),
        ]
        shifted_context = Cat(context[CONTEXT_BITS:], result[-CONTEXT_BITS:])
        output_data = result[self._output_slice]
        m.d.sync += [
            context.eq(Mux(is_push, shifted_context, context)),
            level.eq(Mux(is_query, result, level)),
            query_sent.eq(is_query & stall),
            core.query.valid.eq((is_query & ~query_sent) | (core.query.valid & ~core.query.ready)),
            input_last.eq(Mux(is_read, self.query_last, input_last)),
            self.answer.valid.eq(loads_output | (self.answer.valid & ~self.answer.ready)),
            self.answer.payload.eq(Mux(loads_output, output_data, self.answer.payload)),
            self.answer_last.eq(Mux(loads_output, input_last, self.answer_last)),
        ]
        residual = core.answer.payload[:RESIDUAL_BITS] << WORD_BITS - RESIDUAL_BITS
        input_word = self.query.payload << self._input_slice.start
        return Mux(is_query, residual, Mux(is_read, input_word, result))


def _build_multiply_add(m: Module, sequencer: _Sequencer, a: Value, b: Value, c: Signal) -> Signal:
    """Add the two-stage multiply-accumulator, and return its saturated result."""
    opcode = sequencer.instruction.opcode
    product = Signal(signed(2 * WORD_BITS), reset_less=True)
    addend = Signal.like(c)
    total = Signal(signed(2 * WORD_BITS - FRACTION_BITS + _OFFSET_BITS), reset_less=True)
    accumulates = (opcode == Opcode.DOT) & (sequencer.cycle >= _PIPELINE_DEPTH)
    m.d.sync += [
        product.eq(a * b),
        addend.eq(c),
        total.eq(Mux(accumulates, total, addend) + (product >> FRACTION_BITS)),
    ]
    sign_bits, is_negative = total[WORD_BITS - 1 :], total[-1]
    fits_word = sign_bits.all() | ~sign_bits.any()
    limit = Mux(is_negative, MAX_WORD + 1, MAX_WORD)  # MAX_WORD + 1 wraps to the least word
    saturated = Mux(fits_word, total[:WORD_BITS], limit)
    result = Signal(WORD_BITS)
    m.d.comb += result.eq(Mux((opcode == Opcode.RECTIFY) & is_negative, 0, saturated))
    return result
