"""Runs queries through one core on each simulator, and compares the answers with the model's."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from ..hw.folder import CORE_FILE_NAME, Design
from ..model.formats import sum_field_bits
from ..model.monitor.fixed import has_state
from ..utils.arrays import Floats, Ints
from ..utils.atomic import replace_file_atomically
from ..utils.errors import CheckError
from ..utils.progress import log, track_progress
from .backends import icarus
from .backends.compiled_bench import CompiledBench
from .backends.cost import SimulationCost
from .backends.netlist import CELLS_FILE, NETLIST_FILE, synthesize_netlist
from .diagnosis import describe_faulty_stage
from .stimulus.bench_io import RESET_TRANSFER_COUNT, Fault, Outcome, Stimulus
from .stimulus.scoreboard import Scoreboard, find_table_mismatch
from .stimulus.series import create_sequence
from .wave_layout import LAYOUT_FILE, render_field_decoders, render_layout

Bench = Callable[[Stimulus], Outcome]

# A block of queries is held in memory and is one step of the progress bar.
MAX_BLOCK_QUERIES = 100_000
MAX_BLOCK_CYCLES = 2_000_000


class VerificationSession:
    """Simulates a copy of core.v. The same calls always send the same queries.

    Each ``check_`` method raises `CheckError` at the first mismatch.

    Args:
        output_directory: The directory that holds core.v, and that receives the waveform.
        design: The design that was read from `output_directory`.
        work_directory: An empty directory for the simulators' files.
        X: The user's rows, or None.
        max_query_count: The most queries that will be sent, or None for all directed queries.
        waves: Whether to write a waveform.
    """

    def __init__(
        self,
        output_directory: Path,
        design: Design,
        work_directory: Path,
        X: Floats | None = None,
        max_query_count: int | None = None,
        waves: bool = False,
    ) -> None:
        self.design = design
        self.work_directory = work_directory
        self.waveform_path = output_directory / icarus.WAVEFORM_FILE if waves else None
        shutil.copyfile(output_directory / CORE_FILE_NAME, work_directory / CORE_FILE_NAME)
        model, plan = design.model, design.plan
        self.tables = design.tables
        self.query_bits = plan.lanes * sum_field_bits(model.query_fields)
        self.answer_bits = plan.lanes * sum_field_bits(model.answer_fields)
        self.random = np.random.default_rng(0)
        log.info("Selecting queries that cover the model")
        self.sequence = create_sequence(model, X, self.random, plan.lanes, max_query_count)

    def estimate_cost(self, file_name: str = CORE_FILE_NAME) -> SimulationCost:
        """Return the cost of simulating the file `file_name` of the work directory."""
        path = self.work_directory / file_name
        return SimulationCost.from_verilog(path, self.design.plan, self.design.latency)

    def create_scoreboard(self, queries: Ints, first_index: int = 0) -> Scoreboard:
        """Return the scoreboard for one run of `queries`, which starts from a reset."""
        expected = self.design.model.evaluate(queries)
        return Scoreboard(self.design, queries, expected, self.random, first_index)

    def check_source(self, query_count: int) -> None:
        """Check the first `query_count` queries, the tables, a reload and a reset, under Icarus."""
        module = self.design.module_name
        queries = self.sequence.generate_block(0, query_count)
        scoreboard = self.create_scoreboard(queries)
        # The two standards initialize in different orders, which can leave outputs unknown.
        startup_count = RESET_TRANSFER_COUNT if has_state(self.design.model) else 2
        startup_scoreboard = self.create_scoreboard(
            queries[: startup_count * self.design.plan.lanes]
        )

        log.info("Simulating %s queries under cocotb", f"{query_count:,}")
        self._compile_sources([CORE_FILE_NAME])
        outcome = self._run_icarus(scoreboard.stimulus, self.tables)
        self._raise_on_mismatch(CORE_FILE_NAME, self._diagnose(scoreboard, outcome))
        if mismatch := find_table_mismatch(self.tables, outcome):
            raise CheckError(f"mismatch in {CORE_FILE_NAME}: {mismatch}")

        self._compile_sources([CORE_FILE_NAME], standard="2012")
        stimulus = startup_scoreboard.stimulus
        outcome = icarus.run_bench(self.work_directory, module, stimulus, check_reset=True)
        mismatch = startup_scoreboard.find_mismatch(outcome)
        if mismatch and self.waveform_path:
            self._run_icarus(stimulus, check_reset=True)
        self._raise_on_mismatch(f"{CORE_FILE_NAME} as SystemVerilog", mismatch)

    def compile_bench(self) -> CompiledBench:
        """Build the compiled simulation. It shares no state with `check_source`."""
        log.info("Compiling %s with CXXRTL", CORE_FILE_NAME)
        return CompiledBench(
            self.work_directory,
            CORE_FILE_NAME,
            self.design.module_name,
            self.query_bits,
            self.answer_bits,
        )

    def check_queries(self, start: int, stop: int, bench: Bench | None = None) -> None:
        """Check the queries from index `start` to `stop` on `bench`, after `check_source`.

        Without `bench`, they run under Icarus.
        """
        plan = self.design.plan
        transfer_count = min(MAX_BLOCK_QUERIES // plan.lanes, MAX_BLOCK_CYCLES // plan.interval)
        block_size = max(1, transfer_count) * plan.lanes
        for first_index in track_progress(range(start, stop, block_size), "Simulating"):
            queries = self.sequence.generate_block(first_index, min(block_size, stop - first_index))
            scoreboard = self.create_scoreboard(queries, first_index)
            if bench:
                outcome = bench(scoreboard.stimulus)
            else:
                outcome = icarus.run_bench(
                    self.work_directory, self.design.module_name, scoreboard.stimulus
                )
            if outcome.fault != Fault.NONE and self.waveform_path:
                self._run_icarus(self._select_transfers_in_flight(scoreboard, outcome))
            self._raise_on_mismatch(CORE_FILE_NAME, self._diagnose(scoreboard, outcome))

    def check_netlist(self, max_query_count: int, seconds: float) -> int:
        """Synthesize the core and simulate it for about `seconds`. Return the query count."""
        module, family = self.design.module_name, self.design.plan.family
        log.info("Synthesizing %s for %s", CORE_FILE_NAME, family)
        synthesize_netlist(self.work_directory, CORE_FILE_NAME, module, family)
        affordable_count = self.estimate_cost(NETLIST_FILE).count_icarus_queries(seconds)
        query_count = min(max_query_count, affordable_count)
        scoreboard = self.create_scoreboard(self.sequence.generate_block(0, query_count))
        log.info("Simulating %s queries on the netlist", f"{query_count:,}")
        self._compile_sources([CELLS_FILE, NETLIST_FILE])
        outcome = self._run_icarus(scoreboard.stimulus)
        self._raise_on_mismatch("the synthesized netlist", scoreboard.find_mismatch(outcome))
        return query_count

    def _compile_sources(self, sources: list[str], standard: str = "2005") -> None:
        decoders = render_field_decoders(self.design) if self.waveform_path else ""
        icarus.compile_sources(
            self.work_directory,
            self.design.module_name,
            sources,
            standard,
            waveform_statements=decoders,
        )

    def _select_transfers_in_flight(self, scoreboard: Scoreboard, outcome: Outcome) -> Stimulus:
        """Return the faulty transfer, with those that were in flight together with it."""
        index = len(outcome.answer_cycles)
        depth = self.design.latency // self.design.plan.interval + 2
        start = 0 if has_state(self.design.model) else max(0, index - depth)
        return scoreboard.stimulus[start : index + depth]

    def _diagnose(self, scoreboard: Scoreboard, outcome: Outcome) -> str | None:
        """Describe the first error in `outcome`, with the stage that caused a wrong answer."""
        mismatch = scoreboard.find_mismatch(outcome)
        if outcome.fault != Fault.MISMATCH:
            return mismatch
        log.info("Searching for the faulty stage")
        stimulus = self._select_transfers_in_flight(scoreboard, outcome)
        stage = describe_faulty_stage(self.work_directory, self.design, stimulus)
        return f"{mismatch}; {stage}" if stage else mismatch

    def _run_icarus(
        self, stimulus: Stimulus, table_names: Iterable[str] = (), check_reset: bool = False
    ) -> Outcome:
        """Run `stimulus` and a reload, and save the waveform if one was requested."""
        design = self.design
        image = design.build_image(design.model) if design.plan.reloadable else []
        waves = self.waveform_path is not None
        outcome = icarus.run_bench(
            self.work_directory,
            design.module_name,
            stimulus,
            table_names,
            check_reset,
            waves,
            image,
        )
        if self.waveform_path:
            with replace_file_atomically(self.waveform_path) as temporary_path:
                shutil.copyfile(self.work_directory / icarus.WAVEFORM_FILE, temporary_path)
            layout = render_layout(
                design, (self.work_directory / CORE_FILE_NAME).read_text("utf-8")
            )
            with replace_file_atomically(
                self.waveform_path.with_name(LAYOUT_FILE)
            ) as temporary_path:
                temporary_path.write_text(layout, "utf-8")
        return outcome

    def _raise_on_mismatch(self, subject: str, mismatch: str | None) -> None:
        if mismatch:
            hint = f"see {self.waveform_path}" if self.waveform_path else "add --waves to see it"
            raise CheckError(f"mismatch in {subject}: {mismatch}; {hint}")
