"""Size selection: the most accurate model within an area limit, or within the board at a rate.

The trainer only approximates the hardware's area. Each model is therefore quantized and planned,
and the trainer's budget is corrected by the result.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import cast

from ..hw.folder import Design
from ..hw.planning.planner import DeviceFullError
from ..model.fixed_base import FixedPointModel
from ..model.training.quantile.summary import Summary
from ..utils.errors import CheckError
from ..utils.progress import log
from .models import Network
from .options import FitOptions, GenerateOptions
from .planning import AreaExceededError, compute_area, estimate_report, plan_for_board, select_board
from .report.summary import Report

# Without a requested rate: a million queries per second, even if routing costs a sixth of it.
_DEFAULT_MIN_RATE = 1.2e6
_MAX_FIT_COUNT = 8
_MAX_FIT_COUNT_AFTER_SUCCESS = 4  # later fits would only add the last few percent of area
_TARGET_LOAD = 0.99  # each correction aims below the limit, since the area varies between fits
_MIN_GOOD_LOAD = 0.97  # the remaining area would lower the loss by less than its noise
_MIN_BUDGET_USE = 0.8  # a trainer that uses less has stopped because the loss no longer falls
_MIN_BUDGET_STEP = 0.015  # a smaller relative change of the budget is not worth a fit
_MAX_STEP_GAIN = 3  # over a proportional correction: the area is noisy, and so is its slope
_MAX_AREA_RETRIES = 2  # each one routes again
_RETRY_AREA_RATIO = 0.98  # the error of the estimate differs a little between models
_UNKNOWN_LOAD = 1.6  # assumed for a model that is too large by an unknown amount
_TYPICAL_LINK_LUTS = 110  # deducted from the first budget, before the ports are known

type Trainer = Callable[[FitOptions], tuple[Network, FixedPointModel]]


@dataclass(frozen=True)
class Candidate:
    """A trained model, and how it compares with the limits.

    Attributes:
        network: The fitted estimator.
        model: Its fixed-point model.
        report: The estimated report, or None if no plan fits the board at the rate.
        load: The model's size as a multiple of the largest that meets every limit. None if it
            meets them with an unknown margin.
    """

    network: Network
    model: FixedPointModel
    report: Report | None
    load: float | None

    @property
    def meets_limits(self) -> bool:
        return self.load is None or self.load <= 1


def select_model_size(
    train: Trainer,
    fitting: FitOptions,
    generating: GenerateOptions,
    preferred: FitOptions | None = None,
) -> Candidate:
    """Return the model with the least validation loss that meets the limits.

    The limits are the board, the rate and `fitting.max_luts`. Without `max_luts`, the first model
    is returned if it meets them or if `fitting` specifies its size. If no model meets them, the
    result is one for which `generate` builds a slower core or reports the cause.

    Args:
        train: Fits and quantizes a model.
        fitting: The options that the search varies.
        generating: The board, the rate and the features of the core.
        preferred: The options of the first model, if they differ from `fitting`.

    Raises:
        CheckError: If no model is within `fitting.max_luts`.
    """
    max_area = fitting.max_luts

    def evaluate(options: FitOptions) -> Candidate:
        return evaluate_model(*train(options), generating, max_area)

    budget = None if max_area is None else _choose_first_budget(max_area, generating)
    candidates = [evaluate(replace(preferred or fitting, max_luts=budget))]
    is_size_specified = fitting.neurons or fitting.keep or fitting.method != "tuned"
    if max_area is None and (candidates[0].meets_limits or is_size_specified):
        return candidates[0]
    if fitting.method == "tuned" and not (fitting.classes and is_size_specified):
        candidates += _search_budgets(evaluate, fitting, candidates[0], budget)

    if passing := [candidate for candidate in candidates if candidate.meets_limits]:
        return min(passing, key=lambda candidate: candidate.network.summary_.loss)
    if max_area is not None:
        raise CheckError(_describe_failure(candidates, max_area, generating))
    return next((candidate for candidate in candidates if candidate.report), candidates[-1])


def build_within_area[T](
    select: Callable[[FitOptions], Candidate], build: Callable[[Candidate], T], fitting: FitOptions
) -> T:
    """Return `build(select(fitting))`, with a smaller model if it raises `AreaExceededError`.

    That happens if routing takes more area than estimated, or missed timing needs more lanes.
    """
    selected = select(fitting)
    for _ in range(_MAX_AREA_RETRIES):
        try:
            return build(selected)
        except AreaExceededError as error:
            log.warning("Fitting a smaller model: %s", error)
            assert fitting.max_luts is not None and selected.report is not None
            ratio = _RETRY_AREA_RATIO * compute_area(selected.report) / error.area
            selected = select(replace(fitting, max_luts=int(ratio * fitting.max_luts)))
    return build(selected)


def evaluate_model(
    network: Network, model: FixedPointModel, generating: GenerateOptions, max_area: int | None
) -> Candidate:
    """Plan `model`, and compare it with the board, the rate and `max_area`."""
    try:
        plan = plan_for_board(model, generating)
    except DeviceFullError as error:
        is_known = error.utilization is not None and error.utilization > 1
        return Candidate(network, model, None, error.utilization if is_known else _UNKNOWN_LOAD)
    report = estimate_report(Design(model, plan), select_board(generating))
    load = None if max_area is None else compute_area(report) / max_area
    if generating.rate is None:
        is_too_slow = plan.interval > 1 if max_area else plan.queries_per_second < _DEFAULT_MIN_RATE
        if is_too_slow:
            load = max(load or 0, _UNKNOWN_LOAD)
    return Candidate(network, model, report, load)


def _choose_first_budget(max_area: int, generating: GenerateOptions) -> int:
    """Return the trainer's budget for one unfolded lane."""
    max_clock_mhz = select_board(generating).clocks_mhz[-1]
    min_lane_count = math.ceil((generating.rate or 1) / (max_clock_mhz * 1e6))
    core_area = max(_TARGET_LOAD * max_area - _TYPICAL_LINK_LUTS, max_area / 2)
    return math.ceil(core_area / min_lane_count)


