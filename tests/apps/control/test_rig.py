"""The simulated test rig."""

import numpy as np
import pytest

from fractile.apps.control.rig import Runs
from fractile.utils.errors import InputError


def test_true_quantiles_and_mean_match_the_draws():
    runs, levels = Runs.draw(100_000, 0), np.array([0.01, 0.5, 0.9])
    fractions_below = (runs.resistance[:, None] < runs.compute_quantiles(levels)).mean(axis=0)
    assert fractions_below == pytest.approx(levels, rel=0.1, abs=0)
    assert (runs.resistance - runs.mean_resistance).mean() == pytest.approx(0, abs=3e-4)


def test_draw_rejects_invalid_count():
    with pytest.raises(InputError, match="count must be an integer of at least 0, got -1"):
        Runs.draw(-1, 0)
