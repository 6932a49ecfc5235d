"""Measures which parts of the integer model a set of queries exercises."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...model.fixed_base import FixedPointModel
from ...model.parameters import Flag
from ...utils.arrays import Bools, Ints
from .activation import get_fixed_gate, split_rows
from .faults import FaultSimulator
from .heads import create_head_adapter
from .table_layer import find_table_uses


class Ratio(NamedTuple):
    """How many items of a kind are covered."""

    covered: int
    total: int

    @classmethod
    def from_mask(cls, is_covered: Bools) -> Ratio:
        return cls(int(is_covered.sum()), len(is_covered))

    def __str__(self) -> str:
        return f"{self.covered:,} of {self.total:,}"


@dataclass(frozen=True)
class Coverage:
    """What a set of queries exercises. Totals include items that no query can reach.

    Attributes:
        neurons: Neurons that are kept with a nonzero weight.
        sign_flips: Nonzero neuron parameters whose negation changes an answer.
        low_bit_flips: Nonzero neuron parameters whose least significant bit changes an answer.
        table_entries: Entries that are read, by table name. For "exp", distinct values. For
            "threshold", the values at and just below each threshold of a table layer.
        flags: The flags that are raised.
    """

    neurons: Ratio
    sign_flips: Ratio
    low_bit_flips: Ratio
    table_entries: dict[str, Ratio]
    flags: Flag

    def __str__(self) -> str:
        lines = [
            f"Neurons kept: {self.neurons}",
            f"Weights exercised: {self.sign_flips} signs, {self.low_bit_flips} lowest bits",
        ]
        if self.table_entries:
            tables = ", ".join(f"{ratio} {name}" for name, ratio in self.table_entries.items())
            lines.append(f"Table entries addressed: {tables}")
        flags = ", ".join(str(flag.name) for flag in self.flags) or "none"
        return "\n".join([*lines, f"Flags raised: {flags}"])


def find_heaviest_uses(model: FixedPointModel, queries: Ints) -> tuple[Ints, dict[str, Ints]]:
    """Return the index of a query that uses each neuron, and each entry of each table, or -1.

    Among the queries that use an item, one is chosen in which its neuron has the greatest weight.
    """
    gate, head = get_fixed_gate(model), create_head_adapter(model)
    exp_values = np.unique(gate.exp_table)
    neuron_scores = np.full(model.neuron_count, -1)
    entry_scores: dict[str, Ints] = {}
    for rows in split_rows(np.arange(len(queries)), model.keep + queries.shape[1]):
        gate_output = gate(queries[rows, : len(model.columns)])
        # A score orders uses by weight and then by query index, which it holds in its low part.
        scores = gate_output.weights * len(queries) + rows[:, None]
        is_active = gate_output.weights > 0
        np.maximum.at(neuron_scores, gate_output.neurons[is_active], scores[is_active])
        reads: dict[str, tuple[Ints, int]] = {}
        if model.keep > 1:
            reads["exp"] = np.searchsorted(exp_values, gate_output.weights), len(exp_values)
        reads |= head.compute_table_reads(gate_output, queries[rows])
        for name, (addresses, entry_count) in reads.items():
            np.maximum.at(
                entry_scores.setdefault(name, np.full(entry_count, -1)), addresses, scores
            )

    def get_indices(scores: Ints) -> Ints:
        return np.where(scores < 0, -1, scores % len(queries))

    return get_indices(neuron_scores), {name: get_indices(s) for name, s in entry_scores.items()}


def measure_coverage(model: FixedPointModel, queries: Ints) -> Coverage:
    """Return the coverage of `queries`, shape (count >= 1, query fields), on `model`."""
    neuron_uses, entry_uses = find_heaviest_uses(model, queries)
    if (gate := get_fixed_gate(model)).tables:
        entry_uses |= find_table_uses(gate, gate.tables, queries)
    is_selected = np.ones(len(queries), dtype=np.bool_)
    detections = FaultSimulator(model).find_detections(queries, is_selected)
    return Coverage(
        neurons=Ratio.from_mask(neuron_uses >= 0),
        sign_flips=Ratio.from_mask(detections.sign_flips >= 0),
        low_bit_flips=Ratio.from_mask(detections.low_bit_flips >= 0),
        table_entries={name: Ratio.from_mask(uses >= 0) for name, uses in entry_uses.items()},
        flags=Flag(int(np.bitwise_or.reduce(model.evaluate(queries)[:, -1]))),
    )
