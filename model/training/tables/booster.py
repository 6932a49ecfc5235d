"""Grows sums of lookup tables by Newton boosting, taking the most gain for each LUT.

Entries are rounded at once, so that later tables absorb the rounding error. Earlier tables are
refitted as the model grows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....utils.arrays import Floats, Ints
from ..area import LUTS_PER_ENTRY_BIT
from ..data.encoding import Singles
from . import kernels
from .features import FeatureSet
from .kernels import ADDRESS_BITS, Grid
from .objective import Objective, take_bias_step
from .parts import LinearTerm, PartUsage, Table

PRICE_FACTOR = 1.15  # a LUT's price ÷ the recent gain for each LUT
RATE_SMOOTHING = 0.25
IDLE_RATE_GROWTH = 1.02  # for each step, so that an output that looked poor is tried again
MIN_KEPT_GAIN = 0.7  # of its price, below which a refitted table is removed
REFITS_PER_STEP = 3
INITIAL_BIAS_STEPS = 8
TABLES_PER_REFRESH = 16  # in a sweep, between exact gradients
# For one address bit: a random subset of the features keeps wide tables fast.
MAX_SEARCHED_FEATURES, MAX_REFINED_FEATURES = 10, 5
MAX_REMOVED_SHARE = 0.04  # of the area, between two sweeps
RIDGE_ROWS = 20  # of mean curvature, added to each cell
MIN_TERM_GAIN = 0.08  # of the remaining loss; with less, tables are cheaper than a linear term
MAX_UNUSED_LUTS = 15
MAX_REJECTED_STEPS = 30
ANY_VALUE = Grid(0.0, 0.0, 0)


class BoosterState(NamedTuple):
    """A model, apart from the rows that it was trained on."""

    tables: tuple[Table, ...]
    terms: tuple[LinearTerm, ...]
    biases: Floats
    price: float  # for each row


class TableBooster:
    """The tables and linear terms of one model, and the state of their training."""

    def __init__(
        self,
        features: FeatureSet,
        X: Floats,
        objective: Objective,
        rng: np.random.Generator,
    ) -> None:
        self.features, self.objective, self.rng = features, objective, rng
        values = features.compute_values(X)
        self.bins, self.values = features.compute_bins(values), values.astype(np.float32)
        self.candidates = np.flatnonzero(features.bin_counts > 1)
        self.tables: list[Table] = []
        self.terms: list[LinearTerm] = []
        self.biases = objective.initial_biases.copy()  # beside the tables' own offsets
        self.outputs = np.repeat(self.biases[:, None], len(X), axis=1).astype(np.float32)
        self.usage = PartUsage(features, objective.output_luts)
        self.rates = np.full(len(self.biases), np.inf)  # each output's recent gain for each LUT
        self.price = 0.0  # the gain that one LUT must bring
        self.step_count = 0
        for _ in range(INITIAL_BIAS_STEPS):
            self._refresh_derivatives()

    @property
    def luts(self) -> float:
        """The area of the tables and terms, with their comparators and adders."""
        return self.usage.luts

    def save_state(self) -> BoosterState:
        """Return the current model, for `restore_state`."""
        row_count = self.outputs.shape[1]
        model = tuple(self.tables), tuple(self.terms), self.biases.copy()
        return BoosterState(*model, self.price / row_count)

    def restore_state(self, state: BoosterState) -> None:
        """Start an empty booster from a model of the same features, which may be of other rows."""
        row_count = self.outputs.shape[1]
        self.biases, self.price = state.biases.copy(), state.price * row_count
        self.outputs[:] = self.biases[:, None]
        for table in state.tables:
            self._insert_table(table, kernels.compute_cells(self.bins, table.address))
        for term in state.terms:
            self.outputs[term.output] += np.float32(term.slope) * self.values[term.feature]
            self._record_term(term)
        self.step_count = len(self.tables)
        self._refresh_derivatives()

    def grow(self, max_luts: float) -> None:
        """Add tables and terms until the area is about `max_luts`, or nothing gains any more."""
        if not len(self.candidates):
            return
        if not self.step_count:
            for output in np.flatnonzero(self.objective.has_linear_terms).tolist():
                while self._add_term(output, max_luts):
                    self._refresh_derivatives()
        self.rates[:] = np.inf  # try every output again: the last bound may have left it no room
        rejected_count = 0
        last_step = self.step_count + 2 * (max_luts - self.luts) / LUTS_PER_ENTRY_BIT
        while rejected_count < MAX_REJECTED_STEPS and self.luts + LUTS_PER_ENTRY_BIT < max_luts:
            output, previous_luts = int(np.argmax(self.rates)), self.luts
            rate = self._add_table(output, max_luts)
            if rate is None:
                break
            rejected_count = rejected_count + 1 if self.luts <= previous_luts else 0
            self._record_rate(output, rate)
            self._refit_tables(min(REFITS_PER_STEP, len(self.tables)), max_luts)
            self.step_count += 1
            period = min(1 + self.step_count // 16, self.objective.max_steps_per_refresh)
            if self.step_count % period == 0:
                self._refresh_derivatives()
            if self.step_count > last_step:  # tables are removed as fast as they are added
                break

    def resize(self, max_luts: float) -> None:
        """Remove the tables that gain least until the area is within `max_luts`, or else grow."""
        while self.tables and self.luts > max_luts:
            next_luts = max(max_luts, (1 - MAX_REMOVED_SHARE) * self.luts)
            for table in sorted(self.tables, key=lambda each: each.gain / each.luts):
                if self.luts > next_luts:
                    self._remove_table(table)
                    self.biases += take_bias_step(self.outputs, self.derivatives)
            self._refit_all_tables(next_luts)
        self.grow(max_luts)

    def polish(self, max_luts: float, sweep_count: int) -> None:
        """Refit every table `sweep_count` times, and use the area that this frees."""
        for _ in range(sweep_count):
            self._refit_all_tables(max_luts)
            self.grow(max_luts)

    def _refit_all_tables(self, max_luts: float) -> None:
        for _ in range(len(self.tables) // TABLES_PER_REFRESH + 1):
            self._refresh_derivatives()
            self._refit_tables(TABLES_PER_REFRESH, max_luts)

    def _refit_tables(self, count: int, max_luts: float) -> None:
        """Refit the next `count` tables in turn, each with one address bit searched anew."""
        for _ in range(count):
            if not self.tables:
                return
            previous = self.tables[0]
            cells, position = self._remove_table(previous), int(self.rng.integers(ADDRESS_BITS))
            address = previous.address.copy()
            table = self._search_table(previous.output, address, cells, [position], previous.grid)
            if table.gain < MIN_KEPT_GAIN * self.price * table.luts:
                continue
            if self.luts + self.usage.compute_added_luts(table) > max_luts:
                table, cells = previous, kernels.compute_cells(self.bins, previous.address)
            self._insert_table(table, cells)

    def _record_rate(self, output: int, rate: float) -> None:
        """Smooth the rate of `output`, mostly towards a lower one, and update the price."""
        self.rates *= IDLE_RATE_GROWTH
        previous = self.rates[output] if np.isfinite(self.rates[output]) else rate
        self.rates[output] = min(rate, previous) + RATE_SMOOTHING * abs(previous - rate)
        if np.isfinite(self.rates).all():
            self.price += RATE_SMOOTHING * (PRICE_FACTOR * self.rates.max() - self.price)

    def _refresh_derivatives(self) -> None:
        """Compute exact derivatives, and take a Newton step on the biases."""
        self.derivatives = self.objective.compute_derivatives(self.outputs)
        self.ridges = RIDGE_ROWS * self.derivatives[:, 1].mean(axis=1).astype(np.float64) + 1e-12
        self.biases += take_bias_step(self.outputs, self.derivatives)

    def _add_table(self, output: int, max_luts: float) -> float | None:
        """Add the best table to `output` if it pays. Return its gain per LUT, or None if full."""
        address = np.zeros((ADDRESS_BITS, 2), np.int64)
        cells = np.zeros(self.outputs.shape[1], np.uint8)
        grid = self._search_table(output, address, cells, range(ADDRESS_BITS), ANY_VALUE).grid
        # The first bits were chosen without the later ones.
        table = self._search_table(output, address, cells, range(ADDRESS_BITS // 2), grid)
        rate = table.gain / self.usage.compute_added_luts(table, is_amortized=True)
        if self.luts + self.usage.compute_added_luts(table) > max_luts:
            # A low rate lets the other outputs try.
            return None if max_luts - self.luts < MAX_UNUSED_LUTS else (self.price or rate) / 2
        if rate > MIN_KEPT_GAIN * self.price:
            self._insert_table(table, cells)
        return max(rate, 0.0)

    def _add_term(self, output: int, max_luts: float) -> bool:
        """Add the best linear term to `output`, and return whether it fitted and paid.

        Terms precede all tables: a table would gain more at first, but leave a sawtooth.
        """
        gradients, hessians = self.derivatives[output]
        values, unit = self.values[self.candidates], self.objective.units[output]
        means = values @ hessians / max(hessians.sum(), 1e-30)
        centred = values - means[:, None]
        pulls, curvatures = centred @ gradients, centred**2 @ hessians + self.ridges[output]
        shifts = np.floor(np.log2(np.abs(pulls / curvatures).clip(1e-30) / unit * 4 / 3))
        slopes = np.copysign(unit * 2.0**shifts, pulls)
        luts = self.usage.compute_term_luts()[self.candidates]
        gains = slopes * (pulls - slopes * curvatures / 2)
        best = int(np.argmax(gains / luts))
        remaining_loss = gradients @ (gradients / (hessians + 1e-30)) / 2
        total_luts = self.luts + luts[best] + self.usage.get_output_luts(output)
        if total_luts > max_luts or gains[best] <= MIN_TERM_GAIN * remaining_loss:
            return False
        term = LinearTerm(output, int(self.candidates[best]), float(slopes[best]))
        self.outputs[output] += np.float32(term.slope) * centred[best]
        self.biases[output] -= term.slope * means[best]
        self._record_term(term)
        return True

    def _record_term(self, term: LinearTerm) -> None:
        self.terms.append(term)
        self.usage.add_term(term)

    def _search_table(
        self, output: int, address: Ints, cells: kernels.Bytes, positions: Sequence[int], grid: Grid
    ) -> Table:
        """Replace the bits at `positions` of `address` and `cells`, and return their best table."""
        derivatives = kernels.pack_derivatives(self.derivatives[output])
        for position in positions:
            candidates = self._sample_features(address[position, 0], bool(grid.step))
            feature, first_bin, sums = kernels.find_address_bit(
                self.bins,
                self.features.bin_counts,
                candidates,
                cells,
                position,
                derivatives,
                self.ridges[output],
                grid,
                self.price * self.usage.compute_comparator_luts(candidates),
            )
            address[position] = feature, first_bin
            kernels.set_address_bit(cells, position, self.bins[feature], first_bin)
        unit, bit_cost = self.objective.units[output], self.price * LUTS_PER_ENTRY_BIT
        return Table(
            output, address, *kernels.round_entries(sums, self.ridges[output], unit, bit_cost)
        )

    def _sample_features(self, current_feature: int, is_refinement: bool) -> Ints:
        """Return `current_feature` and a few others, preferring those that tables use often."""
        count = MAX_REFINED_FEATURES if is_refinement else MAX_SEARCHED_FEATURES
        if len(self.candidates) <= count:
            return self.candidates
        weights = np.sqrt(self.usage.feature_uses[self.candidates] + 2.0)
        keys = self.rng.exponential(size=len(self.candidates)) / weights
        keys[self.candidates == current_feature] = 0
        return self.candidates[np.argsort(keys)[:count]]

    def _insert_table(self, table: Table, cells: kernels.Bytes) -> None:
        self.tables.append(table)
        self.usage.add_table(table)
        self._add_to_output(table.output, cells, table.values)

    def _remove_table(self, table: Table) -> kernels.Bytes:
        """Remove `table`, and return the cell of each row."""
        self.tables.remove(table)
        self.usage.remove_table(table)
        cells = kernels.compute_cells(self.bins, table.address)
        self._add_to_output(table.output, cells, -table.values)
        return cells

    def _add_to_output(self, output: int, cells: kernels.Bytes, values: Singles) -> None:
        kernels.add_cell_values(cells, values, self.outputs[output], self.derivatives[output])