def _search_budgets(
    evaluate: Callable[[FitOptions], Candidate],
    fitting: FitOptions,
    candidate: Candidate,
    budget: int | None,
) -> Iterator[Candidate]:
    """Yield models for corrected budgets, starting from `candidate`, which had `budget`."""
    max_passing, min_failing = 0.0, math.inf  # budgets
    measured: list[tuple[int, float]] = []  # each budget with its load, where that is known
    for fit_count in range(1, _MAX_FIT_COUNT):
        used = _get_estimated_luts(candidate)
        budget = budget or used
        if candidate.meets_limits:
            is_saturated = used < _MIN_BUDGET_USE * budget
            if is_saturated or (candidate.load or 0) >= _MIN_GOOD_LOAD:
                return
            max_passing = budget
        else:
            min_failing = budget = min(budget, used)
        if max_passing and fit_count >= _MAX_FIT_COUNT_AFTER_SUCCESS:
            return
        next_budget = math.inf
        if candidate.load is not None:
            measured.append((budget, candidate.load))
            next_budget = _extrapolate_budget(measured, candidate.report)
        if not max_passing < next_budget < min_failing:
            next_budget = math.sqrt(max_passing * min_failing)
        if not max_passing:  # however small the excess, some model must meet the limits
            next_budget = min(next_budget, (1 - _MIN_BUDGET_STEP) * budget)
        elif abs(next_budget - budget) < _MIN_BUDGET_STEP * budget:
            return
        budget = math.ceil(next_budget)
        verdict = "leaves area unused" if candidate.meets_limits else "is too large"
        if candidate.report:
            verdict += f", at an area of {compute_area(candidate.report):,}"
        log.info("The model %s: trying a budget of %d LUTs", verdict, budget)
        candidate = evaluate(replace(fitting, max_luts=budget))
        yield candidate
        if _get_estimated_luts(candidate) == used > budget:
            return  # the trainer has no smaller model


def _get_estimated_luts(candidate: Candidate) -> int:
    """Return the quantile trainer's own estimate, which its budget bounds."""
    return cast(Summary, candidate.network.summary_).estimated_luts


def _extrapolate_budget(measured: list[tuple[int, float]], report: Report | None) -> float:
    """Return the budget for `_TARGET_LOAD`, by the secant through the last (budget, load) pairs.

    With only one pair, each LUT of the budget is assumed to add one to each lane of `report`.
    """
    budget, load = measured[-1]
    proportional_step = budget * (_TARGET_LOAD / load - 1)
    gain = 1.0
    if len(measured) > 1 and measured[-2][1] != load:
        secant = (budget - measured[-2][0]) / (load - measured[-2][1])
        gain = secant * load / budget
    elif report:
        gain = compute_area(report) / (report.lanes * budget)
    gain = min(max(gain, 1), _MAX_STEP_GAIN)
    return max(budget + gain * proportional_step, budget / (_MAX_STEP_GAIN * load))


def _describe_failure(
    candidates: list[Candidate], max_area: int, generating: GenerateOptions
) -> str:
    rate = f"{generating.rate:,.0f} queries a second" if generating.rate else "one row a clock"
    message = f"no model fits --max-luts {max_area} on {generating.board} at {rate}"
    if areas := [compute_area(candidate.report) for candidate in candidates if candidate.report]:
        message += f": the smallest has an area of {min(areas):,}"
    return f"{message}; raise the limit, lower --rate or give --no-novelty"
