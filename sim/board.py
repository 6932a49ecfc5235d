"""A simulated board: the link and the core, compiled, behind the interface of a serial port."""

import ctypes
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from amaranth.back import verilog

from ..boards.driver import Driver
from ..boards.link import TICKS_PER_BIT, Link
from ..boards.protocol import Framing
from ..hw.device import Device
from ..hw.export.design_files import write_design
from ..hw.folder import CORE_FILE_NAME, Design
from ..hw.plan import Plan
from ..hw.planning.planner import choose_plan
from ..model.fixed_base import FixedPointModel
from ..utils.progress import log
from .backends.compiled import compile_verilog

# A folded core compiles several times as fast, and at this interval still outruns the serial line.
MIN_INTERVAL_CYCLES = 48
NEURONS_PER_CYCLE = 2


class SimulatedPort:
    """The serial port of a simulated board.

    The board runs the module `core_module`, from the core.v in `work_directory`.
    """

    def __init__(self, work_directory: Path, framing: Framing, core_module: str) -> None:
        link_verilog = verilog.convert(Link(framing, core_module), "link", emit_src=False)
        (work_directory / "link.v").write_text(link_verilog)
        driver_source = Path(__file__).with_name("serial_line.cpp").read_text()
        self._library = compile_verilog(
            work_directory, [CORE_FILE_NAME, "link.v"], "link", driver_source
        )
        self._library.create_board.restype = ctypes.c_void_p
        self._board = ctypes.c_void_p(self._library.create_board())
        self._read_buffer = b""

    def write(self, data: bytes) -> None:
        """Simulate the transmission of `data`, and buffer what the board sends meanwhile."""
        received = ctypes.create_string_buffer(len(data))
        count = self._library.transfer_bytes(self._board, data, received, len(data), TICKS_PER_BIT)
        self._read_buffer += received.raw[:count]

    def read(self, size: int) -> bytes:
        """Return up to `size` buffered bytes. No simulated time passes."""
        data, self._read_buffer = self._read_buffer[:size], self._read_buffer[size:]
        return data

    def close(self) -> None:
        """Free the simulation."""
        self._library.destroy_board(self._board)


@contextmanager
def simulate(model: FixedPointModel, plan: Plan | None = None) -> Iterator[Driver]:
    """Yield a driver that is connected to a simulated board, as `connect` does for a real one.

    Args:
        model: The fixed-point model on the board.
        plan: The folding of its core. By default, one that compiles quickly.

    Raises:
        InputError: g++ is not installed.
    """
    design = Design(model, plan or choose_folded_plan(model))
    with TemporaryDirectory() as work_directory:
        log.info("Compiling the simulated board")
        write_design(work_directory, design)
        framing = Framing.from_model(model, design.plan.lanes, design.plan.reloadable)
        with closing(SimulatedPort(Path(work_directory), framing, design.module_name)) as port:
            yield Driver(model, port)


def choose_folded_plan(model: FixedPointModel) -> Plan:
    """Return a plan whose simulation compiles quickly."""
    unlimited_device = Device("generic", luts=10**8, flipflops=10**8, dsps=0, brams=10**6)
    interval = max(MIN_INTERVAL_CYCLES, model.neuron_count // NEURONS_PER_CYCLE)
    return choose_plan(model, unlimited_device, rate=1e6 / interval, clocks_mhz=[1.0])
