"""The routed area and clock of any Verilog module, for tuning and for comparing designs."""

import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from amaranth.hdl import Cat, ClockSignal, Elaboratable, Instance, Module, Signal, Value

from ..utils.tools import run_yosys
from .build import Build, RouteResult
from .catalog import Board, find_board
from .toolchains.registry import get_open_toolchain
from .top import Top


class PortDescription(TypedDict):
    """A port as Yosys's `write_json` describes it. `bits` has one net number for each bit."""

    direction: str
    bits: list[int]


class Harness(Elaboratable):
    """Feeds every input of `module` but `clk` from a shift register, and XORs its outputs together.

    That keeps all of the module's logic with two pins. It costs a flip-flop for each input bit,
    and two flip-flops and a LUT for each output bit.
    """

    def __init__(self, module: str, ports: Mapping[str, PortDescription]) -> None:
        self.module = module
        self.ports = ports
        self.tick = Signal()
        self.rx = Signal()
        self.tx = Signal()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        signals: dict[str, list[Signal]] = {"input": [], "output": []}
        connections: list[tuple[str, str, Value]] = []
        for name, port in self.ports.items():
            if name == "clk":
                connections.append(("i", name, ClockSignal()))
                continue
            signal = Signal(len(port["bits"]), name=name, reset_less=True)
            signals[port["direction"]].append(signal)
            connections.append((port["direction"][0], name, signal))
        m.submodules.core = Instance(self.module, *connections)
        inputs, outputs = Cat(signals["input"]), Cat(signals["output"])
        output_register = Signal(len(outputs), reset_less=True)
        signature = Signal.like(output_register)
        m.d.sync += [
            inputs.eq(Cat(self.rx, inputs)),
            output_register.eq(outputs),
            signature.eq((signature << 1) ^ output_register),
        ]
        m.d.comb += self.tx.eq(signature[-1])
        return m


def get_reference_board(family: str) -> Board:
    """Return the board on which `measure` routes. Raises InputError if `family` has none."""
    return find_board(get_open_toolchain(family).reference_board)


def measure(
    verilog: str,
    module: str,
    family: str = "ecp5",
    clock_mhz: float = 200,
    work_directory: str | Path | None = None,
    options: Sequence[str] = (),
) -> RouteResult:
    """Route a Verilog module inside a `Harness`, on the reference board of `family`.

    Args:
        verilog: The source text.
        module: The name of its top module, whose clock port must be named `clk`.
        family: `ice40`, `ice40up`, `ecp5` or `gowin`.
        clock_mhz: The router's target. The board's nearest clock is used.
        work_directory: Where to keep the logs. By default they are deleted.
        options: Extra arguments for nextpnr.

    Returns:
        The routed resources, including those of the harness, and the maximum clock.

    Raises:
        InputError: The open tools do not support `family`.
        CheckError: Synthesis or routing failed.
    """
    board = get_reference_board(family)
    target_mhz = min(board.pll_settings, key=lambda mhz: abs(mhz - clock_mhz))
    with nullcontext(work_directory) if work_directory else TemporaryDirectory() as path:
        directory = Path(path)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "core.v").write_text(verilog, encoding="utf-8")
        run_yosys("read_verilog -lib core.v; write_json ports.json", directory)
        ports = json.loads((directory / "ports.json").read_bytes())["modules"][module]["ports"]
        top = Top(board, target_mhz, Harness(module, ports))
        return Build(top, verilog, directory).run_synthesis().place_and_route(options)
