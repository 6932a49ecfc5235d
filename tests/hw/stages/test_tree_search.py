"""The search reaches the same leaf as a sequential descent."""

import numpy as np
import pytest

from fractile.hw.ir.parameter_store import open_parameters
from fractile.hw.stages.tree_search import build_tree_search


@pytest.mark.parametrize("depth", [0, 1, 3, 6])
def test_search_reaches_leaf(make_circuit, depth):
    node_count, generator = 2**depth - 1, np.random.default_rng(depth)
    axes, thresholds = generator.integers(0, 3, node_count), generator.integers(-4, 5, node_count)

    def build(schedule, *values):
        reader, arrays = open_parameters(schedule, None, {"axis": axes, "threshold": thresholds})
        return build_tree_search(reader, values, *arrays)

    def descend(*values):
        node = 0
        while node < node_count:
            node = 2 * node + 1 + (values[axes[node]] >= thresholds[node])
        return node - node_count

    make_circuit(build, [(-5, 5)] * 3).assert_computes(descend, 48)
