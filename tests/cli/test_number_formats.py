"""The options `--format` and `--bits` of `fractile quantize`."""

from pathlib import Path

import numpy as np
import pytest

from fractile.cli.main import main
from fractile.model import load
from fractile.model.formats import Field
from fractile.model.serialization import save_dataclass


@pytest.fixture
def run_quantize(make_network, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parameters, X, y = make_network()
    save_dataclass("model.npz", parameters)
    np.savetxt("data.csv", np.column_stack([X, y]), delimiter=",", header="x0,x1,y", comments="")
    command = "quantize model.npz --data data.csv -o fixed.npz -q"
    return lambda options: main(f"{command} {options}".split())


def test_formats_and_named_word_lengths_are_applied(run_quantize):
    assert run_quantize("--format x0=s16,10/32768,-1.5 --format y=s7,.1 --bits x1=5,grid=6") == 0
    model = load("fixed.npz")
    assert model.query_fields[0] == Field("x0", 16, True, 10 / 32768, -1.5, "x0")
    assert model.answer_fields[0] == Field("value", 7, True, 0.1, 0.0, "y")
    assert (model.query_fields[1].bits, model.head.grid.bits) == (5, 6)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--format x0=12", "expected COLUMN=u12"),
        ("--format x0=u33", "33 bits"),
        ("--format x0=u8,0", "scale above 0"),
        ("--format x0=u8,1/0", "division by zero"),
        ("--format x0=u8,1,nan", "finite offset"),
        ("--format x0=u8,1000", "one code for all"),
        ("--format z=u8", "neither an input nor the target"),
        ("--format x0=u8 --format x0=s8", "twice"),
        ("--bits grid=", "expected an integer"),
        ("--bits z=8", "no signal 'z'"),
    ],
)
def test_invalid_format_is_reported_in_one_line(run_quantize, capsys, options, expected_message):
    assert run_quantize(options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line
    assert not Path("fixed.npz").exists()
