"""Score a model on rows with known targets: loss, calibration and flags."""

from argparse import ArgumentParser, Namespace

from .. import flow
from .arguments import add_source_options, build_source
from .predict import reduce_garbage_collection


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a float or a fixed-point model")
    parser.add_argument("data", metavar="DATA", help="a table with the model's inputs and target")
    parser.add_argument(
        "--train",
        metavar="DATA",
        help="the training table: fit the baselines to it, and count the rows that both share",
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    add_source_options(parser)


def run_command(args: Namespace) -> None:
    reduce_garbage_collection()
    training = None if args.train is None else build_source(args, args.train)
    evaluation = flow.evaluate(args.model, build_source(args), training=training)
    print(evaluation.to_json() if args.json else evaluation)
