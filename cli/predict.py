"""Write each row's quantiles or class probabilities as CSV."""

import gc
import sys
from argparse import ArgumentParser, Namespace

from .. import flow
from ..flow.options import DEFAULT_QUANTILES, PredictOptions
from .arguments import add_source_options, build_source, parse_numbers

# The reader allocates a tuple for each row; the default threshold spent a quarter of the run time
# on garbage collection. It is set here because it affects the whole process.
_GC_THRESHOLD = 100_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a float or a fixed-point model")
    parser.add_argument("data", metavar="DATA", help="a table with the model's input columns")
    parser.add_argument(
        "--quantiles",
        metavar="P,Q",
        type=parse_numbers,
        help=f"levels between 0 and 1 (default: {','.join(map(str, DEFAULT_QUANTILES))})",
    )
    parser.add_argument(
        "--log-ratios", action="store_true", help="add a classifier's log-likelihood ratios"
    )
    parser.add_argument(
        "--flags",
        action="store_true",
        help="add a column with the sum of the flags: 1 out of range, 2 saturated, 4 novel",
    )
    parser.add_argument(
        "--on", metavar="sim|PORT", help="query a simulated board, or the board on a serial port"
    )
    parser.add_argument(
        "-o", "--output", metavar="CSV", help="output file (default: standard output)"
    )
    add_source_options(parser)


def reduce_garbage_collection() -> None:
    """Collect garbage less often, for a command that spends much of its time reading a table."""
    gc.set_threshold(_GC_THRESHOLD)


def run_command(args: Namespace) -> None:
    reduce_garbage_collection()
    options = PredictOptions(
        quantiles=args.quantiles, log_ratios=args.log_ratios, flags=args.flags, on=args.on
    )
    output = sys.stdout if args.output is None else args.output
    flow.write_predictions(args.model, build_source(args), output, options)
