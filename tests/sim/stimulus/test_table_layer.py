"""Directed queries reach the entries and the thresholds of a table layer, and expose its faults."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.model import quantize
from fractile.sim.stimulus.coverage import measure_coverage
from fractile.sim.stimulus.directed import select_directed_queries
from fractile.sim.stimulus.random_queries import QuerySampler
from fractile.sim.stimulus.table_layer import find_table_uses

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(make_network):
    parameters, X, _ = make_network(0, 2, 1, 1, ["tables"], 60)
    return quantize(parameters, X, bits={"grid": 16, "locations": 16, "slopes": 12})


@pytest.fixture(scope="module")
def directed(model):
    return select_directed_queries(QuerySampler(model, None, np.random.default_rng(0)))


@pytest.fixture(scope="module")
def exhaustive(model):
    """Every pair of input codes."""
    codes = np.mgrid[-128:128, -128:128].reshape(2, -1).T
    return QuerySampler(model, None, np.random.default_rng(1)).complete(codes)


@pytest.mark.parametrize("name", ["layer", "threshold"])
def test_directed_queries_cover_almost_all_that_is_reachable(model, directed, exhaustive, name):
    covered, reachable, few = (
        measure_coverage(model, queries).table_entries[name].covered
        for queries in (directed, exhaustive, directed[:10])
    )
    assert few < 0.95 * reachable < covered <= reachable


@pytest.mark.parametrize("field", ["entries", "thresholds"])
def test_directed_queries_expose_faults_in_the_lowest_bit(model, directed, exhaustive, field):
    random, layer = np.random.default_rng(0), model.gate.tables
    expected = [model.evaluate(queries) for queries in (directed, exhaustive)]
    caught_count = missed_count = 0
    is_read = find_table_uses(model.gate, layer, exhaustive)["layer"] >= 0
    indices = np.flatnonzero(is_read) if field == "entries" else len(layer.thresholds)
    for index in random.choice(indices, 40, replace=False):
        values = getattr(layer, field).copy()
        values.flat[index] ^= 1
        mutant = replace(model, gate=replace(model.gate, tables=replace(layer, **{field: values})))
        if (mutant.evaluate(directed) != expected[0]).any():
            caught_count += 1
        else:
            missed_count += (mutant.evaluate(exhaustive) != expected[1]).any()
    assert caught_count >= 10
    assert caught_count >= 0.95 * (caught_count + missed_count)
