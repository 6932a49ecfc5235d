"""`QuantileNetwork` as a scikit-learn estimator."""

import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_task_stream
from joblib import parallel_config
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from fractile.model import QuantileNetwork, load
from fractile.model.metrics import LEVELS
from fractile.model.serialization import compute_digest
from fractile.utils.errors import InputError

METHODS = [{}, {"gate": "tree"}, {"method": "kernel"}, {"method": "lvq"}, {"method": "grid"}]


@pytest.mark.slow
@parametrize_with_checks(
    [
        QuantileNetwork(n_neurons=4, effort=0.02, curves=False, n_jobs=1),
        QuantileNetwork("lvq", 8, novelty=False),
    ]
)
def test_scikit_learn_conformance(estimator, check):
    check(estimator)


def test_dataframe_is_read_by_name_with_text_as_categories(make_small_estimator, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"load": rng.random(600), "gear": rng.choice(["lo", "hi"], 600)})
    y = frame["load"] + 5 * (frame["gear"] == "hi") + rng.normal(0, 0.1, 600)
    network = make_small_estimator().fit(frame, y.rename("heat"))
    assert list(network.feature_names_in_) == ["load", "gear"]
    queries = pd.DataFrame({"other": [0, 0], "gear": ["lo", "hi"], "load": [0.5, 0.5]})
    assert network.predict(queries) == pytest.approx([0.5, 5.5], abs=0.1)
    network.save(tmp_path / "model.npz")
    stored = load(tmp_path / "model.npz")
    assert stored.target == "heat"
    assert np.array_equal(stored.predict(queries), network.predict(queries))
    with pytest.raises(InputError, match="'load'"):
        network.predict(queries.drop(columns="load"))
    with pytest.raises(InputError, match="'reverse'"):
        network.predict(queries.assign(gear="reverse"))


@pytest.mark.parametrize("options", METHODS[:4], ids=str)
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_sample_weights_shift_the_distribution(make_small_estimator, options, unit):
    rng = np.random.default_rng(0)
    X, upper = rng.random((800, 1)), np.arange(800) % 2
    y = 4 * upper + rng.normal(0, 0.3, 800)
    network = make_small_estimator(**options).fit(X, y, sample_weight=unit * (1 + 3 * upper))
    assert network.cdf(X, 2.0).mean() == pytest.approx(0.2, abs=0.05)


def test_weight_equals_repeat_in_any_row_order(make_small_estimator, wave):
    X, y = wave.generate_rows(200)
    weight = np.arange(200) % 3
    repeated = np.random.default_rng(0).permutation(np.arange(200).repeat(weight))
    one, other = (
        make_small_estimator().fit(X, y, weight),
        make_small_estimator().fit(X[repeated], y[repeated]),
    )
    assert compute_digest(one.parameters_) == compute_digest(other.parameters_)


def test_grid_search_over_pipeline_finds_better_size(make_small_estimator, wave):
    X, y = wave.generate_rows(600)
    search = GridSearchCV(
        make_pipeline(FunctionTransformer(np.log), make_small_estimator()),
        {"quantilenetwork__n_neurons": [1, 8]},
        scoring=make_scorer(mean_pinball_loss, greater_is_better=False),
        cv=2,
    ).fit(np.exp(X), y)
    assert search.best_params_ == {"quantilenetwork__n_neurons": 8}
    assert search.best_estimator_.predict(np.exp(X), quantiles=[0.1, 0.9]).shape == (600, 2)


@pytest.mark.parametrize("options", [{"curves": None}, {"method": "lvq"}], ids=str)
def test_seed_determines_model_for_any_job_count(make_small_estimator, wave, options):
    first, again, other = (
        compute_digest(
            make_small_estimator(**options, random_state=seed, n_jobs=jobs)
            .fit(*wave.generate_rows(300))
            .parameters_
        )
        for seed, jobs in ((5, 1), (5, 3), (6, 1))
    )
    assert first == again != other


@pytest.mark.slow
def test_dask_backend_gives_same_model(make_small_estimator, wave):
    rows = wave.generate_rows(300)
    local_fit = make_small_estimator().fit(*rows)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with Client(n_workers=1, **local), parallel_config("dask"), get_task_stream() as tasks:
        cluster_fit = make_small_estimator(n_jobs=2).fit(*rows)
    assert any("train_network" in str(task["key"]) for task in tasks.data)
    assert compute_digest(cluster_fit.parameters_) == compute_digest(local_fit.parameters_)


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_model_is_invariant_to_units(make_small_estimator, wave, options):
    """Powers of two change no bit. Other units change the rounding, and so training's path."""
    X, y = wave.generate_rows(400)
    baseline = make_small_estimator(**options).fit(X, y)
    factor = np.array([2.0**-30, 2.0**20])
    scaled = make_small_estimator(**options).fit(X * factor, y * 2.0**-25)
    assert scaled.predict(X * factor, LEVELS) * 2.0**25 == pytest.approx(
        baseline.predict(X, LEVELS)
    )
    shifted = make_small_estimator(**options).fit(1.8 * X + 32, 1000 * y - 273)
    ratio = wave.compute_loss_ratio(
        lambda X, levels: (shifted.predict(1.8 * X + 32, levels) + 273) / 1000
    )
    assert ratio == pytest.approx(wave.compute_loss_ratio(baseline.predict), rel=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "forest"}, "unknown method"),
        ({"n_neurons": 0}, "1 to 4096"),
        ({"level_count": None}, "level_count must be an integer"),
        ({"n_neurons": 10**9}, "1 to 4096"),
        ({"n_neurons": 2.5}, "1 to 4096"),
        ({"n_neurons": 2, "keep": 3}, "cannot keep 3 of 2"),
        ({"effort": np.nan}, "effort"),
        ({"effort": None}, "effort"),
        ({"bandwidth": -1}, "bandwidth"),
        ({"random_state": "x"}, "random_state must be a valid seed"),
        ({"gate": "hash"}, "unknown gate"),
        ({"gate": "tree", "method": "lvq"}, "needs the method tuned"),
        ({"gate": "tree", "n_neurons": 12}, "got 12"),
    ],
    ids=str,
)
def test_invalid_parameters_are_rejected_before_data_is_read(options, cause):
    with pytest.raises(InputError, match=cause):
        QuantileNetwork(**options).fit(None, None)


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (np.zeros((5, 257)), np.zeros(5), "257 inputs.*limit of 256"),
        ({"id": [f"n{i}" for i in range(65)]}, np.zeros(65), "'id'.*limit of 64"),
        (np.zeros((5, 1)), np.zeros((5, 9)), "9 targets.*limit of 8"),
        ([[0.0], [1e200]], [0, 1], "row 2, column 'x0'"),
        (np.zeros((5, 1)), np.zeros(4), "5 rows"),
        ({"when": np.arange(3).astype("datetime64[s]")}, np.zeros(3), "'when'"),
        ({"a": [1, 2], "b": [1]}, [1, 2], "one length"),
        ({"a": []}, [], "no rows"),
    ],
    ids=range(8),
)
def test_invalid_tables_are_rejected_in_one_line(X, y, cause):
    with pytest.raises(InputError, match=cause) as error:
        QuantileNetwork().fit(X, y)
    assert "\n" not in str(error.value)


def test_kernel_method_rejects_too_many_rows():
    x = np.arange(200_001.0)
    with pytest.raises(InputError, match="200,001 neurons"):
        QuantileNetwork("kernel").fit(x[:, None], x)
