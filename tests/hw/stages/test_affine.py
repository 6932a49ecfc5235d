"""Affine maps equal the integer model's, on parallel and on shared multipliers."""

import numpy as np
import pytest

from fractile.hw.ir.schedule import Schedule
from fractile.hw.plan import Plan
from fractile.hw.stages.affine import build_all_outputs, build_selected_outputs, is_sharing_cheaper
from fractile.model.integer.maps import Affine

WEIGHTS = np.random.default_rng(0).integers(-30, 30, (5, 3))
SHIFTS, BIAS = np.array([2, 0, 1]), np.arange(-20, 30, 10)
AFFINE = Affine(WEIGHTS, SHIFTS, BIAS, 1)
INPUT_RANGES = [(-16, 15), (0, 9), (-3, 40)]


def compute_outputs(*inputs):
    return ((BIAS + (WEIGHTS * inputs >> SHIFTS).sum(axis=1)) >> 1).tolist()


@pytest.mark.parametrize(("interval", "is_shared"), [(1, False), (4, False), (20, True)])
def test_all_outputs(make_circuit, interval, is_shared):
    plan = Plan(interval=interval, dsps_per_lane=9)
    assert is_sharing_cheaper(AFFINE, Schedule(plan).root) == is_shared
    circuit = make_circuit(
        lambda schedule, *x: build_all_outputs(schedule, AFFINE, x),
        INPUT_RANGES,
        plan,
        result_count=5,
    )
    circuit.assert_computes(compute_outputs, 12)


@pytest.mark.parametrize("interval", [1, 2, 3])
def test_selected_outputs(make_circuit, interval):
    outputs = np.array([[4, 0, 2], [1, 3, 3]])

    def build(schedule, address, *x):
        return build_selected_outputs(AFFINE, x, outputs, [address] * 2, schedule.root)

    circuit = make_circuit(build, [(0, 2), *INPUT_RANGES], Plan(interval=interval), result_count=2)
    circuit.assert_computes(
        lambda address, *x: [compute_outputs(*x)[output] for output in outputs[:, address]], 20
    )
