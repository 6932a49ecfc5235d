"""The parameters of a trained network: every training method produces them.

::

    v   = each input clipped to its range, then mapped by its curve; a category is one-hot
    z   = matrix · v + offset; with a `TableLayer`, matrix · tables(v) + offset
    s_i = bias_i + weights_i · z − curvature_i · z²

Neuron i belongs to bank ``i % keep``. Each bank selects the neuron of highest score (the lowest
index on a tie), and the selected neurons get the weights ``g_i = exp(s_i − max s)``. With ``keep``
equal to the neuron count, every neuron is selected.
"""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np

from ..utils.arrays import Bools, Floats, Ints
from .series_profile import SeriesProfile
from .storage_keys import stored_as
from .table_sums import sum_tables

_SNAP_TOLERANCE = 1e-4  # in steps: far above floating-point error, and far below rounding error


class Flag(IntFlag):
    """The status bits of an answer."""

    OUT_OF_RANGE = 1  # an input lay outside the model's range, and was clipped
    SATURATED = 2  # a fixed-point signal reached the limit of its format
    NOVEL = 4  # the inputs are unlike any training row


@stored_as("Curve")
@dataclass(frozen=True, eq=False)
class Curve:
    """A non-decreasing piecewise-linear function, extrapolated linearly at both ends.

    `x` increases strictly; `y` may be flat. Each segment costs a comparator in hardware, so a curve
    should have about 16 at most.
    """

    x: Floats
    y: Floats

    @property
    def flat_values(self) -> Floats:
        """The y of each flat segment."""
        return np.asarray(self.y[:-1][np.diff(self.y) == 0])

    def __call__(self, values: Floats) -> Floats:
        """Return the function's value at each of `values`."""
        segment = np.searchsorted(self.x[1:-1], values, side="right")
        slopes = np.diff(self.y) / np.diff(self.x)
        return self.y[segment] + (values - self.x[segment]) * slopes[segment]

    def inverse(self, values: Floats) -> Floats:
        """Return the largest x whose y is at most `values`, which is infinite beyond a flat end."""
        segment = np.searchsorted(self.y[1:-1], values, side="right")
        rise, excess = np.diff(self.y)[segment], values - self.y[segment]
        with np.errstate(divide="ignore", invalid="ignore"):
            interpolated = self.x[segment] + excess / rise * np.diff(self.x)[segment]
        return np.where(rise > 0, interpolated, np.where(excess < 0, -np.inf, np.inf))


