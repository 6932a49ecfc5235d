"""Programming a board with the tool that amaranth-boards defines for it."""

import subprocess
from pathlib import Path

from amaranth.build.run import LocalBuildProducts

from ..utils.errors import CheckError, InputError
from ..utils.progress import log
from .catalog import find_board


def program_board(board_name: str, output_directory: str | Path) -> None:
    """Program the attached board with the bitstream that `generate` wrote to `output_directory`.

    Raises InputError if the bitstream or the programmer is missing, and CheckError if the
    programmer fails.
    """
    board = find_board(board_name)
    if not board.bitstream_name or not Path(output_directory, board.bitstream_name).is_file():
        raise InputError(f"{str(output_directory)!r} holds no bitstream for {board.name}")
    log.info("Programming %s", board.name)
    try:
        board.create_platform().toolchain_program(LocalBuildProducts(output_directory), "top")
    except FileNotFoundError as error:
        raise InputError(f"programming {board.name} needs {error.filename}: not found") from error
    except subprocess.CalledProcessError as error:
        raise CheckError(f"{error.cmd[0]} could not program {board.name}") from error
    except (NotImplementedError, OSError) as error:
        raise CheckError(f"could not program {board.name}: {error}") from error
