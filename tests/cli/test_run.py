"""`fractile run` end to end: size selection, and column names that need escaping."""

import csv
import json
import subprocess
from pathlib import Path

import pytest

from fractile.hw.folder import read_model

UNSAFE_NAMES = ["*/ module `x` \\", '=1+1 "<script>"\nint', "tempé */ wire", "=ü; always"]


@pytest.mark.slow
def test_max_luts_bounds_the_report_at_the_rate(run_cli):
    options = "--board icebreaker --rate 30M --max-luts 3000 --queries 20"
    status, _, stderr = run_cli(f"run data.csv --target winding_c {options} -o out")
    assert status == 0, stderr
    report = json.loads(Path("out/report.json").read_text())
    assert report["queries_per_second"] >= 30e6
    assert report["luts"] + 200 * report["dsps"] + 300 * report["brams"] <= 3000


@pytest.mark.slow
def test_specified_size_is_not_reduced(run_cli):
    line = "run data.csv --target winding_c --board icebreaker --rate 30M --neurons 8 -o out"
    status, _, stderr = run_cli(line)
    assert status == 1 and "out of reach" in stderr and not Path("out/core.v").exists()


@pytest.mark.slow
def test_names_are_escaped_in_every_file(run_cli):
    with open("data.csv", newline="") as file:
        _, *rows = csv.reader(file)
    with open("odd.csv", "w", newline="", encoding="utf-8") as file:
        modes = ['*/ "a"', "=b<script>", "é\\"]
        csv.writer(file).writerows(
            [["mode ??/", *UNSAFE_NAMES]] + [[modes[len(r[0]) % 3], *r] for r in rows]
        )
    directory = 'öut */ "$(x)"; `y`'
    options = "--neurons 2 --keep 2 --bits 6 --rate 1M --queries 20 --board arty-a7-35"
    status, _, stderr = run_cli(
        f"run odd.csv --target '{UNSAFE_NAMES[-1]}' {options} -o '{directory}'"
    )
    assert status == 0, stderr
    assert [column.name for column in read_model(directory).columns][1:] == UNSAFE_NAMES[:-1]
    for command in ("gcc -std=c99 -Wall -Wextra -Werror -c model.c", "iverilog core.v axi.v"):
        subprocess.run(command.split(), cwd=directory, check=True)
    for name in ("report.html", "datasheet.md"):
        assert "<script>" not in Path(directory, name).read_text()
    for script in [*Path(directory).glob("*.tcl"), *Path(directory).glob("*.sh")]:
        assert "$(x)" not in script.read_text()
