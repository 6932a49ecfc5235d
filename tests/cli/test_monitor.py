"""`fractile monitor`: its CSV in software and on the simulated core, and its errors."""

import io

import numpy as np
import pandas as pd
import pytest

from fractile import flow
from fractile.model import quantize


def read_output(result):
    assert result.status == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


def test_static_limits_are_those_of_predict_in_the_given_order(run_cli):
    arguments = "fixed.npz data.csv --quantiles 0.9,0.1,0.5"
    output = read_output(run_cli(f"monitor {arguments} --static"))
    assert list(output) == ["q0.9", "q0.1", "q0.5", "alarm", "drift"]
    pd.testing.assert_frame_equal(output.iloc[:, :3], read_output(run_cli(f"predict {arguments}")))


def test_python_gives_the_columns_of_the_command(run_cli):
    columns = flow.monitor("fixed.npz", pd.read_csv("data.csv")).columns
    output = read_output(run_cli("monitor fixed.npz data.csv"))
    assert list(output) == ["q0.001", "q0.999", "alarm", "drift"]
    pd.testing.assert_frame_equal(output, pd.DataFrame(columns))


def test_dropped_row_is_skipped(run_cli):
    table = pd.read_csv("data.csv")
    table.drop(index=5).to_csv("without.csv", index=False)
    table.loc[5, "winding_c"] = np.nan
    table.to_csv("missing.csv", index=False)
    assert run_cli("monitor fixed.npz missing.csv").status == 2
    lines = run_cli("monitor fixed.npz missing.csv --missing drop").stdout.splitlines()
    assert lines.pop(6) == "nan,nan,0,0"
    assert lines == run_cli("monitor fixed.npz without.csv").stdout.splitlines()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("monitor model.npz data.csv", "is a float model"),
        ("monitor fixed.npz data.csv --quantiles 0.99", "two or more levels"),
        ("generate fixed.npz -o out --monitor --reloadable", "does not go with"),
        ("generate fixed.npz -o out --persistence 2", "needs --monitor"),
    ],
)
def test_invalid_usage_is_rejected(run_cli, arguments, message):
    status, _, stderr = run_cli(arguments)
    assert status == 2 and message in stderr


@pytest.mark.slow
def test_simulated_core_prints_the_same_bytes(run_cli, make_network):
    network, X, _ = make_network(2, 1, 1, 1)
    quantize(network, X, bits=6).save("small.npz")
    rng = np.random.default_rng(0)
    series = {"x0": rng.uniform(-1, 1, 600), "y": rng.normal(0, 0.3, 600).cumsum()}
    pd.DataFrame(series).to_csv("series.csv", index=False)
    command = "monitor small.npz series.csv --quantiles 0.01,0.99 --persistence 2"
    expected = run_cli(command)
    assert read_output(expected)[["alarm", "drift"]].any().all()
    assert run_cli(f"{command} --on sim").stdout == expected.stdout
