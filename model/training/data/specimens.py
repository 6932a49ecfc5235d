"""Finds repeated readings of one specimen: rows whose inputs are equal, or nearly so."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from ....utils.arrays import Bools, Floats, Ints
from .hashing import hash_rows

MIN_SPECIMEN_COUNT = 20  # fewer distinct rows are operating points, which new rows will repeat
MIN_REPEATED_SHARE = 0.25  # of the rows, for equal inputs
MAX_GRID_FILL = 0.25  # inputs that take more of their combinations form a grid
MAX_READINGS = 64  # of one specimen, if its inputs are noisy
MIN_GAP_RATIO = 3.0  # the distance to the nearest other specimen ÷ that to the farthest reading
MIN_CLUSTERED_SHARE = 0.6  # evenly spread rows of one input reach 0.45 by chance
SAMPLE_ROWS = 200  # that decide whether to search the neighbours of every row


def find_specimens(X: Floats, y: Floats) -> Ints | None:
    """Return each row's specimen index, or None if few rows repeat a specimen.

    The indices do not depend on the order of the rows. Rows that are equal in `y` too count once.
    """
    _, first_rows, distinct_indices = np.unique(hash_rows(X), True, True)
    points = X[first_rows]
    reading_rows = np.unique(hash_rows(X, y), return_index=True)[1]
    reading_counts = np.bincount(distinct_indices[reading_rows])
    if len(points) < MIN_SPECIMEN_COUNT or _is_grid(points):
        return None
    if reading_counts[reading_counts > 1].sum() >= MIN_REPEATED_SHARE * len(reading_rows):
        return distinct_indices
    clusters = _find_clusters(points)
    if clusters is None or clusters.max() + 1 < MIN_SPECIMEN_COUNT:
        return None
    return clusters[distinct_indices]


def _is_grid(points: Floats) -> bool:
    """Return whether the distinct `points` cover much of a grid, which new rows will lie on too."""
    level_counts = np.array([len(np.unique(column)) for column in points.T])
    if np.count_nonzero(level_counts > 1) == 1:
        steps = np.diff(np.unique(points[:, np.argmax(level_counts)]))
        return bool(np.mean(np.isclose(steps, steps.min(), rtol=1e-3, atol=0)) > 0.9)
    return bool(np.log(len(points) / MAX_GRID_FILL) >= np.log(level_counts).sum())


def _find_clusters(points: Floats) -> Ints | None:
    """Return each point's cluster index, if most points lie in small, well separated clusters."""
    # Distinct points in hash order: a prefix is a random sample.
    spread = np.ptp(np.quantile(points, [0.1, 0.9], axis=0), axis=0)
    scaled = (points - np.median(points, axis=0)) / np.where(spread > 0, spread, np.inf)
    neighbor_count = min(MAX_READINGS, len(points) // 4) + 1
    search = NearestNeighbors(n_neighbors=neighbor_count, algorithm="brute").fit(scaled)
    is_linked = _link_neighbors(search.kneighbors(scaled[:SAMPLE_ROWS])[0])
    if is_linked[:, 1].mean() < MIN_CLUSTERED_SHARE:
        return None
    distances, neighbors = (
        NearestNeighbors(n_neighbors=neighbor_count).fit(scaled).kneighbors(scaled)
    )
    sources, ranks = np.nonzero(_link_neighbors(distances))
    links = np.ones(len(sources)), (sources, neighbors[sources, ranks])
    return np.asarray(connected_components(coo_array(links, shape=(len(points),) * 2))[1], np.int64)


def _link_neighbors(distances: Floats) -> Bools:
    """Return which of a point's sorted neighbours, itself first, precede the last wide gap."""
    is_before_gap = np.zeros(distances.shape, np.bool_)
    is_before_gap[:, 1:-1] = distances[:, 2:] > MIN_GAP_RATIO * distances[:, 1:-1]
    return np.logical_or.accumulate(is_before_gap[:, ::-1], axis=1)[:, ::-1]
