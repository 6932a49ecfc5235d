"""Timing closure: routes a design, selects its clock, and plans again if it misses timing."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..boards.build import Build, RouteResult
from ..boards.catalog import Board
from ..boards.link import Link
from ..boards.protocol import Framing
from ..boards.top import Top
from ..hw.folder import CORE_FILE_NAME, Design
from ..hw.plan import Plan
from ..hw.planning.estimate import estimate_resources
from ..model.fixed_base import FixedPointModel
from ..utils.errors import CheckError
from ..utils.progress import log
from .options import GenerateOptions
from .planning import plan_for_board
from .report.summary import RESOURCE_LABELS, Report

# Another seed and timing-driven rip-up can gain about 9% in fmax. Rip-up is for near misses alone,
# since it keeps rerouting every path that fails. In a large design, each of its 50 rounds takes a
# minute, and they do not converge.
_RESEED_MIN_FMAX_RATIO = 0.91
_MAX_RIP_UP_LUTS = 4500
_RETRY_SEEDS = (2, 3, 4)
# A fallback plan leaves this fraction of each clock period for the routes that were too long.
_FALLBACK_TIMING_MARGIN = 0.1
# The slower fallback plan stays this far below the fmax reached, since it is placed anew.
_FALLBACK_CLOCK_RATIO = 0.85
_CLOCK_TOLERANCE_MHZ = 1e-9  # absorbs rounding in a clock that is computed from a rate


class MissedTimingError(CheckError):
    """The routed design is too slow for every usable clock."""

    def __init__(self, board: Board, fmax_mhz: float, required_mhz: float) -> None:
        super().__init__(
            f"missed timing on {board.name}: the routed design reaches {fmax_mhz:.1f} MHz "
            f"and needs {required_mhz:.1f} MHz; use another --rate or a smaller model"
        )
        self.fmax_mhz = fmax_mhz


def build_top_level(design: Design, board: Board) -> Top:
    """Return the board's top level: its PLL, and the serial link around the core."""
    plan = design.plan
    link = Link(Framing.from_model(design.model, plan.lanes, plan.reloadable), design.module_name)
    return Top(board, plan.clock_mhz, link)


def build_bitstream(
    design: Design, board: Board, directory: Path, estimated: Report, rate: float | None
) -> Report:
    """Route the core in `directory`, and write the bitstream and the routing log beside it.

    Args:
        design: The design whose Verilog is in `directory`.
        board: A board that the open toolchain supports.
        directory: The staging directory.
        estimated: The report before synthesis.
        rate: The required queries per second, or None for the fastest clock that meets timing.

    Returns:
        `estimated`, with the routed area and timing.

    Raises:
        MissedTimingError: If the routed design meets no usable clock.
    """
    plan, work_directory = design.plan, directory / "work"
    verilog = (directory / CORE_FILE_NAME).read_text("utf-8")
    build = Build(build_top_level(design, board), verilog, work_directory)
    required_mhz = None if rate is None else rate * plan.interval / plan.lanes / 1e6

    routed = build.run_synthesis().place_and_route()
    min_mhz = min(_list_usable_clocks(board, routed, plan.clock_mhz, required_mhz), default=0.0)
    for seed in _RETRY_SEEDS:
        if _RESEED_MIN_FMAX_RATIO * min_mhz < routed.fmax_mhz < min_mhz:
            log.info(
                "Reached %.1f of %.1f MHz: routing with seed %d", routed.fmax_mhz, min_mhz, seed
            )
            rip_up_options = ["--tmg-ripup"] if routed.luts <= _MAX_RIP_UP_LUTS else []
            routed = build.place_and_route(["--seed", str(seed), *rip_up_options])
    clock_mhz = choose_clock(board, routed, plan.clock_mhz, required_mhz)
    build.pack_bitstream(clock_mhz)

    for name in build.list_output_files():
        (work_directory / name).rename(directory / name)

    notes = list(estimated.notes)
    if clock_mhz != plan.clock_mhz:
        notes.append(f"Planned for {plan.clock_mhz:.4g} MHz; the clock was set after routing.")
    return replace(
        estimated.with_clock(clock_mhz),
        source="routed",
        fmax_mhz=routed.fmax_mhz,
        bitstream=board.bitstream_name,
        notes=tuple(notes),
        **{resource: getattr(routed, resource) for resource in RESOURCE_LABELS},
    )


def choose_clock(
    board: Board, routed: RouteResult, planned_mhz: float, required_mhz: float | None
) -> float:
    """Return the clock of a routed design, in MHz.

    `required_mhz` is the lowest clock that gives the requested rate, or None if there is no such
    request. With a request, the planned clock is kept if it meets timing. Otherwise the result is
    the fastest clock that does.

    Raises:
        MissedTimingError: If no usable clock meets timing.
    """
    usable = _list_usable_clocks(board, routed, planned_mhz, required_mhz)
    passing = [clock for clock in usable if clock <= routed.fmax_mhz]
    if not passing:
        raise MissedTimingError(board, routed.fmax_mhz, min(usable, default=planned_mhz))
    if required_mhz is not None and planned_mhz in passing:
        return planned_mhz
    return max(passing)


def list_fallback_plans(
    model: FixedPointModel, options: GenerateOptions, fmax_mhz: float
) -> list[Plan]:
    """Return the plans to try, smallest first, after a design reached only `fmax_mhz`.

    One plan has more pipeline registers. The other also has a slower clock, which is more likely
    to meet timing but can need twice the lanes for the same rate.
    """
    plans = set()
    for max_clock_mhz in (_FALLBACK_CLOCK_RATIO * fmax_mhz, math.inf):
        with suppress(CheckError):
            plans.add(plan_for_board(model, options, max_clock_mhz, _FALLBACK_TIMING_MARGIN))
    return sorted(plans, key=lambda plan: (estimate_resources(model, plan).area, plan.clock_mhz))


def _list_usable_clocks(
    board: Board, routed: RouteResult, planned_mhz: float, required_mhz: float | None
) -> list[float]:
    """Return the clocks of `required_mhz` or more that can be set without routing again."""
    clocks = [planned_mhz]
    if board.pll_settings[
        planned_mhz
    ]:  # a routed PLL can be reconfigured, but not added or removed
        clocks = [
            clock for clock in board.list_clocks_mhz(routed.dsps) if board.pll_settings[clock]
        ]
    if not board.toolchain.may_exceed_planned_clock:
        clocks = [clock for clock in clocks if clock <= planned_mhz]
    return [clock for clock in clocks if clock >= (required_mhz or 0) - _CLOCK_TOLERANCE_MHZ]
