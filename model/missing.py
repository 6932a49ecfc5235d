"""Missing values: dropping incomplete rows, and valid bits for inputs that may be missing.

The valid bit of ``load`` is the ordinary one-bit input ``valid(load)``. Wherever it is 0, ``load``
takes the stored value `Column.fill`.
"""

import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..utils.arrays import Bools
from ..utils.errors import InputError
from ..utils.progress import log
from .labels import normalize_label
from .parameters import Column

type Columns = dict[str, np.ndarray]
type Fill = float | str  # a number, or a category's label

MISSING_POLICIES = ("drop", "learn")
MISSING_HINT = "for missing values, see --missing drop, --missing learn and --na-values"
MISSING_VALUE_TEXTS = ("nan", "None", "<NA>", "NaT")  # `str` of the missing-value objects

_VALID_BIT_LABELS = np.array(["0", "1"], dtype=object)
# Training needs rows without an input to learn the wider distribution. Values are hidden until
# this fraction of the rows lacks each input. With half as many, intervals were too narrow.
_MASKED_FRACTION = 0.3
_MAX_TOTAL_MASKED_FRACTION = 0.6  # summed over the inputs, so that many rows stay complete


def check_missing_policy(policy: str | None) -> None:
    """Raise `InputError` unless `policy` is None or one of `MISSING_POLICIES`."""
    if policy is not None and policy not in MISSING_POLICIES:
        raise InputError(f"missing must be 'drop', 'learn' or None, got {policy!r}")


def format_valid_bit_name(name: str) -> str:
    """Return the name of the input that is 1 wherever the input `name` has a value."""
    return f"valid({name})"


def find_valid_bits(columns: Sequence[Column]) -> dict[int, int]:
    """Map the index of each input that may be missing to the index of its valid bit."""
    names = [column.name for column in columns]
    return {
        index: names.index(format_valid_bit_name(column.name))
        for index, column in enumerate(columns)
        if column.fill is not None
    }


def list_measured_columns(columns: Sequence[Column]) -> list[Column]:
    """Return `columns` without the valid bits."""
    bit_indices = find_valid_bits(columns).values()
    return [column for index, column in enumerate(columns) if index not in bit_indices]


def get_fills(columns: Sequence[Column]) -> dict[str, Fill]:
    """Return the value that each input with a valid bit takes when it is missing, by name."""
    return {
        column.name: column.categories[int(column.fill)] if column.categories else column.fill
        for column in columns
        if column.fill is not None
    }


def find_missing_values(cells: Any) -> Bools:
    """Return whether each cell is NaN, NaT, None, pandas' NA, masked or an empty string."""
    values = np.asarray(cells)
    if values.dtype.kind in "fMm":
        is_missing = np.isnan(values)
    elif values.dtype.kind in "OUT":
        is_missing = np.array(
            [
                not cell if isinstance(cell, str) else str(cell) in MISSING_VALUE_TEXTS
                for cell in (cells if isinstance(cells, list | tuple) else values.tolist())
            ],
            np.bool_,
        )
    else:
        is_missing = np.zeros(values.shape, np.bool_)
    return is_missing | cells.mask if isinstance(cells, np.ma.MaskedArray) else is_missing


def find_complete_rows(X: Columns, optional_names: Collection[str]) -> Bools:
    """Return whether each row has a value in every column besides `optional_names`."""
    is_complete = np.ones(len(next(iter(X.values()))), np.bool_)
    for name in X.keys() - set(optional_names):
        is_complete &= ~find_missing_values(X[name])
    return is_complete


def drop_incomplete_rows(X: Columns, optional_names: Collection[str] = ()) -> Columns:
    """Return the rows that `find_complete_rows` selects, and log how many were dropped.

    Raises `InputError` if no row is complete.
    """
    is_complete = find_complete_rows(X, optional_names)
    if is_complete.all():
        return X
    counts = Counter(
        {name: find_missing_values(X[name]).sum() for name in X if name not in optional_names}
    )
    name, count = counts.most_common(1)[0]
    cause = f"column {name!r} lacks the most, {count:,}"
    if not is_complete.any():
        raise InputError(f"every row has a missing value: {cause}")
    dropped_count = np.count_nonzero(~is_complete)
    log.warning(
        "Dropped %d of %d rows for missing values: %s", dropped_count, len(is_complete), cause
    )
    return {name: cells[is_complete] for name, cells in X.items()}


