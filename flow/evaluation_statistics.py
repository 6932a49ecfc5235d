"""Statistics of a stream of rows, in bounded memory."""

import numpy as np
from scipy.special import betaincinv

from ..utils.arrays import Floats

CONFIDENCE = 0.95
_MAX_BLOCKS = 256  # so that ten segments of whole blocks differ little in length
_VARIANCE_SEGMENTS = 32  # enough for a variance, and each long enough to be nearly independent
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 ÷ the golden ratio


class BlockSums:
    """Sums of per-row scores over consecutive blocks, which double in length as rows arrive."""

    def __init__(self, score_count: int) -> None:
        self.row_count = 0
        self._block_length = 1
        self._sums = np.zeros((_MAX_BLOCKS, score_count))

    def add_rows(self, scores: Floats) -> None:
        """Add the `scores` of the next rows, shape (rows, `score_count`)."""
        while self.row_count + len(scores) > _MAX_BLOCKS * self._block_length:
            merged = self._sums[::2] + self._sums[1::2]
            self._sums = np.vstack([merged, np.zeros_like(merged)])
            self._block_length *= 2
        blocks = (self.row_count + np.arange(len(scores))) // self._block_length
        starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        self._sums[blocks[starts]] += np.add.reduceat(scores, starts)
        self.row_count += len(scores)

    def compute_means(self) -> Floats:
        """Return the mean of each score over all rows."""
        return np.asarray(self._sums.sum(axis=0) / self.row_count)

    def split_segments(self, segment_count: int) -> tuple[np.ndarray, Floats]:
        """Return the row counts and mean scores of at most `segment_count` consecutive parts."""
        block_count = -(-self.row_count // self._block_length)
        segment_count = min(segment_count, block_count)
        starts = np.arange(segment_count) * block_count // segment_count
        row_counts = np.diff(starts * self._block_length, append=self.row_count)
        return row_counts, np.add.reduceat(self._sums, starts) / row_counts[:, None]

    def compute_interval(self, score_index: int) -> tuple[float, float]:
        """Return the Clopper-Pearson interval of the mean of a score that is 0 or 1.

        If the score varies along the rows more than independent rows would, the row count is
        reduced by that ratio of variances, which widens the interval.
        """
        mean, sample_size = self.compute_means()[score_index], float(self.row_count)
        row_counts, means = self.split_segments(_VARIANCE_SEGMENTS)
        if 0 < mean < 1 and self.row_count > _VARIANCE_SEGMENTS:
            variance = row_counts @ (means[:, score_index] - mean) ** 2 / (len(row_counts) - 1)
            sample_size /= max(1.0, variance / (mean * (1 - mean)))
        hits, misses, tail = mean * sample_size, (1 - mean) * sample_size, (1 - CONFIDENCE) / 2
        return (
            float(betaincinv(hits, misses + 1, tail)) if hits else 0.0,
            float(betaincinv(hits + 1, misses, 1 - tail)) if misses else 1.0,
        )


class RowSample:
    """A reproducible uniform sample of at most `max_row_count` rows, in random order."""

    def __init__(self, column_count: int, max_row_count: int) -> None:
        self.rows = np.empty((0, column_count))
        self._keys = np.empty(0)
        self._max_row_count = max_row_count
        self._rng = np.random.default_rng(0)

    def add_rows(self, rows: Floats) -> None:
        """Give each of `rows` a random key, and keep the rows with the smallest keys."""
        keys = np.concatenate([self._keys, self._rng.random(len(rows))])
        kept = np.argsort(keys, kind="stable")[: self._max_row_count]
        self._keys, self.rows = keys[kept], np.vstack([self.rows, rows])[kept]


def hash_row_values(rows: Floats) -> np.ndarray:
    """Return a 64-bit hash of each row that depends on its values alone."""
    hashes = np.zeros(len(rows), np.uint64)
    for bits in (rows + 0.0).view(np.uint64).T:  # the addition turns -0.0 into 0.0
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(31)
    return hashes
