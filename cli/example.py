"""Write the built-in example table, a motor's winding temperature, as CSV."""

from argparse import ArgumentParser, Namespace

from .arguments import add_seed_option, parse_positive_integer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--rows",
        metavar="N",
        type=parse_positive_integer,
        default=4000,
        help="row count (default: %(default)s)",
    )
    add_seed_option(parser)


def run_command(args: Namespace) -> None:
    from ..flow.prediction_csv import format_csv_rows
    from ..model.table.example import make_example_table

    table = make_example_table(args.rows, args.seed)
    print(*table.X, table.target, sep=",")
    print(format_csv_rows([*table.X.values(), table.y]), end="")
