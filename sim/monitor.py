"""A simulated monitor: its Verilog, compiled, with a state that lasts from batch to batch."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..hw.core import Core
from ..hw.export.verilog import convert_core
from ..hw.folder import CORE_FILE_NAME
from ..model.fixed_base import Evaluate
from ..model.formats import pack_fields, sum_field_bits, unpack_fields
from ..model.monitor.fixed import FixedMonitor
from ..utils.arrays import Ints
from ..utils.errors import CheckError
from ..utils.progress import log
from .backends.compiled import compile_verilog
from .board import choose_folded_plan

_MODULE_NAME = "fractile_core"
_CHUNK_BITS = 32


@contextmanager
def simulate_monitor(model: FixedMonitor) -> Iterator[Evaluate]:
    """Yield a function that answers consecutive batches of samples, starting from a reset.

    Raises:
        CheckError: The core stops answering.
        InputError: g++ is not installed.
    """
    core = Core(model, choose_folded_plan(model))
    timeout_cycles = 2 * (core.latency + core.plan.interval)
    query_bytes, answer_bytes = (
        -(-sum_field_bits(fields) // _CHUNK_BITS) * _CHUNK_BITS // 8
        for fields in (model.query_fields, model.answer_fields)
    )
    with TemporaryDirectory(prefix="fractile-") as work_directory:
        log.info("Compiling the simulated monitor")
        Path(work_directory, CORE_FILE_NAME).write_text(convert_core(core, _MODULE_NAME), "utf-8")
        driver = Path(__file__).with_name("sample_stream.cpp").read_text()
        library = compile_verilog(Path(work_directory), [CORE_FILE_NAME], _MODULE_NAME, driver)
    library.create_core.restype = ctypes.c_void_p
    library.run_samples.restype = ctypes.c_int64
    library.run_samples.argtypes = [ctypes.c_void_p, *[ctypes.c_int64] * 2, *[ctypes.c_char_p] * 2]
    instance = ctypes.c_void_p(library.create_core())

    def step(queries: Ints) -> Ints:
        count, words = len(queries), pack_fields(model.query_fields, queries)
        request = b"".join(word.to_bytes(query_bytes, "little") for word in words)
        buffer = ctypes.create_string_buffer(count * answer_bytes)
        answer_count = library.run_samples(instance, count, timeout_cycles, request, buffer)
        if answer_count != count:
            raise CheckError(f"the simulated monitor answered {answer_count} of {count} samples")
        reply, starts = buffer.raw, range(0, count * answer_bytes, answer_bytes)
        words = [int.from_bytes(reply[start : start + answer_bytes], "little") for start in starts]
        return unpack_fields(model.answer_fields, words)

    try:
        yield step
    finally:
        library.destroy_core(instance)
