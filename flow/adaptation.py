"""Tries an adaptive classifier on labeled rows, since learning from its decisions can diverge."""

import numpy as np

from ..model.adaptive.fixed import AdaptiveClassifier
from ..model.table import Table
from ..model.validation import encode_classes
from ..utils.progress import log

_TIME_CONSTANT_COUNT = 40  # for each neuron; the second half of them is scored
_ROW_COUNT_BOUNDS = (20_000, 200_000)
# Learning is reported as harmful above this multiple of the initial error rate, plus the margin.
_MAX_ERROR_RATIO, _ERROR_MARGIN = 1.25, 0.01


def log_learning_trial(model: AdaptiveClassifier, table: Table) -> None:
    """Log the error rate after learning on random rows of `table`, and warn if that is harmful."""
    inputs = model.predictor.encode(table.X)
    classes = encode_classes(table.y, model.labels, model.target)
    row_count = _TIME_CONSTANT_COUNT * model.neuron_count << model.step_shift
    rows = np.random.default_rng(0).integers(
        len(inputs), size=np.clip(row_count, *_ROW_COUNT_BOUNDS)
    )

    def measure_error_rate(has_label: int, learn: int) -> float:
        controls = np.tile([has_label, learn], (len(rows), 1))
        answers = model.evaluate(np.column_stack([inputs[rows], classes[rows], controls]))
        return float((answers[:, 0] != classes[rows])[len(rows) // 2 :].mean())

    initial = measure_error_rate(has_label=0, learn=0)
    for has_label, source in (1, "labels"), (0, "its own decisions"):
        error_rate = measure_error_rate(has_label, learn=1)
        is_harmful = error_rate > _MAX_ERROR_RATIO * initial + _ERROR_MARGIN
        (log.warning if is_harmful else log.info)(
            "Learning from %s takes the error rate on these rows from %.1f%% to %.1f%%%s",
            source,
            100 * initial,
            100 * error_rate,
            ": the classes overlap too much for that" if is_harmful else "",
        )
