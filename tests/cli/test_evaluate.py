"""`fractile evaluate`, `run --test`, and the options for reading DATA."""

import io
import json
from pathlib import Path

import pytest


def test_json_from_standard_input_equals_that_from_a_file(run_cli, monkeypatch):
    expected = json.loads(run_cli("evaluate fixed.npz data.csv --json").stdout)
    assert expected["rows"] == 300 and expected["is_training_table"]
    assert 0.4 < expected["exceedance"]["0.5"] < 0.6
    content = ("°\n" + Path("data.csv").read_text() + "-200,900,20,50\n").encode("cp1252")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    options = "--encoding cp1252 --skip-rows 1 --na-values -200,? --missing drop"
    result = run_cli(f"evaluate fixed.npz - --json {options}")
    assert json.loads(result.stdout) == expected | {"dropped_rows": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("current_a,speed_rpm,ambient_c\n5,900,20\n", "no column 'winding_c'"),
        ("current_a,speed_rpm,ambient_c,winding_c\n5,,20,30\n", "row 1, column 'speed_rpm'"),
        ("current_a,speed_rpm,ambient_c,winding_c\n", "no complete row"),
    ],
)
def test_invalid_test_table_is_refused_before_fitting(run_cli, text, cause):
    Path("test.csv").write_text(text)
    for line in ("evaluate model.npz test.csv", "run data.csv --target winding_c --test test.csv"):
        status, stdout, stderr = run_cli(line)
        assert (status, stdout) == (2, "")
        assert cause in stderr and "Fitting" not in stderr


@pytest.mark.slow
def test_run_reports_test_scores_and_units(run_cli):
    header, *rows = Path("data.csv").read_text().splitlines()
    Path("train.csv").write_text("\n".join([header, "A,rpm,°C,°C", *rows[:200]]), "utf-8")
    Path("test.csv").write_text("\n".join([header, *rows[200:]]))
    options = "--neurons 1 --bits 8 --rate 1M --queries 20 -o out"
    status, stdout, stderr = run_cli(f"run train.csv --target winding_c --test test.csv {options}")
    assert status == 0, stderr
    scores = run_cli("evaluate out/model.npz test.csv --train train.csv").stdout
    assert "100 rows scored. Not trained on these rows" in scores
    assert scores in stdout
    page = Path("out/report.html").read_text("utf-8")
    assert "Not trained on these rows" in page and "speed_rpm (rpm)" in page
