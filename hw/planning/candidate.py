"""A plan with its estimate, and the criteria by which the planner compares them."""

from dataclasses import dataclass
from typing import NamedTuple

from ..device import FAMILIES, Device
from ..plan import Plan
from .estimate import Estimate

_MAX_LOGIC_FRACTION = (
    0.8  # of the LUTs and flip-flops; routing a fuller device fails or takes hours
)
# Where flip-flops take whole cells, nextpnr finds no placement for a fuller unfolded core.
_MAX_UNFOLDED_CELL_FRACTION = 0.65
MAX_LOCAL_TABLE_LUTS = 1500  # the address of a larger table has too high a fanout to meet timing
_MAX_LOCAL_DSPS = 40  # more span several DSP rows, and the routes between cost a fifth of the clock
_TARGET_LATENCY_NS = 400  # for a core that takes a query every cycle
_MIN_CAPACITY = 0.5  # replaces a capacity of 0, so that any need of that resource exceeds it

_LOGIC_RESOURCES = ("luts", "flipflops")
_RESOURCE_LABELS = {
    "luts": "LUTs",
    "flipflops": "flip-flops",
    "dsps": "multipliers",
    "brams": "block RAMs",
}


class Utilization(NamedTuple):
    """The required amount of `resource`, as a fraction of the usable amount."""

    fraction: float
    resource: str


@dataclass(frozen=True)
class Candidate:
    """A feasible plan for `device`, which need not fit it."""

    plan: Plan
    estimate: Estimate
    device: Device

    @property
    def usable_logic_fraction(self) -> float:
        """The fraction of the LUTs and flip-flops that can be placed and routed."""
        is_dense = self.plan.interval == 1 and FAMILIES[self.device.family].flipflop_occupies_cell
        return _MAX_UNFOLDED_CELL_FRACTION if is_dense else _MAX_LOGIC_FRACTION

    def compute_utilization(self) -> Utilization:
        """Return the scarcest resource."""
        utilizations = []
        for resource in _RESOURCE_LABELS:
            capacity = getattr(self.device, resource)
            if resource in _LOGIC_RESOURCES:
                capacity *= self.usable_logic_fraction
            fraction = getattr(self.estimate, resource) / max(capacity, _MIN_CAPACITY)
            utilizations.append(Utilization(fraction, resource))
        return max(utilizations)

    def fits_device(self) -> bool:
        """Return whether every resource suffices."""
        return self.compute_utilization().fraction <= 1

    def describe_shortage(self) -> str:
        """Return the required and available amounts of the scarcest resource, for a message."""
        resource = self.compute_utilization().resource
        description = (
            f"it needs about {getattr(self.estimate, resource):,} {_RESOURCE_LABELS[resource]} "
            f"and the board has {getattr(self.device, resource):,}"
        )
        if resource in _LOGIC_RESOURCES:
            description += f", of which {self.usable_logic_fraction:.0%} can be routed"
        return description

    @property
    def scarce_lut_count(self) -> float:
        """The LUTs beyond the fraction of the device at which DSP blocks should replace them."""
        threshold = FAMILIES[self.device.family].scarce_lut_fraction * self.device.luts
        return max(0, self.estimate.luts - threshold)

    @property
    def has_long_routes(self) -> bool:
        """Whether it is likely to miss timing: many DSP blocks unfolded, or a huge LUT table."""
        if self.plan.interval == 1 and self.estimate.dsps > _MAX_LOCAL_DSPS:
            return True
        return self.estimate.largest_table_luts > MAX_LOCAL_TABLE_LUTS

    @property
    def has_high_latency(self) -> bool:
        """Whether it takes a query every cycle, and misses the latency target."""
        latency_ns = self.estimate.latency * 1000 / self.plan.clock_mhz
        return self.plan.interval == 1 and latency_ns >= _TARGET_LATENCY_NS
