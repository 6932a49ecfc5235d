"""The `predict` step: quantiles or class probabilities, in software or on a board."""

import os
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from ..model.fixed_base import Evaluate
from ..model.missing import find_complete_rows, get_fills
from ..model.parameters import Flag
from ..utils.arrays import Bools
from ..utils.atomic import PathLike, check_output_path, replace_file_atomically
from ..utils.progress import log
from .data import Columns, Data, get_data_path, read_data_batches
from .models import ModelLike, get_model_path, resolve_fixed_model, resolve_model
from .options import SIMULATED_PORT, PredictOptions
from .prediction_columns import CLASS_COLUMN, FLAGS_COLUMN, build_predictor
from .prediction_csv import write_csv

_FLAG_DESCRIPTIONS = {
    Flag.OUT_OF_RANGE: "had an input out of range, which was clipped",
    Flag.SATURATED: "saturated a fixed-point signal",
    Flag.NOVEL: "are novel: unlike any training row",
}


@dataclass(frozen=True, eq=False)
class Predictions:
    """The result of `predict`.

    Attributes:
        columns: One array for each column of the command's CSV, under the same name. A row that
            `Source.missing` drops has NaN, or the class "".
        skipped_row_count: The number of leading rows that have no entry in `columns`, because
            the model has lagged inputs and their history is not in the data.
    """

    columns: Columns
    skipped_row_count: int


def predict(model: ModelLike, data: Data, options: PredictOptions | None = None) -> Predictions:
    """Return each row's quantiles or class probabilities. Flagged rows are logged as warnings.

    Args:
        model: A path, a model or a fitted network.
        data: Rows with the model's inputs, which are found by name.
        options: Which columns to predict, and what computes them.

    Raises:
        CheckError: If the board does not answer, or holds another model.
        InputError: If the model, the data or an option is invalid.
    """
    stream = _PredictionStream(model, data, options or PredictOptions())
    batches = list(stream.compute_batches())
    columns = {
        name: np.concatenate([batch[index] for batch in batches]) if batches else np.empty(0)
        for index, name in enumerate(stream.column_names)
    }
    return Predictions(columns, stream.skipped_row_count)


def write_predictions(
    model: ModelLike, data: Data, output: PathLike | TextIO, options: PredictOptions | None = None
) -> None:
    """Write the columns of `predict` as CSV, as `fractile predict` does.

    A file is read in batches, so memory does not grow with its length. `output` is an open text
    file, or a path, at which the file appears only once it is complete. The other parameters and
    the errors are those of `predict`.
    """
    stream = _PredictionStream(model, data, options or PredictOptions())
    with (
        open_output(output, get_model_path(model), get_data_path(data)) as file,
        closing(stream.compute_batches()) as batches,
    ):
        write_csv(file, stream.column_names, batches, stream.skipped_row_count)


class _PredictionStream:
    """The predictions of a model for a table, computed one batch at a time."""

    def __init__(self, model: ModelLike, data: Data, options: PredictOptions) -> None:
        self._model = resolve_model(model) if options.on is None else resolve_fixed_model(model)
        self._options = options
        self._predictor = build_predictor(self._model, options)
        self._input_batches = read_data_batches(data, self._model.columns)
        self.skipped_row_count = self._input_batches.warm_up_row_count
        self.column_names = list(self._predictor.column_names)
        if options.flags:
            self.column_names.append(FLAGS_COLUMN)

    def compute_batches(self) -> Generator[list[np.ndarray]]:
        """Yield the columns of each batch, then log how many rows raised each flag."""
        row_count = dropped_row_count = 0
        flag_counts = Counter[Flag]()
        with _connect_board(self._model, self._options.on) as evaluate:
            for inputs in self._input_batches:
                is_complete = None
                if self._input_batches.drops_missing:
                    is_complete = find_complete_rows(inputs, get_fills(self._model.columns))
                    dropped_row_count += int(np.count_nonzero(~is_complete))
                    inputs = {name: cells[is_complete] for name, cells in inputs.items()}
                columns, flags = self._predictor.predict_batch(inputs, evaluate)
                row_count += len(flags)
                flag_counts.update({flag: int(np.count_nonzero(flags & flag)) for flag in Flag})
                if self._options.flags:
                    columns.append(flags)
                yield columns if is_complete is None else self._restore_rows(columns, is_complete)
        if dropped_row_count:
            log.warning("%d row(s) have a missing value, and no prediction", dropped_row_count)
        log_flag_counts(flag_counts, row_count)

    def _restore_rows(self, columns: list[np.ndarray], is_complete: Bools) -> list[np.ndarray]:
        """Return `columns` with a placeholder for each incomplete row."""
        restored = []
        for name, values in zip(self.column_names, columns, strict=True):
            dtype = np.float64 if values.dtype.kind == "f" else object  # flags stay integers
            column = np.full(len(is_complete), "" if name == CLASS_COLUMN else np.nan, dtype)
            column[is_complete] = values
            restored.append(column)
        return restored


def log_flag_counts(flag_counts: Counter[Flag], row_count: int) -> None:
    """Warn of each flag that any of `row_count` rows raised."""
    for flag, count in flag_counts.items():
        if count:
            log.warning("%d of %d rows %s", count, row_count, _FLAG_DESCRIPTIONS[flag])


@contextmanager
def _connect_board(model: ModelLike, port: str | None) -> Iterator[Evaluate | None]:
    """Yield the `evaluate` function of the board on `port`, or None if `port` is None."""
    # Both imports load Amaranth, which prediction in software does not need.
    if port is None:
        yield None
    elif port == SIMULATED_PORT:
        from ..sim.board import simulate

        with simulate(resolve_fixed_model(model)) as driver:
            yield driver.evaluate
    else:
        from ..boards.driver import connect

        with connect(resolve_fixed_model(model), port) as driver:
            yield driver.evaluate


@contextmanager
def open_output(output: PathLike | TextIO, *input_paths: PathLike | None) -> Iterator[TextIO]:
    """Yield `output` if it is open, or else a file that replaces that path once it is complete."""
    if not isinstance(output, str | os.PathLike):
        yield output
        return
    check_output_path(output, *input_paths)
    with (
        replace_file_atomically(output) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        yield file
