"""Argument types and options that several commands share."""

import csv
import math
from argparse import (
    Action,
    ArgumentError,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    _ActionsContainer,
)
from typing import TYPE_CHECKING

from ..flow.options import FitOptions

if TYPE_CHECKING:
    from ..model.table import Source

_RATE_MULTIPLIERS = {"k": 1e3, "M": 1e6, "G": 1e9}


class StoreOnceAction(Action):
    """Stores an option's value, or the `const` of a switch. Rejects a second, different value."""

    def __call__(
        self,
        parser: ArgumentParser,
        namespace: Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        value = self.const if self.nargs == 0 else values
        # The attribute `dest` starts as the default, so it cannot show that a value was given.
        given_values = vars(namespace).setdefault("_given_values", {})
        previous = given_values.get(self.dest, value)
        if self.dest in given_values and previous != value:
            raise ArgumentError(
                self, f"{self.dest} is given twice, as {previous!r} and as {value!r}"
            )
        given_values[self.dest] = value
        setattr(namespace, self.dest, value)


def parse_positive_integer(text: str) -> int:
    return _parse_integer(text, minimum=1)


def parse_non_negative_integer(text: str) -> int:
    return _parse_integer(text, minimum=0)


def _parse_integer(text: str, minimum: int) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise ArgumentTypeError(f"expected an integer of {minimum} or more, got {text!r}")
    return int(text)


def parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError as error:
        raise ArgumentTypeError(f"expected a number, got {text!r}") from error


def parse_rate(text: str) -> float:
    """Parse a positive number with an optional suffix k, M or G."""
    multiplier = _RATE_MULTIPLIERS.get(text[-1:])
    rate = parse_number(text[:-1]) * multiplier if multiplier else parse_number(text)
    if not 0 < rate < math.inf:
        raise ArgumentTypeError(f"expected a positive rate, got {text!r}")
    return rate


def parse_numbers(text: str) -> list[float]:
    """Parse comma-separated numbers."""
    return [parse_number(item) for item in text.split(",")]


def parse_names(text: str) -> list[str]:
    """Parse comma-separated names. As in CSV, a name that contains a comma is double-quoted."""
    try:
        return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    except csv.Error as error:
        raise ArgumentTypeError("put double quotes around a name with a line break") from error


def add_seed_option(parser: _ActionsContainer) -> None:
    parser.add_argument(
        "--seed",
        metavar="S",
        type=parse_non_negative_integer,
        default=FitOptions.seed,
        help="random seed (default: %(default)s)",
    )


def add_source_options(parser: ArgumentParser) -> None:
    """Add the options that describe the file format of DATA."""
    group = parser.add_argument_group("reading DATA (text, Parquet or Excel; - is standard input)")
    group.add_argument(
        "--delimiter", metavar="CHAR", help=r"cell delimiter, such as ';' or '\t' (default: detect)"
    )
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="decimal mark, '.' or ',' (default: detect)",
    )
    group.add_argument(
        "--encoding",
        metavar="CODEC",
        default="utf-8",
        help="text encoding, such as cp1252 or utf-16 (default: %(default)s)",
    )
    group.add_argument("--sheet", metavar="NAME", help="worksheet to read (default: the first)")
    group.add_argument(
        "--skip-rows",
        metavar="N",
        type=parse_non_negative_integer,
        default=0,
        help="skip the first N lines (default: detect any preamble)",
    )
    group.add_argument(
        "--no-header",
        dest="header",
        action="store_false",
        help="the table has no header: name its columns 1, 2 and so on",
    )
    group.add_argument(
        "--na-values",
        metavar="A,B",
        type=parse_names,
        action="extend",
        default=[],
        help="cells that mark a missing value, besides empty cells, NaN and NA",
    )
    group.add_argument(
        "--missing",
        choices=["drop", "learn"],
        help="leave out incomplete rows, or give each incomplete input a valid bit "
        "(default: refuse missing values)",
    )


def build_source(args: Namespace, path: str | None = None) -> Source:
    """Return `path`, by default DATA, with the options of `add_source_options`."""
    from ..model.table import Source  # imports NumPy, which `--help` must not wait for

    return Source(
        args.data if path is None else path,
        delimiter="\t" if args.delimiter == r"\t" else args.delimiter,
        decimal=args.decimal,
        encoding=args.encoding,
        sheet=args.sheet,
        skip_rows=args.skip_rows,
        header=args.header,
        na_values=args.na_values,
        missing=args.missing,
    )


def build_optional_source(args: Namespace) -> Source | None:
    """Return `build_source(args)`, or None if DATA was omitted."""
    return None if args.data is None else build_source(args)
