"""Plans a core for a board, and estimates its speed and area together with the serial link."""

import math
from dataclasses import replace
from functools import lru_cache

from ..boards.catalog import Board, configure_board
from ..boards.link import estimate_link_area
from ..boards.protocol import Framing
from ..hw.folder import Design
from ..hw.plan import Plan
from ..hw.planning.estimate import LUTS_PER_BRAM, LUTS_PER_DSP, estimate_resources
from ..hw.planning.planner import MAX_LANES, choose_plan
from ..model.adaptive.fixed import build_adaptive
from ..model.fixed_base import FixedPointModel
from ..model.monitor.fixed import build_monitor, has_state
from ..utils.errors import CheckError
from .options import GenerateOptions
from .report.summary import RESOURCE_LABELS, Report


class AreaExceededError(CheckError):
    """The design's `area` is above the limit."""

    def __init__(self, report: Report, max_luts: int) -> None:
        self.area = compute_area(report)
        super().__init__(
            f"the design has an area of {self.area:,} ({report.source}, {report.lanes} lane(s)), "
            f"which is above --max-luts {max_luts}"
        )


def configure_model(model: FixedPointModel, options: GenerateOptions) -> FixedPointModel:
    """Return `model` with the query and answer fields that `options` adds."""
    if options.class_only:
        model = model.with_class_only()
    if options.adaptive:
        model = build_adaptive(model, options.time_constant)
    if options.monitor:
        return build_monitor(model, options.quantiles, options.persistence)
    if options.cdf and not model.answers_cdf:
        model = model.with_cdf()
    if options.quantiles is not None:
        model = model.with_quantiles(options.quantiles)
    return model


def select_board(options: GenerateOptions) -> Board:
    """Return the board of `options`, with the user's family and clock if it is `generic`."""
    return configure_board(options.board, options.family, options.clock)


@lru_cache(maxsize=4)  # `run` plans each candidate, and then generates one of them
def plan_for_board(
    model: FixedPointModel,
    options: GenerateOptions,
    max_clock_mhz: float = math.inf,
    timing_margin: float = 0.0,
) -> Plan:
    """Return the plan for the resources that the serial link leaves on `options.board`.

    `timing_margin` is the fraction of each clock period to leave unused, beyond the usual margin.

    Raises:
        CheckError: If no plan fits the board and reaches `options.rate`.
    """
    board = select_board(options)
    link_luts, link_flipflops = _estimate_link_area(board, model, 1, options.reloadable)
    available = replace(
        board.device,
        luts=board.device.luts - link_luts,
        flipflops=board.device.flipflops - link_flipflops,
    )
    clocks_mhz = [clock for clock in board.clocks_mhz if clock <= max_clock_mhz]
    if not clocks_mhz:
        raise CheckError(f"{board.name} has no clock of {max_clock_mhz:.1f} MHz or less")
    max_lanes = 1 if has_state(model) else MAX_LANES
    return choose_plan(
        model, available, options.rate, clocks_mhz, options.reloadable, max_lanes, timing_margin
    )


def estimate_report(design: Design, board: Board) -> Report:
    """Return the report of `design` on `board`, with every figure estimated before synthesis."""
    plan = design.plan
    core = estimate_resources(design.model, plan)
    link_luts, link_flipflops = _estimate_link_area(
        board, design.model, plan.lanes, plan.reloadable
    )
    return Report(
        board=board.name,
        family=board.device.family,
        source="estimate",
        fmax_mhz=max(core.fmax_mhz, plan.clock_mhz),  # the planner allows 0.1% for rounding
        clock_mhz=plan.clock_mhz,
        cycles_per_query=plan.interval,
        lanes=plan.lanes,
        queries_per_second=0.0,  # `with_clock` computes this and `latency_ns`
        latency_cycles=core.latency,
        latency_ns=0.0,
        luts=core.luts + link_luts,
        flipflops=core.flipflops + link_flipflops,
        dsps=core.dsps,
        brams=core.brams,
        available={resource: getattr(board.device, resource) for resource in RESOURCE_LABELS},
        by_stage={**core.luts_by_stage, "serial link": link_luts},
        notes=board.notes,
    ).with_clock(plan.clock_mhz)


def compute_area(report: Report) -> int:
    """Return all resources of `report` as one number, in LUTs."""
    return report.luts + LUTS_PER_DSP * report.dsps + LUTS_PER_BRAM * report.brams


def check_area(report: Report, max_luts: int | None) -> None:
    """Raise `AreaExceededError` if the area of `report` is above `max_luts`."""
    if max_luts is not None and compute_area(report) > max_luts:
        raise AreaExceededError(report, max_luts)


def _estimate_link_area(
    board: Board, model: FixedPointModel, lane_count: int, reloadable: bool
) -> tuple[int, int]:
    """Return the LUTs and flip-flops of the serial link. The generic board has no link."""
    if not board.platform_name:
        return 0, 0
    return estimate_link_area(
        Framing.from_model(model, lane_count, reloadable), board.device.family
    )
