"""Fit a float model to a table."""

from argparse import ArgumentParser, Namespace

from .. import flow
from ..flow.options import FitOptions, GenerateOptions, ReadOptions
from ..utils.errors import InputError
from . import generate
from .arguments import (
    add_seed_option,
    add_source_options,
    build_source,
    parse_names,
    parse_non_negative_integer,
    parse_positive_integer,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the training table")
    parser.add_argument("--target", metavar="COLUMN", required=True, help="the column to predict")
    parser.add_argument("-o", "--output", metavar="MODEL", required=True, help="output file")
    add_options(parser)
    generate.add_board_options(parser.add_argument_group("the core that --max-luts bounds"))


def add_options(parser: ArgumentParser) -> None:
    """Add the options that `fit` shares with `run`."""
    _add_column_options(parser)
    _add_network_options(parser)
    add_source_options(parser)


def _add_column_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("selecting columns")
    for option, description in (
        ("--inputs", "use only these columns (default: all but the target)"),
        ("--ignore", "leave these columns out"),
        ("--categories", "read these numeric columns as category labels"),
    ):
        group.add_argument(
            option, metavar="A,B", type=parse_names, action="extend", default=[], help=description
        )
    group.add_argument(
        "--lags",
        metavar="N",
        type=parse_non_negative_integer,
        default=ReadOptions.lags,
        help="for a time series: add each column's N previous values as inputs; implies --ordered",
    )
    group.add_argument(
        "--group",
        metavar="COLUMN",
        help="the column that identifies each row's specimen: validate on whole specimens",
    )


def _add_network_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("fitting")
    group.add_argument("--classes", action="store_true", help="the target holds class labels")
    group.add_argument(
        "--max-luts",
        metavar="N",
        type=parse_positive_integer,
        help="limit on the report's area, LUTs + 200 × DSPs + 300 × block RAMs, at --rate or else "
        "one row a clock (default: grow while the loss falls enough)",
    )
    group.add_argument(
        "--teacher",
        metavar="MODEL.onnx",
        help="a trained model to distil, whose inputs are the table's (needs onnxruntime)",
    )
    group.add_argument(
        "--method",
        choices=["tuned", "kernel", "lvq", "grid"],
        default=FitOptions.method,
        help="training method (default: %(default)s)",
    )
    group.add_argument(
        "--neurons",
        metavar="N",
        type=parse_positive_integer,
        help="neuron count (default: selected from the data)",
    )
    group.add_argument(
        "--keep",
        metavar="K",
        type=parse_positive_integer,
        help="number of neurons that contribute to each answer",
    )
    group.add_argument(
        "--gate",
        choices=["auto", "tables", "scores", "tree"],
        default=FitOptions.gate,
        help="what feeds the neurons: lookup tables, scores or a tree (default: %(default)s)",
    )
    group.add_argument(
        "--no-novelty",
        dest="novelty",
        action="store_false",
        help="omit the flag for rows unlike any training row",
    )
    for option, is_ordered, description in (
        ("--ordered", True, "consecutive rows are dependent: validate on blocks (default: detect)"),
        ("--no-ordered", False, "the rows are independent: validate on random rows"),
    ):
        group.add_argument(option, dest="ordered", nargs=0, const=is_ordered, help=description)
    add_seed_option(group)


def build_read_options(args: Namespace) -> ReadOptions:
    return ReadOptions(
        inputs=args.inputs,
        ignore=args.ignore,
        categories=args.categories,
        lags=args.lags,
        group=args.group,
    )


def build_fit_options(args: Namespace) -> FitOptions:
    return FitOptions(
        classes=args.classes,
        method=args.method,
        neurons=args.neurons,
        keep=args.keep,
        gate=args.gate,
        max_luts=args.max_luts,
        teacher=args.teacher,
        novelty=args.novelty,
        ordered=args.ordered,
        seed=args.seed,
    )


def run_command(args: Namespace) -> None:
    options, reading = build_fit_options(args), build_read_options(args)
    source = build_source(args)
    generating = GenerateOptions(
        board=args.board, family=args.family, clock=args.clock, rate=args.rate
    )
    if options.max_luts is None and generating != GenerateOptions():
        raise InputError("in `fit`, the options of the board and --rate need --max-luts")
    network = flow.fit(
        source, args.target, options, reading=reading, generating=generating, output=args.output
    )
    print(network.summary_)
