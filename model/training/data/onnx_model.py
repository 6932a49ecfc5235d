"""Runs an ONNX file through onnxruntime, behind the interface of a scikit-learn estimator."""

from pathlib import Path
from typing import Any

import numpy as np

from ....utils.atomic import PathLike
from ....utils.errors import InputError

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav", ".pt", ".pth")
PICKLE_PREFIX = b"\x80"  # the opcode that declares protocol 2 or later
INPUT_TYPES = {
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
    "tensor(bool)": np.bool_,
    "tensor(string)": np.str_,
}
FLOAT_TYPES = ("tensor(float16)", "tensor(float)", "tensor(double)")
LOG_FATAL_ONLY = 4  # onnxruntime's other messages repeat its exceptions


class OnnxModel:
    """A graph with one input matrix, or with one input for each column, under the column's name.

    Attributes:
        n_features_in_: The number of columns, or None if the graph leaves it open.
        feature_names_in_: Their names, or None for one matrix.
    """

    def __init__(self, path: PathLike) -> None:
        """Raise `InputError` if `path` is not such a graph, or onnxruntime is not installed."""
        self.session = _open_session(Path(path))
        self.inputs = self.session.get_inputs()
        widths = [node.shape[1] if len(node.shape) > 1 else 1 for node in self.inputs]
        for node, width in zip(self.inputs, widths, strict=True):
            is_column_or_only_input = width == 1 or len(self.inputs) == 1
            if node.type not in INPUT_TYPES or len(node.shape) > 2 or not is_column_or_only_input:
                raise InputError(
                    f"{path}: the input {node.name!r} is a {node.type} of shape {node.shape}, but "
                    "a teacher takes one matrix, or one input for each column"
                )
        if not self.inputs:
            raise InputError(f"{path}: the graph has no input")
        is_matrix = len(self.inputs) == 1
        self.feature_names_in_ = None if is_matrix else [node.name for node in self.inputs]
        input_count = widths[0] if is_matrix else len(widths)
        self.n_features_in_ = input_count if isinstance(input_count, int) else None

    @property
    def has_label_output(self) -> bool:
        """Whether an output holds labels, or a map from labels to probabilities."""
        return any(node.type not in FLOAT_TYPES for node in self.session.get_outputs())

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the first output for the rows `X`."""
        return np.concatenate([outputs[0] for outputs in self._run_batches(X)])

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Return the last output, with a column for each class in sorted order."""
        batches = [outputs[-1] for outputs in self._run_batches(X)]
        if isinstance(batches[0], list):  # of maps, as skl2onnx writes by default
            return np.array([[row[key] for key in sorted(row)] for rows in batches for row in rows])
        probabilities = np.concatenate(batches).reshape(len(X), -1)
        is_binary = probabilities.shape[1] == 1
        return np.hstack([1 - probabilities, probabilities]) if is_binary else probabilities

    def list_classes(self, X: np.ndarray) -> list[object]:
        """Return the sorted keys of the map for the first row of `X`, or none without a map."""
        output = self._run_batches(X)[0][-1]
        return sorted(output[0]) if isinstance(output, list) else []

    def _run_batches(self, X: np.ndarray) -> list[list[Any]]:
        """Return the outputs of each batch: all rows, or single rows if the graph takes no more."""
        batches = X[:, None] if self.inputs[0].shape[:1] == [1] else [X]
        return [self.session.run(None, self._build_feed(batch)) for batch in batches]

    def _build_feed(self, X: np.ndarray) -> dict[str, np.ndarray]:
        pairs = zip(self.inputs, np.hsplit(X, len(self.inputs)), strict=True)
        return {
            node.name: (cells[:, 0] if len(node.shape) == 1 else cells).astype(
                INPUT_TYPES[node.type]
            )
            for node, cells in pairs
        }


def _open_session(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            prefix = file.read(len(PICKLE_PREFIX))
    except OSError as error:
        raise InputError(f"cannot read the teacher {path}: {error.strerror}") from error
    if prefix == PICKLE_PREFIX or path.suffix.lower() in PICKLE_SUFFIXES:
        raise InputError(
            f"the teacher {path} is a pickle, which can run any code and is never loaded: "
            "convert it to ONNX, or pass the fitted model as `teacher=` in Python"
        )
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(
            f"the teacher {path} needs onnxruntime: pip install onnxruntime"
        ) from error
    options = onnxruntime.SessionOptions()
    options.log_severity_level = LOG_FATAL_ONLY
    options.intra_op_num_threads = 1  # the order of a sum would depend on the thread count
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions have no common base class
        cause = " ".join(str(error).split())
        raise InputError(f"the teacher {path} is not a valid ONNX model: {cause}") from error
