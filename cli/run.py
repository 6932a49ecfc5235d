"""Fit, quantize, generate and verify in sequence. Without DATA, use the built-in example."""

from argparse import ArgumentParser, Namespace
from functools import partial

from .. import flow
from ..flow.options import DEFAULT_OUTPUT_DIRECTORY
from . import fit, generate, quantize, verify
from .arguments import build_optional_source, build_source


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", nargs="?", help="the training table")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict")
    parser.add_argument(
        "--test", metavar="DATA", help="rows to score the fixed-point model on, and not to train on"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        default=DEFAULT_OUTPUT_DIRECTORY,
        help="output directory (default: %(default)s)",
    )
    for command in (fit, quantize, generate, verify):
        command.add_options(parser)


def run_command(args: Namespace) -> None:
    flow.run(
        build_optional_source(args),
        args.target,
        args.output,
        test=None if args.test is None else build_source(args, args.test),
        reading=fit.build_read_options(args),
        fitting=fit.build_fit_options(args),
        quantizing=quantize.build_quantize_options(args),
        generating=generate.build_generate_options(args),
        verifying=verify.build_verify_options(args),
        program=args.program,
        on_summary=partial(print, flush=True),
    )
