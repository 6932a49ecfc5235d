"""Finds the shortest word lengths that keep the quantization error within a budget."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...utils.errors import InputError
from ...utils.progress import track_progress

WordLengths = Mapping[str, int]  # bits, by signal name
ErrorShares = Mapping[str, float]  # by signal name: its relative share of the error budget

MIN_WORD_LENGTH, MAX_WORD_LENGTH = 2, 24
_MIN_SEARCHED_WORD_LENGTH = 3  # an input needs two codes beyond its range

# "exp" and "sigmoid" are table addresses; "weights" and "widths" feed 18-bit multipliers.
_WORD_LENGTH_LIMITS = {"exp": 12, "sigmoid": 12, "weights": 16, "widths": 16}

# The search starts from lengths at which a signal adds negligible error.
LOSSLESS_WORD_LENGTH = 22
_INITIAL_WORD_LENGTHS = {
    "weights": 16,
    "exp": 10,
    "scores": 16,
    "sigmoid": 10,
    "widths": 10,
    "grid": 20,
    "scaled": 20,
}


def parse_word_lengths(signals: ErrorShares, bits: int | WordLengths | None) -> dict[str, int]:
    """Return the word lengths that `bits` sets: one number for all signals, or some by name.

    Raises:
        InputError: If a name is not a signal, or a length is out of range.
    """
    if bits is None:
        return {}
    names = [*signals, "probabilities"]  # that one has a default, and is never searched
    requested = bits if isinstance(bits, Mapping) else dict.fromkeys(names, bits)
    word_lengths = {}
    for name, length in requested.items():
        if name not in names:
            raise InputError(f"the model has no signal {name!r}; it has {', '.join(names)}")
        if not MIN_WORD_LENGTH <= length <= MAX_WORD_LENGTH:
            raise InputError(
                f"a word length must be {MIN_WORD_LENGTH} to {MAX_WORD_LENGTH} bits, not {length}"
            )
        word_lengths[name] = min(int(length), _WORD_LENGTH_LIMITS.get(name, MAX_WORD_LENGTH))
    return word_lengths


def list_initial_word_lengths(signals: ErrorShares, preset: WordLengths) -> dict[str, int]:
    """Return `preset`, and for the other `signals` the lengths from which the search starts."""
    initial = {name: _INITIAL_WORD_LENGTHS.get(name, LOSSLESS_WORD_LENGTH) for name in signals}
    return {**initial, **preset}


def minimize_word_lengths(
    signals: ErrorShares,
    preset: WordLengths,
    measure_errors: Callable[[WordLengths], ArrayLike],
    budget: float,
    groups: Sequence[Sequence[str]] = (),
) -> dict[str, int]:
    """Return word lengths for all `signals`, bisecting each one that is not in `preset`.

    Signals are shortened in order. Each may use its share of `budget`, and what earlier signals
    left. The budget counts from the errors at the initial lengths, and applies to each of the
    errors separately. The signals of each of `groups` get one length, at the turn of the first.
    """
    word_lengths = list_initial_word_lengths(signals, preset)
    searched = {name: share for name, share in signals.items() if name not in preset}
    max_errors = np.array(measure_errors(word_lengths))
    group_by_name = {name: tuple(group) for group in groups for name in group}
    turns = dict.fromkeys(group_by_name.get(name, (name,)) for name in searched)
    for names in track_progress(turns, "word lengths"):
        max_errors += budget * sum(searched[name] for name in names) / sum(searched.values())
        low, high = _MIN_SEARCHED_WORD_LENGTH, word_lengths[names[0]]
        while low < high:
            middle = (low + high) // 2
            candidate = word_lengths | dict.fromkeys(names, middle)
            if np.all(np.asarray(measure_errors(candidate)) <= max_errors):
                high = middle
            else:
                low = middle + 1
        word_lengths |= dict.fromkeys(names, high)
    return word_lengths
