"""Networks of lookup tables, and the choice among gates."""

import numpy as np
import pytest

from fractile.model import QuantileNetwork, quantize
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.metrics import LEVELS, compute_coverage, compute_pinball_loss
from fractile.model.parameters import Column, Gate, Parameters, QuantileHead
from fractile.model.refit import refit
from fractile.model.training.quantile.target import fit_normal_score_warp, round_warp_slopes
from fractile.utils.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def table_estimator(wave):
    estimator = QuantileNetwork(gate="tables", max_luts=1100, novelty=False, effort=0.2)
    return estimator.fit(*wave.generate_rows(2000))


def test_table_network_is_sharp_calibrated_and_within_its_bound(wave, table_estimator):
    X, y = wave.generate_rows(20_000, seed=1)
    assert table_estimator.parameters_.gate.tables
    assert table_estimator.summary_.estimated_luts <= 1100
    for model in (table_estimator, quantize(table_estimator, X[:2000])):
        assert wave.compute_loss_ratio(model.predict) < 1.1
        assert compute_coverage(y, model.predict(X, LEVELS), 0.9) == pytest.approx(0.9, abs=0.025)
        assert (np.diff(model.predict(X[:500], np.arange(1, 100) / 100)) >= 0).all()


def test_resized_network_has_the_new_area_and_stays_calibrated(wave):
    estimator = QuantileNetwork(gate="tables", max_luts=800, novelty=False, effort=0.1)
    resize = estimator.fit_resizable(*wave.generate_rows(2000))
    (X, y), luts = wave.generate_rows(20_000, seed=1), estimator.summary_.estimated_luts
    smaller = resize(luts - 100)
    assert (smaller.summary_.estimated_luts, estimator.summary_.estimated_luts) == (
        luts - 100,
        luts,
    )
    assert smaller.summary_.table_count < estimator.summary_.table_count
    assert compute_coverage(y, smaller.predict(X, LEVELS), 0.9) == pytest.approx(0.9, abs=0.025)


def test_network_that_is_resized_after_an_unbounded_fit_counts_as_bounded(wave):
    estimator = QuantileNetwork(gate="tables", novelty=False, effort=0.02)
    resize = estimator.fit_resizable(*wave.generate_rows(300))
    assert resize(estimator.summary_.estimated_luts - 20).parameters_.is_area_bounded
    assert not estimator.parameters_.is_area_bounded


def test_refit_follows_a_drifted_target_within_the_same_tables(wave, table_estimator):
    (X, y), (test_X, test_y) = (wave.generate_rows(3000, seed) for seed in (1, 2))
    old = quantize(table_estimator, X)
    new = refit(old, X, 0.9 * y + 0.3)
    assert np.array_equal(new.source.gate.tables.addresses, old.source.gate.tables.addresses)
    old_loss = compute_pinball_loss(test_y, old.predict(test_X, LEVELS))
    for model in (new, FloatModel(new.source)):
        assert compute_pinball_loss(0.9 * test_y + 0.3, model.predict(test_X, LEVELS)) < old_loss


def test_table_network_does_not_depend_on_column_order(wave):
    X, y = wave.generate_rows(200)
    columns = {"b": X[:, 0], "gear": np.where(y > 0, "high", "low"), "a": X[:, 1]}
    forward, backward = (
        QuantileNetwork(gate="tables", max_luts=700, effort=0.05).fit(dict(items), y)
        for items in (columns.items(), reversed(columns.items()))
    )
    assert np.array_equal(forward.predict(columns, LEVELS), backward.predict(columns, LEVELS))
    assert forward.score(columns, y) > 0.7


@pytest.mark.parametrize(
    ("compute_target", "expects_tables"),
    [(lambda X: X @ [300, -200], False), (lambda X: 9 * np.sign(np.sin(9 * X)).sum(axis=1), True)],
    ids=["plane", "steps"],
)
def test_auto_gate_chooses_the_form_that_suits_the_target(compute_target, expects_tables):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 2))
    network = QuantileNetwork(effort=0.1).fit(X, compute_target(X) + rng.normal(0, 0.3, len(X)))
    assert bool(network.parameters_.gate.tables) == expects_tables


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_luts": 50}, "smallest one takes about"),
        ({"max_luts": 600, "n_neurons": 64}, "n_neurons=64"),
        ({"max_luts": 0}, "max_luts must be"),
        ({"max_luts": 900, "method": "lvq"}, "needs the method tuned"),
        ({"gate": "tables", "keep": 4}, "1 or 2 neurons"),
    ],
    ids=str,
)
def test_impossible_request_is_rejected(wave, options, cause):
    with pytest.raises(InputError, match=cause):
        QuantileNetwork(effort=0.05, **options).fit(*wave.generate_rows(30))


def test_warp_of_a_table_network_needs_a_short_multiplier():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 2))
    y = np.exp(np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, len(X)))
    warp = round_warp_slopes(fit_normal_score_warp(y, 7))
    zeros, columns = np.zeros((1, 1)), (Column("x", -1.0, 1.0),)
    gate = Gate(columns, np.eye(1), zeros[0], zeros[0], zeros, zeros, 1)
    head = QuantileHead(zeros, np.ones((1, 1, 1)), zeros + 0.2, warp)
    slopes = np.diff(warp.y) / np.diff(warp.x)
    fixed_slopes = quantize(Parameters(gate, head, ("y",)), X[:, :1]).head.unwarp.slope
    assert 0 < fixed_slopes.max() <= 2 * slopes.max() / slopes.min() + 0.5
