"""Verifies the core.v of an output directory against its fixed-point model, bit for bit."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from numpy.typing import ArrayLike

from ..hw.folder import CORE_FILE_NAME, read_design
from ..model.comparison import Comparison
from ..model.validation import validate_inputs
from ..utils.arrays import TableLike
from ..utils.errors import InputError
from ..utils.progress import log
from .backends.cost import SimulationCost
from .backends.netlist import load_cell_models
from .session import VerificationSession
from .stimulus.coverage import Coverage
from .stimulus.random_queries import sample_unflagged_rows
from .stimulus.series import measure_sequence_coverage
from .wave_layout import LAYOUT_FILE

# Icarus is the only simulator that sees unknown bits, so it always runs for about this long.
ICARUS_SECONDS = 8
NETLIST_SECONDS = 20
# A default run fills up with random queries, to this many a neuron, where they cost little: a few
# seconds of compiled simulation, and no long compilation for their sake alone.
RANDOM_QUERIES_PER_NEURON = 2000
RANDOM_QUERY_SECONDS = 5
MAX_OPTIONAL_COMPILE_SECONDS = 65
# Without the user's rows, the float and fixed-point models are compared on this many typical ones.
COMPARISON_ROW_COUNT = 1000


@dataclass(frozen=True)
class Verification:
    """The result of a successful `verify`.

    Attributes:
        simulated: The number of queries that ran under Icarus.
        compiled: The number of queries that ran in compiled simulation.
        netlist: The number of queries that ran on the synthesized netlist.
        table_entries: The number of ROM words that were read back and compared.
        latency: The measured latency, in clock cycles.
        interval: The measured clock cycles between answers.
        comparison: The error of the fixed-point model against the float model.
        targets: Whether `y` was given. If not, the losses in `comparison` are NaN.
        waves: The path of the waveform, if one was written.
        directed_query_count: How many of the queries were directed. The rest were random.
        coverage: What the directed queries exercise.
    """

    icarus_query_count: int
    compiled_query_count: int
    netlist_query_count: int
    table_entry_count: int
    latency: int
    interval: int
    comparison: Comparison
    has_targets: bool
    waveform_path: Path | None
    directed_query_count: int
    coverage: Coverage

    @property
    def query_count(self) -> int:
        """The number of queries that ran on core.v."""
        return self.icarus_query_count + self.compiled_query_count

    def __str__(self) -> str:
        lines = [
            f"{CORE_FILE_NAME} matches the fixed-point model: "
            f"no mismatch in {self.query_count:,} queries "
            f"and {self.table_entry_count:,} table entries"
        ]
        if self.compiled_query_count:
            lines.append(f"cocotb ran {self.icarus_query_count:,} of them, and CXXRTL the rest")
        lines.append(f"Coverage of the {self.directed_query_count:,} directed queries:")
        lines += [f"  {line}" for line in str(self.coverage).splitlines()]
        if self.netlist_query_count:
            lines.append(
                f"The synthesized netlist matches too, in {self.netlist_query_count:,} queries"
            )
        lines.append(f"Latency {self.latency:,} cycles and interval {self.interval:,}, as planned")
        error = self.comparison
        if self.has_targets:
            lines.append(str(error))
        else:
            lines.append(
                f"Float to fixed error: {error.rms_error:.3g} rms, {error.max_error:.3g} at most"
            )
        if self.waveform_path:
            lines.append(f"Waveform: {self.waveform_path}, with the GTKWave layout {LAYOUT_FILE}")
        return "\n".join(lines)


class RunPlan(NamedTuple):
    """How many queries to run, and on which simulator."""

    query_count: int
    source_query_count: int  # the first queries, which run under Icarus with the other checks
    is_compiled: bool  # whether the remaining queries run in compiled simulation or under Icarus


def verify(
    output_directory: Path | str,
    X: TableLike | None = None,
    y: ArrayLike | None = None,
    queries: int | None = None,
    netlist: bool = False,
    waves: bool = False,
) -> Verification:
    """Simulate a generated core, and compare every answer with the fixed-point model's.

    Args:
        output_directory: A directory that `generate` wrote.
        X: Input rows to mix into the queries, and to compare the float model on.
        y: The targets of `X`. They add the loss to the result.
        queries: The number of queries, rounded up to a multiple of the lane count. By default,
            all directed queries run, however long they take, and then some random ones.
        netlist: Whether to simulate the synthesized netlist too. Not for Intel.
        waves: Whether to write a waveform and its GTKWave layout into `output_directory`.

    Raises:
        CheckError: An answer, a table entry or the timing is wrong, or a simulator failed.
        InputError: An argument or `output_directory` is invalid, or a tool is not installed.
    """
    if queries is not None and queries < 1:
        raise InputError(f"queries must be at least 1: {queries} queries would check nothing")
    design = read_design(output_directory)
    model, plan = design.model, design.plan
    rows = None if X is None else validate_inputs(X, model.columns)
    if rows is not None and not len(rows):
        raise InputError("the data has no rows")
    if netlist:
        load_cell_models(plan.family)  # rejects an unsupported family before any long step
    requested_count = None if queries is None else queries + -queries % plan.lanes

    with TemporaryDirectory(prefix="fractile-") as work_directory:
        session = VerificationSession(
            Path(output_directory), design, Path(work_directory), rows, requested_count, waves
        )
        directed = session.sequence.directed
        run_plan = plan_run(
            session.estimate_cost(), len(directed), model.neuron_count, requested_count
        )
        query_count, source_count, is_compiled = run_plan
        with ThreadPoolExecutor(1) as pool:
            source_check = pool.submit(session.check_source, source_count)
            bench = session.compile_bench() if is_compiled else None
            source_check.result()
        session.check_queries(source_count, query_count, bench)
        netlist_count = session.check_netlist(query_count, NETLIST_SECONDS) if netlist else 0

    if rows is None:
        rows = sample_unflagged_rows(model.source.gate, COMPARISON_ROW_COUNT, session.random)
        y = None
    compiled_count = query_count - source_count if is_compiled else 0
    return Verification(
        icarus_query_count=query_count - compiled_count,
        compiled_query_count=compiled_count,
        netlist_query_count=netlist_count,
        table_entry_count=sum(map(len, session.tables.values())),
        latency=design.latency,
        interval=plan.interval,
        comparison=model.compare(rows, y),
        has_targets=y is not None,
        waveform_path=session.waveform_path,
        directed_query_count=len(directed),
        coverage=measure_sequence_coverage(model, directed),
    )


def plan_run(
    cost: SimulationCost, directed_count: int, neuron_count: int, requested_count: int | None = None
) -> RunPlan:
    """Choose the query count and the simulator.

    Without `requested_count`, the count is at least `directed_count`. The cost and the presence of
    g++ decide only the simulator, and how many random queries follow the directed ones.
    """
    icarus_count = cost.count_icarus_queries(ICARUS_SECONDS)
    compile_seconds = cost.estimate_compile_seconds()
    if requested_count is not None:
        count_with_compiler = count_without_compiler = requested_count
    else:
        max_count = RANDOM_QUERIES_PER_NEURON * neuron_count
        max_count -= max_count % cost.plan.lanes
        count_without_compiler = max(directed_count, min(icarus_count, max_count))
        count_with_compiler = count_without_compiler
        if compile_seconds <= MAX_OPTIONAL_COMPILE_SECONDS:
            affordable_count = cost.count_compiled_queries(RANDOM_QUERY_SECONDS)
            count_with_compiler = max(count_without_compiler, min(affordable_count, max_count))

    icarus_seconds = cost.estimate_icarus_seconds(count_with_compiler)
    if count_with_compiler <= icarus_count or icarus_seconds <= ICARUS_SECONDS + compile_seconds:
        return RunPlan(count_with_compiler, count_with_compiler, is_compiled=False)
    if shutil.which("g++"):
        return RunPlan(count_with_compiler, icarus_count, is_compiled=True)
    log.warning(
        "g++ is not installed, so Icarus runs all %s queries, in about %s seconds. "
        "With g++, %s queries would run in compiled simulation",
        f"{count_without_compiler:,}",
        f"{cost.estimate_icarus_seconds(count_without_compiler):,.0f}",
        f"{count_with_compiler:,}",
    )
    source_count = min(icarus_count, count_without_compiler)
    return RunPlan(count_without_compiler, source_count, is_compiled=False)
