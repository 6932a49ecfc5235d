"""The search over the clock, the lanes and the interval of a core."""

import math
from collections.abc import Sequence

from ...model.fixed_base import FixedPointModel
from ...utils.errors import CheckError, InputError
from ..device import Device
from ..plan import Plan
from .candidate import Candidate
from .evaluator import PlanEvaluator
from .rate_search import list_candidates_for_rate

MAX_LANES = 16

# Without a rate, a faster clock is taken if it costs at most this factor in area.
_MAX_DEFAULT_AREA_RATIO = 1.25
_MAX_DEFAULT_CLOCK_MHZ = 200  # above it, each operation has its own stage, and the latency grows
_FOLDED_SLACK = 0.08  # of each cycle, if a rate must be met: loops route slower than estimated
_INTERVAL_GROWTH_EXPONENT = 0.8  # under 1, so that skipping intervals rarely passes one that fits


class DeviceFullError(CheckError):
    """No plan fits the device at the required rate.

    Attributes:
        utilization: The scarcest resource of the nearest plan, as a multiple of the usable amount.
            None if no plan came near enough to be estimated.
    """

    def __init__(self, message: str, utilization: float | None = None) -> None:
        super().__init__(message)
        self.utilization = utilization


def choose_plan(
    model: FixedPointModel,
    device: Device,
    rate: float | None = None,
    clocks_mhz: Sequence[float] = (100.0,),
    reloadable: bool = False,
    max_lanes: int = MAX_LANES,
    extra_slack: float = 0.0,
) -> Plan:
    """Return the plan with the least area that reaches `rate`.

    Without a rate, the plan has one lane, the shortest interval that fits, and the fastest clock
    that adds little area.

    Args:
        model: The model to plan for.
        device: The resources that the core may use.
        rate: The required queries per second, or None.
        clocks_mhz: The clocks that the board can generate.
        reloadable: Whether the weights must be writable.
        max_lanes: The maximum number of lanes.
        extra_slack: The fraction of each cycle to leave unused, beyond the routing margin.

    Raises:
        InputError: `rate` is not positive and finite.
        DeviceFullError: No plan fits `device`, or none that fits reaches `rate`.
    """
    check_rate(rate)
    folded_slack = extra_slack if rate is None else extra_slack + _FOLDED_SLACK
    evaluator = PlanEvaluator(
        model, device, sorted(clocks_mhz), reloadable, extra_slack, folded_slack
    )
    if rate is None:
        return _choose_default(_list_single_lanes(evaluator, _MAX_DEFAULT_CLOCK_MHZ)).plan

    candidates = list_candidates_for_rate(evaluator, rate, max_lanes)
    if fitting := [candidate for candidate in candidates if candidate.fits_device()]:
        return min(fitting, key=lambda each: (each.estimate.area, each.plan.clock_mhz)).plan
    fastest = max(
        (_add_lanes(evaluator, lane, max_lanes).plan for lane in _list_single_lanes(evaluator)),
        key=lambda plan: plan.queries_per_second,
    )
    if fastest.queries_per_second >= rate:
        return fastest
    shortage, utilization = "it needs too many LUTs", None
    if candidates:
        nearest = min(candidates, key=Candidate.compute_utilization)
        shortage, utilization = nearest.describe_shortage(), nearest.compute_utilization().fraction
    elif fastest.lanes == max_lanes:
        shortage = f"a core has at most {max_lanes} lane(s)"
    raise DeviceFullError(
        f"{rate:,.0f} queries a second are out of reach: {shortage}; "
        f"{int(fastest.queries_per_second):,} would fit",
        utilization,
    )


def check_rate(rate: float | None) -> None:
    """Raise `InputError` unless `rate` is None, or positive and finite."""
    if rate is not None and not 0 < rate < math.inf:
        raise InputError(f"the rate must be a positive number of queries a second, not {rate:g}")


def _choose_default(single_lanes: Sequence[Candidate]) -> Candidate:
    """Return the fastest of `single_lanes` that is not much larger than the first."""
    max_area = _MAX_DEFAULT_AREA_RATIO * single_lanes[0].estimate.area
    return min(
        (candidate for candidate in single_lanes if candidate.estimate.area <= max_area),
        key=lambda each: (each.has_high_latency, -each.plan.queries_per_second),
    )


def _list_single_lanes(
    evaluator: PlanEvaluator, max_clock_mhz: float = math.inf
) -> list[Candidate]:
    """Return the least folded lane that fits, and then the unfolded lanes at faster clocks."""
    base_mhz, *faster_clocks_mhz = evaluator.target_clocks_mhz
    lanes = [_find_least_folded(evaluator, base_mhz)]
    previous_mhz = base_mhz
    for clock_mhz in faster_clocks_mhz:
        plan = lanes[-1].plan
        if clock_mhz > max_clock_mhz or plan.interval > 1 or plan.clock_mhz < previous_mhz:
            break
        candidate = evaluator.find_best(1, 1, clock_mhz)
        if not candidate or not candidate.fits_device():
            break
        lanes.append(candidate)
        previous_mhz = clock_mhz
    return lanes


def _find_least_folded(evaluator: PlanEvaluator, clock_mhz: float) -> Candidate:
    """Return the single lane with the shortest interval that fits, or raise `DeviceFullError`."""
    oversized, next_interval = [], 0.0
    for interval in evaluator.intervals:
        if interval < min(next_interval, evaluator.intervals[-1]):
            continue
        if candidate := evaluator.find_best(1, interval, clock_mhz):
            if candidate.fits_device():
                return candidate
            oversized.append(candidate)
            utilization = candidate.compute_utilization().fraction
            next_interval = interval * utilization**_INTERVAL_GROWTH_EXPONENT
    advice = "fit it with --max-luts, or with fewer --neurons, inputs or --bits"
    if not oversized:
        raise DeviceFullError(
            f"the model does not fit at any rate, or its logic is too slow for {clock_mhz:g} MHz: "
            f"use a slower clock, or {advice}"
        )
    smallest = min(oversized, key=Candidate.compute_utilization)
    raise DeviceFullError(
        f"the model does not fit at any rate: {smallest.describe_shortage()}; {advice}",
        smallest.compute_utilization().fraction,
    )


def _add_lanes(evaluator: PlanEvaluator, single_lane: Candidate, max_lanes: int) -> Candidate:
    """Return the most copies of `single_lane` that fit. A folded lane is returned as it is."""
    if single_lane.plan.interval > 1:
        return single_lane
    usable_luts = single_lane.usable_logic_fraction * evaluator.device.luts
    for lanes in range(min(max_lanes, int(usable_luts / single_lane.estimate.luts) + 1), 1, -1):
        candidate = evaluator.find_best(lanes, 1, single_lane.plan.clock_mhz)
        if candidate and candidate.fits_device():
            return candidate
    return single_lane