IDENTITY_CURVE = Curve(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


@stored_as("Column")
@dataclass(frozen=True, eq=False)
class Column:
    """One input, clipped to `low` and `high`. A category's value is its index in `categories`.

    An input with a `fill` may be missing. It then takes that value, and its valid bit, which is
    another column, is 0.
    """

    name: str
    low: float
    high: float
    categories: tuple[str, ...] = ()
    curve: Curve | None = None
    fill: float | None = None

    @property
    def entry_count(self) -> int:
        """The number of entries of v that this column fills."""
        return len(self.categories) or 1

    def expand_values(self, values: Floats) -> Floats:
        """Return this column's entries of v, shape (rows, width)."""
        if self.categories:
            return (values[:, None] == np.arange(self.entry_count)).astype(np.float64)
        clipped = np.clip(values, self.low, self.high)
        return (self.curve(clipped) if self.curve else clipped)[:, None]


@stored_as("Novelty", projections="probes")
@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """Boxes around the training rows. A row is novel if `projections · v + offset` is in none."""

    projections: Floats  # (projections, len(v))
    offset: Floats  # (projections,)
    low: Floats  # (boxes, projections)
    high: Floats  # (boxes, projections)

    def __call__(self, v: Floats) -> Bools:
        """Return whether each row is novel."""
        points = v @ self.projections.T + self.offset
        is_novel = np.ones(len(v), dtype=np.bool_)
        for low, high in zip(self.low, self.high, strict=True):
            undecided = np.flatnonzero(is_novel)
            is_outside = (points[undecided] < low) | (points[undecided] > high)
            is_novel[undecided] = is_outside.any(axis=1)
        return is_novel


@stored_as("Tree")
@dataclass(frozen=True, eq=False)
class Tree:
    """One decision tree for each bank, which selects its neuron without computing scores.

    Node j sends a row to node 2j + 2 if ``z[axis] >= threshold``, else to node 2j + 1. Leaf l of
    bank b is neuron ``l · keep + b``, and its score is its bias alone.
    """

    axis: Ints  # (keep, 2**depth − 1)
    threshold: Floats  # (keep, 2**depth − 1)

    def __call__(self, z: Floats) -> Ints:
        """Return the selected neurons, shape (rows, keep)."""
        bank_count, node_count = self.axis.shape
        bank, node = np.arange(bank_count), np.zeros((len(z), bank_count), dtype=np.int64)
        for _ in range(node_count.bit_length()):
            values = np.take_along_axis(z, self.axis[bank, node], axis=1)
            node = 2 * node + 1 + (values >= self.threshold[bank, node])
        return (node - node_count) * bank_count + bank


@stored_as("TableLayer")
@dataclass(frozen=True, eq=False)
class TableLayer:
    """Sums of small lookup tables on shared comparators. All but the first step is in integers.

    ::

        codes    = round((v − code_offset) / code_step)
        features = the codes, then projections · codes
        bit_c    = features[comparator_features[c]] ≥ thresholds[c]
        table t adds entries[t, Σ_k bit_(addresses[t, k]) · 2^k] << shifts[t] to sum outputs[t]
        term r adds sign · floor(features[feature] · 2^shift) to sum output

    The codes are those of the default port formats at `code_bits` bits, so the hardware computes
    the same sums. With four address bits, each bit of a table's entries is one LUT.
    """

    code_bits: int
    code_offset: Floats  # (len(v),)
    code_step: Floats  # (len(v),); 1 for a category's entries
    projections: Ints  # (projections, len(v))
    comparator_features: Ints  # (comparators,)
    thresholds: Ints  # (comparators,)
    addresses: Ints  # (tables, address bits): comparator indices, the lowest address bit first
    entries: Ints  # (tables, 2**address bits), not negative
    shifts: Ints  # (tables,), not negative
    outputs: Ints  # (tables,)
    linear_terms: Ints  # (terms, 4): output, feature, sign, shift; the shift may be negative
    output_count: int

    def encode(self, v: Floats) -> Ints:
        """Return the codes of `v`."""
        return np.floor((v - self.code_offset) / self.code_step + 0.5).astype(np.int64)

    def compute_sums(self, codes: Ints) -> Ints:
        """Return the sums of rows of `codes`, shape (rows, `output_count`)."""
        features = np.hstack([codes, codes @ self.projections.T])
        return sum_tables(
            features,
            self.comparator_features,
            self.thresholds,
            self.addresses,
            self.entries << self.shifts[:, None],
            self.outputs,
            self.linear_terms,
            self.output_count,
        )


@stored_as("Gate")
@dataclass(frozen=True, eq=False)
class Gate:
    """Scales the inputs, then selects and weights neurons, as the module docstring defines."""

    columns: tuple[Column, ...]
    matrix: Floats  # (len(z), len(v)); with one entry in each row, it needs almost no hardware
    offset: Floats  # (len(z),)
    bias: Floats  # (neurons,)
    weights: Floats  # (neurons, len(z))
    curvature: Floats  # (neurons, len(z)); a column that all neurons share costs no hardware
    keep: int  # the number of banks
    tree: Tree | None = None
    novelty: NoveltyDetector | None = None  # on v, with or without tables
    tables: TableLayer | None = None  # then `matrix` is diagonal, and scales their sums

    @property
    def neuron_count(self) -> int:
        """The number of neurons."""
        return len(self.bias)

    def expand_inputs(self, X: Floats) -> Floats:
        """Return v for each row."""
        return np.hstack([column.expand_values(X[:, j]) for j, column in enumerate(self.columns)])

    def scale_inputs(self, X: Floats) -> Floats:
        """Return z for each row."""
        v = self.expand_inputs(X)
        features = self.tables.compute_sums(self.tables.encode(v)) if self.tables else v
        return features @ self.matrix.T + self.offset

    def compute_flags(self, X: Floats) -> Ints:
        """Return the `Flag` bits of each row."""
        low, high = np.array([(column.low, column.high) for column in self.columns]).T
        flags = np.any((low > X) | (high < X), axis=1) * int(Flag.OUT_OF_RANGE)
        if self.novelty:
            flags |= self.novelty(self.expand_inputs(X)) * int(Flag.NOVEL)
        return np.asarray(flags, dtype=np.int64)


@stored_as("VariableWidth")
@dataclass(frozen=True, eq=False)
class VariableWidth:
    """A factor on each neuron's width: exp(clip(slopes · z, low, high)). For one target only."""

    slopes: Floats  # (neurons, len(z))
    low: float
    high: float


@stored_as("QuantileHead", calibration="level")
@dataclass(frozen=True, eq=False)
class QuantileHead:
    """Maps the selected neurons to a distribution of the target.

    ::

        H(t)      = Σ g_i · sigmoid((t − location_i − slopes_i · z) / width_i) / Σ g_i
        quantile  = unwarp(H⁻¹(calibration(p))), rounded to origin + k · step if step > 0

    A flat segment of `unwarp` is a point mass, and at either end also a bound. `calibration` runs
    from (0, 0) to (1, 1). With several targets the sigmoids multiply, and there are no curves.
    """

    location: Floats  # (neurons, targets)
    slopes: Floats  # (neurons, targets, len(z))
    width: Floats  # (neurons, targets)
    unwarp: Curve | None = None
    calibration: Curve | None = None
    step: float = 0.0
    origin: float = 0.0
    variable_width: VariableWidth | None = None


@stored_as("TargetStatistics")
@dataclass(frozen=True, eq=False)
class TargetStatistics:
    """Summary of a single numeric target, and of its predictions on the training set."""

    value_range: Floats  # the minimum, the same without outliers, and likewise the maximum
    decimal_places: int | None  # None if the targets are not short decimal numbers
    levels: Floats  # increasing
    latent_low: Floats  # at each level, the minimum quantile before `QuantileHead.unwarp`
    latent_high: Floats


@stored_as("TrainingStatistics")
@dataclass(frozen=True, eq=False)
class TrainingStatistics:
    """Summary of the training set, from which `quantize` takes ranges. It holds no training row."""

    row_count: float  # the sum of the sample weights
    input_ranges: Floats  # (4, columns), each like `TargetStatistics.value_range`
    input_quantiles: Floats  # (levels, columns), at evenly spaced levels from 0 to 1
    input_correlation: Floats  # (columns, columns): Spearman's rank correlation
    z_low: Floats  # the minimum of each scaled input
    z_high: Floats
    target: TargetStatistics | None = None  # None for classes and for several targets


@stored_as("Parameters")
@dataclass(frozen=True, eq=False)
class Parameters:
    """A trained quantile network, as plain values."""

    gate: Gate
    head: QuantileHead
    targets: tuple[str, ...]
    statistics: TrainingStatistics | None = None
    units: tuple[tuple[str, str], ...] | None = None  # pairs of a column's name and its unit
    series: SeriesProfile | None = None  # for a monitor; only if the rows were a time series
    is_area_bounded: bool | None = None  # it was fitted within `max_luts`, which favors short words

    def snap_to_training_values(self, values: Floats, resolution: float) -> Floats:
        """Return `values` without the floating-point error of a lattice point or a point mass.

        A target of 8.8 must not count as above a quantile of 8.799999999999999. Only values that
        are off by far less than `resolution`, the step between predictions, are changed. A model
        without `statistics` keeps its values.
        """
        target = self.statistics.target if self.statistics else None
        if target is None:
            return values
        tolerance = _SNAP_TOLERANCE * resolution
        if self.head.step and target.decimal_places is not None:
            decimals = np.round(values, target.decimal_places) + 0.0  # without a negative zero
            return np.where(np.abs(values - decimals) <= tolerance, decimals, values)
        if self.head.unwarp and not self.head.step:
            for point_mass in self.head.unwarp.flat_values:
                values = np.where(np.abs(values - point_mass) <= tolerance, point_mass, values)
        return values


Label = str | int | float | bool


@stored_as("ClassHead", bank_classes="classes")
@dataclass(frozen=True, eq=False)
class ClassHead:
    """Maps the selected neurons to probabilities: each class's fraction of the total weight."""

    labels: tuple[Label, ...]
    bank_classes: Ints  # (keep,): the class of each bank, and so of all its neurons

    @property
    def label_array(self) -> np.ndarray:
        """`labels` as an array, in which each keeps its type."""
        has_mixed_types = len(set(map(type, self.labels))) > 1
        return np.array(self.labels, dtype=object if has_mixed_types else None)

    @property
    def bank_membership(self) -> Bools:
        """Whether each bank belongs to each class, shape (keep, classes)."""
        return self.bank_classes[:, None] == np.arange(len(self.labels))

    @property
    def gray_codes(self) -> Bools:
        """The Gray code of each class's index, lowest bit first, shape (classes, bits)."""
        index = np.arange(len(self.labels))[:, None]
        bit_positions = np.arange((len(self.labels) - 1).bit_length())
        gray_codes = index ^ (index >> 1)
        return ((gray_codes >> bit_positions) & 1).astype(np.bool_)


@stored_as("SubclassStatistics")
@dataclass(frozen=True, eq=False)
class SubclassStatistics:
    """The scaled training rows z, each divided among its class's neurons by their softmax."""

    counts: Floats  # (neurons,)
    means: Floats  # (neurons, len(z))
    decided_means: Floats  # the same, with the network's decision in place of each row's label
    covariance: Floats  # (len(z), len(z)): around `means`, pooled over the neurons


@stored_as("ClassParameters")
@dataclass(frozen=True, eq=False)
class ClassParameters:
    """A trained classifier, as plain values."""

    gate: Gate
    head: ClassHead
    targets: tuple[str, ...]
    statistics: TrainingStatistics | None = None
    units: tuple[tuple[str, str], ...] | None = None  # pairs of a column's name and its unit
    subclasses: SubclassStatistics | None = None  # for an adaptive core; not with tables
