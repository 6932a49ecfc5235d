"""Batch training of a classifier's gate, and conversions between a gate and a network matrix."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ....utils.arrays import Floats, Ints, TableLike
from ...parameters import ClassParameters, Column, Gate
from ..data.dataset import Dataset, build_dataset
from .cost import LabeledSamples, NeuronLayout
from .search import ModelSearch, Split
from .summary import ClassSummary

_FORWARD_FOLD_COUNT = 3  # earlier blocks have too little history to train on


def read_class_dataset(
    X: TableLike,
    classes: Ints,
    sample_weight: ArrayLike | None = None,
    ordered: bool | None = None,
    groups: ArrayLike | None = None,
) -> Dataset:
    """Return a dataset whose target is the class index. With `ordered=None`, detect dependence."""
    return build_dataset(
        X, classes, sample_weight, ordered=ordered, groups=groups, is_classification=True
    )


def expand_columns(columns: tuple[Column, ...], X: Floats) -> Floats:
    """Return the features v of each row: clipped inputs, and one-hot categories."""
    return np.hstack([column.expand_values(X[:, index]) for index, column in enumerate(columns)])


def compute_mean_and_scale(dataset: Dataset) -> tuple[Floats, Floats]:
    """Return the weighted mean and the scale of each feature. A constant has the scale 0.

    The scale is the standard deviation, but at least half the range times the fraction of rows at
    one extreme. So a rare category or a mostly-zero input is not amplified.
    """
    v, weight = expand_columns(dataset.columns, dataset.X), dataset.weights
    mean, value_range = np.average(v, axis=0, weights=weight), np.ptp(v, axis=0)
    std = np.sqrt(np.average((v - mean) ** 2, axis=0, weights=weight))
    weight_at_extreme = np.maximum(weight @ (v == v.min(axis=0)), weight @ (v == v.max(axis=0)))
    min_scale = value_range * weight_at_extreme / weight.sum() / 2
    return mean, np.where(value_range > 0, np.maximum(std, min_scale), 0.0)


def build_scaling_gate(columns: tuple[Column, ...], mean: Floats, scale: Floats) -> Gate:
    """Return a gate without neurons that standardizes its features. A `scale` of 0 gives z = 0."""
    factor = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    no_weights = np.empty((0, len(mean)))
    return Gate(columns, np.diag(factor), -mean * factor, np.empty(0), no_weights, no_weights, 0)


def build_samples(gate: Gate, dataset: Dataset) -> LabeledSamples:
    """Return `dataset` scaled by `gate`. Only integer weights count as repeated rows."""
    weight = dataset.weights * dataset.weighted_count / dataset.weights.sum()
    return LabeledSamples(
        prepend_bias_column(gate.scale_inputs(dataset.X)), dataset.y[:, 0].astype(np.int64), weight
    )


def prepend_bias_column(z: Floats) -> Floats:
    """Return `z` with a leading column of ones, which multiplies the biases."""
    return np.ascontiguousarray(np.hstack([np.ones((len(z), 1)), z]))


def replace_gate_network(gate: Gate, network: Floats, keep: int) -> Gate:
    """Return `gate` with the biases and weights of `network`, shape (1 + inputs, neurons)."""
    weights = network[1:].T.copy()
    curvature = np.zeros_like(weights)
    return replace(gate, bias=network[0].copy(), weights=weights, curvature=curvature, keep=keep)


def extract_network(parameters: ClassParameters) -> tuple[Floats, NeuronLayout]:
    """Return a classifier's network matrix, shape (1 + inputs, neurons), and its layout."""
    gate, head = parameters.gate, parameters.head
    layout = NeuronLayout(
        np.resize(head.bank_classes, gate.neuron_count), gate.keep, len(head.labels)
    )
    return extract_gate_network(gate), layout


def extract_gate_network(gate: Gate) -> Floats:
    """Return the biases and the weights of `gate` as one matrix, shape (1 + inputs, neurons)."""
    return np.ascontiguousarray(np.vstack([gate.bias, gate.weights.T]))


def restore_feature_order(dataset: Dataset, gate: Gate) -> tuple[Gate, Ints]:
    """Return a gate that was trained on `dataset.sort_columns()`, in the caller's column order.

    z is permuted along with v, because online learning needs a diagonal scaling matrix. The second
    result is the permutation: the former index of each feature.
    """
    identity_gate = replace(gate, matrix=np.eye(len(gate.offset)))
    order = dataset.restore_column_order(identity_gate).matrix.argmax(axis=0)
    gate = dataset.restore_column_order(gate)
    weights = gate.weights.take(order, axis=1)  # the curvature is zero
    return replace(
        gate, matrix=gate.matrix[order], offset=gate.offset[order], weights=weights
    ), order


def train_gate(
    scaling_gate: Gate,
    dataset: Dataset,
    layouts: Sequence[NeuronLayout],
    use_squared_error: bool = False,
    use_blend: bool = True,
) -> tuple[Gate, NeuronLayout, ClassSummary]:
    """Return `scaling_gate` with neurons trained on `dataset`, their layout and a summary."""
    samples = build_samples(scaling_gate, dataset)
    design_effect = dataset.dependence.design_effect
    search = ModelSearch(layouts, use_squared_error, use_blend, design_effect)
    network, selected, validation_set = search.fit(samples, list_splits(dataset))
    gate = replace_gate_network(scaling_gate, network, selected.layout.keep)
    summary = ClassSummary.from_candidate(selected, samples, validation_set)
    return gate, selected.layout, replace(summary, dependence=dataset.dependence)


def list_splits(dataset: Dataset) -> list[Split]:
    """Return the validation splits. A declared series is trained on earlier rows only.

    A detected series may be a table sorted by class, whose first rows lack the later classes. So
    each of its blocks is validated against all the others.
    """
    folds = dataset.make_folds()
    if dataset.dependence.kind == "serial" and not dataset.dependence.is_detected:
        times = dataset.source_indices
        masks = [(times < times[fold].min(), fold) for fold in folds[:_FORWARD_FOLD_COUNT]]
    else:
        masks = [(~fold, fold) for fold in folds]
    return [
        (np.flatnonzero(training), np.flatnonzero(validation)) for training, validation in masks
    ]
