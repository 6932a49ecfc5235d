"""What the scikit-learn estimators share: resizing, and the columns that they were fitted on."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from threadpoolctl import threadpool_limits

from ...utils.arrays import TableLike
from ...utils.errors import InputError
from ..parameters import Column, NoveltyDetector
from ..training.area import Resize, estimate_novelty_luts
from ..training.data.arguments import check_matrix, get_column_names


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Keeps scikit-learn's `n_features_in_` and `feature_names_in_`, and checks rows by them."""

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted copy that shares the teacher, which `clone` would reset too."""
        if (teacher := getattr(self, "teacher", None)) is None:
            return super().__sklearn_clone__()
        return clone(copy(self).set_params(teacher=None)).set_params(teacher=teacher)

    def _store_resizable[R](
        self,
        store_result: Callable[[Self, R], None],
        result: R,
        resize_result: Resize[R] | None,
        novelty: NoveltyDetector | None,
    ) -> Resize[Self] | None:
        """Store the `result` of training, and return the function that gives resized copies."""
        with threadpool_limits(1):
            store_result(self, result)
        if resize_result is None:
            return None

        def resize(max_luts: float) -> Any:
            estimator = copy(self).set_params(max_luts=max_luts)
            with threadpool_limits(1):
                store_result(estimator, resize_result(max_luts - estimate_novelty_luts(novelty)))
            return estimator

        return resize

    def _record_columns(self, X: TableLike, columns: Sequence[Column]) -> None:
        """Record the number of `columns`, and their names if `X` gave them."""
        names = [column.name for column in columns]
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if names == get_column_names(X):
            self.feature_names_in_ = np.array(names, dtype=object)

    def _check_rows(self, X: TableLike) -> TableLike:
        """Return `X`, after checking the shape of an input that has no column names."""
        if isinstance(X, dict) or hasattr(X, "columns"):
            return X
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype == np.float64:
            matrix = X  # scikit-learn's check would take longer than predicting a few rows
        else:
            matrix = check_matrix(X)
        if matrix.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return matrix
