"""Parses columns in which some cells mark a missing value."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ...utils.arrays import Bools, Floats
from ...utils.errors import InputError
from ..missing import MISSING_HINT
from .arrow import Cells
from .cells import MISSING_VALUE_PATTERN, SPREADSHEET_ERRORS, parse_numbers


class MissingMarkers:
    """The usual spellings of a missing value, and `na_values`.

    A numeric marker matches any spelling of its value: -200 also matches "-200.0". In each
    method, `name` and `first_row` locate `cells` for error messages, and a missing value raises
    `InputError` unless `is_optional`.
    """

    def __init__(self, na_values: Sequence[str | float]) -> None:
        self._texts = {str(marker).strip() for marker in na_values}
        self._numbers = []
        for text in self._texts:
            with suppress(ValueError):
                self._numbers.append(float(text.replace(",", ".")))

    def blank_markers(self, cells: Cells) -> Cells:
        """Return `cells` with an empty cell in place of each of `na_values`."""
        if not self._texts:
            return cells
        return cells.replace(cells.match(f"^({'|'.join(map(re.escape, self._texts))})$"), "")

    def parse_numbers(
        self, cells: Cells, name: str, first_row: int, is_optional: bool, decimal_mark: str
    ) -> Floats:
        """Return `cells` as floats, with NaN for a missing value."""
        texts, is_missing = cells, np.zeros(len(cells), np.bool_)
        if is_optional:
            blanked = self.blank_markers(cells)
            is_missing = blanked.match(MISSING_VALUE_PATTERN)
            # A column of booleans admits no number, so its placeholder is a boolean.
            is_boolean = cells[int(is_missing.argmin())].lower() in ("true", "false")
            texts = blanked.replace(is_missing, "false" if is_boolean else "0")
        values = parse_numbers(texts, name, first_row, decimal_mark)
        if self._numbers:
            is_missing |= np.isin(values, self._numbers)
        if not is_optional:
            _check_none_missing(cells, is_missing, name, first_row)
        values[is_missing] = np.nan
        return values

    def parse_labels(
        self, cells: Cells, name: str, first_row: int, is_optional: bool
    ) -> np.ndarray:
        """Return `cells` as labels, with "" for a missing value. "NA" or "none" may be a label."""
        labels = cells.convert_to_labels()
        markers = {"", "NaN", *self._texts, *(SPREADSHEET_ERRORS if is_optional else ())}
        if not markers.isdisjoint(labels):
            is_missing = np.array([label in markers for label in labels])
            if not is_optional:
                _check_none_missing(cells, is_missing, name, first_row)
            labels[is_missing] = ""
        return labels


def _check_none_missing(cells: Cells, is_missing: Bools, name: str, first_row: int) -> None:
    if is_missing.any():
        row = int(is_missing.argmax())
        cause = f"{cells[row]!r} marks a missing value" if cells[row] else "the cell is empty"
        raise InputError(f"row {row + first_row}, column {name!r}: {cause} ({MISSING_HINT})")
