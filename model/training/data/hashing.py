"""Hashes of rows and columns that depend on neither their order nor their units."""

import numpy as np
from numpy.typing import NDArray

from ....utils.arrays import Floats, Ints

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 ÷ the golden ratio


def hash_rows(*tables: Floats | Ints) -> Ints:
    """Return a hash of each row's ranks in the columns of `tables`. Equal rows get equal hashes."""
    hashes = np.zeros(len(tables[0]), np.uint64)
    for table in tables:
        for column in table.T:
            hashes = _mix_column(hashes, column)
    return hashes.view(np.int64)


def find_canonical_order(X: Floats, y: Floats) -> Ints:
    """Return an order of the columns of `X` that depends only on their ranks beside `y`.

    Columns with the same ranks keep their order.
    """
    target_hashes = hash_rows(y).view(np.uint64)
    fingerprints = [np.unique_values(_mix_column(target_hashes, column)).sum() for column in X.T]
    return np.argsort(fingerprints, kind="stable")


def _mix_column(hashes: NDArray[np.uint64], column: Floats | Ints) -> NDArray[np.uint64]:
    hashes = hashes + np.unique(column, return_inverse=True)[1].astype(np.uint64) + np.uint64(1)
    for _ in range(2):
        hashes *= MULTIPLIER
        hashes ^= hashes >> np.uint64(31)
    return hashes
