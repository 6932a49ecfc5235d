"""The built-in example: a synthetic table of a motor's winding temperature."""

import numpy as np

from .reader import Table


def make_example_table(row_count: int = 4000, seed: int = 0) -> Table:
    """Return `row_count` rows in which the temperature rise and its noise depend on the inputs.

    The rise grows with the square of the current, and falls with the fan speed.
    """
    rng = np.random.default_rng(seed)
    current = rng.uniform(2, 20, row_count).round(2)
    speed = rng.uniform(500, 3000, row_count).round()
    ambient = rng.normal(25, 7, row_count).round(1)
    rise = 0.3 * current**2 / (1 + speed / 1500)
    winding = ambient + rise * rng.lognormal(0, 0.2, row_count) + rng.normal(0, 0.5, row_count)
    inputs = {"current_a": current, "speed_rpm": speed, "ambient_c": ambient}
    return Table(inputs, winding.round(2), "winding_c")
