"""The clock that a build reports is a bound, and a hold violation fails the build."""

import json

import pytest

from fractile.boards import build
from fractile.boards.catalog import find_board
from fractile.boards.measure import Harness, measure
from fractile.boards.top import Top
from fractile.utils.errors import CheckError

CHAINED_MULTIPLIERS = """
module chain(input clk, input [15:0] a, b, c, d, output [15:0] y);
  wire [31:0] ab = a * b, abc = ab[23:8] * c, abcd = abc[23:8] * d;
  assign y = abcd[23:8];
endmodule
"""
CRITICAL_PATH_LOG = "Info: Critical path report for clock 'core_clock' (posedge -> posedge):\n\n"
HOLD_LOG = "Warning: Hold/min time violation for clock 'posedge core_clock':\n"


@pytest.mark.slow
def test_ice40_clock_includes_the_multipliers():
    routed = measure(CHAINED_MULTIPLIERS, "chain", "ice40up", 24)
    assert routed.dsps == 3
    assert 15 < routed.fmax_mhz < 1000 / (3 * 9.05)


@pytest.mark.slow
def test_gowin_clock_includes_the_multipliers(monkeypatch):
    board = find_board("tang-nano-9k")  # routes several times as fast as the reference board
    monkeypatch.setattr("fractile.boards.measure.find_board", lambda name: board)
    routed = measure(CHAINED_MULTIPLIERS, "chain", "gowin", 27)
    assert routed.dsps == 3
    assert 25 < routed.fmax_mhz < 1000 / (3 * 6.0)
    assert "passthrough_lut" in routed.critical_path


@pytest.fixture
def route_with_logs(tmp_path, monkeypatch):
    """Routes with a stub for nextpnr that prints each of the given logs in turn."""
    report = {"fmax": {"core_clock": {"achieved": 120.0}}, "utilization": {}}
    (tmp_path / "timing.json").write_text(json.dumps(report))
    (tmp_path / "cells.json").write_text(json.dumps({"design": {"num_cells_by_type": {}}}))
    ports = {"clk": {}, "a": {"direction": "input", "bits": [2]}}
    ports["y"] = {"direction": "output", "bits": [3]}
    top = Top(find_board("ulx3s-25f"), 100, Harness("core", ports))

    def route(*logs):
        outputs = (CRITICAL_PATH_LOG + log for log in logs)
        monkeypatch.setattr(build, "run_tool", lambda *arguments: next(outputs))
        return build.Build(top, "", tmp_path).place_and_route()

    return route


def test_hold_violation_with_every_seed_fails(route_with_logs):
    with pytest.raises(CheckError, match="violates a hold time at clock 'posedge core_clock'"):
        route_with_logs(HOLD_LOG, HOLD_LOG, HOLD_LOG)


def test_hold_violation_is_retried_with_other_seeds(route_with_logs):
    assert route_with_logs(HOLD_LOG, HOLD_LOG, "").fmax_mhz == 120
