"""report.json: the speed and area of a generated design."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Self

REPORT_JSON = "report.json"
RESOURCE_LABELS = {"luts": "LUTs", "flipflops": "flip-flops", "dsps": "DSPs", "brams": "block RAMs"}


@dataclass(frozen=True)
class Report:
    """The fields of report.json. Area includes the board's serial link.

    Attributes:
        source: "estimate", "synthesized" (only the area is measured) or "routed".
        fmax_mhz: The highest clock at which the design meets timing.
        clock_mhz: The clock that the design runs at.
        cycles_per_query: The initiation interval of each lane.
        lanes: The number of queries that are processed in parallel.
        available: The device's capacity, by the keys of `RESOURCE_LABELS`.
        by_stage: The LUTs of each stage. Always an estimate.
        bitstream: The file name of the bitstream, if one was built.
        notes: Remarks for the user, one sentence each.
    """

    board: str
    family: str
    source: str
    fmax_mhz: float
    clock_mhz: float
    cycles_per_query: int
    lanes: int
    queries_per_second: float
    latency_cycles: int
    latency_ns: float
    luts: int
    flipflops: int
    dsps: int
    brams: int
    available: dict[str, int] = field(default_factory=dict)
    by_stage: dict[str, int] = field(default_factory=dict)
    bitstream: str | None = None
    notes: tuple[str, ...] = ()

    def with_clock(self, clock_mhz: float) -> Self:
        """Return this report with the rate and the latency that `clock_mhz` gives."""
        return replace(
            self,
            clock_mhz=clock_mhz,
            queries_per_second=clock_mhz * 1e6 * self.lanes / self.cycles_per_query,
            latency_ns=self.latency_cycles * 1e3 / clock_mhz,
        )

    def to_json(self) -> str:
        """Return the text of report.json."""
        return json.dumps(asdict(self), indent=2) + "\n"

    def __str__(self) -> str:
        area = ", ".join(
            f"{getattr(self, resource):,} {label}" for resource, label in RESOURCE_LABELS.items()
        )
        return "\n".join(
            [
                f"{self.board} ({self.source})",
                f"  rate     {self.queries_per_second:,.0f} queries per second "
                f"(lanes: {self.lanes}, cycles per query: {self.cycles_per_query})",
                f"  clock    {self.clock_mhz:.4g} MHz (maximum {self.fmax_mhz:.4g} MHz)",
                f"  latency  {self.latency_cycles} cycles, {self.latency_ns:,.0f} ns",
                f"  area     {area}",
                *(f"  {note}" for note in self.notes),
            ]
        )
