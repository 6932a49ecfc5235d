"""Fits the novelty detector: boxes that hold nearly all ordinary rows and few faulty ones.

A faulty row is made from a real one by replacing one input, as a stuck sensor would. Every
projection, box and bound costs hardware, and is kept only if it rejects enough faulty rows.

In this module a box is one row of upper bounds: on each projection, then on its negative.
"""

import numpy as np

from ....utils.arrays import Bools, Floats
from ...parameters import Gate, NoveltyDetector
from .dataset import Dataset
from .encoding import fit_scaling_gate

FALSE_ALARM_RATE = 1e-3
# Limits on the hardware:
MAX_RELATIONS = 6
MAX_RELATION_TERMS = 7
MAX_BOXES = 12
MAX_BOUNDS = 48
MIN_BOX_ROWS = 40  # fewer rows cannot place a box's bounds
MIN_BOX_GAIN = 0.004  # the share of faulty rows that a new box must reject
MIN_BOUND_GAIN = MIN_BOX_GAIN / 4  # the same for one bound
MIN_EXPLAINED_VARIANCE = 0.2  # of each term of a relation
BORROWED_FAULT_SHARE = 0.7  # of faults take another row's value, and the rest any value in range
MAX_SPLIT_AXES = 16  # the last projections are tried, since the relations come last
TAIL_FIT_ROWS = 8  # that set an exponential tail, when too few rows are expected outside
# Limits on the time:
MAX_TRAINING_ROWS = 4000
MAX_MARGIN_ROWS = 100_000
FAULT_COUNT = 2000


