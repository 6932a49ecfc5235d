"""Queries at the decision boundaries of a model, where an off-by-one comparison shows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...model.fixed_base import FixedPointModel
from ...model.integer.gate import FixedGate, FixedNoveltyDetector
from ...utils.arrays import Bools, Ints
from .activation import compute_bank_shortfalls, get_fixed_gate
from .heads import compare_with_range, create_head_adapter

# Maps a model and queries to integers >= 0 of shape (queries, decisions).
DecisionFunction = Callable[[FixedPointModel, Ints], Ints]


class BoundaryPairs(NamedTuple):
    """Pairs of queries that differ by one code in one field, and in the outcome of a decision."""

    pairs: Ints  # (pairs, 2, query fields)
    distinct_count: int  # the first `distinct_count` pairs all cross different boundaries


def compute_kept_members(model: FixedPointModel, queries: Ints) -> Ints:
    """Return the index within its bank of each kept neuron, shape (queries, banks)."""
    return model.gate(queries[:, : len(model.columns)]).neurons // model.keep


def compute_decisions(model: FixedPointModel, queries: Ints) -> Ints:
    """Return the outcomes of the input stage's and the head's comparisons, and the gate's flags."""
    gate_output = model.gate(queries[:, : len(model.columns)])
    head_decisions = create_head_adapter(model).compute_decisions(gate_output, queries)
    input_decisions = _compute_input_decisions(get_fixed_gate(model), queries)
    return np.column_stack([*input_decisions, gate_output.flags, *head_decisions])


def find_boundary_pairs(
    model: FixedPointModel,
    decide: DecisionFunction,
    starts: Ints,
    ends: Ints,
    random: np.random.Generator,
) -> BoundaryPairs:
    """Bisect between each row of `starts` and that row with one field taken from `ends`."""
    rows = np.arange(len(starts))
    fields = random.integers(starts.shape[1], size=len(starts))
    ends = np.where(fields[:, None] == np.arange(starts.shape[1]), ends, starts)
    lower, upper = np.minimum(starts, ends), np.maximum(starts, ends)
    lower_outcomes, upper_outcomes = decide(model, lower), decide(model, upper)
    # Each pair follows one decision. The exponent favours those that seldom differ.
    differs = lower_outcomes != upper_outcomes
    decisions = (differs * random.random(differs.shape) ** differs.mean(axis=0)).argmax(axis=1)
    lower_outcome, upper_outcome = lower_outcomes[rows, decisions], upper_outcomes[rows, decisions]
    is_crossing = lower_outcome != upper_outcome
    while len(active := np.flatnonzero(is_crossing & ((upper - lower).max(axis=1) > 1))):
        middle = (lower[active] + upper[active]) // 2
        outcome = decide(model, middle)[np.arange(len(active)), decisions[active]]
        # The half that still has a crossing is kept; if both have one, a random half.
        matches_lower = outcome == lower_outcome[active]
        matches_upper = outcome == upper_outcome[active]
        keeps_upper = matches_lower | (~matches_upper & (random.random(len(active)) < 0.5))
        raised, lowered = active[keeps_upper], active[~keeps_upper]
        lower[raised], lower_outcome[raised] = middle[keeps_upper], outcome[keeps_upper]
        upper[lowered], upper_outcome[lowered] = middle[~keeps_upper], outcome[~keeps_upper]

    # Two outcomes are separated by their lowest common ancestor in a binary tree of comparators.
    height = np.frexp(lower_outcome ^ upper_outcome)[1]
    boundaries = np.column_stack(
        [decisions, height, lower_outcome >> height, lower_outcome < upper_outcome]
    )[is_crossing]
    is_first = np.zeros(len(boundaries), dtype=np.bool_)
    is_first[np.unique(boundaries, axis=0, return_index=True)[1]] = True
    pairs = np.stack([lower, upper], axis=1)[is_crossing]
    return BoundaryPairs(np.concatenate([pairs[is_first], pairs[~is_first]]), int(is_first.sum()))


def detect_ties(gate: FixedGate, queries: Ints) -> Bools:
    """Return which comparisons are decided by equality or by one code, shape (queries, ties).

    A boundary pair can step over these, because one input code moves a sum by many codes.
    """
    input_codes = queries[:, : len(gate.inputs)]
    ties = [np.empty((len(queries), 0), dtype=np.bool_)]
    if not gate.tree and gate.keep < gate.neuron_count:
        gate_output = gate(input_codes)
        scores = gate.score(gate.compute_features(gate_output.z))
        loses_tie = compute_bank_shortfalls(scores, gate.keep) == 0
        np.put_along_axis(loses_tie, gate_output.neurons, False, axis=1)
        banks = np.arange(gate.neuron_count) % gate.keep
        ties.append(loses_tie & (gate_output.weights[:, banks] > 0))
    if gate.novelty:
        margins = _compute_box_margins(gate, gate.novelty, input_codes)
        violation_counts = (margins < 0).sum(axis=2, keepdims=True)
        box_counts = (violation_counts == 0).sum(axis=1, keepdims=True)
        is_just_inside = (margins == 0) & (violation_counts == 0) & (box_counts == 1)
        is_just_outside = (margins == -1) & (violation_counts == 1) & (box_counts == 0)
        ties += [is_tie.reshape(len(queries), -1) for is_tie in (is_just_inside, is_just_outside)]
    return np.hstack(ties)


def compute_novelty(model: FixedPointModel, queries: Ints) -> Ints:
    """Return 1 for each query that is in no novelty box and 0 otherwise, shape (queries, 1)."""
    gate = get_fixed_gate(model)
    assert gate.novelty
    return gate.novelty(gate.expand_inputs(queries))[:, None].astype(np.int64)


def _compute_input_decisions(gate: FixedGate, queries: Ints) -> list[Ints]:
    decisions = []
    for entry, codes in zip(gate.inputs, queries.T, strict=False):
        decisions.append(compare_with_range(codes, entry.low, entry.high))
        if entry.curve:
            centred = codes - entry.centre >> entry.shift
            decisions.append(np.searchsorted(entry.curve.breaks, centred, side="right"))
    return decisions


def _compute_box_margins(gate: FixedGate, novelty: FixedNoveltyDetector, queries: Ints) -> Ints:
    """Return the distance inside each bound of each box, shape (queries, boxes, bounds)."""
    projections = novelty.projections(gate.expand_inputs(queries))[:, None]
    return np.concatenate([projections - novelty.low, novelty.high - projections], axis=2)
