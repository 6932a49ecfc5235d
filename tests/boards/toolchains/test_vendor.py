"""The vendors' build scripts, run against stub tools that write given timing reports."""

import os
import subprocess

import pytest

from fractile.boards.build import write_sources
from fractile.boards.catalog import find_board
from fractile.boards.link import Link
from fractile.boards.protocol import Framing
from fractile.boards.top import Top

QUARTUS_SUMMARY = (
    "Type  : Setup 'clk'\nSlack : {}\nTNS   : 0.000\n\nType  : Hold 'clk'\nSlack : {}\n"
)

# Runs top.tcl, with every Vivado command but two doing nothing.
VIVADO_STUB = """
proc unknown {args} {}
proc write_bitstream {args} { close [open bitstream w] }
proc get_timing_paths {args} { if {$::env(FAILING_DELAY_TYPE) in $args} { return path } }
source top.tcl
"""


def write_board_sources(board_name, directory):
    board = find_board(board_name)
    write_sources(
        Top(board, board.clocks_mhz[-1], Link(Framing(1, 1, 9, 9), "core")), "", directory
    )


def run_script(command, directory, **environment):
    """Return whether the script succeeded, having checked that only success writes a bitstream."""
    result = subprocess.run(
        command, cwd=directory, env=os.environ | environment, capture_output=True, text=True
    )
    succeeded = result.returncode == 0
    assert (directory / "bitstream").exists() == succeeded
    assert ("missed timing" in result.stdout + result.stderr) != succeeded
    return succeeded


def write_stub(directory, name, command):
    path = directory / name
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("failing_delay_type", ["none", "max", "min"])
def test_vivado_script_fails_on_negative_slack(tmp_path, failing_delay_type):
    write_board_sources("arty-a7-35", tmp_path)
    (tmp_path / "stub.tcl").write_text(VIVADO_STUB)
    succeeded = run_script(["tclsh", "stub.tcl"], tmp_path, FAILING_DELAY_TYPE=failing_delay_type)
    assert succeeded == (failing_delay_type == "none")


@pytest.mark.parametrize(
    ("report", "expected"), [("All constraints were met.", True), ("1 constraint not met.", False)]
)
def test_ise_script_fails_on_an_unmet_constraint(tmp_path, report, expected):
    write_board_sources("atlys", tmp_path)
    tools = dict.fromkeys(["XST", "NGDBUILD", "MAP"], "true")
    tools["PAR"] = write_stub(tmp_path, "par", f"echo '{report}' > top_par.par")
    tools["BITGEN"] = write_stub(tmp_path, "bitgen", "touch bitstream")
    assert run_script(["bash", "build_top.sh"], tmp_path, **tools) == expected


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        (QUARTUS_SUMMARY.format(1.5, 0.2), True),
        (QUARTUS_SUMMARY.format(-1.5, 0.2), False),
        (QUARTUS_SUMMARY.format(1.5, -0.2), False),
        ("", False),
    ],
    ids=["met", "setup", "hold", "empty"],
)
def test_quartus_script_fails_on_negative_slack(tmp_path, summary, expected):
    write_board_sources("de0", tmp_path)
    (tmp_path / "summary").write_text(summary)
    tools = dict.fromkeys(["QUARTUS_MAP", "QUARTUS_FIT"], "true")
    tools["QUARTUS_STA"] = write_stub(tmp_path, "sta", "cp summary top.sta.summary")
    tools["QUARTUS_ASM"] = write_stub(tmp_path, "asm", "touch bitstream")
    assert run_script(["sh", "build_top.sh"], tmp_path, **tools) == expected


@pytest.mark.parametrize(("board_name", "expected"), [("de10-lite", True), ("de0", False)])
def test_only_max10_selects_memory_initialisation(tmp_path, board_name, expected):
    write_board_sources(board_name, tmp_path)
    assert ("SINGLE IMAGE WITH ERAM" in (tmp_path / "top.qsf").read_text()) == expected
