"""`--board generic`, for the user's own family and clock."""

import re
from dataclasses import replace

import pytest

from fractile.boards.devices import GENERIC_BY_FAMILY
from fractile.flow import GenerateOptions, generate
from fractile.flow.options import FAMILY_NAMES
from fractile.hw.planning.estimate import estimate_resources
from fractile.hw.planning.planner import choose_plan
from fractile.model import quantize
from fractile.utils.errors import CheckError, InputError


@pytest.fixture(scope="module")
def small_model(make_network):
    return quantize(*make_network(1, 2, 4, 1), bits=7)


def test_help_lists_every_family():
    assert set(FAMILY_NAMES) == GENERIC_BY_FAMILY.keys()


@pytest.mark.slow
def test_estimate_is_near_the_synthesized_counts(small_model, tmp_path):
    options = GenerateOptions(board="generic", family="gowin", clock=62.5e6, synthesize=True)
    report = generate(small_model, tmp_path, options)
    assert (report.source, report.family, report.clock_mhz) == ("synthesized", "gowin", 62.5)
    assert "-period 16.000 [get_ports clk]" in (tmp_path / "core.sdc").read_text()
    estimated_luts = int(re.search(r"was ([\d,]+) LUTs", str(report))[1].replace(",", ""))
    assert estimated_luts == pytest.approx(report.luts, rel=0.2)
    assert "No vendor tool has run" in str(report)


@pytest.mark.slow
def test_xilinx_plan_uses_dsps_when_luts_are_scarce(make_network):
    model, device = quantize(*make_network(1, 2, 6, 2), bits=7), GENERIC_BY_FAMILY["xilinx7"]
    without_dsps = choose_plan(model, replace(device, dsps=0), clocks_mhz=[100])
    lut_count = estimate_resources(model, without_dsps).luts
    plan = choose_plan(model, replace(device, luts=round(lut_count / 0.7)), clocks_mhz=[100])
    estimate = estimate_resources(model, plan)
    assert plan.interval == 1 and estimate.dsps > 0 and estimate.luts < lut_count


@pytest.mark.slow
def test_unreachable_clock_is_named_in_the_error(small_model, tmp_path):
    options = GenerateOptions(board="generic", family="ice40", clock=900e6)
    with pytest.raises(CheckError, match="900 MHz"):
        generate(small_model, tmp_path, options)


def test_synthesize_needs_the_generic_board(small_model, tmp_path):
    with pytest.raises(InputError, match="--synthesize needs --board generic"):
        generate(small_model, tmp_path, GenerateOptions(synthesize=True))
