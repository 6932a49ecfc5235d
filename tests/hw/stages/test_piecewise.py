"""Piecewise-linear maps equal the integer model's, from a table and from a search."""

import numpy as np
import pytest

from fractile.hw.ir.schedule import NodeKind
from fractile.hw.stages.piecewise import build_piecewise_linear
from fractile.model.integer.maps import Segments


def create_curve(breaks):
    """Return an increasing curve that jumps at each of `breaks`."""
    slopes = 3 + np.arange(len(breaks) + 1) % 4
    jumps = 20 - np.diff(slopes) * np.array(breaks, dtype=np.int64)
    return Segments(np.array(breaks, dtype=np.int64), np.cumsum([-9, *jumps]), slopes, 2)


@pytest.mark.parametrize("break_count", [0, 1, 3, 4, 18])
@pytest.mark.parametrize("limit", [100, 10_000])
def test_curve_is_exact_on_both_sides_of_each_break(make_circuit, break_count, limit):
    breaks = list(range(-40, 5 * break_count - 40, 5))
    curve = create_curve(breaks)
    circuit = make_circuit(lambda _, x: build_piecewise_linear(curve, x), [(-limit, limit)])
    inputs = np.array([-limit, limit, *breaks, *(value - 1 for value in breaks)])[:, None]
    assert circuit.simulate(inputs) == curve(inputs).tolist()
    is_tabulated = limit == 100 and break_count >= 3
    assert (circuit.count_nodes(NodeKind.ADDER) == 0) == is_tabulated


def test_identity_needs_no_hardware(schedule):
    identity = Segments(np.array([], dtype=np.int64), np.array([0]), np.array([1]), 0)
    port = schedule.add_port(0, 99)
    assert build_piecewise_linear(identity, port) is port
