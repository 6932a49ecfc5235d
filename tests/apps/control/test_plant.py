"""The control law, and the plant's reaching time and trajectory."""

import numpy as np
import pytest

from fractile.apps.control import Move, thrust
from fractile.utils.errors import InputError


@pytest.mark.parametrize("resistance", [0.0, 0.3, 0.8])
@pytest.mark.parametrize("estimate", [0.0, 0.25, 0.4, 0.95])
def test_reaching_time_matches_simulation(resistance, estimate):
    move = Move(distance=0.5, tolerance=0.003)
    time, position, velocity = move.simulate_trajectory(resistance, estimate, time_step=5e-5)[-1]
    assert time == pytest.approx(move.compute_reaching_time(resistance, estimate), rel=0.005)
    assert abs(position) <= move.tolerance
    assert velocity == 0


def test_sliding_cost_is_linear_and_overshoot_cost_is_square_root():
    move, errors = Move(tolerance=1e-9), np.array([1e-4, 1e-3, 4e-3])
    optimal_time = move.compute_reaching_time(0.3, 0.3)
    sliding_costs = move.compute_reaching_time(0.3, 0.3 - errors) - optimal_time
    overshoot_costs = move.compute_reaching_time(0.3, 0.3 + errors) - optimal_time
    assert optimal_time == pytest.approx(2 / np.sqrt(1 - 0.3**2))
    assert sliding_costs == pytest.approx(0.28 * errors, rel=0.03)
    assert overshoot_costs == pytest.approx(1.1 * errors**0.5, rel=0.06)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Move(tolerance=0), "tolerance"),
        (lambda: Move().compute_reaching_time(0.3, -0.1), "estimate"),
        (lambda: Move().simulate_trajectory(0.3, 0.3, time_step=0.1), "could miss"),
    ],
)
def test_move_rejects_invalid_parameters(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_thrust_brakes_on_the_switching_curve_and_is_zero_at_the_target():
    assert thrust(position=-0.5, velocity=1.0, estimate=0.0) == -1
    assert thrust(position=0.5, velocity=-1.0, estimate=0.0) == 1
    assert thrust(position=0.0, velocity=0.0, estimate=0.3) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.nan, 0.0, 0.3), "position=nan"),
        ((1.0, np.inf, 0.3), "velocity=inf"),
        ((1.0, 0.0, np.nan), r"estimate must be in \[0, 1\), got nan"),
        ((1.0, 0.0, 30), r"estimate must be in \[0, 1\), got 30"),
    ],
)
def test_thrust_rejects_invalid_state_or_estimate(arguments, message):
    with pytest.raises(InputError, match=message):
        thrust(*arguments)
