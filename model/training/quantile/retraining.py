"""Trains a network on new rows in the shape of an existing one, so that the same core holds it."""

from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ....utils.arrays import TableLike
from ....utils.errors import InputError
from ...parameters import Column, Gate, Parameters, Tree
from ...validation import validate_inputs
from ..data.dataset import Dataset, build_dataset
from ..data.novelty import fit_novelty
from ..data.sampling import RandomState, create_generator
from .context import NetworkRequest
from .summary import FitResult, Summary, summarize_fit
from .table_retraining import retrain_table_networks
from .target import rescale_head, reuse_target_transform
from .tuned import TunedMethod


def retrain_network(
    previous: Parameters, X: TableLike, y: object, random_state: RandomState = 0
) -> tuple[Parameters, Summary]:
    """Return a `tuned` network with the scaling, size, gate, warp and projections of `previous`."""
    rng, outer = create_generator(random_state), previous.gate
    inputs = validate_inputs(X, outer.columns)
    dataset = build_dataset(
        inputs, y, target_name=previous.targets[0], ordered=None
    ).expand_repeats(rng)
    if len(dataset.target_names) > 1 or len(previous.targets) > 1:
        raise InputError("only a model with a target of one column can be retrained")
    transform = reuse_target_transform(previous.head, dataset.y[:, 0])
    request = NetworkRequest(
        outer.neuron_count, outer.keep, use_input_curves=False, max_luts=np.inf
    )
    retrain = _retrain_tables if outer.tables else _retrain_neurons
    with threadpool_limits(1):
        network, result = retrain(previous, dataset, TunedMethod(request, transform=transform), rng)
        gate = network.gate
        if gate.novelty:
            gate = replace(gate, novelty=fit_novelty(gate, dataset, rng))
        summary = summarize_fit("tuned", gate, dataset, result)
    return Parameters(gate, network.head, previous.targets), summary


def _retrain_tables(
    previous: Parameters, dataset: Dataset, method: TunedMethod, rng: np.random.Generator
) -> tuple[Parameters, FitResult]:
    assert method.transform is not None
    head = previous.head
    if not head.unwarp:  # it predicts y, and training predicts u
        centre, end = method.transform.unwarp(np.array([[0.0], [1.0]]))
        head = rescale_head(head, -centre / (end - centre), 1 / (end - centre))
    head = replace(head, unwarp=None, calibration=None, step=0.0, origin=0.0)
    trainer = partial(retrain_table_networks, replace(previous, head=head))
    result = replace(method, trainer=trainer).fit(
        replace(dataset, columns=previous.gate.columns), rng
    )
    return result.network, result


def _retrain_neurons(
    previous: Parameters, dataset: Dataset, method: TunedMethod, rng: np.random.Generator
) -> tuple[Parameters, FitResult]:
    """Train a new network on the z of `previous`. The result's folds take z as their inputs."""
    outer = previous.gate
    z = outer.scale_inputs(dataset.X)
    unbounded = tuple(Column(f"z{index}", -np.inf, np.inf) for index in range(z.shape[1]))
    method = replace(method, gate="tree" if outer.tree else "scores")
    result = method.fit(replace(dataset, X=z, columns=unbounded), rng)
    gate, head = result.network.gate, result.network.head
    head = replace(
        head, location=head.location + head.slopes @ gate.offset, slopes=head.slopes @ gate.matrix
    )
    return replace(previous, gate=_compose_gates(outer, gate), head=head), result


def _compose_gates(outer: Gate, inner: Gate) -> Gate:
    """Return one gate that scales as `outer` does, and then applies `inner` to that z."""
    weights, tree = inner.weights @ inner.matrix, None
    if inner.tree:  # each of its axes is a positive multiple of one axis of `outer`
        axes, thresholds = inner.tree.axis, inner.tree.threshold
        outer_axes, factors = inner.matrix.argmax(axis=1), inner.matrix.max(axis=1)
        tree = Tree(outer_axes[axes], (thresholds - inner.offset[axes]) / factors[axes])
    bias = inner.bias + inner.weights @ inner.offset
    return replace(outer, bias=bias, weights=weights, curvature=np.zeros_like(weights), tree=tree)
