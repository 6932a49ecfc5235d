"""Measures how far a query is from activating each neuron, and searches for queries that do."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...model.fixed_base import FixedPointModel
from ...model.integer.gate import FixedGate
from ...model.parameters import Tree
from ...utils.arrays import Ints

Ranks = NDArray[np.uint8]

# Arrays of shape (queries, neurons) are computed in chunks of about 8 MB.
CHUNK_ELEMENTS = 1 << 20
# A neuron that loses in its own bank has no effect at all, so that shortfall counts for more.
BANK_SHORTFALL_FACTOR = 8
# A neuron that leads on fewer candidates than this gets a search of its own.
MIN_LEADING_QUERIES = 32
# These bound the cost of the search: each step scores every neuron for every search point.
MAX_POINTS_PER_NEURON = 16
MAX_POINTS = 2048
BASE_STEPS = 32
STEPS_PER_INPUT = 4
# Points keep moving inside the region where their neuron leads; each snapshot adds new queries.
SNAPSHOT_COUNT = 4
SNAPSHOT_INTERVAL = 6


def get_fixed_gate(model: FixedPointModel) -> FixedGate:
    """Return the model's gate. Raises `TypeError` for a gate that has no directed queries yet."""
    if not isinstance(model.gate, FixedGate):
        raise TypeError(f"directed queries need a FixedGate, got {type(model.gate).__name__}")
    return model.gate


def split_rows(queries: Ints, elements_per_row: int) -> Iterator[Ints]:
    """Yield chunks of `queries` for a computation that holds `elements_per_row` for each."""
    row_count = max(1, CHUNK_ELEMENTS // elements_per_row)
    for start in range(0, len(queries), row_count):
        yield queries[start : start + row_count]


def compute_bank_shortfalls(scores: Ints, bank_count: int) -> Ints:
    """Return how far each score is below the highest in its bank, shape (queries, neurons)."""
    neuron_count = scores.shape[1]
    padded = np.pad(scores, ((0, 0), (0, -neuron_count % bank_count)), constant_values=scores.min())
    bank_maxima = padded.reshape(len(scores), -1, bank_count).max(axis=1)
    return bank_maxima[:, np.arange(neuron_count) % bank_count] - scores


def compute_shortfalls(gate: FixedGate, queries: Ints) -> Ints:
    """Return each neuron's distance from leading, shape (queries, neurons).

    A neuron leads, at distance 0, if it has the highest score or if its tree selects it.
    """
    z, _ = gate.scale_inputs(queries[:, : len(gate.inputs)])
    if gate.tree:
        return _compute_path_violations(gate.tree, z)
    scores = gate.score(gate.compute_features(z))
    overall = scores.max(axis=1, keepdims=True) - scores
    return overall + BANK_SHORTFALL_FACTOR * compute_bank_shortfalls(scores, gate.keep)


def rank_queries(gate: FixedGate, queries: Ints) -> Ranks:
    """Return the bit length of each shortfall, shape (neurons, queries): 0 where a neuron leads."""
    chunks = [
        np.frexp(compute_shortfalls(gate, chunk))[1].astype(np.uint8).T
        for chunk in split_rows(queries, gate.neuron_count)
    ]
    return np.hstack(chunks)


def search_activating_inputs(
    gate: FixedGate, candidates: Ints, random: np.random.Generator
) -> Ints:
    """Return input codes that activate the neurons which seldom lead on `candidates`.

    This is stochastic hill climbing from each neuron's best candidates. A neuron that cannot lead
    gets the inputs on which it came closest.
    """
    input_count = len(gate.inputs)
    ranks = rank_queries(gate, candidates)
    rare_neurons = np.flatnonzero((ranks == 0).sum(axis=1) < MIN_LEADING_QUERIES)
    if not len(rare_neurons):
        return np.empty((0, input_count), dtype=np.int64)
    per_neuron = max(1, min(MAX_POINTS_PER_NEURON, MAX_POINTS // len(rare_neurons)))
    starts = np.array([np.argsort(ranks[n], kind="stable")[:per_neuron] for n in rare_neurons])
    neurons = np.repeat(rare_neurons, starts.shape[1])
    points = candidates[starts.ravel(), :input_count]
    shortfalls = _compute_own_shortfalls(gate, points, neurons)

    low, high = np.array([entry.saturation_limits for entry in gate.inputs]).T
    snapshots = []
    for steps_left in reversed(range(BASE_STEPS + STEPS_PER_INPUT * input_count)):
        # Move about two inputs, by a step whose size varies over several octaves.
        is_moved = random.random(points.shape) < 2 / (input_count + 1)
        step_sizes = (high - low) * 2.0 ** random.uniform(-6, 0, (len(points), 1))
        steps = np.rint(is_moved * step_sizes * random.normal(size=points.shape))
        proposals = np.clip(points + steps.astype(np.int64), low, high)
        proposed_shortfalls = _compute_own_shortfalls(gate, proposals, neurons)
        points = np.where((proposed_shortfalls <= shortfalls)[:, None], proposals, points)
        shortfalls = np.minimum(shortfalls, proposed_shortfalls)
        if steps_left % SNAPSHOT_INTERVAL == 0:
            snapshots.append(points)
    return np.vstack(snapshots[-SNAPSHOT_COUNT:])


def _compute_own_shortfalls(gate: FixedGate, points: Ints, neurons: Ints) -> Ints:
    """Return the shortfall of ``neurons[i]`` at ``points[i]``."""
    shortfalls = []
    for rows in split_rows(np.arange(len(points)), gate.neuron_count):
        shortfalls.append(compute_shortfalls(gate, points[rows])[rows - rows[0], neurons[rows]])
    return np.concatenate(shortfalls)


def _compute_path_violations(tree: Tree, z: Ints) -> Ints:
    """Return the total distance by which z misses the thresholds on the path to each leaf."""
    bank_count, node_count = tree.axis.shape
    violations = np.zeros((len(z), bank_count, 1))
    for depth in range(node_count.bit_length()):
        nodes = slice((1 << depth) - 1, (2 << depth) - 1)
        excess = z[:, tree.axis[:, nodes]] - tree.threshold[:, nodes]
        children = np.stack([excess + 1, -excess], axis=-1).clip(0, np.iinfo(np.int32).max)
        violations = (violations[..., None] + children).reshape(len(z), bank_count, -1)
    return violations.transpose(0, 2, 1).reshape(len(z), -1).astype(np.int64)
