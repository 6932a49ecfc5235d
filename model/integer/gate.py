"""The score gate and the tree gate in integers: clamp, scale, score, select and exponentiate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...utils.arrays import Bools, Floats, Ints
from ..formats import Field, compute_bit_width, compute_signed_range
from ..parameters import Column, Flag, TableLayer, Tree
from ..storage_keys import stored_as
from . import kernels
from .interfaces import GateOutput, IntegerGate, LoadableArray
from .maps import Affine, Segments
from .table_layer import compute_sum_limits, count_entry_bits

_MAX_TABULATED_CODES = 4096  # one look-up is faster than clamping and a curve


@stored_as("Input", shift="drop", category_count="categories")
@dataclass(frozen=True, eq=False)
class FixedInput:
    """One input. Codes beyond `low` and `high` are flagged, and clamped one code further out.

    Its entry of v is ``curve((clamped − centre) >> shift)``, or one-hot for a categorical input.
    """

    field: Field
    low: int
    high: int
    centre: int = 0
    shift: int = 0
    curve: Segments | None = None
    category_count: int = 0  # 0 for a numeric input

    @property
    def saturation_limits(self) -> tuple[int, int]:
        """The codes to which the input is clamped."""
        return max(self.low - 1, self.field.low), min(self.high + 1, self.field.high)

    def encode(self, values: Floats, column: Column) -> Ints:
        """Return codes that are out of range exactly where `values` are, if the format has room."""
        codes = np.clip(self.field.encode(values), self.low, self.high)
        return np.select([values < column.low, values > column.high], self.saturation_limits, codes)

    def __call__(self, codes: Ints) -> Ints:
        """Return this input's entries of v, shape (rows, entries)."""
        if self.category_count:
            return (codes[:, None] == np.arange(self.category_count)).astype(np.int64)
        min_code, max_code = self.saturation_limits
        if max_code - min_code < min(len(codes), _MAX_TABULATED_CODES):
            return self._value_table.take(codes - min_code, mode="clip")[:, None]
        return self._compute_values(np.clip(codes, min_code, max_code))[:, None]

    @cached_property
    def _value_table(self) -> Ints:
        min_code, max_code = self.saturation_limits
        return self._compute_values(np.arange(min_code, max_code + 1))

    def _compute_values(self, clamped_codes: Ints) -> Ints:
        v = (clamped_codes - self.centre) >> self.shift
        return self.curve(v) if self.curve else v


