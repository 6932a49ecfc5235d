"""Detects rows that summarize other rows, such as a spreadsheet's totals."""

import re
from collections.abc import Sequence

import numpy as np

from ...utils.arrays import Floats
from ...utils.errors import InputError
from .cells import is_date_or_time, is_number_like

_TOTAL_WORDS = r"(?:grand |sub[- ]?|overall )?totals?|sum|summe|gesamt|totale|totaal|合計|合计"
_STATISTIC_WORDS = (
    r"mean|average|avg|median|min|max|minimum|maximum|count|std|stdev|std dev|sd|mittelwert|moyenne"
)
SUMMARY_WORD_PATTERN = f"(?i)^({_TOTAL_WORDS}|{_STATISTIC_WORDS})"  # every summary label matches
_SUMMARY_LABEL = re.compile(
    rf"^(?:(?P<total>{_TOTAL_WORDS})|{_STATISTIC_WORDS})\b[.: ]*(?P<suffix>.*)$", re.IGNORECASE
)
_SAMPLE_ROWS = 100  # enough to tell what a column's other cells hold
_MIN_SUMMED_ROWS = 5  # with fewer, a row equals the sum of the others by chance
_SUM_TOLERANCE = 1e-4  # relative; allows for cells that were rounded after they were summed


def check_no_summary_label(cells: Sequence[str], name: str, first_row: int) -> None:
    """Raise `InputError` if a cell such as "Total" marks its row as a summary.

    The same words are valid categories. So the label must stand among dates, numbers or unique
    identifiers, or else be a word for a total that occurs only once.
    """
    matches = [match for cell in set(cells) if (match := _SUMMARY_LABEL.match(cell.strip()))]
    if not matches or len(cells) <= 2:
        return
    labels = [cell.strip() for cell in cells]
    sample = labels[:_SAMPLE_ROWS]
    value_count = sum(is_date_or_time(label) or is_number_like(label) for label in sample)
    is_among_values = 2 * value_count > len(sample)
    is_among_identifiers = len(sample) > _MIN_SUMMED_ROWS and len(set(sample)) == len(sample)
    for match in sorted(matches, key=lambda match: labels.index(match.string)):
        label = match.string
        is_single_total = bool(match["total"]) and labels.count(label) == 1
        is_bare_word = not match["suffix"]
        if is_among_values or (is_bare_word and (is_among_identifiers or is_single_total)):
            raise InputError(
                f"row {labels.index(label) + first_row} is a summary of other rows, with "
                f"{label!r} in column {name!r}: delete that row"
            )


@np.errstate(over="ignore", invalid="ignore")
def check_no_sum_row(values: Floats, name: str) -> None:
    """Raise `InputError` if the first or the last of `values` is the sum of all the others."""
    if len(values) <= _MIN_SUMMED_ROWS:
        return
    values = np.nan_to_num(values)  # a spreadsheet's sum omits missing values too
    for row_number, total, terms in (
        (len(values), values[-1], values[:-1]),
        (1, values[0], values[1:]),
    ):
        # In a centered or mostly-zero column, an ordinary value can equal the sum.
        is_dominant = abs(total) > 2 * np.abs(terms).max()
        has_enough_terms = np.count_nonzero(terms) >= _MIN_SUMMED_ROWS
        is_sum = abs(terms.sum() - total) <= _SUM_TOLERANCE * abs(total)
        if is_dominant and has_enough_terms and is_sum:
            raise InputError(
                f"row {row_number} is a summary of other rows, with their sum {total:g} in "
                f"column {name!r}: delete that row"
            )
