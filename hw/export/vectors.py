"""Test vectors that depend only on the formats of the fields: corner cases and random codes."""

from collections.abc import Sequence

import numpy as np

from ...model.formats import Field
from ...utils.arrays import Ints

_UNIFORM_CORNER_COUNT = 3  # zero, minimum and maximum


def generate_random_codes(fields: Sequence[Field], count: int, random: np.random.Generator) -> Ints:
    """Return codes that are uniform over each field's whole range, shape (count, fields)."""
    low, high = _get_code_limits(fields)
    return random.integers(low, high, (count, len(fields)), endpoint=True)


def generate_corner_codes(fields: Sequence[Field], count: int, random: np.random.Generator) -> Ints:
    """Return corner cases, shape (count, fields).

    The first rows are all zero, all minimum and all maximum. In the others, each field is zero, or
    at or next to a limit or the midpoint.
    """
    low, high = _get_code_limits(fields)
    middle = (low + high) // 2
    zero = np.zeros_like(low)
    corners = np.clip([zero, low, high, low + 1, high - 1, middle, middle + 1], low, high)
    corner_indices = random.integers(len(corners), size=(count, len(fields)))
    corner_indices[:_UNIFORM_CORNER_COUNT] = np.arange(_UNIFORM_CORNER_COUNT)[:count, None]
    return np.take_along_axis(corners, corner_indices, axis=0)


def _get_code_limits(fields: Sequence[Field]) -> tuple[Ints, Ints]:
    return np.array([field.low for field in fields]), np.array([field.high for field in fields])
