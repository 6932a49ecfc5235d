"""Measures the error rates of equalizers on a simulated channel."""

from collections.abc import Sequence

import numpy as np

from ...utils.arrays import Ints
from .channel import Channel
from .equalizer import Equalizer

_BLOCK_LENGTH = 50_000  # symbols


def count_errors(
    equalizers: Sequence[Equalizer], channel: Channel, min_errors: int = 100, seed: int = 1000
) -> tuple[Ints, int]:
    """Run all equalizers on the same random symbols until each has made `min_errors` errors.

    Returns each equalizer's error count, and the number of symbols. The blocks use the seeds after
    `seed`, which must differ from those of the training data.
    """
    error_counts = np.zeros(len(equalizers), np.int64)
    symbol_count = 0
    # The symbols at either end are excluded: the delay line is not full, or the decision is due.
    margin = max(max(equalizer.taps, equalizer.delay) for equalizer in equalizers)
    scored = slice(margin, margin + _BLOCK_LENGTH)
    while error_counts.min() < min_errors:
        seed += 1
        received, symbols = channel.send(_BLOCK_LENGTH + 2 * margin, seed)
        for index, equalizer in enumerate(equalizers):
            error_counts[index] += np.sum(equalizer.predict(received)[scored] != symbols[scored])
        symbol_count += _BLOCK_LENGTH
    return error_counts, symbol_count
