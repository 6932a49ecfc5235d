"""Train new weights for a reloadable core, within the core's sizes and formats."""

from argparse import ArgumentParser, Namespace

from .. import flow
from .arguments import add_seed_option, add_source_options, build_source


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory", metavar="DIR", help="an output directory of `generate --reloadable`"
    )
    parser.add_argument("data", metavar="DATA", help="the training table")
    parser.add_argument("-o", "--output", metavar="NEW", required=True, help="output directory")
    add_seed_option(parser)
    add_source_options(parser)


def run_command(args: Namespace) -> None:
    update = flow.refit(args.directory, build_source(args), args.output, seed=args.seed)
    print(f"{args.output} holds the model {update.model_id:08x}")
