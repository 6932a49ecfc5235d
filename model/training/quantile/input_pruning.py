"""Finds collinear inputs that linear neurons can do without.

Each input costs a weight in every neuron, and collinear ones need long words, since their large
weights cancel.
"""

from functools import partial

import numpy as np

from ....utils.arrays import Bools, Floats, Ints
from ...floating.gate import select_neurons
from ...parameters import Parameters
from ..area import MIN_GAIN_PER_DOUBLING
from ..data.encoding import Encoding
from .trainer import TrainingSet

MAX_UNEXPLAINED_SHARE = 0.05  # of a collinear input's variance, given the other inputs
MAX_ROWS = 20_000
MAX_FEATURES = 64  # the search costs their fifth power
RIDGE = 1e-9  # for features of variance 1


def find_collinear_features(encoding: Encoding, is_kept: Bools) -> Ints:
    """Return the kept features that are numeric columns, and nearly linear in the other ones."""
    kept = np.flatnonzero(is_kept)
    if not 1 < len(kept) <= MAX_FEATURES:
        return kept[:0]
    covariance = encoding.covariance[np.ix_(kept, kept)] + RIDGE * np.eye(len(kept))
    unexplained_shares = 1 / (np.diag(np.linalg.inv(covariance)) * np.diag(covariance))
    is_numeric = [not encoding.columns[index].categories for index in encoding.column_indices[kept]]
    return kept[(unexplained_shares < MAX_UNEXPLAINED_SHARE) & is_numeric]


def select_needed_columns(network: Parameters, encoding: Encoding, rows: TrainingSet) -> Bools:
    """Return the columns that pay for their area, by backward elimination of collinear ones.

    A set of inputs is scored by least squares within the region of each neuron of `network`.
    """
    rows = rows[:MAX_ROWS]
    score_features = partial(_score_features, _compute_regional_moments(network, rows), len(rows))
    is_kept = best = np.ones(len(encoding.knots), np.bool_)
    best_score = score_features(is_kept)
    while len(collinear := find_collinear_features(encoding, is_kept)):
        subsets = [is_kept & (np.arange(len(is_kept)) != feature) for feature in collinear]
        scores = [score_features(subset) for subset in subsets]
        is_kept = subsets[np.argmin(scores)]
        if min(scores) < best_score:
            best, best_score = is_kept, min(scores)
    return np.isin(np.arange(len(encoding.columns)), encoding.column_indices[best])


def _compute_regional_moments(network: Parameters, rows: TrainingSet) -> Floats:
    """Return the second moments of (z, 1, u) over the rows that each neuron weighs most in."""
    z = network.gate.scale_inputs(rows.X)
    neurons, weights = select_neurons(network.gate, z)
    winners = neurons[np.arange(len(z)), weights.argmax(axis=1)]
    table = np.column_stack([z, np.ones(len(z)), rows.u[:, 0, 0]]) * rows.weights[:, None] ** 0.5
    regions = (table[winners == neuron] for neuron in np.unique(winners))
    return np.array([region.T @ region for region in regions])


def _score_features(moments: Floats, row_count: int, is_kept: Bools) -> float:
    """Return the error by generalised cross-validation, penalised for the area of the weights."""
    terms = np.flatnonzero(np.append(is_kept, True))
    normal_matrices = moments[:, terms[:, None], terms] + RIDGE * np.eye(len(terms))
    products = moments[:, terms, -1:]
    explained = np.sum(products * np.linalg.solve(normal_matrices, products))
    residual = max(moments[:, -1, -1].sum() - explained, 0) ** 0.5
    residual /= max(1 - len(moments) * len(terms) / row_count, 1e-3)
    return float(residual * (1 - MIN_GAIN_PER_DOUBLING) ** -np.log2(len(terms)))
