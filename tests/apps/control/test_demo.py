"""The control demo, and the core of its model in a closed loop."""

import json
from pathlib import Path

import numpy as np
import pytest
from cocotb_tools.runner import get_results, get_runner

from fractile.apps.control import Controller, Move, demo
from fractile.apps.control.rig import Runs
from fractile.hw.export.verilog import generate_core_verilog
from fractile.hw.plan import Plan
from fractile.model import load

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("control")
    demo.run(output_directory)
    return output_directory


@pytest.fixture(scope="module")
def demo_results(demo_directory):
    return json.loads((demo_directory / "times.json").read_text())["estimates"]


def simulate_closed_loop(controller, runs, work_directory):
    """Run closed_loop_bench.py, and return the temperatures, estimates and reaching times."""
    job = {"level": controller.level, "load": runs.load.tolist(), "noise": runs.noise.tolist()}
    (work_directory / "job.json").write_text(json.dumps(job))
    controller.model.save(work_directory / "model.npz")
    verilog_path = work_directory / "core.v"
    verilog_path.write_text(
        generate_core_verilog(controller.model, Plan(clock_mhz=20, dsps_per_lane=999))
    )
    runner = get_runner("icarus")
    options = {"hdl_toplevel": "fractile_core", "build_dir": work_directory}
    runner.build(sources=[verilog_path], timescale=("1ns", "1ns"), **options)
    environment = {"COCOTB_REWRITE_ASSERTION_FILES": ""}  # rewriting every import is slow
    results_path = runner.test("closed_loop_bench", extra_env=environment, **options)
    assert get_results(results_path) == (1, 0)  # tests, failures
    return np.transpose(json.loads((work_directory / "log.json").read_text()))


def test_trained_model_is_close_to_true_quantile(demo_directory, demo_results):
    time_lost = {name: result["time_lost"]["mean"] for name, result in demo_results.items()}
    assert time_lost["known w"] == 0
    assert time_lost["conditional quantile"] < 1.1 * time_lost["true conditional quantile"]
    assert time_lost["conditional quantile"] < 0.5 * time_lost["conditional mean"]
    assert time_lost["conditional quantile"] < time_lost["unconditional quantile"]
    for name in ("costs", "trajectories", "times"):
        assert (demo_directory / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert json.loads((demo_directory / f"{name}.json").read_text())["tolerance"] == 1e-3


def test_generated_core_controls_the_plant(demo_directory, demo_results, tmp_path, monkeypatch):
    model = load(demo_directory / "resistance.npz")
    controller = Controller(model, demo_results["conditional quantile"]["level"])
    runs = Runs.draw(25, 3)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    temperatures, estimates, times = simulate_closed_loop(controller, runs, tmp_path)

    runs, move = Runs(temperatures, runs.load, runs.noise), Move()
    np.testing.assert_array_equal(estimates, controller.estimate(runs.conditions))
    assert times == pytest.approx(move.compute_reaching_time(runs.resistance, estimates), rel=0.03)
    optimal_times = move.compute_reaching_time(runs.resistance, runs.resistance)
    baseline_times = move.compute_reaching_time(runs.resistance, runs.mean_resistance)
    assert np.mean(times - optimal_times) < 0.5 * np.mean(baseline_times - optimal_times)
