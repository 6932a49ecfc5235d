"""The recurrence of `fixed.AdaptiveEqualizer`, which documents the arithmetic."""

from typing import NamedTuple

import numpy as np

from ....utils.arrays import Ints
from ....utils.jit import jit_exact, jit_inline

NO_PATTERN = -1


class EqualizerState(NamedTuple):
    """Everything that the hardware keeps between samples, as arrays that change in place."""

    accumulators: Ints  # (patterns,): the prototypes, with fraction bits
    pattern_scores: Ints  # (taps, patterns), for the latest samples, the newest first
    samples: Ints  # the latest z, the newest first, back to that of the decided symbol's pattern
    queue: Ints  # (queue length, 2): each update's pattern, or `NO_PATTERN`, and its z
    pending_update: Ints  # (2,): the pattern that left the queue last, and its error
    latest_pattern: Ints  # (1,): the labels or decisions of the latest queries
    query_count: Ints  # (1,): since the reset


class KernelConstants(NamedTuple):
    """The constants of an `AdaptiveEqualizer`, in types that Numba accepts."""

    score_table: Ints
    older_overlaps: Ints
    newer_overlaps: Ints
    decided_classes: Ints
    symbol_count: int
    centre_tap: int
    fraction_bits: int
    warm_up_count: int


@jit_inline
def _extend_paths(
    pattern_scores: Ints, taps: range, sources: Ints, destinations: Ints, paths: Ints
) -> None:
    """Set `paths[0]` to the highest sum over `taps` that reaches each overlap."""
    for overlap in range(paths.shape[1]):
        paths[0, overlap] = 0
    for tap in taps:
        for overlap in range(paths.shape[1]):
            paths[0, overlap], paths[1, overlap] = 0, paths[0, overlap]
        for pattern in range(len(sources)):
            total = paths[1, sources[pattern]] + pattern_scores[tap, pattern]
            paths[0, destinations[pattern]] = max(paths[0, destinations[pattern]], total)


@jit_exact
def score_and_learn(
    constants: KernelConstants, state: EqualizerState, z: Ints, controls: Ints
) -> Ints:
    """Return each symbol's score, shape (samples, symbols).

    `controls` has the columns label, has_label and learn.
    """
    c = constants
    accumulators, pattern_scores, samples, queue, pending_update, latest_pattern, query_count = (
        state
    )
    pattern_count, last_address = len(accumulators), len(c.score_table) - 1
    scores = np.zeros((len(z), c.symbol_count), np.int64)
    older_paths, newer_paths = np.empty((2, 2, pattern_count // c.symbol_count), np.int64)
    older, newer = c.older_overlaps, c.newer_overlaps
    older_taps, newer_taps = range(len(pattern_scores) - 1, c.centre_tap, -1), range(c.centre_tap)
    for row in range(len(z)):
        for lag in range(len(samples) - 1, 0, -1):
            samples[lag] = samples[lag - 1]
        samples[0] = z[row]
        for pattern in range(pattern_count):
            for tap in range(len(pattern_scores) - 1, 0, -1):
                pattern_scores[tap, pattern] = pattern_scores[tap - 1, pattern]
            error = z[row] - (accumulators[pattern] >> c.fraction_bits)
            pattern_scores[0, pattern] = c.score_table[min(max(error, ~error), last_address)]

        _extend_paths(pattern_scores, older_taps, older, newer, older_paths)
        _extend_paths(pattern_scores, newer_taps, newer, older, newer_paths)
        for pattern, symbol in enumerate(c.decided_classes):
            total = older_paths[0, older[pattern]] + newer_paths[0, newer[pattern]]
            total += pattern_scores[c.centre_tap, pattern]
            scores[row, symbol] = max(scores[row, symbol], total)

        update = queue[query_count[0] % len(queue)]
        error = update[1] - (accumulators[update[0]] >> c.fraction_bits)
        if pending_update[0] != NO_PATTERN:
            accumulators[pending_update[0]] += 2 * pending_update[1] + 1
        pending_update[0], pending_update[1] = update[0], error

        label, has_label, learn = controls[row, 0], controls[row, 1], controls[row, 2]
        is_unknown_label = has_label and label >= c.symbol_count
        symbol = label if has_label and not is_unknown_label else scores[row].argmax()
        latest_pattern[0] = (latest_pattern[0] * c.symbol_count + symbol) % pattern_count
        is_learned = learn and not is_unknown_label and query_count[0] >= c.warm_up_count
        update[0], update[1] = latest_pattern[0] if is_learned else NO_PATTERN, samples[-1]
        query_count[0] += 1
    return scores
