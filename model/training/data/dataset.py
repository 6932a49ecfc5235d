"""The validated rows of a fit, in a canonical order, and their validation folds."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ....utils.arrays import Bools, Floats, Ints, TableLike
from ....utils.errors import InputError
from ...parameters import Column, Gate, TableLayer
from .arguments import check_magnitudes, read_groups, read_inputs, read_targets, read_weights
from .columns import fit_columns
from .dependence import FOLD_COUNT, INDEPENDENT, Dependence, find_dependence
from .hashing import find_canonical_order, hash_rows
from .sampling import sample_indices

MIN_VALIDATION_ROWS = 10  # two rows for each fold
MAX_DISCRETE_INPUT_ROWS = 32  # so few distinct inputs recur, whatever the size of the table
MAX_EXPANDED_ROWS = 200_000  # bounds the memory that large integer weights take


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training rows in hash order, so that any prefix is a random sample."""

    X: Floats  # (rows, columns)
    y: Floats  # (rows, targets)
    weights: Floats  # (rows,): a row of weight 2 counts as two rows
    source_indices: Ints  # (rows,): each row's index in the caller's table
    columns: tuple[Column, ...]
    target_names: tuple[str, ...]
    column_order: Ints  # the canonical order of the columns
    dependence: Dependence = INDEPENDENT
    groups: Ints | None = None  # (rows,): each row's group index, if the dependence is "grouped"

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: slice | Ints | Bools) -> Dataset:
        return replace(
            self,
            X=self.X[index],
            y=self.y[index],
            weights=self.weights[index],
            source_indices=self.source_indices[index],
            groups=None if self.groups is None else self.groups[index],
        )

    @property
    def weighted_count(self) -> int:
        """The number of rows that these stand for, with integer weights counted as repeats."""
        return len(self) if np.any(self.weights % 1) else int(self.weights.sum())

    @property
    def effective_count(self) -> float:
        """The number of independent rows that carry as much information as these."""
        return self.weighted_count / self.dependence.design_effect

    def expand_repeats(self, rng: np.random.Generator) -> Dataset:
        """Return merged rows as separate rows, if the inputs are so discrete that they recur.

        Otherwise equal rows are copies, which must not fall on both sides of a validation split.
        """
        if self.weighted_count == len(self):
            return self
        if len(np.unique(hash_rows(self.X))) > max(MAX_DISCRETE_INPUT_ROWS, len(self) / 2):
            return self
        row_count = min(self.weighted_count, max(len(self), MAX_EXPANDED_ROWS))
        expanded = self[sample_indices(self.weights, row_count, rng)]
        return replace(expanded, weights=np.ones(len(expanded)))

    def make_folds(self) -> list[Bools]:
        """Return the masks of the rows to hold out in turn, or none for too small a table.

        A series is split into blocks, the last one first, and a group is never split.
        """
        if len(self) < MIN_VALIDATION_ROWS:
            return []
        rank = np.arange(len(self))
        if self.dependence.kind == "serial":
            rank = np.argsort(np.argsort(-self.source_indices)) * FOLD_COUNT // len(self)
        elif self.groups is not None:
            _, first_rows, groups = np.unique(self.groups, True, True)
            rank = np.argsort(np.argsort(first_rows))[groups]
        fold_count = min(FOLD_COUNT, int(rank.max()) + 1)
        return [rank % FOLD_COUNT == fold for fold in range(fold_count)]

    def sort_columns(self) -> Dataset:
        """Return the rows with their columns in canonical order. See `restore_column_order`."""
        columns = tuple(self.columns[index] for index in self.column_order)
        X = np.ascontiguousarray(self.X[:, self.column_order])
        return replace(self, X=X, columns=columns, column_order=np.arange(len(columns)))

    def restore_column_order(self, gate: Gate) -> Gate:
        """Return a gate that was trained on `sort_columns()`, in the caller's column order."""
        positions = np.argsort(self.column_order)
        ends = np.cumsum([column.entry_count for column in gate.columns])
        entries_by_column = np.split(np.arange(ends[-1]), ends[:-1])
        entries = np.concatenate([entries_by_column[position] for position in positions])
        novelty = gate.novelty
        if novelty:
            novelty = replace(novelty, projections=novelty.projections.take(entries, axis=1))
        columns = tuple(gate.columns[position] for position in positions)
        gate = replace(gate, columns=columns, novelty=novelty)
        if gate.tables:
            return replace(gate, tables=_permute_table_inputs(gate.tables, entries))
        return replace(gate, matrix=gate.matrix.take(entries, axis=1))


def _permute_table_inputs(layer: TableLayer, entries: Ints) -> TableLayer:
    """Return the same layer for a v whose entry i is the former entry `entries[i]`."""
    features = np.append(np.argsort(entries), len(entries) + np.arange(len(layer.projections)))
    linear_terms = layer.linear_terms.copy()
    linear_terms[:, 1] = features[linear_terms[:, 1]]
    return replace(
        layer,
        code_offset=layer.code_offset[entries],
        code_step=layer.code_step[entries],
        projections=layer.projections.take(entries, axis=1),
        comparator_features=features[layer.comparator_features],
        linear_terms=linear_terms,
    )


def build_dataset(
    X: TableLike,
    y: object,
    sample_weight: ArrayLike | None = None,
    target_name: str | None = None,
    ordered: bool | None = False,
    groups: ArrayLike | None = None,
    is_classification: bool = False,
) -> Dataset:
    """Validate the arguments of `fit`, drop rows of weight 0, and merge equal rows.

    For independent rows, the result depends neither on their order nor on whether a row was
    repeated or weighted. The rows of a series are never merged. With `ordered` None and no
    `groups`, the dependence of the rows is detected. Raises `InputError` for invalid arguments.
    """
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    inputs, columns = read_inputs(X)
    if not len(inputs):
        raise InputError("X has no rows to train on")
    targets, target_names = read_targets(y, len(inputs), target_name)
    weights = read_weights(sample_weight, len(inputs))
    check_magnitudes(inputs, tuple(column.name for column in columns))
    check_magnitudes(targets, target_names)
    if groups is not None and ordered:
        raise InputError("ordered=True and groups exclude each other: declare one of them")

    used_rows = np.flatnonzero(weights)
    if len(used_rows) < len(weights):
        inputs, targets = inputs[used_rows], targets[used_rows]
    group_indices = None if groups is None else read_groups(groups, used_rows, len(weights))
    column_order = find_canonical_order(inputs, targets)
    sorted_inputs = inputs[:, column_order]
    dependence, group_indices = find_dependence(
        sorted_inputs, targets, ordered, group_indices, is_classification
    )

    if dependence.kind == "serial":
        hashes = hash_rows(used_rows[:, None])
    elif group_indices is None:
        hashes = hash_rows(sorted_inputs, targets)
    else:
        hashes = hash_rows(sorted_inputs, targets, group_indices[:, None])
    _, first_rows, merged_indices = np.unique(hashes, return_index=True, return_inverse=True)
    inputs = inputs[first_rows]
    return Dataset(
        X=inputs,
        y=targets[first_rows],
        weights=np.asarray(np.bincount(merged_indices, weights[used_rows]), np.float64),
        source_indices=used_rows[first_rows],
        columns=fit_columns(columns, inputs),
        target_names=target_names,
        column_order=column_order,
        dependence=dependence,
        groups=None if group_indices is None else group_indices[first_rows],
    )
