"""`generate` on a small model: estimates, routed bitstreams and the simulated board."""

import json
import re
from unittest.mock import Mock

import numpy as np
import pytest

from fractile.boards.build import Build
from fractile.boards.catalog import BOARDS, find_board
from fractile.flow import GenerateOptions, generate, program
from fractile.flow.generation import build_design
from fractile.hw.folder import Design, read_design
from fractile.hw.plan import Plan
from fractile.model import QuantileNetwork, quantize
from fractile.sim.board import simulate
from fractile.utils.errors import CheckError, InputError
from fractile.utils.tools import run_tool

X = np.random.default_rng(0).uniform(size=(300, 1))
Y = np.abs(X[:, 0] - 0.5) + np.random.default_rng(1).normal(0, 0.05, 300)


@pytest.fixture(scope="module")
def model():
    network = QuantileNetwork(method="lvq", n_neurons=2, random_state=0).fit(X, Y)
    return quantize(network, X, Y, bits=6)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def assert_routed_report(report, directory):
    stored = json.loads((directory / "report.json").read_text())
    assert stored["source"] == report.source == "routed"
    assert report.clock_mhz <= report.fmax_mhz
    assert report.clock_mhz in find_board(report.board).list_clocks_mhz(report.dsps)
    rate = report.clock_mhz * 1e6 * report.lanes / report.cycles_per_query
    assert report.queries_per_second == pytest.approx(rate)
    assert report.luts > 250 and report.flipflops > 200  # more than the link alone


@pytest.mark.slow
def test_ice40_bitstream_is_routed_programmed_and_replaced(model, tmp_path, monkeypatch):
    directory = tmp_path / "données d'été; 2"
    report = generate(
        model, directory, GenerateOptions(board="icebreaker", rate=2e5, bitstream=True)
    )
    assert_routed_report(report, directory)
    assert report.queries_per_second >= 2e5
    bitstream = (directory / "top.bin").read_bytes()
    assert b"\x7e\xaa\x99\x7e" in bitstream[:64]  # the iCE40's preamble

    programmer = tmp_path / "programmer"
    programmer.write_text(f"#!/bin/sh\ncp \"$1\" '{tmp_path}/loaded'\n")
    programmer.chmod(0o755)
    monkeypatch.setenv("ICEPROG", str(programmer))
    program(directory, "icebreaker")
    assert (tmp_path / "loaded").read_bytes() == bitstream
    monkeypatch.setenv("ICEPROG", "false")
    with pytest.raises(CheckError, match="could not program"):
        program(directory, "icebreaker")
    monkeypatch.setenv("ICEPROG", "no-such-programmer")
    with pytest.raises(InputError, match="no-such-programmer"):
        program(directory, "icebreaker")

    report = generate(model, directory, GenerateOptions(board="icebreaker", rate=2e6))
    assert report.source == "estimate"
    assert not {"top.bin", "route.log"} & read_files(directory).keys()


@pytest.mark.slow
def test_ecp5_falls_back_to_clock_that_meets_timing(model, tmp_path):
    board = find_board("ulx3s-25f")
    plan = Plan(
        interval=288,
        neuron_cycle_count=2,
        steps_per_unit=6,
        dsps_per_lane=1,
        clock_mhz=250,
        family="ecp5",
    )
    report = build_design(Design(model, plan), board, tmp_path, GenerateOptions(bitstream=True))
    assert_routed_report(report, tmp_path)
    assert 0.97 * report.fmax_mhz < report.clock_mhz < 250

    run_tool(["yowasp-ecpunpack", "top.bit", "unpacked.config"], tmp_path)
    words = re.findall(r"word: (CLK\w+)_DIV ([01]+)", (tmp_path / "unpacked.config").read_text())
    divider = {"CLKI": 1, "CLKFB": 1} | {name: int(bits, 2) + 1 for name, bits in words}
    vco = 25 / divider["CLKI"] * divider["CLKFB"] * divider["CLKOP"]
    assert vco / divider["CLKOS"] == pytest.approx(report.clock_mhz)


@pytest.mark.slow
def test_interrupted_build_preserves_previous_output(model, tmp_path, monkeypatch):
    generate(model, tmp_path, GenerateOptions(board="generic", rate=1e6))
    before = read_files(tmp_path)
    monkeypatch.setattr(Build, "run_synthesis", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        generate(model, tmp_path, GenerateOptions(board="icebreaker", rate=1e6, bitstream=True))
    assert read_files(tmp_path) == before


@pytest.mark.parametrize(
    ("board", "files"),
    [
        ("arty-a7-35", {"top.v", "top.xdc", "top.tcl", "build_top.sh"}),
        ("de10-lite", {"top.v", "top.qsf", "top.sdc", "build_top.sh"}),
        ("generic", set()),
    ],
)
def test_vendor_and_generic_boards_get_sources_but_no_bitstream(model, tmp_path, board, files):
    report = generate(model, tmp_path, GenerateOptions(board=board, rate=1e6, name="mine"))
    written = read_files(tmp_path)
    assert files | {"core.v", "model.npz", "report.json", "report.html"} <= written.keys()
    assert ("top.v" in written) == ("Not built here" in str(report)) == bool(files)
    assert not any(b"site-packages" in text for text in written.values())
    assert read_design(tmp_path).module_name == "mine_core"
    with pytest.raises(InputError, match="no bitstream"):
        generate(model, tmp_path, GenerateOptions(board=board, bitstream=True))


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf")])
def test_invalid_rate_is_rejected(model, tmp_path, rate):
    with pytest.raises(InputError, match="rate"):
        generate(model, tmp_path, GenerateOptions(board="icebreaker", rate=rate))


@pytest.mark.slow
def test_simulated_board_matches_model(model):
    rows, levels = np.vstack([X, [[9.0]]]), [0.05, 0.5, 0.95]
    with simulate(model) as board:
        np.testing.assert_equal(
            model.answer(rows, levels, board.evaluate), model.answer(rows, levels)
        )


def test_report_has_board_notes(model, tmp_path):
    board = next(board for board in BOARDS.values() if board.notes)
    report = generate(model, tmp_path, GenerateOptions(board=board.name, rate=1e6))
    assert all(note in str(report) for note in board.notes)


def test_quantiles_option_gives_one_answer_field_for_each_level(model, tmp_path):
    generate(model, tmp_path, GenerateOptions(board="generic", quantiles=[0.1, 0.9]))
    stored = read_design(tmp_path).model
    assert stored.quantile_levels == (0.1, 0.9) and len(stored.value_fields) == 2


@pytest.mark.parametrize("quantiles", [[], [0.5, 0.5], [0.5, 1], [np.nan], 0.5, "0.5"])
def test_invalid_quantiles_are_rejected(quantiles):
    with pytest.raises(InputError, match="distinct levels"):
        GenerateOptions(quantiles=quantiles)
