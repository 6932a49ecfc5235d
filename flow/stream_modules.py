"""Exports an application's stream modules as Verilog, after simulating and optionally routing."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from amaranth.lib import wiring

from ..boards.measure import get_reference_board, measure
from ..hw.export.verilog import convert_to_verilog
from ..hw.plan import Plan
from ..sim.backends import icarus
from ..sim.backends.compiled_bench import CompiledBench
from ..sim.stimulus.bench_io import Fault, Stimulus
from ..utils.atomic import PathLike
from ..utils.errors import CheckError
from ..utils.progress import log
from .output_directory import check_replaceable, stage_output
from .report.summary import REPORT_JSON, RESOURCE_LABELS
from .timing_closure import MissedTimingError

type ModuleReports = dict[str, dict[str, float]]  # report.json: the figures of each module

_LAST_PROBABILITY = 0.3  # of a query's `last` bit: gives short packets of varied length
_SHORT_PAUSE_PROBABILITY = 0.5
_MAX_SHORT_PAUSE_CYCLES = 3
_EXPECTED_LONG_PAUSES = 4  # on each stream; a long pause drains or fills the whole pipeline


class StreamModule(NamedTuple):
    """A module with a core's query and answer streams, and its expected answers after reset."""

    name: str
    component: wiring.Component
    queries: Sequence[int]
    answers: Sequence[int]
    timeout_cycles: int  # the timeout in cycles, which must exceed the latency of every answer
    cocotb_query_count: (
        int  # the leading queries that cocotb runs; if there are more, CXXRTL runs all
    )


def export_verified_modules(
    output_directory: PathLike,
    modules: Sequence[StreamModule],
    plan: Plan,
    rate: float,
    route: bool,
) -> ModuleReports:
    """Write each module as NAME.v if all of them pass, and return the contents of report.json.

    Args:
        output_directory: The directory to write.
        modules: The modules, with their test vectors.
        plan: Gives the FPGA family and the planned clock.
        rate: The queries per second that each module must accept.
        route: Also place and route each module, to measure its area and check its timing.

    Raises:
        CheckError: If a module gives a wrong answer or misses timing.
        InputError: If a file that Fractile did not write would be lost.
    """
    output_directory = Path(output_directory)
    check_replaceable(output_directory, [REPORT_JSON, *(f"{module.name}.v" for module in modules)])
    reports: ModuleReports = {}
    with stage_output(output_directory) as staging_directory:
        for module in modules:
            top_name = f"fractile_{module.name}"
            verilog = convert_to_verilog(module.component, top_name)
            (staging_directory / f"{module.name}.v").write_text(verilog, "utf-8")
            interval = _simulate_module(module, top_name, verilog)
            min_clock_mhz = rate * interval / 1e6
            reports[module.name] = {
                "matched": len(module.queries),
                "cycles": interval,
                "least_clock_mhz": min_clock_mhz,
                "planned_clock_mhz": plan.clock_mhz,
            }
            if route:
                reports[module.name] |= _route_module(verilog, top_name, plan, min_clock_mhz)
        (staging_directory / REPORT_JSON).write_text(json.dumps(reports, indent=2) + "\n", "utf-8")
    return reports


def format_module_reports(reports: ModuleReports) -> str:
    """Return `reports` as text for the terminal."""
    lines = []
    for name, figures in reports.items():
        lines.append(
            f"{name}.v matches the software in {figures['matched']:,} samples, at "
            f"{figures['cycles']:,} cycle(s) per sample: "
            f"it needs {figures['least_clock_mhz']:.3g} MHz"
        )
        if "luts" in figures:
            lines.append(
                f"  routed: {figures['fmax_mhz']:.3g} MHz, {figures['luts']:,} LUTs, "
                f"{figures['dsps']} DSPs, {figures['brams']} block RAMs, including a test harness"
            )
    return "\n".join(lines)


def _route_module(
    verilog: str, top_name: str, plan: Plan, min_clock_mhz: float
) -> dict[str, float]:
    """Return the routed area and fmax. Raises `MissedTimingError` below `min_clock_mhz`."""
    routed = measure(verilog, top_name, plan.family, plan.clock_mhz)
    if routed.fmax_mhz < min_clock_mhz:
        raise MissedTimingError(get_reference_board(plan.family), routed.fmax_mhz, min_clock_mhz)
    return {key: getattr(routed, key) for key in (*RESOURCE_LABELS, "fmax_mhz")}


def _simulate_module(module: StreamModule, top_name: str, verilog: str) -> int:
    """Check every answer, and return the longest interval between answers without stalls."""
    query_count = len(module.queries)
    cocotb_query_count = min(module.cocotb_query_count, query_count)
    with TemporaryDirectory(prefix="fractile-") as temporary_directory:
        work_directory, source_name = Path(temporary_directory), "module.v"
        (work_directory / source_name).write_text(verilog, "utf-8")
        log.info("Simulating %d samples of the %s under cocotb", cocotb_query_count, module.name)
        icarus.compile_sources(work_directory, top_name, [source_name])
        stimulus = _build_stimulus(module, cocotb_query_count)
        outcome = icarus.run_bench(work_directory, top_name, stimulus, check_reset=True)
        if query_count > cocotb_query_count and not outcome.fault:
            log.info("Simulating %s samples with CXXRTL", f"{query_count:,}")
            query_bits = len(module.component.query.payload)
            answer_bits = len(module.component.answer.payload)
            bench = CompiledBench(work_directory, source_name, top_name, query_bits, answer_bits)
            outcome = bench(_build_stimulus(module, query_count))
    if outcome.fault:
        raise CheckError(
            f"mismatch in the {module.name} after {len(outcome.answer_cycles)} samples: "
            f"{Fault(outcome.fault).name.lower()}"
        )
    return int(np.diff(outcome.answer_cycles[: query_count // 2]).max())


def _build_stimulus(module: StreamModule, query_count: int) -> Stimulus:
    """Return the first `query_count` queries, with gaps and back-pressure in the second half."""
    rng, shape = np.random.default_rng(0), (2, query_count)
    last_bits = (rng.random(query_count) < _LAST_PROBABILITY).tolist()
    pauses = rng.integers(1, _MAX_SHORT_PAUSE_CYCLES + 1, shape)
    pauses[rng.random(shape) >= _SHORT_PAUSE_PROBABILITY] = 0
    pauses[rng.random(shape) < _EXPECTED_LONG_PAUSES / query_count] += 2 * module.timeout_cycles
    pauses[:, : query_count // 2] = 0
    gaps, stalls = pauses.tolist()

    def append_last_bits(words: Sequence[int]) -> list[int]:
        return [word << 1 | last for word, last in zip(words[:query_count], last_bits, strict=True)]

    queries, answers = append_last_bits(module.queries), append_last_bits(module.answers)
    return Stimulus(queries, answers, gaps, stalls, module.timeout_cycles)
