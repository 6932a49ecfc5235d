"""Training a controller."""

import numpy as np
import pytest

from fractile.apps.control import Controller, Move
from fractile.apps.control.rig import Runs
from fractile.model import quantize
from fractile.utils.errors import InputError
from fractile.utils.progress import log

SMALL_NETWORK = {"n_neurons": 4, "effort": 0.1, "curves": False, "novelty": False}


@pytest.mark.slow
def test_level_depends_on_move_or_costs():
    runs = Runs.draw(4000, 2)

    def train_level(**options):
        return Controller.train(runs.conditions, runs.resistance, **options, **SMALL_NETWORK).level

    assert train_level() < 0.1
    assert train_level(move=Move(tolerance=0.05)) > 0.4  # a small overshoot then costs nothing
    assert train_level(costs=(1, 3)) == 0.25


@pytest.mark.parametrize(
    ("resistance", "costs", "message"),
    [
        ([0.5, 1.0], None, r"row 2: resistance must be in \[0, 1\), got 1$"),
        ([0.5, np.nan], None, "row 2, column 'resistance'"),
        ([0.1, 0.2], (0, 1), "positive"),
        ([0.1, 0.2], (1, 1e6), "within a factor"),
        ([0.1, 0.2], (1, 2, 3), r"costs must be a pair .*, got \(1, 2, 3\)"),
    ],
)
def test_train_rejects_invalid_resistance_or_costs(resistance, costs, message):
    with pytest.raises(InputError, match=message):
        Controller.train([[0], [1]], resistance, costs=costs)


def test_estimate_reports_conditions_outside_the_training_range(make_network, caplog, monkeypatch):
    parameters, X, _ = make_network()
    controller = Controller(quantize(parameters, X, bits=8), level=0.1)
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    controller.estimate([[0.0, 0.0]])
    assert not caplog.text
    controller.estimate([[0.0, 0.0], [293.0, 0.0]])
    assert "1 of 2 rows" in caplog.text
