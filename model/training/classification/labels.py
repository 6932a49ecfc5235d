"""Derives the sorted list of classes from the labels that a caller passes to `fit`."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from sklearn.utils import column_or_1d

from ....utils.errors import InputError
from ...labels import choose_spellings, normalize_label
from ...limits import MAX_CLASSES
from ...parameters import Label
from ...validation import check_not_masked, to_label_list

_MAX_UNREPEATED_FRACTIONS = 4  # more non-integer labels that rarely repeat are measurements


def read_labels(y: object, name: str) -> list[object]:
    """Return one label for each row. Raises `InputError` if `y` is None or not one column."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    check_not_masked(y, name)
    if isinstance(y, list | tuple) and not (y and isinstance(y[0], list)):
        return to_label_list(y)  # NumPy would convert mixed types to text, and tuples to rows
    try:
        cells = np.asarray(y)
        if cells.ndim != 1 or cells.dtype.kind == "c":
            cells = column_or_1d(cells, warn=True)
    except ValueError as error:
        raise InputError(str(error).splitlines()[0]) from error
    return to_label_list(cells)


def find_classes(cells: Sequence[object], name: str, is_declared: bool = False) -> np.ndarray:
    """Return the distinct labels of the column `name`, sorted, with one spelling of each.

    Raises `InputError` for a missing label, for fewer than two classes, and, unless the caller
    `is_declared` them as classes, for values that look continuous.
    """
    labels = list(dict.fromkeys(cells))
    for label in labels:
        if _is_missing(label):
            row_number = next(row for row, cell in enumerate(cells, 1) if cell is label)
            raise InputError(
                f"row {row_number}, column {name!r}: {label!r} is not a valid label "
                "(empty cells, NaN and inf are refused)"
            )
    spellings = set(choose_spellings(label for label in labels if isinstance(label, str)).values())
    labels = [label for label in labels if not isinstance(label, str) or label in spellings]

    has_fractions = any(isinstance(label, float) and label % 1 for label in labels)
    rarely_repeats = len(labels) > max(len(cells) / 2, _MAX_UNREPEATED_FRACTIONS)
    if len(labels) > MAX_CLASSES or (has_fractions and rarely_repeats and not is_declared):
        raise InputError(
            f"Unknown label type: column {name!r} has {len(labels)} different values in "
            f"{len(cells)} rows, like a continuous target (the limit is {MAX_CLASSES} classes)"
        )
    if len(labels) < 2:
        content = f"one class only, {labels[0]!r}" if labels else "no rows"
        raise InputError(f"column {name!r} has {content}: a classifier needs two classes or more")
    try:
        labels.sort()  # type: ignore[call-arg]
    except TypeError:
        labels.sort(key=lambda label: (type(label).__name__, str(label)))
    if len(set(map(normalize_label, labels))) < len(labels):
        raise InputError(f"column {name!r} has labels that differ in their type alone: {labels}")
    has_one_type = len(set(map(type, labels))) == 1
    if has_one_type and isinstance(labels[0], Label | np.generic):
        return np.array(labels)
    return np.fromiter(labels, object)


def to_stored_labels(classes: np.ndarray) -> tuple[Label, ...]:
    """Return the labels as a file holds them. Any type but a number or a string becomes text."""
    return tuple(
        label if type(label) in (str, int, float, bool) else str(label)  # type: ignore[misc]
        for label in to_label_list(classes)
    )


def _is_missing(label: object) -> bool:
    if label is None or str(label) in ("", "<NA>", "NaT"):
        return True
    return isinstance(label, Real) and not isinstance(label, int) and not np.isfinite(float(label))
