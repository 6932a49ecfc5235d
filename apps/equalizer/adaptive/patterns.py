"""Finds the symbols that a sample depends on, and the mean sample of each pattern of them."""

import math
from typing import NamedTuple

import numpy as np

from ....utils.arrays import Floats, Ints
from ....utils.errors import InputError
from ...validation import check_integer

MAX_PATTERN_COUNT = 256
_MAX_DEFAULT_PATTERN_COUNT = 64  # the area is proportional to the count
_MIN_DEFAULT_PATTERN_COUNT = 8  # leaves room for interference that appears after training
_MIN_SAMPLES_PER_PATTERN = 4  # on average
_MAX_SERIES_LENGTH = 20_000
_VARIANCE_TOLERANCE = 1.07  # a shorter pattern may leave 0.3 dB more noise than the best
# Of half the distance between two symbols. The floor bounds the widths on a noiseless channel.
_MIN_RELATIVE_NOISE_STD = 1 / 16


class TrainingSeries(NamedTuple):
    """Samples, and the class index of each symbol. Both start at the same time."""

    samples: Floats
    classes: Ints

    def copy_tail(self) -> TrainingSeries:
        """Return a copy of the end of the series, which suffices for an estimate."""
        start = max(len(self.classes) - _MAX_SERIES_LENGTH, 0)
        return TrainingSeries(self.samples[start:].copy(), self.classes[start:].copy())

    def count_errors(self, decisions: Ints) -> int:
        """Return the number of `decisions`, one for each symbol, that differ from `classes`."""
        return int(np.sum(decisions != self.classes))


class PatternMeans(NamedTuple):
    """A channel as a table: sample t is ``means[pattern]`` plus noise.

    Digit k of a pattern, from the lowest, is the class of symbol t − first_lag − k.
    """

    means: Floats
    first_lag: int
    length: int
    noise_std: float


def compute_symbol_radius(samples: Floats, symbol_count: int) -> float:
    """Return half the distance between two PAM symbols that have the power of `samples`."""
    return float(np.sqrt(3 * samples.var() / (symbol_count**2 - 1)))


def estimate_pattern_means(
    series: TrainingSeries, symbol_count: int, taps: int, delay: int, length: int | None = None
) -> PatternMeans:
    """Return the means of the shortest patterns that explain `series` almost as well as any.

    Only patterns through which the decided symbol reaches the delay line are tried. Of those that
    explain as much, the one that starts nearest to the current symbol is selected.

    Raises:
        InputError: If `length` is out of range, or `series` is too short for it.
    """
    lengths = _list_lengths(symbol_count, length)
    # Every candidate is measured on the same samples.
    start = delay + lengths[-1] - 1
    stop = min(len(series.samples), len(series.classes) + delay - taps - lengths[-1] + 2)
    times = np.arange(start, stop)
    min_sample_counts = {each: _MIN_SAMPLES_PER_PATTERN * symbol_count**each for each in lengths}
    if len(times) < min_sample_counts[lengths[0]]:
        raise InputError(
            f"an adaptive equalizer with channel_taps={lengths[0]} needs "
            f"{min_sample_counts[lengths[0]]} training symbols after the first {start}, "
            f"got {len(times)}"
        )
    samples = series.samples[times]
    min_variance = (_MIN_RELATIVE_NOISE_STD * compute_symbol_radius(samples, symbol_count)) ** 2

    def find_patterns(first_lag: int, digit_count: int) -> Ints:
        digit_indices = np.arange(digit_count)
        digits = series.classes[times[:, None] - first_lag - digit_indices]
        return np.asarray(digits @ symbol_count**digit_indices)

    variances = {
        (first_lag, each): _measure_noise(samples, find_patterns(first_lag, each), min_variance)
        for each in lengths
        if len(times) >= min_sample_counts[each]
        for first_lag in sorted(range(delay - taps - each + 2, delay + 1), key=abs)
    }
    max_variance = _VARIANCE_TOLERANCE * min(variances.values())
    first_lag, length = next(key for key, value in variances.items() if value <= max_variance)
    means = _estimate_means(samples, find_patterns(first_lag, length), symbol_count, length)
    return PatternMeans(means, first_lag, length, float(np.sqrt(variances[first_lag, length])))


def _list_lengths(symbol_count: int, length: int | None) -> range:
    """Return the pattern lengths to try: only `length`, unless that is None."""

    def find_max_length(pattern_count: int) -> int:
        return max(1, int(math.log(pattern_count + 0.5, symbol_count)))

    if length is not None:
        check_integer("channel_taps", length, 1, find_max_length(MAX_PATTERN_COUNT))
        return range(length, length + 1)
    max_length = find_max_length(_MAX_DEFAULT_PATTERN_COUNT)
    min_length = find_max_length(_MIN_DEFAULT_PATTERN_COUNT - 1) + 1
    return range(min(min_length, max_length), max_length + 1)


def _measure_noise(samples: Floats, patterns: Ints, min_variance: float) -> float:
    """Return the unbiased variance of `samples` around the mean of each one's pattern."""
    counts = np.bincount(patterns)
    residuals = samples - (np.bincount(patterns, samples) / counts.clip(1))[patterns]
    variance = residuals @ residuals / (len(samples) - np.count_nonzero(counts))
    return max(float(variance), min_variance)


def _estimate_means(samples: Floats, patterns: Ints, symbol_count: int, length: int) -> Floats:
    """Return each pattern's mean. That of a rare pattern is near a linear channel's."""
    pattern_count = symbol_count**length
    digits = np.indices((symbol_count,) * length).reshape(length, -1)
    design_matrix = np.column_stack([*digits, np.ones(pattern_count)])
    linear_means = design_matrix @ np.linalg.lstsq(design_matrix[patterns], samples)[0]
    residual_sums = np.bincount(patterns, samples - linear_means[patterns], pattern_count)
    return np.asarray(
        linear_means + residual_sums / (np.bincount(patterns, minlength=pattern_count) + 1)
    )