@stored_as("Scale", transform="mix")
@dataclass(frozen=True, eq=False)
class InputTransform:
    """z = transform(v), saturated to signed `bits`. A gate that mixes no inputs has z = v."""

    transform: Affine
    bits: int

    @property
    def saturation_limits(self) -> tuple[int, int]:
        """The codes at which z saturates."""
        return -(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1


@stored_as("Boxes", projections="probes")
@dataclass(frozen=True, eq=False)
class FixedNoveltyDetector:
    """The novelty detector: a row is novel when the projections of its v lie in no box."""

    projections: Affine
    low: Ints  # (boxes, projections)
    high: Ints
    scaling: Floats  # (3, projections): the float projections' offset and step; a margin in codes

    @property
    def loadable_range(self) -> tuple[int, int]:
        """The range of the bounds that a reloadable core can hold."""
        return compute_signed_range(np.hstack([self.low, self.high]), spare_bits=1)

    def __call__(self, v: Ints) -> Bools:
        """Return whether each row is novel."""
        return kernels.find_rows_outside_boxes(self.projections(v), self.low, self.high)


@stored_as("FixedGate", exp_table="exp", fraction_bits="fine")
@dataclass(frozen=True, eq=False)
class FixedGate(IntegerGate):
    """The integer form of `parameters.Gate`.

    The features are z, then ``z[j]² >> shift`` for each (j, shift) of `squares`. A weight is the
    entry of `exp_table` at the distance from the highest score, or its last entry, which is 0.
    With `tables`, v holds their input codes, z is their exact sums, and there is no `scale`.
    """

    inputs: tuple[FixedInput, ...]
    scale: InputTransform | None
    squares: Ints  # (squares, 2)
    score: Affine
    exp_table: Ints
    fraction_bits: int  # low bits of a score, which affect the selection but not the weights
    keep: int
    tree: Tree | None  # its thresholds are integers
    novelty: FixedNoveltyDetector | None
    z_step: Floats
    z_offset: Floats
    tables: TableLayer | None = None
    exp_step: float | None = None  # in nats; None if the size of `exp_table` implies it

    @property
    def neuron_count(self) -> int:
        return len(self.score.bias)

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(entry.field for entry in self.inputs)

    @property
    def z_limits(self) -> Ints:
        if self.scale:
            return np.full(len(self.scale.transform.bias), -self.scale.saturation_limits[0])
        extremes = np.hstack([entry(np.array(entry.saturation_limits)) for entry in self.inputs])
        v_limits = np.abs(extremes).max(axis=0).clip(1)
        return compute_sum_limits(self.tables, v_limits) if self.tables else v_limits

    @property
    def max_weight(self) -> int:
        return int(self.exp_table[0])

    def encode(self, X: Floats, columns: tuple[Column, ...]) -> tuple[Ints, Ints]:
        codes = np.empty_like(X, dtype=np.int64)  # keeps a column-major layout
        exceeds_format = np.zeros(len(X), dtype=np.bool_)
        for index, (entry, column) in enumerate(zip(self.inputs, columns, strict=True)):
            codes[:, index] = entry.encode(X[:, index], column)
            unrounded = entry.field.to_code_units(X[:, index])
            exceeds_format |= unrounded < entry.field.low - 0.5
            exceeds_format |= unrounded > entry.field.high + 0.5
        return codes, exceeds_format * int(Flag.OUT_OF_RANGE)

    def expand_inputs(self, codes: Ints) -> Ints:
        """Return v for input codes. Further columns of `codes` are ignored."""
        return np.hstack([entry(codes[:, index]) for index, entry in enumerate(self.inputs)])

    def scale_inputs(self, codes: Ints) -> tuple[Ints, Ints]:
        """Return z and the `Flag` bits for input codes."""
        low, high = np.array([(entry.low, entry.high) for entry in self.inputs]).T
        flags = ((codes < low) | (codes > high)).any(axis=1) * int(Flag.OUT_OF_RANGE)
        v = self.expand_inputs(codes)
        if self.novelty:
            flags |= self.novelty(v) * int(Flag.NOVEL)
        if self.tables:
            return self.tables.compute_sums(v), flags
        if not self.scale:
            return v, flags
        unsaturated = self.scale.transform(v)
        z = np.clip(unsaturated, *self.scale.saturation_limits)
        return z, flags | (z != unsaturated).any(axis=1) * int(Flag.SATURATED)

    def compute_features(self, z: Ints) -> Ints:
        """Return the inputs of `score`: z and its truncated squares."""
        axes, shifts = self.squares.T
        return np.ascontiguousarray(np.hstack([z, z[:, axes] ** 2 >> shifts]) if len(axes) else z)

    def __call__(self, codes: Ints) -> GateOutput:
        z, flags = self.scale_inputs(codes)
        if self.tree:
            neurons = self.tree(z.astype(np.float64))
            scores = self.score.bias[neurons] >> self.score.shift
        else:
            neurons, scores = kernels.select_neurons_in_rows(
                *self.score.kernel_arguments, self.compute_features(z), self.keep
            )
        best_banks = scores.argmax(axis=1)
        kernels.exponentiate_rows(self.exp_table, self.fraction_bits, scores)  # in place
        return GateOutput(z, neurons, scores, flags, best_banks=best_banks)

    def describe_signals(self) -> list[tuple[str, str]]:
        signals = [(field.label, str(field)) for field in self.fields]
        if self.scale:
            signals.append(("scaled inputs", f"{self.scale.bits} bits signed"))
        if self.tables:
            entry_bits = count_entry_bits(self.tables)
            signals.append(("comparators", str(len(self.tables.thresholds))))
            signals.append(("tables", f"{len(entry_bits)} with {entry_bits.sum()} entry bits"))
        signals.append(("score weights", self.score.describe_weights()))
        signals.append(
            ("exp table", f"{len(self.exp_table)} × {compute_bit_width(0, self.exp_table[0])} bits")
        )
        return signals

    def list_loadable_arrays(self) -> list[LoadableArray]:
        weights, bias = self.score.weights, self.score.bias
        arrays = [
            LoadableArray("score.weights", weights, compute_signed_range(weights)),
            LoadableArray("score.bias", bias, compute_signed_range(bias, spare_bits=3)),
        ]
        if self.tree:
            limit = int(self.z_limits.max()) + 1
            arrays.append(LoadableArray("tree.axis", self.tree.axis, (0, len(self.z_limits) - 1)))
            arrays.append(LoadableArray("tree.threshold", self.tree.threshold, (-limit, limit)))
        if self.novelty:
            bound_range = self.novelty.loadable_range
            arrays.append(LoadableArray("novelty.low", self.novelty.low, bound_range))
            arrays.append(LoadableArray("novelty.high", self.novelty.high, bound_range))
        if self.tables:
            max_entries = (1 << count_entry_bits(self.tables))[:, None] - 1
            arrays.append(LoadableArray("tables.entries", self.tables.entries, (0, max_entries)))
        return arrays
