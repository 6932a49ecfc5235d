"""The parallelism, folding and clock of a core. No field changes a result bit."""

from dataclasses import dataclass

from ..utils.errors import InputError
from .device import FAMILIES


@dataclass(frozen=True)
class Plan:
    """How a model is mapped to hardware. `choose_plan` returns one for a device and a rate.

    plan.json stores the fields by position, so a new field goes last.

    Attributes:
        lanes: The number of queries that are processed in parallel.
        interval: The clock cycles from one query to the next, in each lane.
        clock_mhz: The target clock, which decides how much logic goes between registers.
        family: The key in `FAMILIES` of the delay model.
        dsps_per_lane: The DSP blocks that each lane may use. Further multipliers use LUTs.
        neuron_cycle_count: The cycles over which the selected neurons are time-multiplexed; 0 for
            the most that fit into `interval`.
        steps_per_unit: The bisection steps that share one unit.
        interleaved: Whether a shared unit works on several queries at once.
        bits_per_step: The bits that each bisection step decides, when no unit is shared.
        min_luts_per_bram: A table goes into block RAM if that saves this many LUTs per block.
        reloadable: Whether the weights are in writable memories rather than constants.
        routing_margin_ns: The nanoseconds of each cycle that are reserved for long routes.

    Raises:
        InputError: `family` is unknown, or a count or the clock is not positive.
    """

    lanes: int = 1
    interval: int = 1
    clock_mhz: float = 100.0
    family: str = "generic"
    dsps_per_lane: int = 0
    neuron_cycle_count: int = 0
    steps_per_unit: int = 1
    interleaved: bool = False
    bits_per_step: int = 1
    min_luts_per_bram: int = 300
    reloadable: bool = False
    routing_margin_ns: float = 0.0

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise InputError(f"family must be one of {', '.join(FAMILIES)}, got {self.family!r}")
        if (
            min(self.lanes, self.interval, self.steps_per_unit, self.bits_per_step) < 1
            or self.clock_mhz <= 0
        ):
            raise InputError(f"the counts and the clock of a plan must be positive, got {self}")

    @property
    def queries_per_second(self) -> float:
        """The throughput of all lanes together, at `clock_mhz`."""
        return self.lanes * self.clock_mhz * 1e6 / self.interval
