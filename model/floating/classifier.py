"""The prediction methods that all classifiers share, and the floating-point classifier."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...utils.arrays import Floats, Ints, TableLike, run_in_chunks
from ...utils.atomic import PathLike
from .. import serialization
from ..parameters import ClassParameters, Column, Label
from ..validation import validate_inputs
from .gate import compute_chunk_size, select_neurons

_MAX_CHUNK_ROWS = 4096


class ClassPrediction(NamedTuple):
    """A classifier's complete prediction for each row."""

    classes: Ints  # (rows,): indices into the labels
    probabilities: Floats  # (rows, classes)
    log_ratios: Floats  # (rows, bits)
    flags: Ints  # (rows,)


class Classifier(ABC):
    """The interface of floating-point and fixed-point classifiers.

    In every method, `X` is an array of shape (rows, inputs), a DataFrame or a dict of columns, in
    the table's units. Invalid rows raise `InputError`.
    """

    kind: ClassVar[str] = "classes"
    source: ClassParameters

    @property
    def columns(self) -> tuple[Column, ...]:
        """The inputs, in order."""
        return self.source.gate.columns

    @property
    def target(self) -> str:
        """The name of the target column."""
        return self.source.targets[0]

    @property
    def labels(self) -> tuple[Label, ...]:
        """The class labels, in the order of the probabilities."""
        return self.source.head.labels

    @property
    def classes_(self) -> NDArray[np.generic]:
        """`labels` as an array."""
        return self.source.head.label_array

    @abstractmethod
    def classify_rows(self, rows: Floats) -> ClassPrediction:
        """Return `answer` for rows that are already validated."""

    def answer(self, X: TableLike) -> ClassPrediction:
        """Return the classes, probabilities, log-likelihood ratios and flags in one pass."""
        return self.classify_rows(validate_inputs(X, self.columns))

    def predict(self, X: TableLike) -> NDArray[np.generic]:
        """Return the most probable label of each row; on a tie, the first."""
        return self.classes_[self.answer(X).classes]

    def predict_proba(self, X: TableLike) -> Floats:
        """Return the probability of each class, shape (rows, classes)."""
        return self.answer(X).probabilities

    def log_ratios(self, X: TableLike) -> Floats:
        """Return ln P(bit = 0) / P(bit = 1) for each bit of the class index's Gray code."""
        return self.answer(X).log_ratios

    def flags(self, X: TableLike) -> Ints:
        """Return the `Flag` bits of each row, shape (rows,)."""
        return self.answer(X).flags


@dataclass(frozen=True, eq=False)
class FloatClassifier(Classifier):
    """A trained classifier that predicts in floating point, without scikit-learn."""

    source: ClassParameters

    def compute_probabilities(self, rows: Floats) -> Floats:
        """Return `predict_proba` for rows that are already validated."""
        gate, membership = self.source.gate, self.source.head.bank_membership.astype(np.float64)
        probabilities = np.empty((len(rows), len(self.labels)))

        def compute_chunk(chunk: slice) -> None:
            _, weights = select_neurons(gate, gate.scale_inputs(rows[chunk]))
            class_weights = weights @ membership
            probabilities[chunk] = class_weights / class_weights.sum(axis=1, keepdims=True)

        run_in_chunks(compute_chunk, len(rows), compute_chunk_size(gate, _MAX_CHUNK_ROWS))
        return probabilities

    def classify_rows(self, rows: Floats) -> ClassPrediction:
        probabilities, gray_codes = self.compute_probabilities(rows), self.source.head.gray_codes
        log_ratios = np.log(probabilities @ ~gray_codes) - np.log(probabilities @ gray_codes)
        flags = self.source.gate.compute_flags(rows)
        return ClassPrediction(probabilities.argmax(axis=1), probabilities, log_ratios, flags)

    def predict(self, X: TableLike) -> NDArray[np.generic]:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: TableLike) -> Floats:
        return self.compute_probabilities(validate_inputs(X, self.columns))

    def save(self, path: PathLike) -> None:
        """Write the model to `path`, from where `load` reads it."""
        serialization.save_dataclass(path, self.source)
