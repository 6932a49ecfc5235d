"""A board's top level: its clock, reset, baud rate generator and serial pins."""

from typing import Protocol

from amaranth.build import Platform
from amaranth.hdl import ClockDomain, Const, Elaboratable, Module, Signal, Value
from amaranth.lib import io
from amaranth.lib.cdc import FFSynchronizer

from .catalog import Board
from .link import TICKS_PER_BIT
from .protocol import BAUD
from .toolchains.pll import PllPorts

CORE_CLOCK_NET = "core_clock"  # the net's name in timing reports
_PHASE_BITS = 14  # keeps the baud rate within 0.5% for oscillators up to 200 MHz
_RESET_STAGES = 4  # cycles for which reset stays asserted after the PLL locks


class SerialComponent(Protocol):
    """An elaboratable with a serial port. `tick` pulses `TICKS_PER_BIT` times a bit period."""

    tick: Signal
    rx: Signal
    tx: Signal


class Top(Elaboratable):
    """Runs `component` at `clock_mhz`, which must be one of the board's clocks.

    The baud rate is derived from the oscillator, so the PLL can be changed after routing.
    """

    def __init__(self, board: Board, clock_mhz: float, component: SerialComponent) -> None:
        self.board = board
        self.clock_mhz = clock_mhz
        self.component = component

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain()
        m.domains.oscillator = oscillator = ClockDomain(reset_less=True)
        sync.clk.name = CORE_CLOCK_NET
        locked = self._build_clocks(m, platform, oscillator.clk, sync.clk)
        m.submodules.reset = FFSynchronizer(~locked, sync.rst, init=1, stages=_RESET_STAGES)
        tick = self._build_baud_generator(m)

        uart = platform.request("uart", 0, dir="-")
        m.submodules.rx = rx = io.Buffer("i", uart.rx)
        m.submodules.tx = tx = io.Buffer("o", uart.tx)
        m.submodules.link = component = self.component
        m.d.comb += [component.tick.eq(tick), component.rx.eq(rx.i), tx.o.eq(component.tx)]

        for name in self.board.high_outputs:
            m.submodules[name] = buffer = io.Buffer("o", platform.request(name, dir="-"))
            m.d.comb += buffer.o.eq(1)
        return m

    def _build_clocks(
        self, m: Module, platform: Platform, oscillator: Signal, clock: Signal
    ) -> Value:
        """Drive `oscillator` and `clock`, and return the signal that says that both are stable."""
        board = self.board
        setting = board.pll_settings[self.clock_mhz]
        port = platform.request(platform.default_clk, dir="-")
        pad = port.io if setting and board.pll.replaces_input_buffer else None
        if pad is None:
            m.submodules.oscillator = buffer = io.Buffer("i", port)
            m.d.comb += oscillator.eq(buffer.i)
        if not setting:
            m.d.comb += clock.eq(oscillator)
            return Const(1)
        ports = PllPorts(board.oscillator_mhz, pad, oscillator, clock)
        return board.pll.instantiate(m, setting, ports)

    def _build_baud_generator(self, m: Module) -> Signal:
        """Return a pulse in the `sync` domain for each overflow of a phase accumulator."""
        phase = Signal(_PHASE_BITS)
        increment = round(TICKS_PER_BIT * BAUD / 1e6 / self.board.oscillator_mhz * 2**_PHASE_BITS)
        m.d.oscillator += phase.eq(phase + increment)
        level = Signal()
        previous_level = Signal()
        tick = Signal()
        m.submodules.tick = FFSynchronizer(phase[-1], level)
        m.d.sync += [previous_level.eq(level), tick.eq(level & ~previous_level)]
        return tick
