"""Clock selection, and retries after missed timing, with a stub in place of the router."""

import pytest

from fractile.boards.build import ROUTE_LOG, RouteResult
from fractile.boards.catalog import find_board
from fractile.flow import GenerateOptions, generate, timing_closure
from fractile.flow.timing_closure import MissedTimingError, choose_clock
from fractile.model import quantize
from fractile.utils.errors import CheckError

RATE = 215e6  # the lowest clock that gives it is 216.7 MHz


def make_routed(fmax_mhz, dsps=0):
    return RouteResult(1, 1, dsps, 0, fmax_mhz, "")


@pytest.mark.parametrize(
    ("board", "routed", "planned_mhz", "required_mhz", "expected_mhz"),
    [
        ("ulx3s-85f", make_routed(100.2), 125, None, 100),
        ("ulx3s-85f", make_routed(151), 125, None, 150),
        ("ulx3s-85f", make_routed(151), 125, 120, 125),
        ("ulx3s-85f", make_routed(100.2), 125, 100, 100),
        ("icebreaker", make_routed(134, dsps=3), 48, None, 49.5),
        ("icebreaker", make_routed(40), 12, None, 12),
        ("tang-nano-9k", make_routed(140), 54, None, 54),
    ],
)
def test_chosen_clock_meets_timing(board, routed, planned_mhz, required_mhz, expected_mhz):
    assert choose_clock(find_board(board), routed, planned_mhz, required_mhz) == expected_mhz


@pytest.mark.parametrize(
    ("board", "fmax_mhz", "planned_mhz", "required_mhz"),
    [("ulx3s-85f", 99.9, 100, 100), ("icebreaker", 11, 12, None), ("icebreaker", 14, 24, None)],
)
def test_choose_clock_raises_on_missed_timing(board, fmax_mhz, planned_mhz, required_mhz):
    with pytest.raises(CheckError, match="missed timing"):
        choose_clock(find_board(board), make_routed(fmax_mhz), planned_mhz, required_mhz)


@pytest.fixture
def generate_with_fmax(monkeypatch, make_network, tmp_path):
    """Returns a function that generates a core, given the fmax that each routing run reaches.

    That function returns the report, and the target clock of each run in MHz.
    """
    model = quantize(*make_network(0, 2, 8, 1, ["tree"]), bits=6)

    def generate_with_fmax(*fmax_values):
        remaining, target_clocks = list(fmax_values), []

        class StubBuild:
            def __init__(self, top, verilog, work_directory):
                self.board, self.target_mhz = top
                self.work_directory = work_directory

            def run_synthesis(self):
                return self

            def place_and_route(self, options=()):
                target_clocks.append(round(self.target_mhz))
                return make_routed(remaining.pop(0))

            def pack_bitstream(self, clock_mhz):
                self.work_directory.mkdir()
                for name in self.list_output_files():
                    (self.work_directory / name).touch()

            def list_output_files(self):
                return [ROUTE_LOG, self.board.bitstream_name]

        monkeypatch.setattr(timing_closure, "Build", StubBuild)
        monkeypatch.setattr(
            timing_closure, "build_top_level", lambda design, board: (board, design.plan.clock_mhz)
        )
        options = GenerateOptions(board="ulx3s-85f", rate=RATE, bitstream=True)
        return generate(model, tmp_path / "core", options), target_clocks

    return generate_with_fmax


def test_near_miss_is_routed_with_other_seeds(generate_with_fmax):
    report, target_clocks = generate_with_fmax(211, 215.9, 218)
    assert (target_clocks, report.lanes) == ([250, 250, 250], 1)
    assert RATE <= report.queries_per_second <= 218e6


def test_first_fallback_adds_registers(generate_with_fmax):
    report, target_clocks = generate_with_fmax(195, 220)
    assert (len(target_clocks), report.lanes) == (2, 1)


def test_last_fallback_adds_lanes(generate_with_fmax):
    report, target_clocks = generate_with_fmax(195, 195, 130)
    assert (len(target_clocks), target_clocks[-1], report.lanes) == (3, 150, 2)
    assert report.queries_per_second >= RATE


def test_missed_timing_on_every_plan_writes_no_files(generate_with_fmax, tmp_path):
    with pytest.raises(MissedTimingError, match=r"reaches 90\.0 MHz"):
        generate_with_fmax(195, 195, 90)
    assert not list(tmp_path.glob("core/*"))
