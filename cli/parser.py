"""The argument parser of the `fractile` command.

Each command is a module with `add_arguments(parser)` and `run_command(args)`, and its docstring
is the command's help. At module level it imports only what is fast to import.
"""

import argparse
from importlib import import_module
from typing import NoReturn

from ..utils.errors import InputError
from .arguments import StoreOnceAction

COMMANDS = (
    "run",
    "fit",
    "quantize",
    "predict",
    "evaluate",
    "monitor",
    "generate",
    "verify",
    "explore",
    "boards",
    "example",
    "codec",
    "demo",
    "refit",
    "load",
)


class _Parser(argparse.ArgumentParser):
    """Raises `InputError` for a usage error, and rejects an option with two different values."""

    def __init__(self, **settings: object) -> None:
        super().__init__(suggest_on_error=True, **settings)  # type: ignore[arg-type]
        self.register("action", None, StoreOnceAction)  # replaces the default action

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


class _VersionAction(argparse.Action):
    """Looks up the version only on request, since importlib.metadata is slow to import."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("fractile", version("fractile"))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. Its result has `run_command`, the function of the selected command."""
    parser = _Parser(
        prog="fractile",
        description="From a table of measurements to verified FPGA hardware for its quantiles.",
        epilog="Start with `fractile run`, which takes a built-in example through every step.",
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f".{name}", __package__)
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.add_argument(
            "-q", "--quiet", action="store_true", help="show warnings, but no progress"
        )
        subparser.set_defaults(run_command=module.run_command)
    return parser
