"""The catalog's pins and clocks."""

from itertools import pairwise

import pytest

from fractile.boards.build import write_sources
from fractile.boards.catalog import BOARDS, find_board
from fractile.boards.link import Link
from fractile.boards.protocol import Framing
from fractile.boards.toolchains.registry import TOOLCHAINS
from fractile.boards.top import Top
from fractile.hw.device import FAMILIES
from fractile.utils.errors import InputError

CONSTRAINT_SUFFIXES = {".pcf", ".lpf", ".cst", ".xdc", ".ucf", ".qsf"}


def generate_constraints(board, directory):
    write_sources(
        Top(board, board.clocks_mhz[-1], Link(Framing(1, 1, 9, 9), "core")), "", directory
    )
    (path,) = (path for path in directory.iterdir() if path.suffix in CONSTRAINT_SUFFIXES)
    return path.read_text()


@pytest.mark.parametrize("name", [name for name in BOARDS if name != "generic"])
def test_every_board_has_its_pins_constrained(name, tmp_path):
    constraints = generate_constraints(BOARDS[name], tmp_path)
    assert "uart_0__rx" in constraints and "uart_0__tx" in constraints
    assert BOARDS[name].create_platform().default_clk in constraints


def test_every_family_has_a_toolchain():
    assert TOOLCHAINS.keys() == FAMILIES.keys()


@pytest.mark.parametrize("name", [name for name in BOARDS if name.startswith("ulx3s")])
def test_ulx3s_drives_wifi_gpio0(name, tmp_path):
    assert '"wifi_gpio0_0__io" SITE "L2"' in generate_constraints(BOARDS[name], tmp_path)


@pytest.mark.parametrize(
    ("name", "rx_pin", "tx_pin"),
    [("colorlight-5a-75b", "M13", "P11"), ("colorlight-5a-75b-v8", "R7", "T6")],
)
def test_colorlight_revisions_have_their_own_serial_pins(name, rx_pin, tx_pin, tmp_path):
    constraints = generate_constraints(find_board(name), tmp_path)
    assert f'"uart_0__rx__io" SITE "{rx_pin}"' in constraints
    assert f'"uart_0__tx__io" SITE "{tx_pin}"' in constraints


def test_unknown_board_name_gets_a_suggestion():
    assert find_board("iCEBreaker").name == "icebreaker"
    with pytest.raises(InputError, match=r"'ulx3s85f'.*ulx3s-85f"):
        find_board("ulx3s85f")


def test_removed_board_is_rejected_with_the_reason():
    with pytest.raises(InputError, match="no LUT RAM"):
        find_board("tang-nano")


def test_ecp5_clocks_are_dense_and_within_the_vco_range():
    board = find_board("ulx3s-85f")
    assert {100, 200, 250} <= set(board.clocks_mhz)
    assert max(faster / slower for slower, faster in pairwise(board.clocks_mhz)) < 1.025
    for clock_mhz, setting in board.pll_settings.items():
        vco_mhz = 25 / setting["CLKI_DIV"] * setting["CLKOP_DIV"]
        assert 400 <= vco_mhz <= 800
        assert vco_mhz / setting["CLKOS_DIV"] == pytest.approx(clock_mhz)


def test_ice40_clocks_respect_the_dsp_limit():
    board = find_board("icebreaker")
    assert (board.clocks_mhz[0], board.clocks_mhz[-1]) == (12, 49.5)
    assert board.list_clocks_mhz(0)[-1] == 150
    assert board.pll_settings[48] == {
        "DIVR": 0,
        "DIVF": 63,
        "DIVQ": 4,
        "FILTER_RANGE": 1,
    }  # icepll's
