"""`fractile predict`."""

import io

import numpy as np
import pandas as pd
import pytest

from fractile.model import load


def parse_csv(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize("model", ["model.npz", "fixed.npz"])
def test_output_equals_model_predict(run_cli, work_directory, model):
    rows = parse_csv((work_directory / "data.csv").read_text())
    rows.assign(note="a, b").iloc[:, ::-1].to_csv("reordered.csv", index=False)
    status, stdout, _ = run_cli(f"predict {model} reordered.csv")
    assert status == 0
    assert list(parse_csv(stdout)) == ["q0.05", "q0.5", "q0.95"]
    np.testing.assert_array_equal(parse_csv(stdout), load(model).predict(rows, [0.05, 0.5, 0.95]))


@pytest.mark.parametrize("model", ["model.npz", "fixed.npz"])
def test_flagged_rows_are_counted_and_marked(run_cli, work_directory, model):
    (work_directory / "q.csv").write_text(
        "current_a,speed_rpm,ambient_c\n9,900,25\n9e9,900,25\n9,-1e9,25\n"
    )
    status, stdout, stderr = run_cli(f"predict {model} q.csv --quantiles 0.9,0.1 --flags --quiet")
    assert status == 0
    assert list(parse_csv(stdout)) == ["q0.9", "q0.1", "flags"]
    assert list(parse_csv(stdout)["flags"] & 1) == [0, 1, 1]
    assert "2 of 3 rows had an input out of range" in stderr


def test_empty_table_writes_only_header(run_cli, work_directory):
    (work_directory / "q.csv").write_text("current_a,speed_rpm,ambient_c\n")
    assert run_cli("predict fixed.npz q.csv") == (0, "q0.05,q0.5,q0.95\n", "")


def test_output_file_equals_stdout(run_cli, work_directory):
    assert run_cli("predict fixed.npz data.csv -o q.csv").stdout == ""
    assert (work_directory / "q.csv").read_text() == run_cli("predict fixed.npz data.csv").stdout


def test_categories_round_trip_from_fit_to_predict(run_cli, work_directory):
    rows = parse_csv((work_directory / "data.csv").read_text()).assign(
        mode=["=cold", 'hot, "é"'] * 150
    )
    rows["winding_c"] += [0, 500] * 150
    rows.assign(day="2024-01-31").to_csv("modes.csv", index=False)
    fit = "fit modes.csv --target winding_c --neurons 2 -o modes.npz"
    assert "--ignore 'day'" in run_cli(fit).stderr
    assert run_cli(fit + " --ignore day").status == 0
    medians = parse_csv(run_cli("predict modes.npz modes.csv").stdout)["q0.5"]
    assert medians[::2].max() < 250 < medians[1::2].min()
    rows.assign(mode="idle").to_csv("modes.csv", index=False)
    status, _, stderr = run_cli("predict modes.npz modes.csv")
    assert status == 2
    assert "'idle'" in stderr
