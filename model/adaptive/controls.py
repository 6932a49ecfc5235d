"""The query fields that tell an adaptive core what to learn from."""

from collections.abc import Hashable, Sequence

import numpy as np

from ...utils.arrays import Ints
from ...utils.errors import InputError
from ..formats import Field, compute_bit_width
from ..parameters import Label
from ..validation import encode_classes

type OptionalLabels = Sequence[Hashable] | np.ndarray  # None marks a row without a label


def list_control_fields(labels: tuple[Label, ...], target: str) -> tuple[Field, ...]:
    """Return the fields `label`, `has_label` and `learn`, for the classes `labels` of `target`."""
    label = Field("label", compute_bit_width(0, len(labels) - 1), label=target)
    return label, Field("has_label", 1), Field("learn", 1)


def encode_controls(
    labels: tuple[Label, ...], target: str, row_count: int, y: OptionalLabels | None = None
) -> Ints:
    """Return the controls of rows that learn from `y`, or where that is None from the decision.

    Raises `InputError` if `y` has another length than `row_count`, or an unknown label.
    """
    controls = np.tile(np.array([0, 0, 1], np.int64), (row_count, 1))
    if y is None:
        return controls
    if len(y) != row_count:
        raise InputError(f"there are {row_count} rows of inputs but {len(y)} values of y")
    values = np.array(y, dtype=object)
    has_label = np.array([value is not None for value in values], np.bool_)
    controls[has_label, 0] = encode_classes(values[has_label], labels, target)
    controls[:, 1] = has_label
    return controls
