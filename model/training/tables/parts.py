"""The parts of a table model, and the area that they take.

Tables share comparators, projections and sums, each of which costs area only at its first use.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ....utils.arrays import Floats, Ints
from ..area import LUTS_PER_ENTRY_BIT, LUTS_PER_SUM, estimate_adder_luts
from ..data.encoding import Singles
from .features import FeatureSet
from .kernels import Grid

FIRST_USE_SHARE = 0.35  # of a shared part's area that its first table must pay for
FULL_SHARE_LUTS = 300  # in a larger model, a projection's share falls: more tables will use it


@dataclass(frozen=True, eq=False)
class Table:
    output: int
    address: Ints  # (address bits, 2): the feature and the first bin of each comparator
    entries: Ints
    grid: Grid
    gain: float  # the loss that it saved when it was fitted

    @property
    def luts(self) -> float:
        return LUTS_PER_ENTRY_BIT * self.grid.max_entry.bit_length()

    @cached_property
    def comparators(self) -> set[tuple[int, int]]:
        return {(feature, first_bin) for feature, first_bin in self.address.tolist()}

    @cached_property
    def values(self) -> Singles:
        return (self.grid.offset + self.grid.step * self.entries).astype(np.float32)


@dataclass(frozen=True)
class LinearTerm:
    output: int
    feature: int
    slope: float  # a signed power of two, times the output's unit


class PartUsage:
    """Counts the uses of each shared part. `output_luts` is that of the objective."""

    def __init__(self, features: FeatureSet, output_luts: Floats) -> None:
        self._features, self._output_luts = features, output_luts
        self.comparator_uses = np.zeros(features.thresholds.shape, np.int64)
        self.feature_uses = np.zeros(len(features.bits), np.int64)
        self.output_uses = np.zeros(len(output_luts), np.int64)
        self.luts = 0.0
        # The area that the next use of each comparator and feature adds: 0 after the first.
        self._new_comparator_luts = features.comparator_luts.copy()
        self._new_feature_luts = features.feature_luts.copy()

    def get_output_luts(self, output: int) -> float:
        """Return the area that `output` adds with its next table or term: 0 after the first."""
        return 0 if self.output_uses[output] else self._output_luts[output] + LUTS_PER_SUM

    def compute_added_luts(self, table: Table, is_amortized: bool = False) -> float:
        """Return the area of `table`, and of the parts that it would be the first to use.

        If `is_amortized`, only a share of a projection or a sum counts: later tables gain too.
        """
        comparator_luts = sum(self._new_comparator_luts[each] for each in table.comparators)
        features = {feature for feature, _ in table.comparators}
        feature_luts = sum(self._new_feature_luts[feature] for feature in features)
        output_luts = self.get_output_luts(table.output)
        if is_amortized:
            feature_luts *= self._first_feature_use_share
            output_luts *= FIRST_USE_SHARE
        return float(table.luts + comparator_luts + feature_luts + output_luts)

    def compute_comparator_luts(self, features: Ints) -> Floats:
        """Return the amortized area of the next use of each comparator, shape (features, bins)."""
        feature_luts = self._first_feature_use_share * self._new_feature_luts[features, None]
        return self._new_comparator_luts[features] + feature_luts

    def compute_term_luts(self) -> Floats:
        """Return the area of a linear term on each feature."""
        return estimate_adder_luts(self._features.bits.astype(np.float64)) + self._new_feature_luts

    def add_term(self, term: LinearTerm) -> None:
        self.luts += self.compute_term_luts()[term.feature] + self.get_output_luts(term.output)
        self._count_feature_use(term.feature, 1)
        self.output_uses[term.output] += 1

    def add_table(self, table: Table) -> None:
        self.luts += self.compute_added_luts(table)
        self._count_table_use(table, 1)

    def remove_table(self, table: Table) -> None:
        self._count_table_use(table, -1)
        self.luts -= self.compute_added_luts(table)

    @property
    def _first_feature_use_share(self) -> float:
        return FIRST_USE_SHARE * FULL_SHARE_LUTS / max(self.luts, FULL_SHARE_LUTS)

    def _count_table_use(self, table: Table, change: int) -> None:
        for comparator in table.comparators:
            self.comparator_uses[comparator] += change
            self._count_feature_use(comparator[0], change)
            is_used = self.comparator_uses[comparator] > 0
            self._new_comparator_luts[comparator] = (
                0 if is_used else self._features.comparator_luts[comparator]
            )
        self.output_uses[table.output] += change

    def _count_feature_use(self, feature: int, change: int) -> None:
        self.feature_uses[feature] += change
        is_used = self.feature_uses[feature] > 0
        self._new_feature_luts[feature] = 0 if is_used else self._features.feature_luts[feature]