def apply_missing_policy(
    X: Columns, policy: str | None, output_names: Collection[str]
) -> tuple[Columns, dict[str, Fill]]:
    """Return training columns without missing values, and the fill of each input that had some.

    "learn" adds a valid bit for each such input, and drops only the rows that lack one of
    `output_names`. "drop" drops every incomplete row, and None changes nothing.
    """
    check_missing_policy(policy)
    if policy != "learn":
        return (drop_incomplete_rows(X) if policy else X), {}
    input_names = [name for name in X if name not in output_names]
    X, fills = dict(drop_incomplete_rows(X, input_names)), {}
    for name in input_names:
        is_missing = find_missing_values(X[name])
        if is_missing.all():
            raise InputError(f"column {name!r} has no value: leave it out with --ignore {name!r}")
        if is_missing.any():
            if format_valid_bit_name(name) in X:
                raise InputError(f"there is a column {format_valid_bit_name(name)!r}: rename it")
            fills[name] = _choose_fill(np.asarray(X[name])[~is_missing])
            _apply_fill(X, name, fills[name], is_missing)
            log.info("Column %r lacks %d value(s), and gets a valid bit", name, is_missing.sum())
    return mask_more_values(X, fills), fills


def mask_more_values(X: Columns, fills: Mapping[str, Fill]) -> Columns:
    """Return filled columns `X` with enough values hidden for training to learn their absence.

    No row is added, so that no copy of a training row can reach a validation fold.
    """
    X = dict(X)
    for name, fill in fills.items():
        is_missing = X[format_valid_bit_name(name)] == _VALID_BIT_LABELS[0]
        fraction = min(_MASKED_FRACTION, _MAX_TOTAL_MASKED_FRACTION / len(fills))
        hidden_count = int(fraction * len(is_missing)) - is_missing.sum()
        if hidden_count > 0:
            rng = np.random.default_rng(zlib.crc32(name.encode()))  # independent of column order
            is_missing[rng.choice(np.flatnonzero(~is_missing), hidden_count, replace=False)] = True
            _apply_fill(X, name, fill, is_missing)
            log.info("Hid %d more value(s) of %r, to learn from", hidden_count, name)
    return X


def fill_missing_values(X: Mapping[str, Any], columns: Sequence[Column]) -> Columns:
    """Return `X` with a model's fills and valid bits. A given bit of 0 also hides a value."""
    filled = dict(X)
    for name, fill in get_fills(columns).items():
        is_missing = find_missing_values(X[name])
        if (bits := X.get(format_valid_bit_name(name))) is not None:
            is_missing = is_missing | ~_parse_valid_bits(bits, name)
        _apply_fill(filled, name, fill, is_missing)
    return filled


def _parse_valid_bits(bits: Any, name: str) -> Bools:
    texts, indices = np.unique(np.asarray(bits).astype(str), return_inverse=True)
    keys = [normalize_label(text) for text in texts]
    if unknown := set(keys) - {"0", "1", "false", "true"}:
        raise InputError(f"{format_valid_bit_name(name)!r} must be 0 or 1, got {min(unknown)!r}")
    return np.isin(keys, ("1", "true"))[indices]


def _choose_fill(values: np.ndarray) -> Fill:
    """Return the most frequent label, or the number at the median."""
    if any(isinstance(value, str) for value in values[:1].tolist()):
        labels, counts = np.unique(values.astype(str), return_counts=True)
        return str(labels[counts.argmax()])
    return float(np.quantile(values.astype(np.float64), 0.5, method="lower"))


def _apply_fill(X: Columns, name: str, fill: Fill, is_missing: Bools) -> None:
    """Replace the column `name` of `X` by a filled copy, and set its valid bit."""
    is_numeric = np.asarray(X[name]).dtype.kind in "biuf" and not isinstance(fill, str)
    X[name] = np.array(X[name], np.float64 if is_numeric else object)
    X[name][is_missing] = fill
    X[format_valid_bit_name(name)] = _VALID_BIT_LABELS[(~is_missing).astype(np.int64)]
