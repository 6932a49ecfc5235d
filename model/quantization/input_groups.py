"""Groups the inputs of a wide table, so that the word-length search takes time linear in them.

Each step of the search evaluates all inputs, so a search for each input would be quadratic.
"""

from collections.abc import Collection

import numpy as np

from ...utils.arrays import Floats
from ..fixed_base import FixedPointModel
from .inputs import get_input_signal
from .synthetic_rows import order_columns_by_name

MAX_INPUT_GROUPS = 20  # up to this many inputs have a word length of their own
_SENSITIVITY_ROW_COUNT = 48
_PERTURBATION = 1 / 16  # of an input's range


def group_inputs(
    model: FixedPointModel, rows: Floats, searched: Collection[str]
) -> list[list[str]]:
    """Partition the input signals among `searched` into groups of similar effect on the answer.

    Returns no groups if there are few enough inputs to search each. `model` has long word lengths.
    """
    indices = [j for j in order_columns_by_name(model.columns) if get_input_signal(j) in searched]
    if len(indices) <= MAX_INPUT_GROUPS:
        return []
    rows = rows[:: 1 + len(rows) // _SENSITIVITY_ROW_COUNT]
    order = np.argsort(_measure_sensitivities(model, rows, indices), kind="stable")
    groups = np.array_split(np.array(indices)[order], MAX_INPUT_GROUPS)
    return [[get_input_signal(index) for index in group] for group in groups]


def _measure_sensitivities(model: FixedPointModel, rows: Floats, indices: list[int]) -> Floats:
    """Return the mean change of the answer codes when each of the inputs `indices` increases."""
    codes, _ = model.gate.encode(rows, model.columns)
    operands = [(field.low + field.high) // 2 for field in model.query_fields[codes.shape[1] :]]
    queries = np.hstack([codes, np.tile(np.array(operands, dtype=np.int64), (len(rows), 1))])
    perturbed = np.tile(queries, (1 + len(indices), 1, 1))  # the last copy stays unchanged
    for copy, index in zip(perturbed, indices, strict=False):
        field, column = model.gate.fields[index], model.columns[index]
        copy[:, index] = field.encode(rows[:, index] + _PERTURBATION * (column.high - column.low))
    answers = model.evaluate(perturbed.reshape(-1, queries.shape[1]))[:, :-1]
    by_input = answers.reshape(len(perturbed), -1)
    return np.asarray(np.abs(by_input[:-1] - by_input[-1]).mean(axis=1))
