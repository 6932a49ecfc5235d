"""Assigns the user's port formats to columns, and refuses those that contradict the data."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from ...utils.arrays import Floats
from ...utils.errors import InputError
from ..formats import Field
from ..history import parse_lagged_name
from ..parameters import ClassParameters, Parameters
from ..training_statistics import compute_value_range
from ..validation import validate_numbers

_RANGE_TOLERANCE = 1.0  # in codes, so that a fraction in [-1, 1) may be used for data in [-1, 1]


def check_formats(
    formats: Mapping[str, Field], columns: Mapping[str, ArrayLike], target: str
) -> None:
    """Refuse, before a fit, the `formats` that contradict a table.

    Args:
        formats: Port formats by column or series name.
        columns: The cells of each input and of the target, by name.
        target: The name of the target.

    Raises:
        InputError: If a format names no column, or does not cover its column's values.
    """
    for name, field in resolve_formats(formats, {*columns, target}).items():
        if name not in columns:
            continue
        try:
            values = np.asarray(columns[name], dtype=np.float64)
        except TypeError, ValueError:
            raise InputError(
                f"{name!r} holds categories, whose codes are 0, 1, 2 and so on"
            ) from None
        _check_range(name, field, compute_value_range(values))


def resolve_formats(formats: Mapping[str, Field], names: Collection[str]) -> dict[str, Field]:
    """Return the format of each of the columns `names` that has one.

    The format of a series applies to each of its lags that has no format of its own.

    Raises:
        InputError: If a format names neither a column nor a series.
    """
    series_names = {name: parse_lagged_name(name)[0] for name in sorted(names)}
    if unknown := sorted(formats.keys() - {*names, *series_names.values()}):
        raise InputError(
            f"a format names the column {unknown[0]!r}, which is neither an input nor the target"
        )
    return {
        name: formats[name if name in formats else series_name]
        for name, series_name in series_names.items()
        if name in formats or series_name in formats
    }


def check_format_ranges(
    formats: Mapping[str, Field],
    parameters: Parameters | ClassParameters,
    rows: Floats,
    y: ArrayLike | None,
) -> None:
    """Raise `InputError` unless resolved `formats` cover the training set, `rows` and `y`."""
    statistics = parameters.statistics
    for index, column in enumerate(parameters.gate.columns):
        if column.name not in formats or column.categories:
            continue
        value_ranges = [statistics.input_ranges[:, index]] if statistics else []
        value_ranges.append(compute_value_range(rows[:, index]))
        for value_range in value_ranges:  # the network itself clips to the column's range
            clipped = value_range.clip(column.low, column.high)
            _check_range(column.name, formats[column.name], clipped)

    target = parameters.targets[0]
    if target not in formats:
        return
    if statistics and statistics.target:
        _check_range(target, formats[target], statistics.target.value_range)
    elif y is not None:
        _check_range(target, formats[target], compute_value_range(validate_numbers(y, target)))


def _check_range(name: str, field: Field, value_range: Floats) -> None:
    minimum, trimmed_low, trimmed_high, maximum = value_range
    low, high = field.to_code_units([trimmed_low, trimmed_high])
    if low < field.low - _RANGE_TOLERANCE or high > field.high + _RANGE_TOLERANCE:
        format_low, format_high = field.decode([field.low, field.high])
        raise InputError(
            f"the format of {name!r} covers {format_low:.7g} to {format_high:.7g}, but its values "
            f"range from {minimum:.7g} to {maximum:.7g}: check its sign, bits, scale and offset"
        )
    if minimum < maximum and np.ptp(field.encode([minimum, maximum])) == 0:
        raise InputError(
            f"the format of {name!r} has one code for all of its values, "
            f"{minimum:.7g} to {maximum:.7g}"
        )
