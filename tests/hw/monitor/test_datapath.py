"""A monitor's Verilog equals its integer model, under drift, gaps, back-pressure and resets."""

import re

import numpy as np
import pytest

from fractile.boards.monitor import MonitorDriver
from fractile.boards.protocol import Framing
from fractile.hw.core import Core
from fractile.hw.export.design_files import write_design
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.hw.planning.estimate import estimate_resources
from fractile.sim.board import SimulatedPort
from fractile.sim.session import VerificationSession
from fractile.sim.stimulus.series import SeriesSequence
from fractile.sim.verify import verify
from fractile.utils.errors import CheckError, InputError


def generate_samples(model, count):
    return SeriesSequence(model, None, np.random.default_rng(0), count).directed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "plan", "query_count"),
    [
        ("plain", Plan(clock_mhz=200, family="ecp5"), 1500),
        ("lagged", Plan(interval=3, clock_mhz=60), 300),
        ("fast", Plan(clock_mhz=20), 300),
    ],
)
def test_core_matches_model(get_monitor, tmp_path, name, plan, query_count):
    write_design(tmp_path, Design(get_monitor(name), plan))
    assert verify(tmp_path, queries=query_count).query_count == query_count


@pytest.mark.slow
def test_block_rams_and_multipliers_stall_with_the_registers(get_monitor, tmp_path):
    design = Design(get_monitor("lagged"), Plan(dsps_per_lane=8, min_luts_per_bram=1))
    estimate = estimate_resources(design.model, design.plan)
    assert estimate.brams and estimate.dsps
    write_design(tmp_path, design)
    assert verify(tmp_path, queries=200).query_count == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("port", "constant", "message"),
    [("rst", 0, "after a reset in mid-stream"), ("enable", 1, "mismatch")],
)
def test_verify_detects_tracker_without_reset_or_stall(
    get_monitor, tmp_path, port, constant, message
):
    design = Design(get_monitor("lagged"), Plan(clock_mhz=20))
    write_design(tmp_path, design)
    core_path, work_directory = tmp_path / "core.v", tmp_path / "work"
    pattern = rf"(tracker_stage \([^;]*?\.{port} ?\(){port}"
    verilog, count = re.subn(pattern, rf"\g<1>1'b{constant}", core_path.read_text())
    assert count == 1
    core_path.write_text(verilog)
    work_directory.mkdir()
    with pytest.raises(CheckError, match=message):
        VerificationSession(tmp_path, design, work_directory, max_query_count=100).check_source(100)


def test_stimulus_raises_both_flags_and_saturates_an_offset(get_monitor):
    model = get_monitor("plain")
    state, offset = model.create_state(), model.tracker.offsets[0]
    sequence = SeriesSequence(model, None, np.random.default_rng(0), 2000)
    flags, largest_offset = [], 0
    for samples in np.split(sequence.generate_block(0, 20_000), 200):
        flags.append(model.step(state, samples)[:, 2:4])
        largest_offset = max(largest_offset, -state.tracker.offsets[0, 0])
    assert len(np.unique(np.vstack(flags), axis=0)) == 4
    assert largest_offset > offset.bound


@pytest.mark.parametrize("plan", [Plan(lanes=2), Plan(reloadable=True)])
def test_core_rejects_lanes_and_reloading(get_monitor, plan):
    with pytest.raises(InputError, match="one lane and built-in weights"):
        Core(get_monitor("plain"), plan)


@pytest.mark.slow
def test_board_answers_one_series_after_programming(get_monitor, tmp_path):
    model = get_monitor("plain")
    design = Design(model, Plan(clock_mhz=5))
    write_design(tmp_path, design)
    port = SimulatedPort(tmp_path, Framing.from_model(model, 1, False), design.module_name)
    samples, driver = generate_samples(model, 150), MonitorDriver(model, port)
    np.testing.assert_array_equal(driver.evaluate(samples), model.evaluate(samples))
    with pytest.raises(CheckError, match="has seen earlier samples"):
        MonitorDriver(model, port).evaluate(samples)

    port.read = lambda _: b""  # the reply is lost
    with pytest.raises(CheckError, match="cannot repeat a sample"):
        driver.evaluate(samples[:1])
    port.close()
