"""Distilling a user's teacher: the network follows it, and is calibrated without trusting it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression

from fractile.model import QuantileNetwork, load
from fractile.model.metrics import LEVELS, compute_coverage
from fractile.utils.errors import InputError


class Ripple:
    """A teacher that knows a function which 60 rows cannot reveal."""

    def predict(self, X):
        return np.sin(9 * X[:, 0]) * np.sin(9 * X[:, 1])


def generate_rows(row_count, noise_std, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((row_count, 2))
    return X, Ripple().predict(X) + rng.normal(0, noise_std, row_count)


@pytest.mark.slow
def test_teacher_that_memorised_the_rows_does_not_narrow_the_intervals():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(11_000, 5))
    y = X[:, 0] * X[:, 1] + rng.normal(size=len(X))
    teacher = ExtraTreesRegressor(20, random_state=0).fit(X[:1000], y[:1000])
    assert teacher.score(X[:1000], y[:1000]) > 0.999
    network = QuantileNetwork(teacher=teacher, gate="tables", max_luts=1800, effort=0.1)
    quantiles = network.fit(X[:1000], y[:1000]).predict(X[1000:], LEVELS)
    assert compute_coverage(y[1000:], quantiles, 0.9) == pytest.approx(0.9, abs=0.03)
    assert network.summary_.estimated_luts <= 1800


@pytest.mark.slow
def test_network_learns_from_the_teacher_what_the_rows_lack():
    (X, y), new_X = generate_rows(60, 0.1), generate_rows(2000, 0, seed=1)[0]
    plain, distilled = (
        QuantileNetwork(n_neurons=32, curves=False, teacher=teacher).fit(X, y)
        for teacher in (None, Ripple())
    )
    errors = [np.abs(each.predict(new_X) - Ripple().predict(new_X)) for each in (plain, distilled)]
    assert errors[1].mean() < 0.6 * errors[0].mean()
    difference = distilled.predict(X) - Ripple().predict(X)
    agreement = distilled.summary_.teacher_agreement
    assert agreement.rms_difference == pytest.approx(np.sqrt(np.mean(difference**2)))
    assert agreement.r_squared > 0.8
    assert "agreement with the teacher" in str(distilled.summary_)
    assert "teacher" not in str(plain.summary_)


def test_clone_keeps_the_teacher_and_the_saved_model_does_not(make_small_estimator, tmp_path):
    X, y = generate_rows(50, 0.1)
    frame = pd.DataFrame(X, columns=["a", "b"])
    teacher = ExtraTreesRegressor(30, random_state=0).fit(frame, y)
    network = clone(make_small_estimator(teacher=teacher)).fit(frame[["b", "a"]], y)
    assert network.teacher is teacher
    network.save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 20_000
    np.testing.assert_array_equal(
        load(tmp_path / "model.npz").predict(frame), network.predict(frame)
    )


def test_ten_rows_are_fitted_without_the_teacher(make_small_estimator, caplog):
    network = make_small_estimator(teacher=Ripple()).fit(*generate_rows(10, 0.1))
    assert "trained on the rows alone" in caplog.text
    assert network.summary_.teacher_agreement


def test_teacher_in_other_units_is_reported(make_small_estimator, caplog):
    X, y = generate_rows(10, 0.1)
    make_small_estimator(teacher=Ripple()).fit(X, y + 273)
    assert "the units of its output" in caplog.text


@pytest.mark.parametrize(
    ("options", "target_count", "message"),
    [
        ({"method": "lvq"}, 1, "method='lvq'"),
        ({"gate": "tree"}, 1, "gate='tree'"),
        ({}, 2, "got 2"),
    ],
)
def test_unsupported_use_of_a_teacher_is_refused(options, target_count, message):
    X, y = generate_rows(30, 0.1)
    network = QuantileNetwork(teacher=LinearRegression().fit(X, y), **options)
    with pytest.raises(InputError, match=message):
        network.fit(X, X if target_count == 2 else y)
