"""Evaluates a user's fitted model, the teacher, on rows in the form that training uses.

Training holds rows as one matrix, with the columns in canonical order and categories as indices.
The teacher gets them as it was fitted: in its own column order, and with the categories' labels.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ....utils.arrays import Floats, Ints
from ....utils.errors import InputError
from ...labels import match_labels
from ...missing import format_valid_bit_name
from ...parameters import Column
from .dataset import Dataset
from .onnx_model import OnnxModel

ROWS_PER_CALL = 65_536  # bounds the memory that the teacher needs
MAX_PROBABILITY_ERROR = 0.01  # of a row's sum


class UserTeacher:
    """A fitted scikit-learn-style model or an ONNX file, matched with the columns of one fit."""

    def __init__(self, teacher: Any, X: Any, dataset: Dataset) -> None:
        """Match the inputs of `teacher` with `dataset`, which `build_dataset` made from `X`.

        The methods take rows of `dataset.sort_columns()`. Raises `InputError` if `teacher` is not
        a model, or if its inputs are not the columns.
        """
        self.model = OnnxModel(teacher) if isinstance(teacher, str | os.PathLike) else teacher
        if not callable(getattr(self.model, "predict", None)):
            raise InputError(
                "teacher must be a fitted model with a `predict` method, or the path of an ONNX "
                f"file, got {type(teacher).__name__}"
            )
        names = getattr(self.model, "feature_names_in_", None)
        self.input_names = None if names is None else [str(name) for name in names]
        input_count = getattr(self.model, "n_features_in_", None)
        indices = _match_inputs(self.input_names, input_count, dataset.columns)
        self.column_indices = np.argsort(dataset.column_order)[indices]
        self.category_cells = [self._list_category_cells(X, dataset, index) for index in indices]

    def predict_values(self, X: Floats) -> Floats:
        """Return a regressor's prediction for each row of `X`, shape (rows,)."""
        is_onnx = isinstance(self.model, OnnxModel)
        if self.model.has_label_output if is_onnx else hasattr(self.model, "classes_"):
            raise InputError("the teacher is a classifier, and quantiles need a regressor")
        values = self._call_for_numbers("predict", X)
        if values.shape[1] != 1:
            raise InputError(f"the teacher must predict 1 value a row, got {values.shape[1]}")
        return values[:, 0]

    def predict_probabilities(self, X: Floats, classes: Sequence[object]) -> Floats:
        """Return a classifier's probabilities of `classes`, shape (rows, classes).

        A teacher without `predict_proba` gives its predicted class the probability 1.
        """
        if isinstance(self.model, OnnxModel):
            labels = list(self._call("list_classes", X[:1])[0]) or _sort_labels(classes)
        elif hasattr(self.model, "classes_"):
            labels = list(self.model.classes_)
        else:
            raise InputError("the teacher has no `classes_`, and classes need a fitted classifier")
        indices = _match_classes(labels, classes)
        if hasattr(self.model, "predict_proba"):
            probabilities = self._call_for_numbers("predict_proba", X)
        else:
            probabilities = (self._call("predict", X) == np.array(labels)).astype(np.float64)
        if probabilities.shape[1] != len(classes):
            raise InputError(
                f"the teacher gives {probabilities.shape[1]} value(s) a row, "
                f"and the target has {len(classes)} classes"
            )
        totals = probabilities.sum(axis=1, keepdims=True)
        if probabilities.min() < 0 or np.abs(totals - 1).max() > MAX_PROBABILITY_ERROR:
            raise InputError("the teacher's outputs must be probabilities that sum to 1")
        return np.asarray(probabilities / totals)[:, np.argsort(indices)]

    def _list_category_cells(self, X: Any, dataset: Dataset, column_index: int) -> Any:
        """Return the teacher's value for each category of a column, or None if it is numeric."""
        column = dataset.columns[column_index]
        if not column.categories:
            return None
        if isinstance(self.model, OnnxModel):  # it converts text to the type of each input
            return np.array(column.categories, object)
        if not hasattr(X, "iloc"):
            return _parse_labels(column.categories)
        rows = np.zeros(len(column.categories), np.int64)
        rows[dataset.X[:, column_index].astype(np.int64)] = dataset.source_indices
        return X[column.name].array[rows]  # of the pandas type that the teacher was fitted on

    def _call_for_numbers(self, method: str, X: Floats) -> Floats:
        outputs = self._call(method, X)
        if outputs.dtype.kind not in "biuf" or not np.isfinite(outputs).all():
            raise InputError(f"the teacher's `{method}` must return finite numbers")
        return outputs.astype(np.float64)

    def _call(self, method: str, X: Floats) -> np.ndarray:
        """Return the output of the teacher's `method`, shape (rows, any)."""
        outputs = []
        for chunk in np.array_split(X, len(X) // ROWS_PER_CALL + 1):
            inputs = self._convert_rows(chunk)
            try:
                outputs.append(np.reshape(getattr(self.model, method)(inputs), (len(chunk), -1)))
            except Exception as error:  # each library has its own exception types
                cause = " ".join(str(error).split())
                raise InputError(f"the teacher's `{method}` failed: {cause}") from error
        return np.concatenate(outputs)

    def _convert_rows(self, X: Floats) -> Any:
        """Return `X` as a DataFrame if the teacher was fitted on one, and else as a matrix."""
        pairs = zip(X[:, self.column_indices].T, self.category_cells, strict=True)
        columns = [
            values if cells is None else cells[values.astype(np.int64)] for values, cells in pairs
        ]
        if self.input_names is None or isinstance(self.model, OnnxModel):
            arrays = [np.asarray(values) for values in columns]
            has_text = any(array.dtype.kind not in "biuf" for array in arrays)
            return np.array(arrays, object if has_text else np.float64).T
        import pandas  # not a dependency, but the teacher was fitted on a DataFrame

        frame = pandas.DataFrame(dict(enumerate(columns)))
        for index, cells in enumerate(self.category_cells):
            if isinstance(cells, np.ndarray):  # LightGBM takes labels in no other type
                frame[index] = frame[index].astype("category")
        return frame.set_axis(self.input_names, axis=1)


def _match_inputs(names: list[str] | None, count: int | None, columns: Sequence[Column]) -> Ints:
    """Return the index in `columns` of each of the teacher's inputs. Valid bits are not inputs."""
    valid_bits = {format_valid_bit_name(column.name) for column in columns}
    indices = {c.name: index for index, c in enumerate(columns) if c.name not in valid_bits}
    has_names = any(name != f"x{index}" for name, index in indices.items())
    if names is None or not (has_names or set(names) == set(indices)):
        if count not in (None, len(indices)):
            raise InputError(
                f"the teacher takes {count} input(s), and the data has {len(indices)}: "
                f"{_format_names(list(indices))}"
            )
        return np.array(list(indices.values()))
    # LightGBM and skl2onnx store names with underscores for spaces and punctuation.
    name_by_key = {_normalize_name(name): name for name in indices}
    matched = [n if n in indices else name_by_key.get(_normalize_name(n), n) for n in names]
    causes = []
    if absent := [name for name in matched if name not in indices]:
        causes.append(f"the data lacks its input(s) {_format_names(absent)}")
    if unused := [name for name in indices if name not in matched]:
        causes.append(f"it does not take the column(s) {_format_names(unused)}")
    if causes:
        raise InputError(f"the teacher does not match the data: {', and '.join(causes)}")
    return np.array([indices[name] for name in matched])


def _normalize_name(name: str) -> str:
    return re.sub(r"\W", "_", name).lstrip("_")


def _format_names(names: Sequence[object]) -> str:
    return ", ".join(repr(str(name)) for name in names)


def _parse_labels(labels: Sequence[object]) -> np.ndarray:
    """Return `labels` as numbers if all of them are, as pandas would read them from a file."""
    texts = np.array([str(label) for label in labels], object)
    for dtype in (np.int64, np.float64):
        with suppress(ValueError, OverflowError):
            return texts.astype(dtype)
    return texts


def _sort_labels(labels: Sequence[object]) -> list[object]:
    """Return `labels` in the order in which scikit-learn lists classes."""
    return [labels[index] for index in np.argsort(_parse_labels(labels))]


def _match_classes(labels: Sequence[object], classes: Sequence[object]) -> list[int]:
    """Return the index in `classes` of each of the teacher's `labels`."""
    index_by_text = match_labels(map(str, labels), classes)
    indices = [index_by_text[str(label)] for label in labels]
    if sorted(indices) != list(range(len(classes))):
        raise InputError(
            f"the teacher's classes are {_format_names(labels)}, "
            f"and the target's are {_format_names(classes)}"
        )
    return indices
