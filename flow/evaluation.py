"""The `evaluate` step: scores a model on rows with known targets."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..model.fixed_base import FixedPointModel
from ..model.missing import list_measured_columns
from ..model.parameters import Flag
from ..model.table import Table
from ..utils.arrays import Floats
from ..utils.errors import InputError
from .data import Data
from .evaluation_results import Evaluation, Segment
from .evaluation_scorers import HIT_SCORE, LOSS_SCORE, build_scorer
from .evaluation_statistics import BlockSums, RowSample, hash_row_values
from .labeled_rows import LabeledRows
from .models import Model, ModelLike, resolve_model

_MAX_SAMPLE_ROWS = 20_000  # for the baselines, whose loss is then good to about 1%
_MAX_REPORT_COMPONENTS, _MIN_REPORT_ROWS = 200_000, 200  # a component is a row's kept neuron
_SEGMENT_COUNT = 10
_MIN_SEGMENT_ROWS = 20  # a shorter segment's coverage is mostly noise


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredSample(Table):
    """Random rows of some data, with the `evaluation` of that data. report.html shows both."""

    evaluation: Evaluation
    whole_table: Table | None = None  # all rows in order, unless they were streamed


@dataclass(frozen=True, eq=False)
class _TrainingRows:
    sample: Floats  # random rows: the inputs, then the target
    hashes: np.ndarray  # of all rows, sorted

    def count_matches(self, rows: Floats) -> int:
        """Return how many of `rows` equal a training row."""
        hashes = hash_row_values(rows)
        indices = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        return int(np.count_nonzero(self.hashes[indices] == hashes))


def evaluate(model: ModelLike, data: Data, *, training: Data | None = None) -> Evaluation:
    """Score a model on `data`, as `fractile evaluate` does. Memory does not grow with a file.

    Args:
        model: A path, a float or fixed-point model, or a fitted network.
        data: Rows with the model's inputs and target, which are found by name.
        training: The rows that the model was fitted to. With them, the baselines are fitted to
            the same rows as the model, and the rows that `data` shares with them are counted.
            Without them, the baselines are cross-validated on `data`.

    Returns:
        A `QuantileEvaluation` or a `ClassEvaluation`. `print` gives a summary.

    Raises:
        InputError: If the model or the data is invalid, or the data has no complete row.
    """
    return score_data(resolve_model(model), data, training).evaluation


def score_table(model: FixedPointModel, table: Table, training: Data | None = None) -> ScoredSample:
    """Return `score_data` for evenly spaced rows of `table`, as many as take about a second."""
    max_row_count = max(_MIN_REPORT_ROWS, _MAX_REPORT_COMPONENTS // model.keep)
    sample = score_data(model, table, training, stride=-(-len(table.y) // max_row_count))
    return replace(sample, whole_table=table)


def score_data(
    model: Model, data: Data, training: Data | None = None, stride: int = 1
) -> ScoredSample:
    """Return what `evaluate` does for every `stride`-th row, with a sample of those rows."""
    scorer, batches = build_scorer(model), LabeledRows.from_model(data, model)
    training_rows = None if training is None else _read_training_rows(training, model)
    sums, sample = (
        BlockSums(scorer.score_count),
        RowSample(len(model.columns) + 2, _MAX_SAMPLE_ROWS),
    )
    flag_counts, match_count, row_count = Counter[Flag](), 0, 0
    minima, maxima = np.full((2, len(model.columns) + 1), [[np.inf], [-np.inf]])
    for batch in batches:
        minima = np.minimum(minima, batch.min(axis=0))
        maxima = np.maximum(maxima, batch.max(axis=0))
        rows = batch[-row_count % stride :: stride]
        row_count += len(batch)
        scores, flags = scorer.score_rows(rows[:, :-1], rows[:, -1])
        sums.add_rows(scores)
        sample.add_rows(np.column_stack([rows, scores[:, LOSS_SCORE]]))
        flag_counts.update({flag: int(np.count_nonzero(flags & flag)) for flag in Flag})
        if training_rows is not None:
            match_count += training_rows.count_matches(rows)
    if not sums.row_count:
        raise InputError("the data has no complete row to score")

    if training_rows is None:
        is_training_table = _matches_training_statistics(model, row_count, minima, maxima)
    else:
        is_training_table = match_count == sums.row_count
    evaluation = scorer.summarize_scores(
        sums,
        sample.rows,
        None if training_rows is None else training_rows.sample,
        target=model.target,
        rows=sums.row_count,
        dropped_rows=batches.dropped_row_count,
        training_rows=None if training_rows is None else match_count,
        is_training_table=is_training_table,
        flags={str(flag.name).lower(): flag_counts[flag] for flag in Flag},
        segments=tuple(_list_segments(sums)),
    )
    X, y = batches.decode_rows(sample.rows[:, :-1])
    return ScoredSample(X, y, model.target, evaluation=evaluation)


def _read_training_rows(training: Data, model: Model) -> _TrainingRows:
    sample, hashes = RowSample(len(model.columns) + 1, _MAX_SAMPLE_ROWS), []
    for rows in LabeledRows.from_model(training, model):
        sample.add_rows(rows)
        hashes.append(hash_row_values(rows))
    if not hashes:
        raise InputError("the training data has no complete row")
    return _TrainingRows(sample.rows, np.sort(np.concatenate(hashes)))


def _matches_training_statistics(
    model: Model, row_count: int, minima: Floats, maxima: Floats
) -> bool | None:
    """Return whether rows have the count and the extremes of the training set, if it is known."""
    statistics = model.source.statistics
    if statistics is None:
        return None
    # Training hides some values of an input with a valid bit, and those may be its extremes.
    value_ranges = {
        index: statistics.input_ranges[:, index]
        for index, column in enumerate(model.columns)
        if column.fill is None and column in list_measured_columns(model.columns)
    }
    if statistics.target:
        value_ranges[len(model.columns)] = statistics.target.value_range
    return row_count == statistics.row_count and all(
        (minima[index], maxima[index]) == (values[0], values[-1])
        for index, values in value_ranges.items()
    )


def _list_segments(sums: BlockSums) -> Iterable[Segment]:
    segment_count = min(_SEGMENT_COUNT, max(1, sums.row_count // _MIN_SEGMENT_ROWS))
    row_counts, means = sums.split_segments(segment_count)
    last_row = 0
    for row_count, scores in zip(row_counts.tolist(), means.tolist(), strict=True):
        yield Segment(last_row + 1, last_row + row_count, scores[LOSS_SCORE], scores[HIT_SCORE])
        last_row += row_count
