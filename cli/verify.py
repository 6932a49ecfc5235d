"""Simulate a generated core.v, and compare every output bit with the fixed-point model."""

from argparse import ArgumentParser, Namespace

from .. import flow
from ..flow.options import VerifyOptions
from .arguments import add_source_options, build_optional_source, parse_positive_integer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="an output directory of `generate`")
    parser.add_argument(
        "--data", metavar="DATA", help="rows to simulate besides the generated queries"
    )
    add_options(parser)
    add_source_options(parser)


def add_options(parser: ArgumentParser) -> None:
    """Add the options that `verify` shares with `run`."""
    group = parser.add_argument_group("verifying")
    group.add_argument(
        "--queries",
        metavar="N",
        type=parse_positive_integer,
        help="number of queries to simulate (default: selected from the size of the core)",
    )
    group.add_argument(
        "--netlist", action="store_true", help="also simulate the synthesized netlist"
    )
    group.add_argument("--waves", action="store_true", help="write a waveform into DIR")


def build_verify_options(args: Namespace) -> VerifyOptions:
    return VerifyOptions(queries=args.queries, netlist=args.netlist, waves=args.waves)


def run_command(args: Namespace) -> None:
    options = build_verify_options(args)
    print(flow.verify(args.directory, options, data=build_optional_source(args)))
