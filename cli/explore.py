"""Fit models of many sizes, and save those with the best loss for their area."""

from argparse import ArgumentParser, Namespace

from .. import flow
from ..flow.options import ExploreOptions
from . import fit, generate, quantize
from .arguments import build_source, parse_positive_integer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the training table")
    parser.add_argument("--target", metavar="COLUMN", required=True, help="the column to predict")
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="output directory")
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=parse_positive_integer,
        help="number of models to train at once (default: one for each processor core)",
    )
    generate.add_board_options(parser.add_argument_group("planning"))
    fit.add_options(parser)
    quantize.add_options(parser)


def run_command(args: Namespace) -> None:
    points = flow.explore(
        build_source(args),
        args.target,
        args.output,
        ExploreOptions(
            board=args.board, family=args.family, clock=args.clock, rate=args.rate, jobs=args.jobs
        ),
        reading=fit.build_read_options(args),
        fitting=fit.build_fit_options(args),
        quantizing=quantize.build_quantize_options(args),
    )
    print(*points, sep="\n")
