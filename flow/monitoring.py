"""The `monitor` step: calibrated limits, alarms and drift for a series, one batch at a time."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TextIO

import numpy as np

from ..model.fixed_base import Evaluate
from ..model.missing import find_complete_rows, get_fills
from ..model.monitor.fixed import FixedMonitor, build_monitor
from ..model.monitor.samples import restore_samples
from ..model.parameters import Flag
from ..model.table import Table
from ..model.validation import validate_levels
from ..utils.atomic import PathLike
from ..utils.progress import log
from .data import Columns, Data, get_data_path, read_data_batches
from .models import ModelLike, get_model_path, resolve_fixed_model
from .options import SIMULATED_PORT, MonitorOptions
from .prediction import Predictions, log_flag_counts, open_output
from .prediction_csv import write_csv

_STATUS_COLUMNS = ("alarm", "drift")


def monitor(model: ModelLike, data: Data, options: MonitorOptions | None = None) -> Predictions:
    """Run a monitor over a series, and return the columns of `fractile monitor`.

    Each row has the quantiles that were predicted before its target was seen, then `alarm` and
    `drift` as 0 or 1. A row without enough history has NaN quantiles, so no row is skipped.

    Args:
        model: A fixed-point quantile model or a monitor, or the path of one.
        data: Rows in time order, with each sensor and the target. The monitor makes the lags.
        options: The levels and the alarm, and what computes them.

    Raises:
        CheckError: If the simulation or the board fails.
        InputError: If the model, the data or an option is invalid.
    """
    stream = _MonitorStream(model, data, options or MonitorOptions())
    batches = list(stream.compute_batches())
    columns = {
        name: np.concatenate([batch[index] for batch in batches]) if batches else np.empty(0)
        for index, name in enumerate(stream.column_names)
    }
    return Predictions(columns, skipped_row_count=0)


def write_monitoring(
    model: ModelLike, data: Data, output: PathLike | TextIO, options: MonitorOptions | None = None
) -> None:
    """Write the columns of `monitor` as CSV, as `fractile monitor` does.

    A file is read in batches, so memory does not grow with its length. `output` is an open text
    file, or a path, at which the file appears only once it is complete.
    """
    stream = _MonitorStream(model, data, options or MonitorOptions())
    with (
        open_output(output, get_model_path(model), get_data_path(data)) as file,
        closing(stream.compute_batches()) as batches,
    ):
        write_csv(file, stream.column_names, batches, 0)


class _MonitorStream:
    """The output of a monitor for a series, computed one batch at a time."""

    def __init__(self, model: ModelLike, data: Data, options: MonitorOptions) -> None:
        fixed_model = resolve_fixed_model(model)
        self._monitor = build_monitor(
            fixed_model, options.quantiles, options.persistence, options.static
        )
        levels = validate_levels(
            self._monitor.levels if options.quantiles is None else options.quantiles
        )
        self._limit_indices = np.searchsorted(self._monitor.levels, levels)
        self._port = options.on
        if isinstance(data, Table):
            data = restore_samples(self._monitor, data.X, data.y)
        self._sample_batches = read_data_batches(data, self._monitor.sample_columns)
        self.column_names = [*(f"q{level}" for level in levels), *_STATUS_COLUMNS]

    def compute_batches(self) -> Generator[list[np.ndarray]]:
        """Yield the columns of each batch, then log how many rows raised each flag."""
        model, flag_counts = self._monitor, Counter[Flag]()
        row_count = dropped_row_count = 0
        with _start_monitor(model, self._port) as step:
            for samples in self._read_batches():
                is_complete = None
                if self._sample_batches.drops_missing:
                    is_complete = find_complete_rows(samples, get_fills(model.sample_columns))
                    samples = {name: cells[is_complete] for name, cells in samples.items()}
                queries, flags = model.encode_samples(samples)
                answers = step(queries)
                flags |= model.get_column(answers, "flags")
                if is_complete is not None:  # a dropped row is written like a row of the warm-up
                    complete_answers = answers
                    answers = model.create_warm_up_answers(len(is_complete))
                    answers[is_complete] = complete_answers
                row_count += len(flags)
                dropped_row_count += len(answers) - len(flags)
                flag_counts.update({flag: int(np.count_nonzero(flags & flag)) for flag in Flag})
                yield [
                    *model.decode_limits(answers).T[self._limit_indices],
                    *(model.get_column(answers, name) for name in _STATUS_COLUMNS),
                ]
        if dropped_row_count:
            log.warning("%d row(s) have a missing value, and were skipped", dropped_row_count)
        log_flag_counts(flag_counts, row_count)

    def _read_batches(self) -> Iterator[Columns]:
        """Yield the batches of samples. A board takes its whole series as one."""
        if self._port in (None, SIMULATED_PORT):
            yield from self._sample_batches
        elif batches := list(self._sample_batches):
            yield {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}


@contextmanager
def _start_monitor(model: FixedMonitor, port: str | None) -> Iterator[Evaluate]:
    """Yield a function that answers consecutive batches of samples, starting from a reset."""
    # These imports load Amaranth, which a monitor in software does not need.
    if port is None:
        yield partial(model.step, model.create_state())
    elif port == SIMULATED_PORT:
        from ..sim.monitor import simulate_monitor

        with simulate_monitor(model) as step:
            yield step
    else:
        from ..boards.driver import open_port
        from ..boards.monitor import MonitorDriver

        with open_port(port) as serial_port:
            yield MonitorDriver(model, serial_port).evaluate
