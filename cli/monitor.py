"""Write a series' calibrated limits, alarms and drift as CSV."""

import sys
from argparse import ArgumentParser, Namespace

from .. import flow
from ..flow.options import MonitorOptions
from .arguments import add_source_options, build_source, parse_numbers, parse_positive_integer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="FIXED", help="a fixed-point quantile model")
    parser.add_argument("data", metavar="DATA", help="rows in time order, with the target")
    parser.add_argument(
        "--quantiles",
        metavar="LOW,HIGH",
        type=parse_numbers,
        help="two or more levels, of which the outer two are the band "
        "(default: those of a generated core's model, or 0.001,0.999)",
    )
    parser.add_argument(
        "--persistence",
        metavar="N",
        type=parse_positive_integer,
        help="consecutive samples outside the band that raise the alarm "
        "(default: that of a generated monitor's model, or 1)",
    )
    parser.add_argument("--static", action="store_true", help="turn adaptation off")
    parser.add_argument(
        "--on", metavar="sim|PORT", help="use a simulated core, or the board on a serial port"
    )
    parser.add_argument(
        "-o", "--output", metavar="CSV", help="output file (default: standard output)"
    )
    add_source_options(parser)


def run_command(args: Namespace) -> None:
    options = MonitorOptions(
        quantiles=args.quantiles, persistence=args.persistence, static=args.static, on=args.on
    )
    output = sys.stdout if args.output is None else args.output
    flow.write_monitoring(args.model, build_source(args), output, options)
