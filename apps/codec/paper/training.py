"""Trains the initial prototypes of the paper's scheme."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....model.estimators.quantile_network import QuantileNetwork
from ....model.fixed import FixedModel
from ....model.formats import Field
from ....model.quantization.maps import round_to_int64
from ....model.quantization.quantizer import quantize
from ....model.quantization.tables import build_exp_table
from ....utils.arrays import Floats, Ints
from ....utils.errors import InputError
from ..stream import SAMPLE_BITS
from .kernel import FRACTION_BITS
from .parameters import Prototypes

_MAX_TRAINING_ROWS = 50_000  # bounds the training time; the prototypes keep adapting anyway
_QUANTIZATION_ROWS = 2000  # the word lengths are fixed, so these rows only set the ranges
# The scheme runs only in software, so the word lengths can be generous. LVQ neurons have no slopes.
_WORD_LENGTHS = {
    "weights": 12,
    "exp": 10,
    "scores": 14,
    "score_weights": 20,
    "slopes": 2,
    "locations": 18,
    "widths": 10,
    "sigmoid": 10,
    "probabilities": 14,
    "grid": 14,
}


def train_prototypes(
    segments: Sequence[Ints],
    neuron_count: int,
    context_length: int,
    learning_rate: float,
    seed: int,
) -> Prototypes:
    """Fit an LVQ network that predicts each sample from the `context_length` samples before it.

    Raises `InputError` if a context sample or the predicted sample is constant in `segments`.
    """
    windows = np.vstack([sliding_window_view(segment, context_length + 1) for segment in segments])
    rows = np.random.default_rng(seed).permutation(len(windows))[:_MAX_TRAINING_ROWS]
    windows = windows[rows].astype(np.float64)
    if not np.ptp(windows, axis=0).all():
        raise InputError("the recordings are almost constant, so there is nothing to train on")
    X, y = windows[:, -2::-1], windows[:, -1]

    estimator = QuantileNetwork(
        "lvq", neuron_count, random_state=seed, novelty=False, ordered=False
    )
    parameters = estimator.fit(X, y).parameters_
    names = [column.name for column in parameters.gate.columns] + list(parameters.targets)
    network: FixedModel = quantize(
        parameters,
        X[:_QUANTIZATION_ROWS],
        bits=_WORD_LENGTHS | {f"x{index}": SAMPLE_BITS for index in range(context_length)},
        formats={name: Field(name, SAMPLE_BITS, True) for name in names},
        log_domain=False,  # the stream evaluates the mixture with the linear head's kernels
    )
    one = 2**FRACTION_BITS
    return Prototypes(
        network,
        points=round_to_int64(_compute_points(network) * one),
        gains=round_to_int64(_compute_gains(network) * one),
        learning_rate=round(learning_rate * one),
    )


def _compute_points(network: FixedModel) -> Floats:
    """Return each neuron's center and location, in sample units."""
    gate = network.source.gate
    centers = (gate.weights / (2 * gate.curvature[0]) - gate.offset) / np.diag(gate.matrix)
    return np.hstack([centers, network.source.head.location])


def _compute_gains(network: FixedModel) -> Floats:
    """Return the change of each integer score weight, and of the location, per sample unit."""
    float_gate, gate, head = network.source.gate, network.gate, network.head
    _, exp_table_step = build_exp_table(_WORD_LENGTHS["weights"], _WORD_LENGTHS["exp"])
    score_codes_per_nat = 2**gate.fraction_bits / exp_table_step
    weight_gains = 2 * float_gate.curvature[0] * np.diag(float_gate.matrix) ** 2
    weight_gains = (
        weight_gains * score_codes_per_nat * 2.0 ** (gate.score.product_shifts + gate.score.shift)
    )
    return np.append(weight_gains, 2**head.fraction_bits / head.grid.scale)
