"""Proposes integer projections of the input codes, on which a target needs fewer tables.

Each is a direction from projection pursuit, rounded to a few signed powers of two. The number of
directions, and of terms in each, is what pays for its adders.
"""

import numpy as np

from ....utils.arrays import Floats, Ints
from .pursuit import Evaluation, PursuitModel

STEP_COUNT = 1600
RETRAINING_STEP_SHARE = 0.3  # after directions are dropped
DIRECTION_COUNTS = (18, 13, 10, 7, 5, 3, 2, 1, 0)
MAX_COUNTS_WITHOUT_GAIN = 2
# The share of the pursuit model's loss that a part must save, times the area of the whole model.
DIRECTION_PRICE = 20
SQUARED_ERROR_TERM_PRICE, LOG_LOSS_TERM_PRICE = 10, 0.8
TYPICAL_LUTS = 4000  # of a model without a bound
MAX_WEIGHT_SHIFT = 5
MAX_TERMS = 8  # three levels of adders
BEAM_WIDTH = 24


def propose_projections(
    codes: Ints,
    targets: Floats,
    is_softmax: bool,
    step_count: int,
    max_luts: float,
    rng: np.random.Generator,
) -> Ints:
    """Return projections of `codes`, shape (projections, inputs), for a model of `max_luts`.

    `PursuitModel` describes `targets` and `is_softmax`.
    """
    if np.count_nonzero(np.ptp(codes, axis=0)) < 2:
        return np.empty((0, codes.shape[1]), np.int64)
    luts = max_luts if np.isfinite(max_luts) else TYPICAL_LUTS
    model = PursuitModel(codes, targets, is_softmax, DIRECTION_COUNTS[0], rng).train(step_count)
    best = _prune_directions(model, int(RETRAINING_STEP_SHARE * step_count), DIRECTION_PRICE / luts)
    term_price = (LOG_LOSS_TERM_PRICE if is_softmax else SQUARED_ERROR_TERM_PRICE) / luts
    projections = np.zeros(best.directions.shape, np.int64)
    for index, direction in enumerate(best.directions):
        projections[index] = round_direction(direction, best.metrics[index], term_price)
    return np.unique(projections[np.count_nonzero(projections, axis=1) > 1], axis=0)


def _prune_directions(model: PursuitModel, step_count: int, price: float) -> Evaluation:
    """Drop the least important directions and train the rest again, while that saves `price`."""

    def compute_cost(evaluation: Evaluation) -> float:
        return float(np.log(evaluation.loss) + price * len(evaluation.directions))

    evaluations = [model.evaluate()]
    for direction_count in DIRECTION_COUNTS[1:]:
        model = model.select_directions(np.argsort(-evaluations[-1].importances)[:direction_count])
        evaluations.append(model.train(step_count).evaluate())
        if min(evaluations, key=compute_cost) not in evaluations[-MAX_COUNTS_WITHOUT_GAIN:]:
            break
    return min(evaluations, key=compute_cost)


def count_terms(weights: Ints) -> Ints:
    """Return the fewest signed powers of two that make up each row of `weights`."""
    magnitudes = np.abs(weights)
    return np.bitwise_count(magnitudes ^ 3 * magnitudes).sum(axis=-1, dtype=np.int64)


def round_direction(direction: Floats, metric: Floats, term_price: float) -> Ints:
    """Return the integer weights that best trade the angle to `direction` against their adders.

    An error e in the weights costs e·metric·e. Thresholds adapt to any scale, so only the angle
    counts. A beam search adds one term at a time.
    """
    powers = 1 << np.arange(MAX_WEIGHT_SHIFT + 1)
    terms = np.concatenate([powers, -powers])
    pulls, beam = metric @ direction, np.zeros((1, len(direction)), np.int64)
    importance = direction @ pulls
    best_cost, best = importance, beam[0]
    for _ in range(MAX_TERMS):
        # Each array has an entry for each (weights in the beam, input, term).
        alignments = (beam @ pulls)[:, None, None] + pulls[:, None] * terms
        products = beam @ metric
        variances = (products * beam).sum(axis=1)[:, None, None] + 2 * products[:, :, None] * terms
        variances += np.diag(metric)[:, None] * terms**2
        is_valid = (alignments > 0) & (variances > 0)
        if not is_valid.any():
            break
        losses = importance * (variances[is_valid] * importance / alignments[is_valid] ** 2 - 1)
        # Multiples of the same weights have the same loss, and would fill the beam.
        losses, order = np.unique(losses.astype(np.float32), return_index=True)
        parents, inputs, term_indices = np.argwhere(is_valid)[order[:BEAM_WIDTH]].T
        beam = beam[parents]
        beam[np.arange(len(beam)), inputs] += terms[term_indices]
        beam = _normalize_weights(beam)
        costs = losses[:BEAM_WIDTH] + term_price * (count_terms(beam) - 1)
        if costs.min() < best_cost:
            best_cost, best = costs.min(), beam[costs.argmin()]
    sign = 1 if best.max() > 0 else -1  # negating a whole sum would take one more adder
    return sign * best // max(int(np.gcd.reduce(best)), 1)


def _normalize_weights(weights: Ints) -> Ints:
    """Shift each row left until its largest weight has `MAX_WEIGHT_SHIFT` bits below it."""
    lengths = np.frexp(np.abs(weights).max(axis=1, keepdims=True))[1]
    return weights << (MAX_WEIGHT_SHIFT + 1 - lengths).clip(0)
