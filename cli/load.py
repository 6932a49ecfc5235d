"""Load new weights into the reloadable core on a board, over its serial port."""

from argparse import ArgumentParser, Namespace

from .. import flow


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory", metavar="DIR", help="an output directory of `refit` or `generate --reloadable`"
    )
    parser.add_argument("--on", metavar="PORT", required=True, help="the board's serial port")


def run_command(args: Namespace) -> None:
    update = flow.load(args.directory, args.on)
    print(f"The board holds the model {update.model_id:08x}")