def fit_novelty(
    gate: Gate, dataset: Dataset, rng: np.random.Generator, max_relations: int = MAX_RELATIONS
) -> NoveltyDetector | None:
    """Return a detector for `dataset`, or `gate.novelty` if the rows cannot support a new one.

    A gate that has a detector gets one with the same projections and at most as many boxes.
    """
    previous = gate.novelty
    if len(dataset) < 2 * MIN_BOX_ROWS:
        return previous
    split = min(len(dataset) // 2, MAX_TRAINING_ROWS)
    if previous:
        projections, offset, max_boxes = previous.projections, previous.offset, len(previous.low)
    else:
        scaler = fit_scaling_gate(gate.columns, dataset.X) if gate.tables else gate
        of_z = _choose_projections(scaler.scale_inputs(dataset.X[:split]), max_relations)
        projections, offset, max_boxes = of_z @ scaler.matrix, of_z @ scaler.offset, MAX_BOXES
    faulty_rows = _generate_faults(gate, dataset.X[:split], rng)
    ordinary = gate.expand_inputs(dataset.X[: split + MAX_MARGIN_ROWS]) @ projections.T + offset
    faulty = gate.expand_inputs(faulty_rows) @ projections.T + offset
    slack = np.tile(0.01 * ordinary.std(axis=0) + 2e-3, 2)  # above an input's rounding error
    ordinary, faulty = np.hstack([ordinary, -ordinary]), np.hstack([faulty, -faulty])
    clusters = _split_rows(ordinary[:split], faulty, slack, max_boxes)
    edges, tail_lengths = np.array([_fit_box(each, slack) for each in clusters]).swapaxes(0, 1)

    def compute_bounds(is_kept: Bools) -> Floats:
        margin = _fit_margin(ordinary[split:], np.where(is_kept, edges, np.inf), tail_lengths)
        bounds = edges + np.maximum(margin * tail_lengths, -tail_lengths) + slack
        return np.where(is_kept, bounds, np.inf)

    is_kept = _prune_bounds(compute_bounds(np.ones(edges.shape, np.bool_)), faulty)
    if not is_kept.any(axis=1).all():  # a box without bounds holds every row
        return previous
    high, negated_low = np.hsplit(compute_bounds(is_kept), 2)
    is_used = np.isfinite(high).any(axis=0) | np.isfinite(negated_low).any(axis=0) | bool(previous)
    return NoveltyDetector(
        projections[is_used], offset[is_used], -negated_low[:, is_used], high[:, is_used]
    )


def _choose_projections(z: Floats, max_relations: int) -> Floats:
    """Return each input, then the residuals of the tightest linear relations among inputs."""
    input_count = z.shape[1]
    covariance = np.atleast_2d(np.cov(z.T)) + 1e-5 * np.eye(input_count)
    full_precision = np.linalg.inv(covariance)
    candidates = {}  # by set of inputs: the unexplained share of the variance, and the projection
    for response in np.argsort(-np.diag(full_precision))[: 4 * MAX_RELATIONS].tolist():
        precision, predictors = _eliminate_predictors(full_precision, response)
        if predictors:
            inputs, pivot = frozenset([response, *predictors]), precision[response, response]
            projection = np.isin(range(input_count), list(inputs)) * precision[response] / pivot
            candidates[inputs] = 1 / (pivot * covariance[response, response]), projection
    relations: list[Floats] = []
    covered: set[int] = set()
    while candidates and len(relations) < max_relations:  # the tightest that covers a new input
        best = min(candidates, key=lambda inputs: (inputs <= covered, candidates[inputs][0]))
        relations.append(candidates.pop(best)[1])
        covered |= best
    return np.vstack([np.eye(input_count), *relations])


def _eliminate_predictors(precision: Floats, response: int) -> tuple[Floats, list[int]]:
    """Drop weak predictors of `response` in turn. Return the precision matrix and the others."""
    predictors = [index for index in range(len(precision)) if index != response]
    while predictors:
        explained = precision[response, predictors] ** 2 / np.diag(precision)[predictors]
        explained /= precision[response, response]
        if explained.min() > MIN_EXPLAINED_VARIANCE and len(predictors) <= MAX_RELATION_TERMS:
            break
        weakest = predictors.pop(np.argmin(explained))
        row = precision[weakest]
        precision = precision - np.outer(row, row) / row[weakest]
    return precision, predictors


def _generate_faults(gate: Gate, X: Floats, rng: np.random.Generator) -> Floats:
    """Return rows with one input taken from another row, or from anywhere in its range."""
    faulty = X[rng.integers(len(X), size=FAULT_COUNT)]
    columns = rng.integers(X.shape[1], size=FAULT_COUNT)
    limits = np.array(
        [(column.low, column.high, len(column.categories)) for column in gate.columns]
    )
    low, high, category_counts = limits[columns].T
    is_borrowed = (rng.random(FAULT_COUNT) < BORROWED_FAULT_SHARE) | (category_counts > 0)
    borrowed = X[rng.integers(len(X), size=FAULT_COUNT), columns]
    faulty[np.arange(FAULT_COUNT), columns] = np.where(
        is_borrowed, borrowed, rng.uniform(low, high)
    )
    return faulty


def _fit_box(rows: Floats, slack: Floats) -> tuple[Floats, Floats]:
    """Return the edges below which nearly all `rows` lie, and the length of each tail."""
    ordered = np.sort(rows, axis=0)
    edges, tail_starts = ordered[-1 - len(rows) // 300], ordered[-4 - len(rows) // 15]
    return edges, edges - tail_starts + 0.1 * rows.std(axis=0) * (edges > tail_starts) + slack


def _is_inside_box(rows: Floats, faulty: Floats, slack: Floats) -> Bools:
    """Return which `faulty` rows a box around `rows` holds, with a margin like the final one."""
    bounds = rows.max(axis=0) + rows.std(axis=0) * 5 / np.sqrt(len(rows)) + slack
    return np.all(faulty <= bounds, axis=1)


def _split_rows(rows: Floats, faulty: Floats, slack: Floats, max_boxes: int) -> list[Floats]:
    """Split `rows` into clusters, each time where that rejects the most `faulty` rows."""

    def find_best_split(cluster: Floats) -> tuple[int, list[Floats]]:
        accepted = faulty[_is_inside_box(cluster, faulty, slack)]
        best_gain, best_halves = 0, []
        axis_count = cluster.shape[1] // 2
        for axis in range(max(axis_count - MAX_SPLIT_AXES, 0), axis_count):
            for threshold in np.quantile(cluster[:, axis], [0.25, 0.5, 0.75]):
                is_below = cluster[:, axis] <= threshold
                halves = [cluster[is_below], cluster[~is_below]]
                if min(map(len, halves)) < MIN_BOX_ROWS:
                    continue
                in_first, in_second = (_is_inside_box(half, accepted, slack) for half in halves)
                gain = int(np.sum(~(in_first | in_second)))
                if gain > best_gain:
                    best_gain, best_halves = gain, halves
        return best_gain, best_halves

    clusters, splits = [rows], [find_best_split(rows)]
    while len(clusters) < max_boxes:
        index = int(np.argmax([gain for gain, _ in splits]))
        gain, halves = splits[index]
        if gain < MIN_BOX_GAIN * len(faulty):
            break
        clusters[index : index + 1] = halves
        splits[index : index + 1] = map(find_best_split, halves)
    return clusters


def _fit_margin(rows: Floats, edges: Floats, tail_lengths: Floats) -> float:
    """Return the margin, in tail lengths, that leaves `FALSE_ALARM_RATE` of new rows outside."""
    boxes = zip(edges, tail_lengths, strict=True)
    distances = np.min([((rows - edge) / length).max(axis=1) for edge, length in boxes], axis=0)
    if FALSE_ALARM_RATE * len(distances) >= 3:
        return float(np.quantile(distances, 1 - FALSE_ALARM_RATE))
    tail = np.sort(distances)[-1 - TAIL_FIT_ROWS :]
    scale = np.mean(tail[1:] - tail[0])
    return float(tail[0] + scale * np.log(TAIL_FIT_ROWS / len(distances) / FALSE_ALARM_RATE))


def _prune_bounds(bounds: Floats, faulty: Floats) -> Bools:
    """Drop the bound that rejects the fewest `faulty` rows, until each is worth its comparator."""
    is_violated = faulty[None] > bounds[:, None]  # (boxes, rows, bounds)
    is_violated = is_violated[:, is_violated.any(axis=2).all(axis=0)]
    is_kept, violation_counts = np.asarray(is_violated.any(axis=1)), is_violated.sum(axis=2)
    while is_kept.any():
        # Rows that are rejected, and by a single bound of that box.
        is_critical = (violation_counts == 1) & (violation_counts > 0).all(axis=0)
        boxes = zip(is_violated, is_critical, strict=True)
        gains = np.array([violated[rows].sum(axis=0) for violated, rows in boxes])
        box, bound = np.unravel_index(np.argmin(np.where(is_kept, gains, np.inf)), is_kept.shape)
        if is_kept.sum() <= MAX_BOUNDS and gains[box, bound] >= MIN_BOUND_GAIN * len(faulty):
            break
        is_kept[box, bound] = False
        violation_counts[box] -= is_violated[box, :, bound]
    return is_kept
