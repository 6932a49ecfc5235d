"""The best plan for given lanes, interval and clock, found by scheduling a few variants."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, singledispatch

from ...model.fixed import FixedModel
from ...model.fixed_base import FixedPointModel
from ..core import build_datapath
from ..device import FAMILIES, Device
from ..ir.datapath import Datapath
from ..ir.schedule import InfeasibleScheduleError
from ..plan import Plan
from .candidate import MAX_LOCAL_TABLE_LUTS, Candidate
from .estimate import Estimate, estimate_datapath
from .folding import count_gate_products, count_head_lookups, list_foldings, list_intervals

# Scheduling takes up to seconds, so these limit how often it runs.
_MAX_FOLDINGS_AT_FASTER_CLOCK = 3  # if these miss the clock, the rest lose to a slower clock
_MIN_LANE_LUTS = 600  # the first schedule has the routing margin of this size
_DATAPATH_CACHE_SIZE = 8
_MARGIN_TOLERANCE = 1.1  # a routing margin that is this much too small is not scheduled again
_MAX_UTILIZATION_TO_REFINE = 1.5  # nor is that of a design that is this far from fitting
_MAX_UTILIZATION_TO_REBALANCE = 2  # beyond it, moving tables between LUTs and RAM cannot help

# A lower bound on the LUTs, which rejects a design without scheduling it.
_MIN_LUTS_PER_PRODUCT = 5
_MIN_LUTS_PER_LOOKUP_BIT = 8
_MIN_LOG_LOOKUP_BITS = 8

# The changes to `Plan.min_luts_per_bram` that move tables into LUTs and into block RAM.
_FEWER_BRAMS_FACTOR = 4
_MORE_BRAMS_DIVISOR = 3

# A compressor tree adds neighbouring tables first, so its routes lengthen slowly with its size.
_LOCAL_STAGES = ("tables", "sums")
_LOCAL_LUT_WEIGHT = 0.3

_CLOCK_TOLERANCE = 0.999  # for the rounding of delays and margins


class PlanEvaluator:
    """Schedules and estimates the plans of one model on one device, and caches the results.

    Args:
        model: The model to plan for.
        device: The available resources.
        clocks_mhz: The clocks that the board can generate, in increasing order.
        reloadable: Whether the weights must be writable.
        unfolded_slack: The fraction of each cycle to leave unused at an interval of 1.
        folded_slack: The same at any other interval.

    Attributes:
        intervals: The intervals worth trying, in increasing order.
        target_clocks_mhz: The board's nearest clocks to the family's targets, in increasing order.
    """

    def __init__(
        self,
        model: FixedPointModel,
        device: Device,
        clocks_mhz: Sequence[float],
        reloadable: bool,
        unfolded_slack: float,
        folded_slack: float,
    ) -> None:
        self.model = model
        self.device = device
        self.clocks_mhz = clocks_mhz
        self._family = FAMILIES[device.family]
        self.intervals = list_intervals(model)
        self.target_clocks_mhz = sorted(
            {self.round_down_clock(mhz) for mhz in self._family.target_clocks_mhz}
        )
        self._reloadable = reloadable
        self._unfolded_slack = unfolded_slack
        self._folded_slack = folded_slack
        self._min_unfolded_luts = _compute_min_unfolded_luts(model)
        self._schedule_cached = lru_cache(_DATAPATH_CACHE_SIZE)(self._schedule_datapath)
        self._evaluate_cached = cache(self._evaluate_plan)

    def round_down_clock(self, clock_mhz: float) -> float:
        """Return the board's highest clock up to `clock_mhz`, or else its lowest."""
        return max((mhz for mhz in self.clocks_mhz if mhz <= clock_mhz), default=self.clocks_mhz[0])

    def find_best(self, lanes: int, interval: int, clock_mhz: float) -> Candidate | None:
        """Return the smallest candidate that fits, or else the nearest to fitting, or None.

        Its clock is below `clock_mhz` if its logic cannot reach that. The latency target applies
        to a single lane only.
        """
        if lanes * self._min_unfolded_luts / interval > self.device.luts:
            return None
        plan, family = self._create_plan(lanes, interval, clock_mhz), self._family
        dsps_meet_clock = family.register_delay_ns + family.dsp_delay_ns <= 1000 / clock_mhz
        dsps_per_lane = self.device.dsps // lanes if dsps_meet_clock else 0

        candidates = self._evaluate_variants(replace(plan, dsps_per_lane=dsps_per_lane))
        if dsps_per_lane and (not candidates or any(each.estimate.dsps for each in candidates)):
            candidates += self._evaluate_variants(plan)
        return min(
            candidates,
            key=lambda candidate: (
                max(candidate.compute_utilization().fraction, 1),
                -candidate.plan.clock_mhz,
                candidate.scarce_lut_count,
                candidate.has_long_routes,
                candidate.has_high_latency and lanes == 1,
                candidate.estimate.area,
            ),
            default=None,
        )

    def probe_interval(self, interval: int) -> Candidate | None:
        """Return a rough candidate at the lowest target clock, from one feasible schedule."""
        if self._min_unfolded_luts / interval > self.device.luts:
            return None
        plan = self._create_plan(1, interval, self.target_clocks_mhz[0])
        for folded_plan in self._list_folded_plans(plan):
            if datapath := self._schedule_cached(folded_plan):
                return Candidate(folded_plan, estimate_datapath(datapath, folded_plan), self.device)
        return None

    def _create_plan(self, lanes: int, interval: int, clock_mhz: float) -> Plan:
        """Return a plan without DSP blocks, with the routing margin of the smallest design."""
        plan = Plan(
            lanes,
            interval,
            clock_mhz,
            self.device.family,
            min_luts_per_bram=self._family.min_luts_per_bram,
            reloadable=self._reloadable,
        )
        return replace(plan, routing_margin_ns=self._compute_margin(plan, _MIN_LANE_LUTS))

    def _compute_margin(self, plan: Plan, lane_luts: float) -> float:
        """Return the nanoseconds of each cycle to leave unused in a lane of `lane_luts`."""
        slack = self._folded_slack if plan.interval > 1 else self._unfolded_slack
        margin_ns = self._family.compute_routing_margin(min(lane_luts, self.device.luts))
        return margin_ns + round(slack * 1000 / plan.clock_mhz, 2)

    def _evaluate_variants(self, plan: Plan) -> list[Candidate]:
        """Return the first feasible foldings of `plan`, each followed by its rebalanced variant."""
        candidates = []
        for candidate in self._evaluate_foldings(plan):
            candidates.append(candidate)
            if rebalanced := self._rebalance_tables(candidate):
                candidates.append(rebalanced)
        return candidates

    def _evaluate_foldings(self, plan: Plan) -> list[Candidate]:
        """Return the first feasible folding, and the next if the first has a shortcoming."""
        candidates = filter(None, map(self._evaluate_cached, self._list_folded_plans(plan)))
        first = next(candidates, None)
        if first is None:
            return []
        second = None
        if first.has_high_latency and self.model.search_step_count and plan.lanes == 1:
            second = self._evaluate_cached(replace(first.plan, bits_per_step=2))
        elif first.plan.interleaved or not first.fits_device():
            second = next(candidates, None)
        return [first, second] if second else [first]

    def _list_folded_plans(self, plan: Plan) -> list[Plan]:
        if plan.interval == 1:
            return [plan]
        foldings = list_foldings(self.model, plan.interval)
        if plan.clock_mhz > self.target_clocks_mhz[0]:
            foldings = foldings[:_MAX_FOLDINGS_AT_FASTER_CLOCK]
        return [replace(plan, **folding._asdict()) for folding in foldings]

    def _rebalance_tables(self, candidate: Candidate) -> Candidate | None:
        """Return `candidate` with tables moved out of the resource that it lacks, if any."""
        fraction, resource = candidate.compute_utilization()
        scarce_resource = resource if 1 < fraction < _MAX_UTILIZATION_TO_REBALANCE else None
        threshold = self._family.min_luts_per_bram
        if scarce_resource == "brams":
            plan = replace(candidate.plan, min_luts_per_bram=threshold * _FEWER_BRAMS_FACTOR)
        elif (
            scarce_resource == "luts"
            or candidate.estimate.largest_table_luts > MAX_LOCAL_TABLE_LUTS
        ):
            plan = replace(
                candidate.plan,
                min_luts_per_bram=threshold // _MORE_BRAMS_DIVISOR,
                routing_margin_ns=0,
            )
        else:
            return None
        return self._evaluate_cached(plan)

    def _evaluate_plan(self, plan: Plan) -> Candidate | None:
        """Return `plan` with the routing margin that its size needs, at a clock that it reaches."""
        datapath = self._schedule_cached(replace(plan, lanes=1))
        if datapath is None:
            return None
        estimate = estimate_datapath(datapath, plan)
        candidate = Candidate(plan, estimate, self.device)
        margin_ns = self._compute_margin(plan, _count_equivalent_luts(estimate, plan) / plan.lanes)
        if (
            margin_ns > _MARGIN_TOLERANCE * plan.routing_margin_ns
            and candidate.compute_utilization().fraction < _MAX_UTILIZATION_TO_REFINE
        ):
            return self._evaluate_cached(replace(plan, routing_margin_ns=margin_ns))
        if estimate.fmax_mhz >= plan.clock_mhz * _CLOCK_TOLERANCE:
            return candidate
        reachable_clocks_mhz = [mhz for mhz in self.clocks_mhz if mhz <= estimate.fmax_mhz]
        if not reachable_clocks_mhz:
            return None
        return self._evaluate_cached(replace(plan, clock_mhz=reachable_clocks_mhz[-1]))

    def _schedule_datapath(self, plan: Plan) -> Datapath | None:
        try:
            return build_datapath(self.model, plan)
        except InfeasibleScheduleError:
            return None


def _count_equivalent_luts(estimate: Estimate, plan: Plan) -> float:
    """Return the LUTs of a design without local stages that has routes of the same length."""
    if plan.interval > 1 or plan.reloadable:
        return estimate.luts
    local_luts = sum(estimate.luts_by_stage.get(stage, 0) for stage in _LOCAL_STAGES)
    return estimate.luts - (1 - _LOCAL_LUT_WEIGHT) * local_luts


def _compute_min_unfolded_luts(model: FixedPointModel) -> int:
    """Return a lower bound on the LUTs of one lane that takes a query every cycle."""
    lookup_bits = _get_lookup_width(model) * count_head_lookups(model)
    product_luts = _MIN_LUTS_PER_PRODUCT * count_gate_products(model.gate)
    return product_luts + _MIN_LUTS_PER_LOOKUP_BIT * lookup_bits


@singledispatch
def _get_lookup_width(model: FixedPointModel) -> int:
    """Return a lower bound on the bits of each table look-up in the head."""
    return 1


@_get_lookup_width.register
def _get_sigmoid_width(model: FixedModel) -> int:
    if model.head.log_mixture:
        return _MIN_LOG_LOOKUP_BITS
    return int(model.head.sigmoid_table[-1]).bit_length()
