"""Array type aliases, and row-wise work on a thread pool."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# Rows of inputs: a 2-D array, a DataFrame or a dict of columns.
TableLike = ArrayLike | Mapping[str, ArrayLike]


def run_in_chunks(
    function: Callable[[slice], object], row_count: int, chunk_size: int = 4096
) -> None:
    """Call `function` on consecutive slices of `chunk_size` rows, on `NUMBA_NUM_THREADS` threads.

    `function` writes its own rows of a shared result, and should release the GIL.
    """
    starts = range(0, row_count, chunk_size)
    chunks = [slice(start, min(start + chunk_size, row_count)) for start in starts]
    if len(chunks) == 1:
        function(chunks[0])
        return
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
        list(pool.map(function, chunks))
