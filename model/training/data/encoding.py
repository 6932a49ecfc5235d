"""Encodes the inputs for training: as positions among knots, with an initial scaling."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ....utils.arrays import Bools, Floats, Ints
from ...parameters import Column, Curve, Gate
from .columns import choose_knots, compute_inlier_range

type Singles = NDArray[np.float32]

CURVE_SEGMENT_COUNT = 15  # each segment costs a comparator in hardware
KNOT_SAMPLE_ROWS = 8192
LINEAR_SHARE, RANK_SHARE = 0.6, 0.4  # of a curve at the start, which evens out a skewed input
MAX_SCALED_SPAN = 30  # so that a nearly constant input's rare values stay of ordinary size


@dataclass(frozen=True, eq=False)
class Encoding:
    """The features of training: the entries of v that vary. An unused segment has no rise."""

    columns: tuple[Column, ...]
    is_used: Bools  # (len(v),)
    knots: tuple[Floats, ...]
    rises: Floats  # (features, segments): initial values, which give each feature a variance of 1
    mean_activations: Floats  # (features, segments): the mean share of a segment below a row
    covariance: Floats  # (features, features): of the initial features

    @property
    def column_indices(self) -> Ints:
        """The index of each feature's column."""
        entry_counts = [column.entry_count for column in self.columns]
        return np.repeat(np.arange(len(self.columns)), entry_counts)[self.is_used]

    def compute_positions(self, X: Floats) -> Singles:
        """Return each row's fractional knot index, shape (rows, features)."""
        positions = np.empty((len(X), len(self.knots)), np.float32)
        features = compress(_expand_columns(self.columns, X), self.is_used)
        for index, (feature, knots) in enumerate(zip(features, self.knots, strict=True)):
            positions[:, index] = Curve(knots, np.arange(len(knots), dtype=np.float64))(feature)
        return positions

    def build_scaling(self, knot_values: Floats) -> tuple[tuple[Column, ...], Floats, Floats]:
        """Return a gate's columns, matrix and offset, for curves through `knot_values`."""
        columns, column_indices = list(self.columns), self.column_indices
        matrix = np.zeros((len(knot_values), len(self.is_used)))
        offset = np.zeros(len(knot_values))
        for index, entry in enumerate(np.flatnonzero(self.is_used)):
            knots, values = self.knots[index], knot_values[index]
            if len(knots) > 2:
                column_index = column_indices[index]
                curve = Curve(knots, values[: len(knots)])
                columns[column_index] = _append_curve(columns[column_index], curve)
                matrix[index, entry] = 1.0
            else:
                matrix[index, entry] = (values[1] - values[0]) / (knots[1] - knots[0])
                offset[index] = values[0] - matrix[index, entry] * knots[0]
        return tuple(columns), matrix, offset


def _append_curve(column: Column, curve: Curve) -> Column:
    """Return `column` with `curve` applied after its own curve, if it has one."""
    if column.curve:
        x = np.union1d(column.curve.x, column.curve.inverse(curve.x))
        curve = Curve(x, curve(column.curve(x)))
    return replace(column, curve=curve)


def _expand_columns(columns: tuple[Column, ...], X: Floats) -> Iterator[Floats]:
    for column, values in zip(columns, X.T, strict=True):
        yield from column.expand_values(values).T


def fit_encoding(
    columns: tuple[Column, ...], X: Floats, is_selected: Bools, use_curves: bool
) -> Encoding:
    """Return an encoding of the selected columns that vary, as lines or as trainable curves."""
    segment_count = CURVE_SEGMENT_COUNT if use_curves else 1
    is_used = np.repeat(is_selected, [column.entry_count for column in columns])
    all_knots, all_rises, all_means, features = [], [], [], []
    for index, values in enumerate(_expand_columns(columns, X)):
        is_used[index] &= np.ptp(values) > 0
        if index == len(is_used) - 1 and not is_used.any():  # a network needs one feature
            is_used[index] = True
            values = np.resize([values[0], values[0] + max(abs(values[0]), 1.0)], max(len(X), 2))
        if not is_used[index]:
            continue
        # The extremes are added so that a rare value is not missed.
        sample = np.append(values[:KNOT_SAMPLE_ROWS], [values.min(), values.max()])
        sample = np.clip(sample, *compute_inlier_range(sample))
        knots = choose_knots(sample, segment_count)
        activations = np.clip((sample[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
        ranks = activations.sum(axis=1)
        rises = LINEAR_SHARE * np.diff(knots) / sample.std() + RANK_SHARE / ranks.std()
        rises /= max((activations @ rises).std(), rises.sum() / MAX_SCALED_SPAN)
        means, padding = activations.mean(axis=0), (0, segment_count + 1 - len(knots))
        all_knots.append(knots)
        all_rises.append(np.pad(rises, padding))
        all_means.append(np.pad(means, padding))
        features.append((activations - means) @ rises)
    covariance = np.atleast_2d(np.cov(features, bias=True))
    return Encoding(
        columns, is_used, tuple(all_knots), np.array(all_rises), np.array(all_means), covariance
    )


def fit_scaling_gate(columns: tuple[Column, ...], X: Floats) -> Gate:
    """Return a gate without neurons, whose z is each varying entry of v at a variance of 1."""
    encoding = fit_encoding(columns, X, np.ones(len(columns), np.bool_), use_curves=False)
    knot_values = encoding.rises * (np.array([0, 1]) - encoding.mean_activations)
    no_neurons = np.empty((0, len(knot_values)))
    return Gate(*encoding.build_scaling(knot_values), np.empty(0), no_neurons, no_neurons, 0)


def compute_whitening(covariance: Floats, ridge: float) -> Floats:
    """Return the symmetric matrix that decorrelates inputs, with `ridge` added to each variance."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes / np.sqrt(np.abs(variances) + ridge) @ axes.T)
