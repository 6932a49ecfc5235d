"""Selects the directed queries of a verification, from the integer model alone.

The integer model is far faster than any simulator, so it evaluates many candidates. A candidate is
selected if it covers something new: a neuron, a table entry, a decision boundary, a tie or a fault
in a parameter. Neither the core's folding nor the installed tools affect the result.
"""

import numpy as np

from ...model.fixed_base import FixedPointModel
from ...utils.arrays import Ints
from .activation import get_fixed_gate, search_activating_inputs, split_rows
from .boundaries import (
    BoundaryPairs,
    DecisionFunction,
    compute_decisions,
    compute_kept_members,
    compute_novelty,
    detect_ties,
    find_boundary_pairs,
)
from .coverage import find_heaviest_uses
from .faults import FaultSimulator
from .random_queries import QuerySampler, interleave_rows
from .table_layer import select_table_queries

# Every model gets these, for the faults that no coverage item stands for: carries, sign
# extensions, ties in the bisection and the stream handshake.
UNDIRECTED_QUERIES = 512
MIN_PAIRS_PER_SEARCH = 128

# Random candidates. The maximum bounds the (neurons, candidates) array of ranks.
CANDIDATES_PER_NEURON = 128
MIN_CANDIDATES = 8192
MAX_CANDIDATES = 24_576
# A caller that needs only a few queries gets a search in proportion.
CANDIDATES_PER_REQUESTED_QUERY = 30
# Bounds pairs × kept neurons in one boundary search, which evaluates each pair about 16 times.
MAX_BOUNDARY_WORK = 1_000_000


def select_directed_queries(sampler: QuerySampler, max_count: int | None = None) -> Ints:
    """Return the queries that cover `sampler.model`, shape (count, query fields).

    The kinds of query alternate, so that any prefix has some of each. With `max_count`, the result
    is such a prefix, from a shorter search.
    """
    model, random = sampler.model, sampler.random
    candidate_count = min(
        max(CANDIDATES_PER_NEURON * model.neuron_count, MIN_CANDIDATES), MAX_CANDIDATES
    )
    if max_count is not None:
        candidate_count = min(candidate_count, CANDIDATES_PER_REQUESTED_QUERY * max_count)
    candidates = sampler.sample(candidate_count)
    activating = sampler.complete(
        search_activating_inputs(get_fixed_gate(model), candidates, random)
    )
    candidates = np.vstack([candidates, activating])

    searches = [
        _search_boundaries(sampler, decide, candidates)
        for decide in _list_decision_functions(model)
    ]
    selected_pairs = interleave_rows(
        [pairs[: max(distinct_count, MIN_PAIRS_PER_SEARCH)] for pairs, distinct_count in searches]
    )
    undirected = sampler.sample(UNDIRECTED_QUERIES)
    groups = [undirected[0::2], selected_pairs[:, 0], selected_pairs[:, 1], undirected[1::2]]
    if (gate := get_fixed_gate(model)).tables:
        groups += select_table_queries(gate, gate.tables, candidates, random)

    paired = [pairs.reshape(-1, candidates.shape[1]) for pairs, _ in searches]
    candidates = random.permutation(np.vstack([candidates, *paired]))
    groups += _select_covering_queries(model, np.vstack(groups), candidates, random)
    return interleave_rows(groups)[:max_count]


def _list_decision_functions(model: FixedPointModel) -> list[DecisionFunction]:
    """Return the groups of decisions that get a boundary search each."""
    functions: list[DecisionFunction] = [compute_decisions]
    if model.keep < model.neuron_count:
        functions.append(compute_kept_members)
    if get_fixed_gate(model).novelty:
        functions.append(compute_novelty)
    return functions


def _search_boundaries(
    sampler: QuerySampler, decide: DecisionFunction, candidates: Ints
) -> BoundaryPairs:
    model, random = sampler.model, sampler.random
    pair_count = min(len(candidates), MAX_BOUNDARY_WORK // model.keep)
    starts = random.permutation(candidates)[:pair_count]
    ends = random.permutation(sampler.sample(pair_count))
    return find_boundary_pairs(model, decide, starts, ends, random)


def _select_covering_queries(
    model: FixedPointModel, selected: Ints, candidates: Ints, random: np.random.Generator
) -> list[Ints]:
    """Return the candidates to add to `selected`, in one group per kind of coverage item."""
    queries = np.vstack([selected, candidates])
    is_selected = np.arange(len(queries)) < len(selected)
    groups = []

    def add_group(indices: Ints) -> None:
        indices = np.unique(indices[indices >= 0])
        groups.append(queries[random.permutation(indices[~is_selected[indices]])])
        is_selected[indices] = True

    neuron_uses, entry_uses = find_heaviest_uses(model, queries)
    for indices in (neuron_uses, *entry_uses.values(), _find_first_ties(model, queries)):
        add_group(indices)
    detections = FaultSimulator(model).find_detections(queries, is_selected)
    add_group(detections.sign_flips)
    add_group(detections.low_bit_flips)
    return groups


def _find_first_ties(model: FixedPointModel, queries: Ints) -> Ints:
    """Return the index of the first query that has each of the ties that occur."""
    novelty = get_fixed_gate(model).novelty
    elements_per_query = model.neuron_count + (2 * novelty.low.size if novelty else 0)
    first_index: dict[int, int] = {}
    for rows in split_rows(np.arange(len(queries)), elements_per_query):
        is_tie = detect_ties(get_fixed_gate(model), queries[rows])
        for tie in np.flatnonzero(is_tie.any(axis=0)).tolist():
            first_index.setdefault(tie, rows[is_tie[:, tie].argmax()])
    return np.array(list(first_index.values()), dtype=np.int64)
