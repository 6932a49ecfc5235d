"""Runs a stimulus through a compiled core, hundreds of times as fast as Icarus does."""

import ctypes
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..stimulus.bench_io import Fault, Outcome, Stimulus
from .compiled import compile_verilog


class CompiledBench:
    """A compiled build of the module `top`, from the file `source` in `work_directory`.

    `query_bits` and `answer_bits` are the widths of its data ports. Each call starts from a reset.
    """

    def __init__(
        self, work_directory: Path, source: str, top: str, query_bits: int, answer_bits: int
    ) -> None:
        driver_source = Path(__file__).with_name("stream_bench.cpp").read_text()
        self._run_stream = compile_verilog(work_directory, [source], top, driver_source).run_stream
        self._run_stream.argtypes = [ctypes.c_int64] * 2 + [ctypes.c_void_p] * 7
        self._query_word_bits = query_bits + 1  # a word also holds `last`
        self._answer_word_bits = answer_bits + 1

    def __call__(self, stimulus: Stimulus) -> Outcome:
        count = len(stimulus.queries)
        query_cycles, answer_cycles = np.full((2, count), -1, dtype=np.int64)
        actual = _split_into_chunks([0], self._answer_word_bits)
        arrays = (
            _split_into_chunks(stimulus.queries, self._query_word_bits),
            _split_into_chunks(stimulus.answers, self._answer_word_bits),
            np.array(stimulus.gaps, dtype=np.int64),
            np.array(stimulus.stalls, dtype=np.int64),
            query_cycles,
            answer_cycles,
            actual,
        )
        pointers = [array.ctypes.data for array in arrays]
        fault = self._run_stream(count, stimulus.timeout_cycles, *pointers)
        actual_bits = f"{int.from_bytes(actual.tobytes(), 'little'):0{self._answer_word_bits}b}"
        return Outcome(
            query_cycles[query_cycles >= 0].tolist(),
            answer_cycles[answer_cycles >= 0].tolist(),
            fault,
            actual_bits if fault == Fault.MISMATCH else "",
        )


def _split_into_chunks(words: list[int], bits: int) -> NDArray[np.uint32]:
    """Return `words` in CXXRTL's layout: 32-bit chunks, least significant first."""
    byte_count = -(-bits // 32) * 4
    data = bytearray().join(word.to_bytes(byte_count, "little") for word in words)
    return np.frombuffer(data, "<u4")
