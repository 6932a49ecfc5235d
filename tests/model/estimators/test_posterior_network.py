"""`PosteriorNetwork`: as an estimator, its labels, its costs, and what it learns."""

import datetime

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.datasets import load_iris, make_circles
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fractile.model import JNDDE, PosteriorNetwork, load, quantize
from fractile.model.serialization import compute_digest
from fractile.model.training.classification.cost import (
    LabeledSamples,
    NeuronLayout,
    compute_cost_and_gradient,
)
from fractile.utils.errors import InputError


def make_xor_rows(row_count, seed=0):
    X = np.random.default_rng(seed).normal(size=(row_count, 2))
    return X, X[:, 0] * X[:, 1] > 0


@pytest.mark.slow
@parametrize_with_checks([PosteriorNetwork(), JNDDE(2)])
def test_scikit_learn_conformance(estimator, check):
    check(estimator)


@pytest.mark.parametrize("use_squared_error", [False, True])
@pytest.mark.parametrize("keep", [None, 3])
def test_gradients_match_finite_differences(use_squared_error, keep):
    rng = np.random.default_rng(0)
    layout = NeuronLayout.from_counts(np.array([2, 2, 2]), keep)
    samples = LabeledSamples(rng.normal(size=(30, 4)), rng.integers(3, size=30), rng.random(30))

    def evaluate_cost(vector):
        return compute_cost_and_gradient(vector.reshape(4, 6), layout, samples, use_squared_error)

    vector = rng.normal(size=24)
    numerical = approx_fprime(vector, lambda x: evaluate_cost(x)[0])
    np.testing.assert_allclose(evaluate_cost(vector)[1].ravel(), numerical, atol=1e-5)


def test_iris_beats_logistic_regression():
    X, y = load_iris(return_X_y=True)
    assert cross_val_score(PosteriorNetwork(), X, y, scoring="neg_log_loss").mean() > -0.1


@pytest.mark.parametrize("options", [{}, {"loss": "squared_error", "blend": False}, {"keep": 2}])
def test_search_adds_subclasses_for_curved_boundary(options):
    X, y = make_circles(1500, noise=0.1, factor=0.4, random_state=0)
    network = PosteriorNetwork(**options).fit(X[:500], y[:500])
    assert network.score(X[500:], y[500:]) > 0.98
    assert network.summary_.loss < 0.1 * network.summary_.unconditional_loss


def test_each_class_gets_its_subclasses():
    X, y = load_iris(return_X_y=True)
    for options, counts in ({"n_subclasses": [1, 3, 2]}, [1, 3, 2]), ({"n_neurons": 8}, [3, 3, 2]):
        head = PosteriorNetwork(**options).fit(X, y).parameters_.head
        assert np.bincount(head.bank_classes).tolist() == counts


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a"],
        [True, False],
        [-1.5, 0.5],
        [7, "seven"],
        [(1, 2), (0, 1)],
        [b"x", b"y"],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        list(np.array(["2020-01-01", "2021-01-01"], "datetime64[D]")),
    ],
    ids=str,
)
def test_labels_of_any_type_round_trip(labels, tmp_path):
    X, y = np.arange(8.0)[:, None], [labels[0]] * 4 + [labels[1]] * 4
    network = PosteriorNetwork().fit(X, y).partial_fit(X, y)
    assert list(network.predict(X)) == y
    quantize(network, X, y, bits=8).save(tmp_path / "fixed.npz")
    assert list(map(str, load(tmp_path / "fixed.npz").predict(X))) == list(map(str, y))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a"] * 12, {}, "one class only, 'a'"),
        ([0, 1, None] * 4, {}, "row 3, column 'y': None is not a valid label"),
        (np.array([0, np.nan, 1] * 4), {}, "row 2, column 'y': nan is not a valid label"),
        (np.arange(12) / 7, {}, "continuous"),
        ([0, 1] * 5, {}, "12 rows"),
        ([0, 1, 2] * 4, {"n_neurons": 2}, "3 classes need at least 3 neurons"),
        ([0, 1, 2] * 4, {"n_subclasses": [1, 2]}, "2 counts, for 3 classes"),
        ([0, 1, 2] * 4, {"n_subclasses": 2, "keep": 4}, "a multiple of the 3 classes"),
        ([0, 1] * 6, {"n_subclasses": 0}, r"n_subclasses must be an integer in \[1, 4096\], got 0"),
        ([0, 1] * 6, {"loss": "hinge"}, "unknown loss 'hinge'"),
    ],
)
def test_invalid_argument_error_names_cause(y, options, message):
    with pytest.raises(InputError, match=message):
        PosteriorNetwork(**options).fit(np.arange(12.0)[:, None], y)


def test_single_row_class_is_predicted_only_near_its_row():
    X, y = make_xor_rows(200)
    network = PosteriorNetwork().fit(np.vstack([X, [6, 0]]), [*y.astype(int), 2])
    assert network.predict([[6, 0]]) == [2]
    assert network.predict_proba(X)[:, 2].mean() < 0.02


