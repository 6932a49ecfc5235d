"""Rewrites a trained gate's linear scores as distances to prototypes, and rounds the result.

Linear scores w_i · z + b_i give the same softmax as c_i − |z − u_i|² / 2, where u_i is w_i plus any
vector that all neurons share. The metric and that vector are free, and are chosen to put each u_i
as near as possible to the mean of its subclass. For Gaussian subclasses the two coincide.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...utils.arrays import Floats, Ints
from ..integer.gate import FixedGate, InputTransform
from ..integer.maps import Affine
from ..parameters import Gate, SubclassStatistics
from ..quantization.maps import round_affine, round_to_int64
from ..quantization.tables import build_exp_table, get_table_widths

MAX_STEP_SHIFT = 12
_MIN_DEFAULT_STEP_SHIFT = 5
_SCORE_JITTER_VARIANCE = 1 / 16  # in nats², which the default step size adds to a score
_CODES_PER_STD = 24
_MARGIN_STDS = 8  # z saturates at twice the distance of the farthest mean, plus this
_PRECISION_BOUNDS = (1 / 256, 4)  # of the scores, relative to the subclasses' precision
_WHITENING_WEIGHT_BITS = 32  # an upper limit; `round_affine` drops the bits without effect


class PrototypeDesign(NamedTuple):
    """The parts of an `AdaptiveClassifier` that depend on the training rows."""

    gate: FixedGate
    offsets: Ints
    step_shift: int


def design_prototypes(
    fixed_gate: FixedGate, gate: Gate, subclasses: SubclassStatistics
) -> PrototypeDesign:
    """Return the prototype form of `gate`, with the inputs and the exp table of `fixed_gate`."""
    shares = subclasses.counts / subclasses.counts.sum()
    centre = shares @ subclasses.means
    cholesky = np.linalg.cholesky(subclasses.covariance)
    whitening = np.linalg.inv(cholesky)  # triangular, so it has half the products of another
    means = (np.stack([subclasses.decided_means, subclasses.means], axis=1) - centre) @ whitening.T
    labeled_means = means[:, 1]
    weights = (gate.weights - shares @ gate.weights) @ cholesky
    bias = gate.bias + gate.weights @ centre

    # The least-squares factor in weights = precision · means.
    spread = (shares @ (labeled_means**2).sum(axis=1)).clip(np.finfo(float).eps)
    precision = np.clip(shares @ (weights * labeled_means).sum(axis=1) / spread, *_PRECISION_BOUNDS)
    offsets = means - weights[:, None] / precision

    # One unit of a squared distance must be the exp table's step over a power of two.
    exp_step = build_exp_table(*get_table_widths(fixed_gate.exp_table))[1]
    exp_step = fixed_gate.exp_step or exp_step
    fraction_bits = round(np.log2(2 * exp_step * _CODES_PER_STD**2 / min(precision, 1)))
    fraction_bits = max(fraction_bits, 0)
    score_step = exp_step / 2**fraction_bits
    code_step = np.sqrt(2 * score_step / precision)  # in standard deviations

    prototypes = weights / (precision * code_step)
    rounded = round_to_int64(prototypes)
    # Each bias cancels the rounding error of its prototype at the mean of its subclass.
    bias = (bias - bias.max()) / score_step
    bias += 2 * ((prototypes - rounded) * labeled_means / code_step).sum(axis=1)
    no_shifts = np.zeros(len(centre), np.int64)
    limit = (2 * np.abs(means).max() + _MARGIN_STDS) / code_step
    prototype_gate = replace(
        fixed_gate,
        scale=_round_whitening(fixed_gate, whitening / code_step, centre, limit),
        score=Affine(2 * rounded, no_shifts, round_to_int64(bias), 0),
        fraction_bits=fraction_bits,
        z_step=cholesky * code_step,
        z_offset=centre,
    )
    mean_squared_distance = len(centre) + shares @ (offsets[:, 1] ** 2).sum(axis=1)
    step_shift = _choose_step_shift(precision**2 * mean_squared_distance)
    return PrototypeDesign(prototype_gate, round_to_int64(offsets / code_step), step_shift)


def _round_whitening(
    gate: FixedGate, whitening: Floats, centre: Floats, limit: float
) -> InputTransform:
    """Round the map from the v of `gate` to ``whitening · (z − centre)``, saturated at `limit`."""
    matrix, offset = whitening @ gate.z_step, whitening @ (gate.z_offset - centre)
    reachable = float((np.abs(matrix) @ gate.z_limits + np.abs(offset)).max())
    transform = round_affine(matrix, offset, gate.z_limits, _WHITENING_WEIGHT_BITS)
    return InputTransform(transform, int(min(limit, reachable + 2)).bit_length() + 1)


def _choose_step_shift(squared_gradient: float) -> int:
    """Return the least shift that keeps a score's jitter within `_SCORE_JITTER_VARIANCE`.

    A running mean with the step μ has the variance μ / 2 in each whitened coordinate.
    """
    shift = round(np.log2(squared_gradient / (2 * _SCORE_JITTER_VARIANCE)))
    return int(np.clip(shift, _MIN_DEFAULT_STEP_SHIFT, MAX_STEP_SHIFT))
