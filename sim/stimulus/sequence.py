"""The order of a verification's queries: zeros, directed queries, and then random ones."""

import numpy as np

from ...utils.arrays import Ints
from .directed import select_directed_queries
from .random_queries import QuerySampler


class QuerySequence:
    """An endless sequence of queries for a core with `lanes` lanes.

    Attributes:
        directed: The start of the sequence, shape (count, query fields). It sends each directed
            query to every lane, because each lane is separate hardware. With `max_count`, a
            multiple of `lanes`, it is truncated to that length.
    """

    def __init__(self, sampler: QuerySampler, lanes: int, max_count: int | None = None) -> None:
        self.sampler = sampler
        queries = select_directed_queries(sampler, max_count)
        queries = np.vstack([queries, queries[:1].repeat(-len(queries) % lanes, axis=0)])
        # An all-zero first query changes no input, so it exposes logic that starts up unknown.
        zeros = np.zeros((lanes, queries.shape[1]), dtype=np.int64)
        rotations = [np.roll(queries, lane, axis=0) for lane in range(lanes)]
        self.directed = np.vstack([zeros, *rotations])[:max_count]

    def generate_block(self, start: int, count: int) -> Ints:
        """Return `count` queries from index `start`. Those after `directed` are drawn anew."""
        directed = self.directed[start : start + count]
        return np.vstack([directed, self.sampler.sample(count - len(directed))])
