"""The adaptive equalizer's Verilog equals its integer model."""

import pytest

from fractile.apps.equalizer import Channel, hardware
from fractile.apps.equalizer.adaptive import datapath
from fractile.apps.equalizer.adaptive.core import choose_adaptive_plan
from fractile.boards.catalog import find_board
from fractile.hw.plan import Plan
from fractile.hw.planning.planner import DeviceFullError
from fractile.utils.errors import CheckError, InputError


@pytest.mark.slow
def test_three_symbols_and_a_coarse_converter_are_bit_exact(make_adaptive, tmp_path):
    channel = Channel(18, (1, 0.4), pam=3)  # a label can then be unknown
    model, received = make_adaptive(channel, 3, 2, sample_bits=5, time_constant=4)
    assert model.sample_shift < 0
    report = hardware.generate(model, received[:100], tmp_path, rate=200e6)["equalizer"]
    assert (report["planned_clock_mhz"], report["cycles"]) == (200, 1)


@pytest.mark.slow
def test_verification_detects_updates_during_the_warm_up(make_adaptive, tmp_path, monkeypatch):
    model, received = make_adaptive(Channel(15), time_constant=4)
    build_warm_up = datapath.build_warm_up
    monkeypatch.setattr(
        datapath, "build_warm_up", lambda registers, _: build_warm_up(registers, model.queue_length)
    )
    with pytest.raises(CheckError, match="mismatch in the equalizer"):
        hardware.generate(model, received[:100], tmp_path)


@pytest.mark.parametrize(("taps", "delay"), [(1, 0), (4, 1), (6, 0), (7, 7), (12, 5), (20, 1)])
@pytest.mark.parametrize("channel", [Channel(15), Channel(25, (0.9, 0.3), pam=4)])
def test_queue_covers_the_loop_at_a_fast_clock(make_adaptive, channel, taps, delay):
    model, _ = make_adaptive(channel, taps, delay)
    plan = Plan(clock_mhz=250, family="ecp5", routing_margin_ns=1)
    assert datapath.build_equalizer_datapath(model, plan).latency < model.queue_length


def test_plan_rejects_small_board_and_impossible_rate(make_adaptive):
    model, _ = make_adaptive(Channel(15), channel_taps=6)
    with pytest.raises(InputError, match="positive number"):
        choose_adaptive_plan(model, find_board("ulx3s-85f"), float("nan"))
    with pytest.raises(DeviceFullError, match="channel_taps=6 and taps=4 does not fit"):
        choose_adaptive_plan(model, find_board("icebreaker"), 1e6)
    with pytest.raises(DeviceFullError, match="400,000,000 symbols a second are out of reach"):
        choose_adaptive_plan(make_adaptive(Channel(15))[0], find_board("ulx3s-85f"), 400e6)
