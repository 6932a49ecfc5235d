"""Infers a column's type from its text, and parses its cells as numbers or labels."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from ...utils.arrays import Floats
from ...utils.errors import InputError
from ..labels import choose_spellings
from ..limits import MAX_CATEGORIES
from ..validation import validate_numbers
from .arrow import Cells

SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
_MISSING_VALUES = {"", "nan", "na", "n/a", "null", "none", "?", "-"}
_MISSING_VALUES |= {error.lower() for error in SPREADSHEET_ERRORS}
MISSING_VALUE_PATTERN = f"(?i)^({'|'.join(map(re.escape, sorted(_MISSING_VALUES)))})$"
# Wider than what is parsed: "1,234.5" and "12%" must be refused, not treated as categories.
_NUMBER_LIKE = re.compile(r"[-+−($€£ ]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-)%$€£\s]*|[-+]?inf")
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}([ T].*)?|.*\d:\d\d(\D.*)?")
_DECIMAL_NUMBER = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
# A number whose mark could be either a decimal mark or a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_PREFIXED_INTEGER = re.compile(r"[-+]?0([xX][0-9a-fA-F]{1,16}|[bB][01]{1,64}|[oO][0-7]{1,22})")
_FORTRAN_NUMBER = re.compile(r"[-+]?\d*\.\d*[dD][-+]\d+")
_BARE_HEXADECIMAL = re.compile(r"[0-9a-fA-F]+[hH]?")
_NUMBER_WITH_UNIT = re.compile(
    r"([-+−]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?)\s*((?:[^\W\d]|[°℃℉‰/\[]).*)"
)
_BOOLEAN_VALUES = {"false": "0", "true": "1"}
_MAX_CODE_LABELS = 16  # more distinct hexadecimal strings than this are readings, not labels
_PROBE_CELLS = 256  # nearly always enough to rule out thousands separators in a column
_SWAP_MARKS = str.maketrans(",.", ".,")


def is_number_like(cell: str) -> bool:
    """Return whether `cell` looks like a number, in any locale or with a currency sign."""
    text = cell.strip()
    return bool(
        _NUMBER_LIKE.fullmatch(text)
        or _PREFIXED_INTEGER.fullmatch(text)
        or _FORTRAN_NUMBER.fullmatch(text)
    )


def is_missing_cell(cell: str) -> bool:
    """Return whether `cell`, in a numeric column, is a usual spelling of a missing value."""
    return cell.strip().lower() in _MISSING_VALUES


def is_date_or_time(cell: str) -> bool:
    """Return whether `cell` looks like a date or a time of day."""
    return bool(_DATE_OR_TIME.fullmatch(cell.strip()))


def is_numeric_column(name: str, cells: Sequence[str]) -> bool:
    """Return whether most cells are numbers, so that any other cell is an error.

    Raises `InputError` if the column holds neither numbers nor categories.
    """
    present = [cell.strip() for cell in cells if not is_missing_cell(cell)]
    if 2 * sum(map(is_date_or_time, present)) > len(present):
        raise InputError(
            f"column {name!r} holds dates or times, such as {present[0]!r}: leave it out with "
            f"--ignore {name!r}"
        )
    if 2 * sum(map(is_number_like, present)) >= len(present):
        return True
    _check_not_encoded_numbers(name, present)
    return False


def _check_not_encoded_numbers(name: str, cells: Sequence[str]) -> None:
    """Raise `InputError` for text that stands for numbers, such as "502 mV" or "1F6"."""
    alternative = f"or read them as labels with --categories {name!r}"
    distinct_cells = set(cells)
    if (
        len(distinct_cells) > _MAX_CODE_LABELS
        and all(map(_BARE_HEXADECIMAL.fullmatch, distinct_cells))
        and any(cell[0].isdigit() for cell in distinct_cells)
    ):
        raise InputError(
            f"column {name!r} holds hexadecimal numbers, such as {cells[0]!r}: write them with "
            f"the prefix 0x, {alternative}"
        )
    matches = [match for cell in cells if (match := _NUMBER_WITH_UNIT.fullmatch(cell))]
    number_count = len({match[1] for match in matches})
    unit_count = len({match[2] for match in matches})
    # Labels such as "1st", "2nd", "3rd" or "2WD", "4WD" have few numbers for their suffixes.
    if 2 * len(matches) > len(cells) and number_count > max(unit_count, 2):
        raise InputError(
            f"column {name!r} holds numbers with units, such as {matches[0][0]!r}: move the unit "
            f"to the header, {alternative}"
        )


def check_category_count(name: str, category_count: int, row_count: int) -> None:
    """Raise `InputError` for a text column whose labels repeat too rarely to learn from."""
    if category_count > min(MAX_CATEGORIES, max(row_count // 2, 2)):
        raise InputError(
            f"column {name!r} is free text, with {category_count} different values in {row_count} "
            f"rows (categories repeat, and are {MAX_CATEGORIES} at most): leave it out with "
            f"--ignore {name!r}"
        )


def detect_decimal_mark(cells: Iterable[str], delimiter: str | None) -> str:
    """Return the mark that most cells use. "1,234" counts only if `delimiter` is a semicolon."""
    counts = {".": 0, ",": 0}
    for cell in cells:
        if match := _DECIMAL_NUMBER.fullmatch(cell.strip()):
            mark = match[1]
            if mark == "." or delimiter == ";" or not _AMBIGUOUS_NUMBER.fullmatch(match[0]):
                counts[mark] += 1
    return "," if counts[","] > counts["."] else "."


def has_decimal_evidence(cells: Iterable[str], decimal_mark: str) -> bool:
    """Return whether a cell uses `decimal_mark` where no thousands separator could stand."""
    for cell in cells:
        match = _DECIMAL_NUMBER.fullmatch(cell.strip())
        if match and match[1] == decimal_mark and not _AMBIGUOUS_NUMBER.fullmatch(match[0]):
            return True
    return False


def check_no_thousands_separator(
    cells: Cells, name: str, first_row: int, decimal_mark: str, is_mark_doubtful: bool
) -> None:
    """Raise `InputError` if the detected `decimal_mark` seems to separate thousands in a column.

    That requires exactly three digits after every mark, and one of:

    - an integer far above the other cells, as ``988`` beside ``1.244``;
    - a trailing zero although integers have no decimals, as ``1.320`` beside ``7``;
    - `is_mark_doubtful`: the file's format suggests the other mark, and no cell disproves it.
    """
    ambiguous_pattern = rf"^[-+]?[1-9]\d{{0,2}}[{decimal_mark}]\d{{3}}$"
    integer_pattern = r"^[-+]?\d{1,3}$"
    pattern = f"{ambiguous_pattern}|{integer_pattern}|{MISSING_VALUE_PATTERN}"
    if not cells[:_PROBE_CELLS].match(pattern).all():
        return
    is_ambiguous = cells.match(ambiguous_pattern)
    if not is_ambiguous.any() or not cells.match(pattern).all():
        return
    is_integer = cells.match(integer_pattern)
    magnitudes = np.abs(
        cells.replace(~(is_ambiguous | is_integer), "0").cast_to_floats(decimal_mark)
    )
    max_integer, ambiguous = magnitudes[is_integer].max(initial=0), magnitudes[is_ambiguous]
    has_large_integer = max_integer > max(10 * ambiguous.min(), ambiguous.max())
    has_trailing_zero = max_integer > 0 and (is_ambiguous & cells.match("0$")).any()
    if has_large_integer or has_trailing_zero or is_mark_doubtful:
        row = int(is_ambiguous.argmax())
        raise InputError(
            f"row {row + first_row}, column {name!r}: {decimal_mark!r} in {cells[row]!r} may "
            f"separate thousands: remove thousands separators, or set --decimal {decimal_mark}"
        )


def parse_numbers(cells: Cells, name: str, first_row: int, decimal_mark: str) -> Floats:
    """Return a column as finite floats. The other mark is refused: it may separate thousands."""
    with suppress(ValueError):
        values = cells.cast_to_floats(decimal_mark)
        if np.isfinite(values).all():
            return values
    texts = _convert_to_decimal(
        [cell.translate(_SWAP_MARKS) for cell in cells] if decimal_mark == "," else list(cells)
    )
    try:
        return validate_numbers(texts, name, first_row)
    except InputError as error:
        for row, text in enumerate(texts):
            if not is_number_like(text):
                validate_numbers([cells[row]], name, row + first_row)  # quotes the original text
            elif "," in text:
                raise InputError(
                    f"row {row + first_row}, column {name!r}: {cells[row]!r} is not a number with "
                    f"the decimal mark {decimal_mark!r}: remove thousands separators, or set "
                    "--decimal"
                ) from error
        raise


def _convert_to_decimal(texts: Sequence[str]) -> list[str]:
    """Rewrite base prefixes, D exponents, Unicode minus signs and a column of booleans."""
    if all(text.lower() in _BOOLEAN_VALUES for text in texts):
        return [_BOOLEAN_VALUES[text.lower()] for text in texts]
    return [_convert_cell(text.replace("−", "-")) for text in texts]


def _convert_cell(text: str) -> str:
    if _PREFIXED_INTEGER.fullmatch(text):
        return str(int(text, 0))
    return text.lower().replace("d", "e") if _FORTRAN_NUMBER.fullmatch(text) else text


def merge_spellings(labels: np.ndarray, name: str, first_row: int) -> np.ndarray:
    """Return labels to fit on, with one spelling of each. A spreadsheet error is not a label."""
    spellings = choose_spellings(labels)
    if not SPREADSHEET_ERRORS.isdisjoint(spellings):
        row = next(row for row, label in enumerate(labels) if label in SPREADSHEET_ERRORS)
        raise InputError(
            f"row {row + first_row}, column {name!r}: {labels[row]!r} is a spreadsheet error"
        )
    return np.array([spellings[label] for label in labels], dtype=object)


def convert_numeric_labels(labels: np.ndarray) -> np.ndarray:
    """Return class labels as numbers if all are plain numbers, so that 2 sorts before 10."""
    if not all(map(_PLAIN_NUMBER.fullmatch, set(labels))):
        return labels
    values = labels.astype(np.float64)
    return values if (values % 1).any() else values.astype(np.int64)
