"""The cocotb bench. It runs inside the simulator, reads `JOB_FILE` and writes `OUTCOME_FILE`.

Python resumes only in the cycles in which something happens, so a deeply folded core runs at the
simulator's own speed.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import cocotb
from cocotb.clock import Clock
from cocotb.handle import HierarchyObject, LogicObject
from cocotb.simtime import get_sim_time
from cocotb.triggers import Timer, gather, select

from ..stimulus.bench_io import (
    JOB_FILE,
    OUTCOME_FILE,
    RESET_TRANSFER_COUNT,
    Fault,
    Outcome,
    Stimulus,
)

CLOCK_PERIOD_STEPS = 10  # of the clock, in simulator steps


class BenchError(Exception):
    """Ends the run at its first fault."""

    def __init__(self, fault: Fault, actual_bits: str = "") -> None:
        self.fault = fault
        self.actual_bits = actual_bits


class Bench:
    """Drives a core's query stream, and compares its answer stream with the stimulus."""

    def __init__(self, core: HierarchyObject, stimulus: Stimulus) -> None:
        self.core = cast(Any, core)  # its ports exist only at run time
        self.stimulus = stimulus
        self.clock_edge = self.core.clk.rising_edge
        self.outcome = Outcome()

    async def run(self, check_reset: bool, image: list[int]) -> None:
        """Run the stimulus, then optionally a reset in mid-stream and a reload with `image`."""
        self.drive_query(0, valid=False)
        if self.core._get("load_valid") is not None:
            self.core.load_valid.value = self.core.load_data.value = self.core.load_last.value = 0
        await self.reset()
        await self._run_stream(self.stimulus, self.outcome)
        if await self._wait_with_timeout(self.core.answer_valid):
            raise BenchError(Fault.UNEXPECTED_ANSWER)
        if check_reset:
            await self._check_reset()
        if image:
            await self._check_reload(image)

    async def reset(self) -> None:
        """Hold the core in reset for one cycle."""
        self.core.rst.value = 1
        self.core.query_valid.value = self.core.answer_ready.value = 0
        await self.clock_edge
        self.core.rst.value = 0

    def drive_query(self, word: int, valid: bool) -> None:
        """Drive the query ports. Bit 0 of `word` is query_last."""
        self.core.query_valid.value = valid
        self.core.query_data.value, self.core.query_last.value = divmod(word, 2)

    async def wait_until_high(self, signal: LogicObject) -> None:
        """Wait for the next rising clock edge at which `signal` is high."""
        await self.clock_edge
        while not _is_high(signal):
            await signal.value_change
            await self.clock_edge

    async def _wait_cycles(self, count: int) -> None:
        """Wait for `count` rising clock edges. The caller must be at a rising edge."""
        if count > 1:
            await Timer(count * CLOCK_PERIOD_STEPS - 1)
        await self.clock_edge

    async def _wait_with_timeout(self, signal: LogicObject) -> bool:
        """Wait until `signal` is high. Return False if the stimulus's timeout expires first."""
        index, _ = await select(
            self.wait_until_high(signal), self._wait_cycles(self.stimulus.timeout_cycles)
        )
        return index == 0

    async def _run_stream(self, stimulus: Stimulus, outcome: Outcome) -> None:
        transfers = gather(
            self._send_queries(stimulus, outcome.query_cycles),
            self._receive_answers(stimulus, outcome.answer_cycles),
        )
        await select(transfers, self._run_watchdog(stimulus, outcome.answer_cycles))

    async def _send_queries(self, stimulus: Stimulus, query_cycles: list[int]) -> None:
        # Between queries the data is inverted, to detect a core that samples it a cycle late.
        word_mask = (2 << len(self.core.query_data)) - 1
        previous_word = 0
        for word, gap in zip(stimulus.queries, stimulus.gaps, strict=True):
            if gap:
                self.drive_query(previous_word ^ word_mask, valid=False)
                await self._wait_cycles(gap)
            self.drive_query(word, valid=True)
            await self.wait_until_high(self.core.query_ready)
            query_cycles.append(_get_cycle())
            previous_word = word
        self.drive_query(previous_word ^ word_mask, valid=False)

    async def _receive_answers(self, stimulus: Stimulus, answer_cycles: list[int]) -> None:
        core = self.core
        for expected, stall in zip(stimulus.answers, stimulus.stalls, strict=True):
            core.answer_ready.value = not stall
            await self.wait_until_high(core.answer_valid)
            self._check_answer(expected)
            if stall:
                if stall > 1:
                    await self._wait_cycles(stall - 1)
                core.answer_ready.value = 1
                await self.clock_edge
                if not _is_high(core.answer_valid):
                    raise BenchError(Fault.WITHDRAWN)
                self._check_answer(expected)
            answer_cycles.append(_get_cycle())

    def _check_answer(self, expected: int) -> None:
        actual_bits = f"{self.core.answer_data.value}{self.core.answer_last.value}"
        if actual_bits != f"{expected:0{len(actual_bits)}b}":
            raise BenchError(Fault.MISMATCH, actual_bits.lower())

    async def _run_watchdog(self, stimulus: Stimulus, answer_cycles: list[int]) -> None:
        """Raise a timeout when `answer_cycles` stops growing."""
        timeout_cycles = stimulus.timeout_cycles + max(stimulus.gaps) + max(stimulus.stalls)
        while True:
            answer_count = len(answer_cycles)
            await Timer(timeout_cycles * CLOCK_PERIOD_STEPS)
            if len(answer_cycles) == answer_count:
                raise BenchError(Fault.TIMEOUT)

    async def _check_reset(self) -> None:
        """Fill the core and reset it. It must discard those queries and answer the next ones."""
        self.drive_query(self.stimulus.queries[-1], valid=True)
        self.core.answer_ready.value = 0
        await self._wait_cycles(self.stimulus.timeout_cycles)
        await self.reset()
        try:
            await self._run_stream(self.stimulus[:RESET_TRANSFER_COUNT], Outcome())
        except BenchError as error:
            raise BenchError(Fault.RESET) from error

    async def _check_reload(self, image: list[int]) -> None:
        """Load the core's own weights. The first quarter of the answers must not change."""
        core = self.core
        for index, word in enumerate(image):
            core.load_valid.value = 1
            core.load_data.value = word
            core.load_last.value = index == len(image) - 1
            if not await self._wait_with_timeout(core.load_ready):
                raise BenchError(Fault.RELOAD)
        core.load_valid.value = 0
        try:
            await self._run_stream(self.stimulus[: 2 + len(self.stimulus.queries) // 4], Outcome())
        except BenchError as error:
            raise BenchError(Fault.RELOAD) from error


def _is_high(signal: LogicObject) -> bool:
    bit = str(signal.value)
    if bit not in "01":
        raise BenchError(Fault.UNKNOWN_HANDSHAKE)
    return bit == "1"


def _find_object(scope: Any, path: str) -> Any:
    """Return the object at the dotted `path` below `scope`, or None."""
    for name in path.split("."):
        if (scope := scope._get(name)) is None:
            break
    return scope


def _get_cycle() -> int:
    return int(get_sim_time()) // CLOCK_PERIOD_STEPS


@cocotb.test()
async def run_job(core: HierarchyObject) -> None:
    """Run the job that `icarus.simulate` wrote. A fault goes into the outcome, and is no error."""
    job = json.loads(Path(JOB_FILE).read_bytes())
    bench = Bench(core, Stimulus(**job["stimulus"]))
    Clock(bench.core.clk, CLOCK_PERIOD_STEPS, impl="gpi").start(start_high=False)
    try:
        await bench.run(job["check_reset"], job["image"])
    except BenchError as error:
        bench.outcome.fault = error.fault
        bench.outcome.actual_bits = error.actual_bits
    for name in job["table_names"]:
        if (memory := _find_object(core, name)) is not None:
            words = (memory[address] for address in sorted(memory.range))
            bench.outcome.tables[name] = [str(word.value).lower() for word in words]
    Path(OUTCOME_FILE).write_text(json.dumps(asdict(bench.outcome)))
