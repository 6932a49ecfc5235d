"""Tables that break other estimators."""

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.metrics import LEVELS
from fractile.model.parameters import Flag
from fractile.utils.errors import InputError

parametrize_methods = pytest.mark.parametrize(
    "options",
    [{"curves": None}, {"gate": "tree"}, *({"method": m} for m in ("kernel", "lvq", "grid"))],
    ids=str,
)
RAMP = np.linspace(0, 1, 60)


@parametrize_methods
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.arange(5.0)[:, None], np.array([1.0, 1, 1, 1, 2])),
        (np.array([[0.0], [1]]), np.array([3.0, 5])),
        (np.ones((60, 2)), RAMP),
        (np.column_stack([RAMP, np.full(60, 7.0)]), RAMP),
        (np.column_stack([RAMP, RAMP]), RAMP),
    ],
    ids=["1,1,1,1,2", "two rows", "only constant columns", "a constant column", "twin columns"],
)
def test_degenerate_tables_give_plausible_quantiles(make_small_estimator, options, X, y):
    network = make_small_estimator(**options).fit(X, y)
    for model in (network, quantize(network, X, bits=12)):
        quantiles = model.predict(X, LEVELS)
        assert (np.diff(quantiles) >= 0).all()
        assert y.min() - np.ptp(y) <= quantiles.min() <= quantiles.max() <= y.max() + np.ptp(y)
        assert np.median(quantiles[:, 9]) == pytest.approx(np.median(y), abs=0.3 * np.ptp(y))


@parametrize_methods
@pytest.mark.parametrize(("rows", "value"), [(1, 3.0), (60, 0.0), (60, -4e7)])
def test_constant_target_is_predicted(make_small_estimator, options, rows, value):
    X = RAMP[:rows, None]
    network = make_small_estimator(**options).fit(X, np.full(rows, value))
    for model in (network, quantize(network, X)):
        assert model.predict(X, LEVELS) == pytest.approx(value, rel=1e-6, abs=1e-6)


@parametrize_methods
def test_outliers_and_extreme_scales_cost_no_accuracy(make_small_estimator, wave, options):
    """An input and a target at 1e12, a column near 1.7e9 that varies by 100, a target near 1e-9."""

    def add_large_offset(X):
        return X * [25, 1] + [1.7e9, 0]

    X, y = wave.generate_rows(600)
    baseline_ratio = wave.compute_loss_ratio(make_small_estimator(**options).fit(X, y).predict)
    X, y = add_large_offset(X), 1e-9 * y
    X[0, 1] = y[1] = 1e12
    network = make_small_estimator(**options).fit(X, y)
    fixed = [] if options == {"method": "kernel"} else [quantize(network, X, bits=12)]
    for model in (network, *fixed):
        ratio = wave.compute_loss_ratio(
            lambda X, levels, model=model: 1e9 * model.predict(add_large_offset(X), levels)
        )
        assert ratio < 1.1 * baseline_ratio
    assert network.summary_.loss < 1e-9


@parametrize_methods
def test_distant_query_gets_finite_flagged_answer(make_small_estimator, options):
    network = make_small_estimator(**options).fit(RAMP[:, None], RAMP)
    far = [[-1e300], [9.0]]
    assert network.predict(far) == pytest.approx([0, 1], abs=0.4)
    assert np.isfinite([network.cdf(far, 0.5), network.pdf(far, 0.5), network.sample(far)]).all()
    assert (network.flags(far) & Flag.OUT_OF_RANGE).all()


@pytest.mark.parametrize("cell", [np.nan, np.inf, None])
def test_non_finite_cell_is_named_in_error(make_small_estimator, cell):
    good, bad = [1.0, 2.0, 3.0], [1.0, 2.0, cell]
    network = make_small_estimator()
    for X, y, weight, column in [
        ({"a": good, "b": bad}, good, None, "b"),
        ({"a": good}, bad, None, "y"),
        ({"a": good}, good, bad, "sample_weight"),
    ]:
        with pytest.raises(InputError, match=f"row 3, column '{column}'"):
            network.fit(X, y, weight)
    with pytest.raises(InputError, match="row 3, column 'a'"):
        network.fit({"a": good}, good).predict({"a": bad})


@pytest.mark.parametrize("sentinel", [-9999, 1e12])
def test_frequent_sentinel_costs_other_rows_no_accuracy(make_small_estimator, wave, sentinel):
    X, y = wave.generate_rows(1000)
    baseline_ratio = wave.compute_loss_ratio(make_small_estimator(effort=0.3).fit(X, y).predict)
    X[::10, 0] = sentinel
    network = make_small_estimator(effort=0.3).fit(X, y)
    for model in (network, quantize(network, X)):
        assert wave.compute_loss_ratio(model.predict) < 1.1 * baseline_ratio


def test_frequent_idle_state_is_not_flagged(make_small_estimator, wave):
    X, y = wave.generate_rows(600)
    X[::3, 0], y[::3] = -200, 7
    network = make_small_estimator(novelty=False).fit(X, y)
    assert not network.flags(X).any()
    assert network.predict(X[::3]) == pytest.approx(7, abs=0.1)


@parametrize_methods
def test_column_order_does_not_change_the_model(make_small_estimator, wave, options):
    X, y = wave.generate_rows(300)
    columns = {"b": X[:, 0], "gear": np.where(y > 0, "high", "low"), "a": X[:, 1]}
    forward, backward = (
        make_small_estimator(**options).fit(dict(items), y)
        for items in (columns.items(), reversed(columns.items()))
    )
    assert forward.predict(columns, LEVELS) == pytest.approx(backward.predict(columns, LEVELS))
    assert np.array_equal(forward.flags(columns), backward.flags(columns))


@pytest.mark.parametrize("masked_argument", range(3))
def test_masked_value_is_rejected(make_small_estimator, masked_argument):
    arguments = [RAMP[:, None], RAMP, RAMP + 1]
    arguments[masked_argument] = np.ma.masked_greater(arguments[masked_argument], 0.99)
    with pytest.raises(InputError, match="masked"):
        make_small_estimator().fit(*arguments)
