"""Classifiers and series through the command line."""

import csv
import io

import numpy as np
import pytest

from fractile.model import load
from fractile.model.history import history
from fractile.model.parameters import Column
from fractile.model.table import read_batches, read_table


def write_csv(path, **columns):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def parse_csv(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.mark.slow
def test_run_classifier_escapes_labels_in_every_output(run_cli, work_directory):
    labels = np.array(["=1+1", "'=1+1", 'a,"b"\n*/<script>é'])
    x = np.random.default_rng(0).uniform(0, 3, 150)
    write_csv("kinds.csv", x=x, kind=labels[x.astype(int)])
    result = run_cli("run kinds.csv --target kind --classes --rate 5M --queries 40 -o out")
    assert result.status == 0 and "no mismatch" in result.stdout
    assert "<script>" not in (work_directory / "out/report.html").read_text()
    status, stdout, _ = run_cli("predict out/model.npz kinds.csv --log-ratios")
    header, *rows = parse_csv(stdout)
    assert header == ["class", *(f"p_{label}" for label in sorted(labels)), "llr_0", "llr_1"]
    escaped = np.array(["'=1+1", "''=1+1", labels[2]])[x.astype(int)]
    assert status == 0 and np.mean([row[0] for row in rows] == escaped) > 0.95
    assert run_cli("predict out/model.npz kinds.csv --log-ratios --on sim").stdout == stdout


@pytest.mark.slow
def test_class_only_core_predicts_the_class_alone(run_cli):
    x = np.random.default_rng(0).uniform(0, 3, 150)
    write_csv("steps.csv", x=x, step=x.astype(int))
    options = "--classes --gate tables --class-only --no-novelty --queries 40"
    result = run_cli(f"run steps.csv --target step {options} -o only")
    assert result.status == 0 and "no mismatch" in result.stdout
    header, *rows = parse_csv(run_cli("predict only/model.npz steps.csv").stdout)
    assert header == ["class"] and np.mean(np.array(rows, int)[:, 0] == x.astype(int)) > 0.9
    assert "needs --classes" in run_cli("run steps.csv --target x --class-only -o other").stderr


def test_numeric_labels_sort_numerically(run_cli):
    write_csv(
        "pam.csv", x=np.arange(40), level=["-3"] * 10 + ["-1.0"] * 10 + ["2"] * 10 + ["10"] * 10
    )
    assert run_cli("fit pam.csv --target level --classes -o pam.npz").status == 0
    header, first, *_ = parse_csv(run_cli("predict pam.npz pam.csv").stdout)
    assert header == ["class", "p_-3", "p_-1", "p_2", "p_10"] and first[0] == "-3"
    assert run_cli("quantize pam.npz --data pam.csv -o pam-fixed.npz").status == 0


def test_lags_forecast_series_from_its_history(run_cli):
    series = np.sin(np.arange(400) * 0.7) + np.random.default_rng(0).normal(0, 0.01, 400)
    write_csv("wave.csv", v=series)
    assert run_cli("fit wave.csv --target v --lags 2 --neurons 2 -o wave.npz").status == 0
    write_csv("next.csv", step=range(401), v=[*series, ""])  # the last row is the one to forecast
    medians = np.array(
        parse_csv(run_cli("predict wave.npz next.csv --quantiles 0.5").stdout)[1:], float
    )
    assert medians.shape == (401, 1) and np.isnan(medians[:2]).all()
    assert np.abs(medians[2:, 0] - np.sin(np.arange(2, 401) * 0.7)).max() < 0.15
    assert run_cli("quantize wave.npz --data wave.csv --bits 8 -o wave-fixed.npz").status == 0


def test_lagged_classifier_excludes_labels_and_accepts_delayed_target(run_cli):
    x = np.random.default_rng(0).normal(size=300)
    write_csv("line.csv", x=x, sign=np.sign(x).astype(int))
    assert run_cli("fit line.csv --target sign[-1] --classes --lags 2 -o late.npz").status == 0
    assert [column.name for column in load("late.npz").columns] == ["x", "x[-1]", "x[-2]"]
    predicted = [row[0] for row in parse_csv(run_cli("predict late.npz line.csv").stdout)[1:]]
    assert predicted[:2] == ["", ""] and np.mean(np.array(predicted[2:], int) * x[1:-1] > 0) > 0.97


def test_lagged_columns_span_batch_boundaries(work_directory):
    columns = {"a": np.arange(70_000.0), "v": np.arange(70_000.0) ** 2}
    write_csv("long.csv", **columns)
    table, expected = read_table("long.csv", "v", lags=3), history(columns, 3, past_only=["v"])
    assert list(table.X) == list(expected)
    np.testing.assert_array_equal([*table.X.values()], [*expected.values()])
    np.testing.assert_array_equal(table.y, columns["v"][3:])
    batches = list(read_batches("long.csv", [Column("v[-2]", 0, 1)]))
    assert len(batches) > 1
    np.testing.assert_array_equal(np.hstack([b["v[-2]"] for b in batches]), columns["v"][:-2])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit few.csv --target kind -o m.npz", "add --classes"),
        ("fit few.csv --target kind --classes --lags 6 -o m.npz", "6 lags need more rows"),
        ("fit few.csv --target x --lags 100000 -o m.npz", "more inputs than the limit"),
        ("fit few.csv --target kind --classes --method lvq -o m.npz", "do not go with --classes"),
        ("fit data.csv --target winding_c --classes -o m.npz", "like a continuous target"),
        ("predict model.npz data.csv --log-ratios", "for a classifier"),
    ],
)
def test_invalid_class_or_lag_options_are_rejected(run_cli, line, message):
    write_csv("few.csv", x=range(6), kind="ababab")
    status, _, stderr = run_cli(line)
    assert status == 2 and message in stderr
