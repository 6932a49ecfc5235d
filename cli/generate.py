"""Write a fixed-point model's core, its report and optionally a bitstream."""

from argparse import ArgumentParser, Namespace, _ActionsContainer

from .. import flow
from ..flow.options import FAMILY_NAMES, GenerateOptions
from .arguments import add_source_options, build_optional_source, parse_numbers, parse_rate


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="FIXED", help="a fixed-point model")
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="output directory")
    parser.add_argument("--data", metavar="DATA", help="rows for the charts of report.html")
    add_options(parser)
    add_source_options(parser)


def add_board_options(group: _ActionsContainer) -> None:
    """Add the options of every command that plans a core."""
    group.add_argument(
        "--board",
        metavar="NAME",
        default=GenerateOptions.board,
        help="a board that `fractile boards` lists (default: %(default)s)",
    )
    group.add_argument(
        "--family",
        metavar="NAME",
        help=f"with --board generic, the FPGA family: {', '.join(FAMILY_NAMES)}",
    )
    group.add_argument(
        "--clock",
        metavar="HZ",
        type=parse_rate,
        help="with --board generic, your design's clock, such as 125e6 or 125M",
    )
    group.add_argument(
        "--rate",
        metavar="QUERIES_PER_SECOND",
        type=parse_rate,
        help="plan the smallest core that reaches this rate, such as 5e6 or 5M "
        "(default: one row a clock)",
    )


def add_options(parser: ArgumentParser) -> None:
    """Add the options that `generate` shares with `run`."""
    group = parser.add_argument_group("generating")
    add_board_options(group)
    group.add_argument(
        "--quantiles",
        metavar="P,Q",
        type=parse_numbers,
        help="return these levels for each row (default: each query has its own level)",
    )
    group.add_argument(
        "--monitor",
        action="store_true",
        help="take raw samples, and return adaptive limits at --quantiles, alarm and drift",
    )
    group.add_argument(
        "--persistence",
        metavar="N",
        type=int,
        help="consecutive samples outside the band that raise a monitor's alarm (default: 1)",
    )
    group.add_argument(
        "--class-only", action="store_true", help="return only a classifier's class and the flags"
    )
    group.add_argument(
        "--adaptive",
        action="store_true",
        help="a classifier's core learns from each row's label, or else from its own decision",
    )
    group.add_argument(
        "--time-constant",
        metavar="N",
        type=int,
        help="with --adaptive, the rows that a neuron averages: a power of two "
        "(default: from the model)",
    )
    group.add_argument("--bitstream", action="store_true", help="synthesize, place and route")
    group.add_argument(
        "--synthesize",
        action="store_true",
        help="with --board generic, report Yosys's cell counts in place of the estimate",
    )
    group.add_argument(
        "--program", action="store_true", help="build a bitstream and program the attached board"
    )
    group.add_argument(
        "--cdf", action="store_true", help="also take a target value y, and return F(y | x)"
    )
    group.add_argument(
        "--reloadable",
        action="store_true",
        help="store the weights in memory, so that `refit` and `load` can replace them",
    )
    group.add_argument(
        "--name",
        default=GenerateOptions.name,
        help="prefix of the Verilog modules and C identifiers (default: %(default)s)",
    )


def build_generate_options(args: Namespace) -> GenerateOptions:
    return GenerateOptions(
        board=args.board,
        family=args.family,
        clock=args.clock,
        synthesize=args.synthesize,
        rate=args.rate,
        bitstream=args.bitstream or args.program,
        cdf=args.cdf,
        reloadable=args.reloadable,
        quantiles=args.quantiles,
        monitor=args.monitor,
        class_only=args.class_only,
        adaptive=args.adaptive,
        time_constant=args.time_constant,
        persistence=args.persistence,
        name=args.name,
    )


def run_command(args: Namespace) -> None:
    options = build_generate_options(args)
    report = flow.generate(args.model, args.output, options, data=build_optional_source(args))
    print(report, flush=True)
    if args.program:
        flow.program(args.output, options.board)
