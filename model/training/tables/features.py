"""The integer features that tables compare: input codes, and projections of them."""

from dataclasses import dataclass

import numpy as np

from ....utils.arrays import Floats, Ints
from ...formats import compute_bit_width
from ...parameters import Column
from ..area import LUTS_PER_INPUT, estimate_adder_luts, estimate_comparator_luts
from ..data.encoding import Encoding
from .kernels import MAX_BINS, Bytes
from .projections import count_terms, propose_projections

CODE_BITS = 10  # a projection across a narrow ridge needs more than 8
MAX_THRESHOLD_BITS = 12  # a wider comparator takes one more clock cycle
LUTS_PER_TERM = estimate_adder_luts(CODE_BITS + 1)
SAMPLE_ROWS = 50_000  # that set the thresholds and the projections


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """The candidate features and thresholds. Bin b holds the values from `thresholds[f, b]` up."""

    columns: tuple[Column, ...]
    code_offset: Floats
    code_step: Floats
    projections: Ints  # (projections, len(v))
    thresholds: Ints  # (features, bins)
    bin_counts: Ints  # (features,): 1 for a feature that is not to be used
    bits: Ints  # (features,)
    comparator_luts: Floats  # (features, bins)
    feature_luts: Floats  # (features,): a projection's adders

    @property
    def input_luts(self) -> float:
        """The area of the input stage, which every model has."""
        return LUTS_PER_INPUT * len(self.columns)

    def compute_values(self, X: Floats) -> Ints:
        """Return the features of the rows `X`, shape (features, rows)."""
        codes = encode_inputs(self.columns, X)
        return np.ascontiguousarray(np.hstack([codes, codes @ self.projections.T]).T)

    def compute_bins(self, values: Ints) -> Bytes:
        """Return the bin of each of `values`, which `compute_values` gave."""
        bins = np.empty(values.shape, np.uint8)
        for index, count in enumerate(self.bin_counts):
            bins[index] = np.searchsorted(self.thresholds[index, 1:count], values[index], "right")
        return bins


def compute_code_formats(columns: tuple[Column, ...]) -> tuple[Floats, Floats]:
    """Return the offset and the step of each entry of v, as `quantize` sets them at `CODE_BITS`."""
    max_code, formats = 2 ** (CODE_BITS - 1) - 1, []
    for column in columns:
        if column.categories:
            formats += [(0.0, 1.0)] * column.entry_count
        elif column.curve:
            bottom, top = column.curve(np.array([column.low, column.high]))
            formats.append(((top + bottom) / 2, (top - bottom) / (2 * max_code)))
        else:  # the two extreme codes mean "out of range"
            step = (column.high - column.low) / (2 * max_code - 1) or 1.0
            formats.append((column.low + max_code * step, step))
    offsets, steps = np.array(formats).T
    return offsets.copy(), steps.copy()


def encode_inputs(columns: tuple[Column, ...], X: Floats) -> Ints:
    """Return the codes of the rows `X`, shape (rows, len(v))."""
    offsets, steps = compute_code_formats(columns)
    v = np.hstack([column.expand_values(x) for column, x in zip(columns, X.T, strict=True)])
    return np.floor((v - offsets) / steps + 0.5).astype(np.int64)


def fit_feature_set(
    encoding: Encoding,
    X: Floats,
    targets: Floats,
    step_count: int,
    rng: np.random.Generator,
    is_softmax: bool = False,
    max_luts: float = np.inf,
) -> FeatureSet:
    """Return thresholds on the inputs that `encoding` uses, and on projections of them.

    `propose_projections` describes the other arguments.
    """
    columns, is_used = encoding.columns, encoding.is_used
    codes = encode_inputs(columns, X[:SAMPLE_ROWS])
    projections = propose_projections(
        codes * is_used, targets[:SAMPLE_ROWS], is_softmax, step_count, max_luts, rng
    )
    is_flag = np.repeat([bool(c.categories) for c in columns], [c.entry_count for c in columns])
    code_bits = np.where(is_flag, 1, CODE_BITS)
    limits = np.abs(projections) @ (1 << (code_bits - 1))
    bits = np.append(
        code_bits, np.array([compute_bit_width(-limit, limit - 1) for limit in limits], int)
    )
    values = np.hstack([codes, codes @ projections.T])
    thresholds = np.zeros((len(bits), MAX_BINS), np.int64)
    bin_counts, comparator_luts = np.ones(len(bits), np.int64), np.zeros(thresholds.shape)
    for index in np.flatnonzero(np.append(is_used, np.ones(len(projections), np.bool_))):
        shift = max(bits[index] - MAX_THRESHOLD_BITS, 0)
        chosen = _choose_thresholds(values[:, index] >> shift) << shift
        thresholds[index, 1 : len(chosen) + 1], bin_counts[index] = chosen, len(chosen) + 1
        comparator_luts[index] = estimate_comparator_luts(thresholds[index], int(bits[index]))
    adder_counts = count_terms(projections) - 1
    return FeatureSet(
        columns,
        *compute_code_formats(columns),
        projections=projections,
        thresholds=thresholds,
        bin_counts=bin_counts,
        bits=bits.astype(np.int64),
        comparator_luts=comparator_luts,
        feature_luts=np.append(np.zeros(len(is_used)), adder_counts * LUTS_PER_TERM),
    )


def _choose_thresholds(values: Ints) -> Ints:
    """Return thresholds between quantiles of `values`, each with many low bits of 0."""
    edges = np.unique(values)
    if len(edges) > MAX_BINS:
        edges = np.unique(np.quantile(values, np.linspace(0, 1, MAX_BINS), method="nearest"))
    lower, upper = edges[:-1].astype(np.int64), edges[1:].astype(np.int64)
    # The highest bit in which the ends differ is the lowest that a value in (lower, upper] needs.
    shifts = np.log2((lower ^ upper).clip(1)).astype(np.int64)
    return np.where((lower < 0) & (upper >= 0), 0, upper >> shifts << shifts)
