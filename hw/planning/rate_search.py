"""The candidates that reach a rate.

The operating points (lanes, interval and clock) and their plans do not depend on the rate, which
only filters them. A lower rate therefore has every candidate of a higher one, and never gives a
larger core. The search omits only points that are faster than a clearly larger candidate.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from ..device import FAMILIES
from .candidate import Candidate
from .evaluator import PlanEvaluator

# Area falls with the interval, but unevenly, since each loop's period must divide the interval.
# Shorter intervals are tried until the area is this multiple of the least area so far.
_MAX_AREA_RATIO = 1.15
_MAX_UTILIZATION = 1.35  # the same limit while nothing fits, as a multiple of the device
# These intervals are probed to find the ranges in which folding saves nothing.
_PROBE_INTERVALS = (1, 4, 10, 20, 48, 96, *(240 << shift for shift in range(16)))
# The fraction of the area that folding must save from one probe to the next. A faster clock must
# save more, since it adds registers.
_MIN_SAVING, _MIN_SAVING_AT_FASTER_CLOCK = 0.08, 0.2
_MAX_FOLDED_CLOCK_MHZ = 200  # a loop's multiplexer and adder need a longer period than faster ones
# Where flip-flops occupy logic cells, an unfolded core is smaller at this fraction of the clock.
_SLOW_CLOCK_RATIO = 2 / 3


def list_candidates_for_rate(
    evaluator: PlanEvaluator, rate: float, max_lanes: int
) -> list[Candidate]:
    """Return candidates that reach `rate`, among them the smallest. They need not fit."""
    candidates: list[Candidate] = []
    probe_interval = cache(evaluator.probe_interval)
    oversized_interval = 0  # a lane with this interval or less is too large at any faster clock too
    for clock_mhz in evaluator.target_clocks_mhz:
        is_base_clock = clock_mhz == evaluator.target_clocks_mhz[0]
        min_saving = _MIN_SAVING if is_base_clock else _MIN_SAVING_AT_FASTER_CLOCK
        for interval in reversed(evaluator.intervals):
            if interval <= oversized_interval:
                break
            if interval > 1 and (
                interval * rate > clock_mhz * 1e6
                or clock_mhz > _MAX_FOLDED_CLOCK_MHZ
                or _estimate_saving(probe_interval, interval) < min_saving
            ):
                continue
            candidate = _find_enough_lanes(evaluator, interval, clock_mhz, rate, max_lanes)
            if candidate is None:
                continue
            if candidate.plan.queries_per_second >= rate:
                candidates.append(candidate)
            if _is_clearly_larger(candidate, candidates):
                if candidate.plan.lanes == 1:
                    oversized_interval = interval
                break
    if FAMILIES[evaluator.device.family].flipflop_occupies_cell:
        slow_mhz = evaluator.round_down_clock(_SLOW_CLOCK_RATIO * evaluator.target_clocks_mhz[0])
        if oversized_interval <= 2 and rate <= slow_mhz * 1e6:
            candidate = evaluator.find_best(1, 1, slow_mhz)
            if candidate and candidate.plan.queries_per_second >= rate:
                candidates.append(candidate)
    return candidates


def _find_enough_lanes(
    evaluator: PlanEvaluator, interval: int, clock_mhz: float, rate: float, max_lanes: int
) -> Candidate | None:
    """Return the candidate with the lanes that `rate` needs. A folded one has a single lane."""
    if interval > 1:
        return evaluator.find_best(1, interval, clock_mhz)
    lanes = math.ceil(rate / (clock_mhz * 1e6))
    while lanes <= max_lanes and (candidate := evaluator.find_best(lanes, 1, clock_mhz)):
        if candidate.plan.queries_per_second >= rate:
            return candidate
        lanes = max(lanes + 1, math.ceil(rate / (candidate.plan.clock_mhz * 1e6)))
    return None


def _is_clearly_larger(candidate: Candidate, others: list[Candidate]) -> bool:
    """Return whether no shorter interval at the clock of `candidate` can be the best choice."""
    if areas := [other.estimate.area for other in others if other.fits_device()]:
        return candidate.estimate.area > _MAX_AREA_RATIO * min(areas)
    return candidate.compute_utilization().fraction > _MAX_UTILIZATION


def _estimate_saving(probe_interval: Callable[[int], Candidate | None], interval: int) -> float:
    """Return the fraction of the area saved between the probes around `interval`; 1 if unknown."""
    index = min(bisect_left(_PROBE_INTERVALS, interval), len(_PROBE_INTERVALS) - 1)
    faster, slower = map(probe_interval, _PROBE_INTERVALS[index - 1 : index + 1])
    if not (faster and slower and faster.fits_device()):
        return 1.0
    return 1 - slower.estimate.area / faster.estimate.area
