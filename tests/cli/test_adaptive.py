"""`--adaptive` through the command line."""

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def write_table(work_directory):
    x = np.random.default_rng(0).uniform(0, 3, 150)
    np.savetxt("steps.csv", np.column_stack([x, x // 1]), "%g", ",", header="x,step", comments="")


@pytest.mark.slow
def test_run_builds_and_verifies_an_adaptive_core(run_cli, work_directory):
    options = "--classes --adaptive --time-constant 8 --class-only --no-novelty --queries 100"
    result = run_cli(f"run steps.csv --target step {options} -o out")
    assert result.status == 0 and "no mismatch" in result.stdout
    assert "Learning from its own decisions takes the error rate" in result.stderr
    assert "about the last 8 queries" in (work_directory / "out/datasheet.md").read_text()
    _, *classes = run_cli("predict out/model.npz steps.csv").stdout.split()
    expected = np.loadtxt("steps.csv", delimiter=",", skiprows=1)[:, 1]
    assert np.mean(np.array(classes, int) == expected) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run steps.csv --target step --adaptive", "needs --classes"),
        ("run steps.csv --target step --classes --gate tables --adaptive", "needs --gate scores"),
        ("run steps.csv --target step --classes --adaptive --time-constant 3", "power of two"),
        ("generate fixed.npz --adaptive", "is for a classifier"),
        ("generate fixed.npz --adaptive --reloadable", "does not go with"),
        ("generate fixed.npz --time-constant 8", "needs --adaptive"),
    ],
)
def test_invalid_combination_is_rejected(run_cli, arguments, message):
    result = run_cli(f"{arguments} -o out")
    assert result.status == 2 and message in result.stderr