def test_fit_is_robust_to_scale_outlier_and_constant_column():
    X, y = make_xor_rows(1400)
    X = np.column_stack([1.7e9 + 100 * X[:, 0], 1e-9 * X[:, 1], np.full(len(X), 5.0)])
    X[0, 1] = 1e12
    for network in PosteriorNetwork().fit(X[:400], y[:400]), PosteriorNetwork().partial_fit(X, y):
        assert network.score(X[400:], y[400:]) > 0.9


def test_dataframe_fit_uses_names_and_ignores_row_order():
    X, y = make_xor_rows(300)
    frame = pd.DataFrame({"load": X[:, 0], "gear": np.where(X[:, 1] > 0, "hi", "lo")})
    network = PosteriorNetwork().fit(frame, pd.Series(y, name="hot"))
    assert network.parameters_.targets == ("hot",)
    assert network.score(frame[["gear", "load"]], y) > 0.97
    reversed_fit = PosteriorNetwork().fit(frame[::-1], y[::-1], target_name="hot")
    assert compute_digest(reversed_fit.parameters_) == compute_digest(network.parameters_)


def test_ordered_fit_validates_on_later_rows():
    X = np.random.default_rng(0).normal(size=(1000, 1)) * 0.1 + np.arange(1000)[:, None] // 100
    y = np.arange(1000) // 100 % 2  # adjacent rows reveal the class, but earlier rows do not
    shuffled, ordered = (PosteriorNetwork(5, ordered=o).fit(X, y).summary_ for o in (False, True))
    assert shuffled.error_rate < 0.05 < 0.3 < ordered.error_rate


def test_partial_fit_is_independent_of_chunking():
    X, y = make_xor_rows(3000)
    single_call, chunked = PosteriorNetwork().partial_fit(X, y), PosteriorNetwork()
    for rows in np.split(np.arange(3000), [1, 2, 3, 700]):
        chunked.partial_fit(X[rows], y[rows], classes=[False, True])
    np.testing.assert_allclose(chunked.predict_proba(X), single_call.predict_proba(X), atol=1e-9)
    assert single_call.score(*make_xor_rows(1000, 1)) > 0.95


def test_partial_fit_tracks_drift_beyond_initial_range():
    X, y = make_xor_rows(20_000)
    X[:, 0] += np.linspace(0, 6, len(X))
    network = PosteriorNetwork(4).fit(X[:500], y[:500])
    assert network.score(X[-300:], y[-300:]) < 0.7
    network.partial_fit(X[500:-300], y[500:-300])
    assert network.score(X[-300:], y[-300:]) > 0.85


def test_unknown_label_is_refused_without_changing_model():
    X, y = make_xor_rows(50)
    network = PosteriorNetwork().partial_fit(X, np.where(y, "a", "b"))
    before = compute_digest(network.parameters_)
    with pytest.raises(InputError, match="row 2, column 'y': the model has no class 'c'"):
        network.partial_fit(X[:2], ["a", "c"])
    assert compute_digest(network.parameters_) == before


def make_specimen_rows(specimen_count, seed):
    """Return ten readings of each specimen, whose class depends only weakly on its inputs."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(specimen_count, 4))
    classes = centers[:, 0] + rng.normal(size=specimen_count) > 0
    groups = np.repeat(np.arange(specimen_count), 10)
    return centers[groups] + rng.normal(0, 0.01, (len(groups), 4)), classes[groups], groups


def make_slow_series(row_count, seed):
    """Return autocorrelated inputs, and classes that also depend on a slow hidden variable."""
    noise = np.random.default_rng(seed).normal(size=(row_count + 200, 5))
    series = lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], noise, axis=0)[200:]
    return series[:, :4], series[:, 0] + series[:, 4] > 0


@pytest.mark.slow
@pytest.mark.parametrize("is_declared", [False, True])
def test_repeated_specimens_are_validated_as_groups(is_declared):
    X, y, groups = make_specimen_rows(80, seed=0)
    network = PosteriorNetwork().fit(X, y, groups=groups if is_declared else None)
    X_new, y_new, _ = make_specimen_rows(1000, seed=1)
    new_loss = log_loss(y_new, network.predict_proba(X_new))
    assert new_loss < np.log(2)
    assert network.summary_.loss == pytest.approx(new_loss, abs=0.15)
    assert "whole groups" in str(network.summary_)


@pytest.mark.slow
def test_autocorrelated_rows_are_validated_as_blocks():
    network = PosteriorNetwork().fit(*make_slow_series(2000, seed=0))
    X_new, y_new = make_slow_series(40_000, seed=1)
    new_loss = log_loss(y_new, network.predict_proba(X_new))
    assert new_loss < np.log(2)
    assert network.summary_.loss == pytest.approx(new_loss, abs=0.15)
    assert "blocks of consecutive rows" in str(network.summary_)


@pytest.mark.parametrize("estimator", [PosteriorNetwork(3), JNDDE(2)], ids=str)
def test_column_order_does_not_change_model(estimator):
    X, y = load_iris(return_X_y=True)
    forward, backward = clone(estimator).fit(X, y), clone(estimator).fit(X[:, ::-1], y)
    assert forward.parameters_.statistics is not None
    for _ in range(2):
        expected = forward.predict_proba(X)
        np.testing.assert_allclose(backward.predict_proba(X[:, ::-1]), expected, atol=1e-9)
        forward.partial_fit(X[::30], y[::30])
        backward.partial_fit(X[::30, ::-1], y[::30])
