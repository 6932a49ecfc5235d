"""Retrains a classifier with an existing one's structure, so that the same core can load it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from ....utils.arrays import TableLike
from ....utils.errors import InputError
from ...parameters import ClassParameters, Gate
from ...validation import encode_classes, validate_inputs
from ..data.dataset import Dataset
from ..data.novelty import fit_novelty
from ..data.sampling import create_generator
from ..tables.refitting import refit_entries
from .batch import extract_network, read_class_dataset, train_gate
from .subclasses import attach_subclass_statistics
from .summary import ClassSummary
from .table_gate import sample_boosted_rows, split_dataset, summarize_table_gate
from .table_objective import SoftmaxObjective


def retrain_classifier(
    previous: ClassParameters,
    X: TableLike,
    y: ArrayLike,
    random_state: int | np.random.RandomState | None = 0,
) -> tuple[ClassParameters, ClassSummary]:
    """Return a classifier with the scaling, labels, layout and novelty projections of `previous`.

    Raises `InputError` if `y` has an unknown label, or lacks one of the classes.
    """
    rng, labels = create_generator(random_state), previous.head.labels
    classes = encode_classes(y, labels, previous.targets[0])
    missing_classes = np.setdiff1d(range(len(labels)), classes)
    if len(missing_classes):
        raise InputError(f"the data has no row of the core's class {labels[missing_classes[0]]!r}")
    matrix = validate_inputs(X, previous.gate.columns)
    dataset = read_class_dataset(matrix, classes).expand_repeats(rng)
    with threadpool_limits(1):
        if previous.gate.tables:
            gate, summary = _retrain_tables(previous.gate, dataset)
        else:
            gate, _, summary = train_gate(previous.gate, dataset, [extract_network(previous)[1]])
        if gate.novelty:
            gate = replace(gate, novelty=fit_novelty(gate, dataset, rng))
    return attach_subclass_statistics(replace(previous, gate=gate), dataset), summary


def _retrain_tables(previous: Gate, dataset: Dataset) -> tuple[Gate, ClassSummary]:
    """Refit on all rows, and for the summary also without the held-out rows."""
    training, held_out = split_dataset(dataset)
    summary = summarize_table_gate(_refit_gate(previous, training), dataset, held_out)
    return _refit_gate(previous, dataset), summary


def _refit_gate(previous: Gate, training: Dataset) -> Gate:
    """Return a table gate with new entries and biases. The core fixes everything else."""
    assert previous.tables is not None
    rows = sample_boosted_rows(training, previous.keep)
    objective = SoftmaxObjective(np.eye(previous.keep)[rows.y[:, 0].astype(np.int64)], rows.weights)
    outputs = slice(-objective.output_count, None)
    codes = previous.tables.encode(previous.expand_inputs(rows.X))
    slopes, bias = previous.weights @ previous.matrix, previous.bias.copy()
    layer, bias[outputs] = refit_entries(
        previous.tables, codes, objective, bias[outputs], slopes[outputs]
    )
    return replace(previous, tables=layer, bias=bias)
