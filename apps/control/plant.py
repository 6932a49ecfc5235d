"""The plant x₁′ = x₂, x₂′ = u − w·sign(x₂), with |u| ≤ 1, under bang-bang control.

The resistance w is a fraction of full thrust. The units are such that full thrust accelerates the
plant by 1 when there is no resistance.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...utils.arrays import Floats
from ...utils.errors import InputError


def thrust(position: float, velocity: float, estimate: float) -> float:
    """Return the control input u that drives the plant to position 0 in minimum time.

    It is full thrust towards the target, until braking at a deceleration of 1 + `estimate` would
    stop the plant there. `estimate` is the assumed resistance, in [0, 1). At rest on the target, u
    is 0. Raises `InputError` if the state is not finite or `estimate` is out of range.
    """
    if not (math.isfinite(position) and math.isfinite(velocity)):
        raise InputError(f"the state must be finite, got position={position}, velocity={velocity}")
    if not 0 <= estimate < 1:
        raise InputError(f"estimate must be in [0, 1), got {estimate}")
    stopping_position = position + velocity * abs(velocity) / (2 * (1 + estimate))
    if stopping_position != 0:
        return -math.copysign(1, stopping_position)
    if velocity != 0:  # on the switching curve
        return -math.copysign(1, velocity)
    return 0.0


def validate_resistance(values: ArrayLike, name: str = "resistance") -> Floats:
    """Return `values` as floats, or raise `InputError` unless all lie in [0, 1).

    At a resistance of 1, full thrust would not move the plant.
    """
    resistance = np.asarray(values, dtype=np.float64)
    invalid_indices = np.flatnonzero(~((resistance >= 0) & (resistance < 1)))
    if len(invalid_indices) > 0:
        index = invalid_indices[0]
        prefix = f"row {index + 1}: " if resistance.ndim > 0 else ""
        raise InputError(f"{prefix}{name} must be in [0, 1), got {resistance.flat[index]:g}")
    return resistance


@dataclass(frozen=True)
class Move:
    """A move that starts at rest, `distance` from the target, and stops within `tolerance` of it.

    Both are in units of position. Raises `InputError` unless 0 < `tolerance` < `distance`.
    """

    distance: float = 1.0
    tolerance: float = 1e-3

    def __post_init__(self) -> None:
        if not 0 < self.tolerance < self.distance < np.inf:
            raise InputError(
                "tolerance must be positive and less than a finite distance, got "
                f"tolerance={self.tolerance:g} and distance={self.distance:g}"
            )

    def compute_reaching_time(self, resistance: ArrayLike, estimate: ArrayLike) -> Floats:
        """Return the exact duration of the move, for arrays that broadcast.

        With too low an `estimate`, the plant brakes early and slides along the switching curve.
        With too high an `estimate`, it overshoots by a fixed fraction of the distance and starts
        again from there. Raises `InputError` if a value is outside [0, 1).
        """
        actual = validate_resistance(resistance)
        estimated = validate_resistance(estimate, "estimate")
        # These three are times per unit of speed.
        acceleration_time = 1 / (1 - actual)
        planned_braking_time = 1 / (1 + estimated)
        braking_time = np.maximum(1 / (1 + actual), planned_braking_time)

        planned_time = acceleration_time + planned_braking_time
        peak_speed = np.sqrt(2 * self.distance / planned_time)
        first_leg_time = peak_speed * (acceleration_time + braking_time)
        overshoot_ratio = (braking_time - planned_braking_time) / planned_time
        with np.errstate(divide="ignore"):
            leg_count = np.ceil(np.log(self.tolerance / self.distance) / np.log(overshoot_ratio))
        leg_count = np.maximum(leg_count, 1)
        # The legs' durations form a geometric series with the ratio √overshoot_ratio.
        series_numerator = 1 - overshoot_ratio ** (leg_count / 2)
        return first_leg_time * series_numerator / (1 - np.sqrt(overshoot_ratio))

    def simulate_trajectory(
        self, resistance: float, estimate: float, time_step: float = 1e-4
    ) -> Floats:
        """Return rows of (time, position, velocity), with u updated once per `time_step`.

        Raises `InputError` if `resistance` or `estimate` is outside [0, 1), or if `time_step` is
        too long for the plant to stop within the tolerance.
        """
        validate_resistance(resistance)
        validate_resistance(estimate, "estimate")
        max_time_step = self.tolerance / np.sqrt(32 * self.distance)
        if not 0 < time_step <= max_time_step:
            raise InputError(
                f"time_step must be in (0, {max_time_step:.2g}], or the plant could miss the "
                f"target; got {time_step:g}"
            )
        position, velocity = -self.distance, 0.0
        states: list[tuple[float, float, float]] = []
        while True:
            states.append((len(states) * time_step, position, velocity))
            if velocity == 0 and abs(position) <= self.tolerance:
                return np.array(states)
            control = thrust(position, velocity, estimate)
            direction = velocity if velocity != 0 else control
            friction = resistance if direction > 0 else -resistance
            next_velocity = velocity + time_step * (control - friction)
            if next_velocity * velocity < 0:  # the plant stops before it reverses
                next_velocity = 0.0
            position += time_step * (velocity + next_velocity) / 2
            velocity = next_velocity
