"""List the boards, their resources, and how far each has been checked."""

from argparse import ArgumentParser, Namespace

_ROW_FORMAT = "{:<22}{:<9}{:>8}{:>12}{:>6}{:>7}  {}"


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "No design has run on a physical board."


def run_command(args: Namespace) -> None:
    from ..boards.catalog import BOARDS

    print(_ROW_FORMAT.format("board", "family", "LUTs", "flip-flops", "DSPs", "BRAMs", "checked"))
    for board in BOARDS.values():
        device = board.device
        resources = device.luts, device.flipflops, device.dsps, device.brams
        print(_ROW_FORMAT.format(board.name, device.family, *resources, board.test_status))
    for board in BOARDS.values():
        if board.notes:
            print(f"\n{board.name}:", *board.notes, sep="\n  ")
