import pytest

from fractile.hw.plan import Plan
from fractile.sim.backends.cost import SimulationCost


def count_queries(statement_count, plan, latency=10):
    return SimulationCost(statement_count, plan, latency).count_icarus_queries(5)


def test_query_count_falls_with_size_and_folding():
    assert count_queries(100, Plan()) > 10 * count_queries(10_000, Plan())
    assert count_queries(10_000, Plan()) > 10 * count_queries(10_000, Plan(interval=20))


def test_slowest_core_gets_eight_transfers_on_each_lane():
    assert count_queries(10_000, Plan(lanes=2, interval=10**6), latency=10**7) == 16


def test_time_estimate_inverts_the_query_count():
    cost = SimulationCost(1000, Plan(lanes=3, interval=4), 50)
    assert cost.estimate_icarus_seconds(cost.count_icarus_queries(5)) == pytest.approx(5, rel=0.01)
