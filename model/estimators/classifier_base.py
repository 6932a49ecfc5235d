"""The base class of the two scikit-learn classifiers: prediction, and the handling of labels."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ...utils.arrays import Floats, Ints, TableLike
from ...utils.atomic import PathLike
from ...utils.errors import InputError
from ..floating.classifier import FloatClassifier
from ..parameters import ClassParameters
from ..training.classification.labels import find_classes, read_labels
from ..training.data.arguments import read_weights
from ..validation import encode_classes, to_label_list
from .base import Estimator


class BaseClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A fitted subclass has `parameters_` and `classes_`.

    `X` is an array, a DataFrame or a dict of columns. An invalid cell raises `InputError`.
    """

    parameters_: ClassParameters
    classes_: np.ndarray

    def predict(self, X: TableLike) -> np.ndarray:
        """Return the most probable label of each row, or the first one on a tie."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def predict_proba(self, X: TableLike) -> Floats:
        """Return the probability of each of `classes_`, shape (rows, classes)."""
        return self._get_model().predict_proba(self._check_rows(X))

    def predict_log_proba(self, X: TableLike) -> Floats:
        """Return the logarithms of `predict_proba`, which are always finite."""
        return np.log(self.predict_proba(X))

    def log_ratios(self, X: TableLike) -> Floats:
        """Return ln P(bit = 0) / P(bit = 1) for each bit of the class index's Gray code."""
        return self._get_model().log_ratios(self._check_rows(X))

    def flags(self, X: TableLike) -> Ints:
        """Return the `Flag` bits of each row."""
        return self._get_model().flags(self._check_rows(X))

    def save(self, path: PathLike) -> None:
        """Write the network to `path`, from which `load` reads it."""
        self._get_model().save(path)

    def _get_model(self) -> FloatClassifier:
        check_is_fitted(self)
        return FloatClassifier(self.parameters_)

    def _encode_labels(
        self,
        y: ArrayLike,
        target_name: str,
        declared_classes: ArrayLike | None = None,
        keep_classes: bool = False,
    ) -> tuple[np.ndarray, Ints]:
        """Return the classes and each row's class index. `keep_classes` reuses `classes_`."""
        cells = read_labels(y, target_name)
        if declared_classes is not None:
            classes = find_classes(to_label_list(declared_classes), target_name, is_declared=True)
            if keep_classes and to_label_list(classes) != to_label_list(self.classes_):
                raise InputError(f"the classes are {self.classes_}, and cannot become {classes}")
        elif keep_classes:
            classes = self.classes_
        else:
            classes = find_classes(cells, target_name)
        return classes, encode_classes(cells, to_label_list(classes), target_name)


def read_online_weights(sample_weight: ArrayLike | None, classes: Ints, row_count: int) -> Floats:
    """Return the weights of `partial_fit`'s rows, after checking that each row has a class."""
    if len(classes) != row_count:
        raise InputError(f"y must have {row_count} rows, as X has, got {len(classes)}")
    return np.ones(row_count) if sample_weight is None else read_weights(sample_weight, row_count)


def get_target_name(y: ArrayLike, target_name: str | None = None) -> str:
    """Return `target_name`, or else the name of a pandas Series, or else "y"."""
    return str(target_name or getattr(y, "name", None) or "y")
