"""Runs the examples of tutorial.md, fixed-limit.md and reload.md, and checks their results."""

import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from fractile.cli.main import main
from fractile.hw.export.firmware import read_weight_image
from fractile.hw.export.vectors import generate_random_codes
from fractile.hw.folder import read_design, read_model
from fractile.model.metrics import LEVELS, compute_pinball_loss
from fractile.model.table.example import make_example_table
from fractile.sim.board import simulate
from fractile.utils.tools import run_tool

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def work_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_doc_examples(page_name, capsys):
    """Run a page's shell blocks and return their output. Other blocks name their file on line 1."""
    output = ""
    search_path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = os.environ | {"PATH": search_path}
    page = (DOCS_DIRECTORY / page_name).read_text()
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language != "sh":
            Path(code.split()[1]).write_text(code)
            continue
        for command in code.replace("\\\n", "").splitlines():
            if command.startswith("fractile") and ">" not in command:  # saves a Python start-up
                options = ["--queries=100"] if command.startswith("fractile run") else []
                assert main([*shlex.split(command)[1:], *options]) == 0, command
                output += capsys.readouterr().out
            else:
                output += subprocess.check_output(command, shell=True, text=True, env=environment)
    return output


def test_tutorial_verilog_and_c_give_the_alarms_of_the_command(capsys):
    output = run_doc_examples("tutorial.md", capsys)
    *_, alarm, drift = np.loadtxt("limits.csv", delimiter=",", skiprows=1).T
    assert alarm[499] and alarm.sum() < 20  # the spike, and few false alarms despite the ramp
    assert not drift[:1000].any() and drift[-1]
    expected = f"{alarm.sum():.0f} alarms, {drift.sum():.0f} rows with drift"
    assert re.findall(r"^\d+ alarms.*", output, re.MULTILINE) == [expected] * 3
    assert "Coverage over time" in Path("motor/report.html").read_text()
    assert "## The monitor" in Path("motor/datasheet.md").read_text()
    run_tool(["iverilog", "-o", "axi", "-s", "motor_axi", "axi.v"], "motor")


def test_fixed_limit_verilog_amaranth_and_c_give_the_predicted_limit(capsys):
    output = run_doc_examples("fixed-limit.md", capsys)
    (limit,) = map(float, re.findall(r"^q0\.99\n(.*)", output, re.MULTILINE))
    assert 52 < limit < 70  # the example's true quantile is about 59.4
    assert re.findall(r"^limit .*", output, re.MULTILINE) == [f"limit {limit:.4f} hot 1"] * 3


def test_refit_of_the_reload_example_learns_new_rows(capsys):
    run_doc_examples("reload.md", capsys)
    table, design = make_example_table(600, seed=3), read_design("motor")
    hotter_targets = table.y + 0.3 * table.X["current_a"]
    rows = np.column_stack([*table.X.values(), hotter_targets])
    header = ",".join([*table.X, table.target])
    np.savetxt("hot.csv", rows, fmt="%s", delimiter=",", header=header, comments="")
    assert main(["refit", "motor", "hot.csv", "-o", "hot"]) == 0

    new_model = read_model("hot")
    new_loss = compute_pinball_loss(hotter_targets, new_model.predict(table.X, LEVELS))
    old_loss = compute_pinball_loss(hotter_targets, design.model.predict(table.X, LEVELS))
    assert new_loss < 0.85 * old_loss

    queries = generate_random_codes(new_model.query_fields, 100, np.random.default_rng(0))
    with simulate(design.model, design.plan) as board:
        board.load(new_model, read_weight_image("hot"))
        np.testing.assert_array_equal(board.evaluate(queries), new_model.evaluate(queries))
    run_tool(["gcc", "-Wall", "-Wextra", "-Werror", "-c", "-include", "core.h", "weights.c"], "hot")
    assert main(["refit", "motor", "hot.csv", "-o", "motor"]) == 2
