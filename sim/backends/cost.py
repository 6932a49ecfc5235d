"""Estimates of simulation time, from the size of the Verilog. They choose the simulator.

No clock is read, so the choice is the same on every machine.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...hw.plan import Plan

# Seconds on a server core of 2024.
ICARUS_SECONDS_PER_STATEMENT_CYCLE = 0.6e-6
COCOTB_SECONDS_PER_TRANSFER = 150e-6
COMPILED_SECONDS_PER_STATEMENT_CYCLE = 2e-9
COMPILE_STARTUP_SECONDS = 5
COMPILE_SECONDS_PER_STATEMENT = 3e-3
# Idle gaps and back-pressure lengthen a run by this factor.
TRAFFIC_OVERHEAD = 1.3
# The fewest transfers that show the interval and then each of the three traffic patterns.
MIN_TRANSFERS = 8

# A register update or an operation in parentheses costs as much as a statement.
_STATEMENT = re.compile(rb"^\s*(?:assign|always|\w+ <=|\w+ #\()| \((?=[\w~&|{(])", re.MULTILINE)
_MODULE_START = re.compile(rb"^module ", re.MULTILINE)


@dataclass(frozen=True)
class SimulationCost:
    """The cost of simulating one Verilog file. Query counts are multiples of `plan.lanes`."""

    statement_count: int
    plan: Plan
    latency: int  # cycles

    @classmethod
    def from_verilog(cls, path: Path, plan: Plan, latency: int) -> Self:
        """Count the statements in `path`. Each lane instantiates every module but the first."""
        modules = _MODULE_START.split(path.read_bytes())
        counts = [len(_STATEMENT.findall(module)) for module in modules]
        return cls(max(1, sum(counts[:2]) + plan.lanes * sum(counts[2:])), plan, latency)

    def estimate_compile_seconds(self) -> float:
        """Return the time that Yosys and g++ take to build the compiled simulation."""
        return COMPILE_STARTUP_SECONDS + COMPILE_SECONDS_PER_STATEMENT * self.statement_count

    def estimate_icarus_seconds(self, query_count: int) -> float:
        """Return the time that Icarus takes for `query_count` queries."""
        return self._fill_seconds + query_count / self.plan.lanes * self._transfer_seconds

    def count_icarus_queries(self, seconds: float) -> int:
        """Return how many queries Icarus runs in `seconds`, but at least `MIN_TRANSFERS` a lane."""
        transfer_count = int((seconds - self._fill_seconds) / self._transfer_seconds)
        return max(MIN_TRANSFERS, transfer_count) * self.plan.lanes

    def count_compiled_queries(self, seconds: float) -> int:
        """Return how many queries the compiled simulation runs in `seconds`."""
        cycle_seconds = COMPILED_SECONDS_PER_STATEMENT_CYCLE * self.statement_count
        return int(seconds / (self.plan.interval * cycle_seconds)) * self.plan.lanes

    @property
    def _cycle_seconds(self) -> float:
        return ICARUS_SECONDS_PER_STATEMENT_CYCLE * self.statement_count

    @property
    def _fill_seconds(self) -> float:
        """The time to fill the pipeline and to drain it."""
        return 2 * self.latency * self._cycle_seconds

    @property
    def _transfer_seconds(self) -> float:
        cycle_count = TRAFFIC_OVERHEAD * self.plan.interval
        return cycle_count * self._cycle_seconds + COCOTB_SECONDS_PER_TRANSFER
