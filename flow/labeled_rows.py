"""Streams a model's inputs and target from a `data` argument, as validated matrices."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from ..model.missing import find_complete_rows, get_fills
from ..model.parameters import Column
from ..model.table import Table
from ..model.validation import encode_classes, find_categories, validate_inputs, validate_numbers
from ..utils.arrays import Floats
from ..utils.errors import InputError
from .data import Columns, Data, read_data_batches
from .models import Model

_MAX_BATCH_ROWS = 16_384  # bounds the memory of scoring data that is already in memory


class LabeledRows:
    """An iterator over matrices whose rows hold the inputs, and then the target or class index.

    Raises `InputError` at once for a missing column, and during iteration for a bad cell.

    Attributes:
        dropped_row_count: The rows left out so far for missing values.
    """

    def __init__(
        self, data: Data, columns: Sequence[Column], target: str, labels: Sequence[object]
    ) -> None:
        self._columns, self._target, self._labels = columns, target, labels
        self._batches = read_data_batches(data, columns, target, labels)
        self.dropped_row_count = 0

    @classmethod
    def from_model(cls, data: Data, model: Model) -> Self:
        """Return the rows of `data` for `model`."""
        return cls(data, model.columns, model.target, getattr(model, "labels", ()))

    def __iter__(self) -> Iterator[Floats]:
        first_row = 1 + self._batches.warm_up_row_count
        for batch in self._batches:
            if self._batches.drops_missing:
                is_complete = find_complete_rows(batch, get_fills(self._columns))
                self.dropped_row_count += int(np.count_nonzero(~is_complete))
                batch = {name: cells[is_complete] for name, cells in batch.items()}
            for start in range(0, len(batch[self._target]), _MAX_BATCH_ROWS):
                X = {name: cells[start : start + _MAX_BATCH_ROWS] for name, cells in batch.items()}
                y = X.pop(self._target)
                targets = (
                    encode_classes(y, self._labels, self._target, first_row)
                    if self._labels
                    else validate_numbers(y, self._target, first_row)
                )
                yield np.column_stack([validate_inputs(X, self._columns, first_row), targets])
                first_row += len(y)

    def decode_rows(self, rows: Floats) -> tuple[Columns, np.ndarray]:
        """Return the inputs by name and the targets of `rows`, with labels in place of indices."""

        def decode_column(values: Floats, labels: Sequence[object]) -> np.ndarray:
            return np.array(labels, dtype=object)[values.astype(np.int64)] if labels else values

        X = {
            column.name: decode_column(rows[:, index], column.categories)
            for index, column in enumerate(self._columns)
        }
        return X, decode_column(rows[:, -1], self._labels)


def check_test_data(data: Data, table: Table, classes: bool) -> None:
    """Raise `InputError` now if a model that is fitted to `table` could not score `data`."""
    columns = []
    for name, cells in table.X.items():
        categories = find_categories(cells, name) if np.asarray(cells).dtype.kind in "OUT" else ()
        columns.append(Column(name, 0, 0, categories, fill=0.0 if name in table.fills else None))
    labels = list(dict.fromkeys(table.y.tolist())) if classes else []
    if not sum(map(len, LabeledRows(data, columns, table.target, labels))):
        raise InputError("the test data has no complete row to score")
