import pytest

from fractile.boards.catalog import configure_board
from fractile.boards.devices import GENERIC_BY_FAMILY
from fractile.boards.synthesis import get_synthesis_target
from fractile.hw.device import FAMILIES
from fractile.utils.errors import InputError


@pytest.mark.parametrize("family", GENERIC_BY_FAMILY)
def test_generic_board_takes_a_family_and_a_clock(family):
    board = configure_board("generic", family, 62.5e6)
    assert board.clocks_mhz == (62.5,) and board.bitstream_name is None
    assert board.device.family in FAMILIES and "No vendor tool has run" in board.notes[0]
    assert get_synthesis_target(board.device.family).command.startswith("synth_")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("icebreaker", "ecp5"), "need --board generic"),
        (("generic", "virtex"), "family must be one of ice40, .* got 'virtex'"),
        (("generic", None, 125), "clock must be in Hz, .* got 125"),
        (("generic", None, float("nan")), "clock must be in Hz"),
    ],
)
def test_invalid_family_or_clock_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        configure_board(*arguments)
