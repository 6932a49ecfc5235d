"""Convert a float model to the fixed-point model that the hardware computes."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from .. import flow
from ..flow.options import QuantizeOptions
from ..utils.errors import InputError
from .arguments import (
    add_source_options,
    build_source,
    parse_names,
    parse_number,
    parse_numbers,
    parse_positive_integer,
)

if TYPE_CHECKING:
    from ..model.formats import Field

_FORMAT_PATTERN = re.compile(
    r"(?P<column>.+)=(?P<sign>[su])(?P<bits>\d+)(?:,(?P<scale>[^,=]+))?(?:,(?P<offset>[^,=]+))?",
    re.DOTALL,
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a float model, or a fixed-point model to quantize again"
    )
    parser.add_argument(
        "--data", metavar="DATA", required=True, help="rows on which the rounding error is measured"
    )
    parser.add_argument("-o", "--output", metavar="FIXED", required=True, help="output file")
    add_options(parser)
    add_source_options(parser)


def add_options(parser: ArgumentParser) -> None:
    """Add the options that `quantize` shares with `run`."""
    group = parser.add_argument_group("quantizing")
    group.add_argument(
        "--bits",
        metavar="B",
        type=_parse_word_lengths,
        help="word length of all signals, or of some as NAME=B,NAME=B (default: minimize each)",
    )
    group.add_argument(
        "--format",
        metavar="COLUMN=u12,SCALE,OFFSET",
        type=_parse_format,
        action="append",
        default=[],
        help="port format of an input or the target: u (unsigned) or s (signed), the bit count, "
        "and value = code·SCALE + OFFSET",
    )
    group.add_argument(
        "--tolerance",
        metavar="FRACTION",
        type=parse_number,
        help="fraction of the loss that rounding may add (default: selected from the row count)",
    )
    group.add_argument(
        "--level-range",
        metavar="LOW,HIGH",
        type=_parse_level_range,
        help="lowest and highest quantile level that the core accepts (default: 0.0001,0.9999)",
    )


def build_quantize_options(args: Namespace) -> QuantizeOptions:
    formats: dict[str, Field] = {}
    for field in args.format:
        if field.label in formats:
            raise InputError(f"--format names {field.label!r} twice")
        formats[field.label] = field
    return QuantizeOptions(
        bits=args.bits, formats=formats, tolerance=args.tolerance, level_range=args.level_range
    )


def run_command(args: Namespace) -> None:
    options = build_quantize_options(args)
    flow.quantize(args.model, build_source(args), options, output=args.output)


def _parse_word_lengths(text: str) -> int | dict[str, int]:
    if "=" not in text:
        return parse_positive_integer(text)
    word_lengths: dict[str, int] = {}
    for assignment in parse_names(text):
        name, _, bits = assignment.rpartition("=")
        length = parse_positive_integer(bits)
        if word_lengths.setdefault(name, length) != length:
            raise ArgumentTypeError(f"{name!r} is given twice, as {word_lengths[name]} and {bits}")
    return word_lengths


def _parse_format(text: str) -> Field:
    from ..model.formats import Field  # imports NumPy, which `--help` must not wait for

    match = _FORMAT_PATTERN.fullmatch(text)
    if not match:
        raise ArgumentTypeError(f"expected COLUMN=u12,0.005,-1.5 or COLUMN=s16,1/256, got {text!r}")
    try:
        return Field(
            name="",
            bits=int(match["bits"]),
            signed=match["sign"] == "s",
            scale=_parse_fraction(match["scale"] or "1"),
            offset=_parse_fraction(match["offset"] or "0"),
            label=match["column"],
        )
    except (ValueError, ZeroDivisionError) as error:
        raise ArgumentTypeError(f"{text!r}: {error}") from error


def _parse_fraction(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    return float(numerator) / float(denominator) if slash else float(numerator)


def _parse_level_range(text: str) -> tuple[float, float]:
    levels = parse_numbers(text)
    if len(levels) != 2:
        raise ArgumentTypeError(f"expected two levels, got {text!r}")
    return levels[0], levels[1]
