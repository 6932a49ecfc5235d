"""The planner meets the rate within the device, or names the resource that is lacking."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from fractile.boards.catalog import find_board
from fractile.hw.planning import evaluator
from fractile.hw.planning.estimate import estimate_resources
from fractile.hw.planning.planner import choose_plan
from fractile.model import quantize
from fractile.utils.errors import CheckError

pytestmark = pytest.mark.slow

RESOURCES = ("luts", "flipflops", "dsps", "brams")


@pytest.fixture(scope="module")
def model(make_network):
    return quantize(*make_network(1, 3, 12, 2), bits=8)


def plan_and_check(model, board_name, rate=None):
    """Return a plan and its estimate, having checked both against the board."""
    board = find_board(board_name)
    plan = choose_plan(model, board.device, rate, board.clocks_mhz)
    cost = estimate_resources(model, plan)
    assert plan.clock_mhz in board.clocks_mhz and cost.fmax_mhz >= 0.999 * plan.clock_mhz
    assert all(getattr(cost, name) <= getattr(board.device, name) for name in RESOURCES)
    return plan, cost


def test_higher_rate_is_met_with_more_area(model):
    rates = [1e5, 2e7, 1e8, 4e8]
    plans, costs = zip(*(plan_and_check(model, "ulx3s-85f", rate) for rate in rates), strict=True)
    assert all(plan.queries_per_second >= rate for plan, rate in zip(plans, rates, strict=True))
    assert costs[0].area < costs[1].area < costs[2].area < costs[3].area
    assert plans[0].interval > 1 and plans[-1].lanes > 1


@pytest.mark.parametrize(("seed", "board_name"), [(0, "ulx3s-85f"), (1, "icebreaker")])
def test_lower_rate_never_gives_more_area(make_network, monkeypatch, seed, board_name):
    model = quantize(*make_network(seed, 2, 4, 2), bits=6)
    monkeypatch.setattr(evaluator, "build_datapath", cache(evaluator.build_datapath))  # for speed
    max_rate = 1e9 if board_name == "ulx3s-85f" else 1e7
    rates = np.sort(np.exp(np.random.default_rng(seed).uniform(np.log(5e5), np.log(max_rate), 30)))
    plans, costs = zip(*(plan_and_check(model, board_name, rate) for rate in rates), strict=True)
    assert all(plan.queries_per_second >= rate for plan, rate in zip(plans, rates, strict=True))
    areas = [cost.area for cost in costs]
    assert areas == sorted(areas) and areas[0] < areas[-1], [*zip(areas, plans, strict=True)]


def test_small_core_has_one_fast_lane_unless_the_rate_needs_more(make_network):
    model = quantize(*make_network(0, 2, 8, 1, ["tree"]), bits=8)
    plans = [plan_and_check(model, "ulx3s-85f", rate)[0] for rate in (None, 250e6, 2e9)]
    assert [(plan.lanes, plan.interval, plan.clock_mhz) for plan in plans] == [
        (1, 1, 200),
        (1, 1, 250),
        (11, 1, 187.5),  # the flow control of so many lanes misses 250 MHz
    ]


def test_default_plan_is_folded_only_on_a_small_device(model):
    small_plan, _ = plan_and_check(model, "icebreaker")
    large_plan, cost = plan_and_check(model, "ulx3s-25f")
    assert small_plan.interval > 1 and small_plan.queries_per_second >= 1e6
    assert large_plan.interval == 1 and cost.latency * 1000 / large_plan.clock_mhz < 400


def test_rate_suggested_by_the_error_is_achievable(model):
    with pytest.raises(CheckError, match=r"out of reach: it needs .*LUTs") as error:
        plan_and_check(model, "icebreaker", 1e8)
    suggested_rate = int(str(error.value).split()[-3].replace(",", ""))
    plan, _ = plan_and_check(model, "icebreaker", suggested_rate)
    assert plan.queries_per_second >= suggested_rate


def test_oversized_model_error_names_the_resource_and_the_remedy(make_network):
    model, board = quantize(*make_network(2, 6, 4000, 2), bits=12), find_board("icebreaker")
    with pytest.raises(CheckError, match=r"needs about [\d,]+ (LUTs|block RAMs).*--max-luts"):
        choose_plan(model, board.device, clocks_mhz=board.clocks_mhz)


def test_wide_words_lower_the_clock(make_network):
    model = quantize(*make_network(3, 1, 2, 2), bits=24, log_domain=False)
    board = find_board("ice40-hx8k-evn")
    unlimited_device = replace(board.device, luts=10**6, flipflops=10**6, brams=10**4)
    plan = choose_plan(model, unlimited_device, clocks_mhz=board.clocks_mhz)
    assert plan.clock_mhz < 72 and estimate_resources(model, plan).fmax_mhz >= plan.clock_mhz


def test_slow_block_ram_lowers_the_clock_without_exceeding_the_rate(make_network):
    model, board = quantize(*make_network(2, 4, 1024, 2), bits=10), find_board("ulx3s-85f")
    plan = choose_plan(model, board.device, 1e6, board.clocks_mhz)
    assert 1e6 <= plan.queries_per_second < 2e6
