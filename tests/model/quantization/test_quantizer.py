"""`quantize` preserves a float network's predictions, and validates its options."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fractile.model import QuantileNetwork, load, quantize
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.formats import Field
from fractile.model.metrics import LEVELS, compute_pinball_loss
from fractile.model.parameters import Flag
from fractile.utils.errors import InputError

OPTIONAL_PARTS = [
    "curves",
    "categories",
    "mix",
    "squares",
    "tree",
    "novelty",
    "unwarp",
    "level",
    "lattice",
]


def to_named_columns(X, model):
    """Return the rows as a dict of columns, so that categories are read as labels."""
    return {column.name: X[:, j] for j, column in enumerate(model.columns)}


@pytest.mark.parametrize("keep", [1, 3])
@pytest.mark.parametrize(
    "extras", [[], *([part] for part in OPTIONAL_PARTS), ["unwarp", "lattice"]]
)
def test_default_word_lengths_preserve_the_loss_and_the_cdf(make_network, extras, keep):
    parameters, X, y = make_network(1, 3, 8, keep, extras)
    model, reference = quantize(parameters, X, y), FloatModel(parameters)
    result = model.compare(X, y)
    assert result.fixed_loss == pytest.approx(result.float_loss, rel=0.005)
    assert np.abs(model.cdf(X, y) - reference.cdf(X, y)).mean() < 0.01


@settings(max_examples=25)
@given(seed=st.integers(0, 999), bits=st.integers(2, 12), keep=st.integers(1, 5))
def test_quantiles_and_the_cdf_are_monotonic(make_network, seed, bits, keep):
    extras = [part for i, part in enumerate(OPTIONAL_PARTS) if seed >> i & 1]
    parameters, X, y = make_network(seed, 2, 5, keep, extras)
    model = quantize(parameters, X, y, bits)
    assert (np.diff(model.predict(X, np.linspace(1e-4, 1 - 1e-4, 99))) >= 0).all()
    cdf = model.cdf(np.repeat(X[:1], 200, axis=0), np.linspace(-30, 30, 200))
    assert (np.diff(cdf) >= 0).all() and cdf[0] >= 0 and cdf[-1] <= 1


def test_tail_levels_keep_their_probability(make_network):
    parameters, X, y = make_network(2, 2, 6, 3)
    model, reference = quantize(parameters, X, y), FloatModel(parameters)
    for level in (0.99, 0.999):
        exceedance = 1 - reference.cdf(X, model.predict(X, [level])[:, 0])
        assert exceedance.mean() == pytest.approx(1 - level, rel=0.1)


def test_inputs_out_of_range_saturate_and_raise_the_flag(make_network):
    model = quantize(*make_network(inputs=1))
    X = np.array([[1.0], [9.0], [1e300], [-1.0], [-1e9], [1.0001]])
    assert list(model.flags(X) & Flag.OUT_OF_RANGE) == [0, 1, 1, 0, 1, 1]
    values = model.predict(X)
    assert values == pytest.approx(values[[0, 0, 0, 3, 3, 0]], abs=0.05)


def test_256_identical_neurons_answer_as_one(make_network):
    single, X, y = make_network(neurons=1, keep=1)

    def predict_with_copies(count):
        gate = {
            key: np.repeat(getattr(single.gate, key), count, 0)
            for key in ("bias", "weights", "curvature")
        }
        head = {
            key: np.repeat(getattr(single.head, key), count, 0)
            for key in ("location", "slopes", "width")
        }
        replicated = replace(
            single, gate=replace(single.gate, keep=count, **gate), head=replace(single.head, **head)
        )
        return quantize(replicated, X, y, bits=12).predict(X, LEVELS)

    assert predict_with_copies(256) == pytest.approx(predict_with_copies(2), abs=1e-12)
    assert np.abs(predict_with_copies(256) - FloatModel(single).predict(X, LEVELS)).max() < 0.02


def test_lattice_points_and_point_masses_are_exact(make_network):
    parameters, X, y = make_network(3, extras=["lattice"])
    assert (quantize(parameters, X, y).predict(X, LEVELS) % 0.25 == 0).all()
    parameters, X, y = make_network(3, extras=["unwarp"])
    model = quantize(parameters, X, y)
    assert model.predict(X, [0.001]).min() == pytest.approx(-3, abs=1e-12)
    assert not model.flags(X, [0.001]).any()


@pytest.mark.parametrize(
    ("change", "unit"),
    [("outlier in x", 1), ("outlier in y", 1), ("offset", 1), ("tiny", 1e-9)],
)
@pytest.mark.slow
def test_outliers_offsets_and_tiny_units_do_not_reduce_accuracy(change, unit):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 100, (900, 1))
    y = (np.sin(X[:, 0] / 20) + 0.1 * rng.normal(size=900)) * unit
    X += 1.7e9 * (change == "offset")
    X[0] += 1e12 * (change == "outlier in x")
    y[0] += 1e12 * (change == "outlier in y")
    estimator = QuantileNetwork(n_neurons=8, random_state=0).fit(X[:600], y[:600])
    loss = compute_pinball_loss(
        y[600:], quantize(estimator, X[:600], y[:600]).predict(X[600:], LEVELS)
    )
    assert loss == pytest.approx(
        compute_pinball_loss(y[600:], estimator.predict(X[600:], LEVELS)), rel=0.01
    )
    assert loss < 0.036 * unit  # the true quantiles have 0.0296


@pytest.mark.parametrize("y", [[1.0, 1, 1, 1, 2], [7.5] * 5, [0.0] * 5, [3.0, 4]])
@pytest.mark.slow
def test_degenerate_tables_stay_near_the_float_model(y):
    X = np.column_stack([np.arange(len(y)), np.ones(len(y))])
    estimator = QuantileNetwork(random_state=0).fit(X, y)
    low, high = estimator.predict(
        X, [0.47, 0.53]
    ).T  # a median may lie exactly at a jump of the quantile function
    median = quantize(estimator, X, y).predict(X)
    assert ((low - 0.05 <= median) & (median <= high + 0.05)).all()


@pytest.mark.parametrize("bits", [10, 11, 12, 13, 20])
@pytest.mark.slow
def test_integer_targets_keep_their_probabilities_at_long_word_lengths(bits):
    X = np.arange(40.0)[:, None]
    y = np.random.default_rng(0).poisson(X[:, 0] / 20)
    estimator, levels = (
        QuantileNetwork(n_neurons=1, random_state=0).fit(X, y),
        np.arange(1, 200) / 200,
    )
    is_changed = quantize(estimator, X, y, bits).predict(X, levels) != estimator.predict(X, levels)
    assert is_changed.mean() < 0.01


@pytest.mark.parametrize("bandwidth", [0.02, 0.05, 0.1, None])
@pytest.mark.slow
def test_kernel_model_keeps_its_loss_on_missing_grid_points(bandwidth):
    rng = np.random.default_rng(0)
    shape, speed = rng.permutation(np.indices((22, 14)).reshape(2, -1).T).T
    X = np.column_stack([rng.random((22, 5)).round(2)[shape], 0.125 + 0.025 * speed])
    y = np.exp(speed / 3) * (1 + 0.1 * X[:, 0])
    estimator = QuantileNetwork("kernel", bandwidth=bandwidth).fit(X[:260], y[:260])
    loss = compute_pinball_loss(y[260:], quantize(estimator, X[:260]).predict(X[260:], LEVELS))
    assert loss == pytest.approx(
        compute_pinball_loss(y[260:], estimator.predict(X[260:], LEVELS)), rel=0.01
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_rounding_adds_little_loss_variance_for_nearly_certain_integer_targets(make_network, seed):
    parameters, X, _ = make_network(seed, 3, 8, 2, ["lattice"])
    head = parameters.head
    narrow_head = replace(
        head,
        location=np.broadcast_to(head.location[:1], head.location.shape).copy(),
        slopes=np.broadcast_to(head.slopes[:1], head.slopes.shape).copy(),
        width=0.01 * head.step * head.width / head.width.mean(),
    )
    reference, rng = FloatModel(replace(parameters, head=narrow_head)), np.random.default_rng(0)
    X = rng.uniform(X.min(axis=0), X.max(axis=0), (50_000, 3))
    test_sets = np.split(np.column_stack([X, reference.sample(X, 0)])[10_000:], 40)
    fixed = quantize(reference, X[:10_000])
    losses = np.array(
        [
            [compute_pinball_loss(t[:, 3], m.predict(t[:, :3], LEVELS)) for m in (fixed, reference)]
            for t in test_sets
        ]
    )
    assert np.mean(np.abs(losses[:, 0] / losses[:, 1] - 1) < 0.01) > 0.9


def test_given_formats_are_the_ports_and_their_saturation_is_flagged(make_network):
    parameters, X, _ = make_network(4)
    formats = {"x1": Field("adc", 12, False, 1 / 1000, -2.0), "y": Field("dac", 8, True, 1 / 128)}
    # Without y or training statistics, `quantize` cannot tell that the target's format is narrow.
    model = quantize(parameters, X, formats=formats)
    assert (model.encode(X, 0.5)[:, 1] == np.round((X[:, 1] + 2) * 1000)).all()
    reference, (values, flags) = FloatModel(parameters).predict(X), model.answer(X, [0.5])
    assert np.median(np.abs(values[:, 0] - reference.clip(-1, 127 / 128))) < 0.01
    assert (flags[np.abs(reference) > 1.1] == Flag.SATURATED).all() and (
        np.abs(reference) > 1.1
    ).any()
    assert not flags[np.abs(reference) < 0.9].any()


def test_a_level_outside_the_range_is_refused_until_the_range_is_widened(make_network):
    parameters, X, y = make_network()
    with pytest.raises(InputError, match="1e-05 is outside"):
        quantize(parameters, X, y).predict(X, [1e-5])
    wide = quantize(parameters, X, y, level_range=(1e-5, 1 - 1e-5))
    assert (wide.predict(X, [1e-5]) < wide.predict(X, [1e-3])).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bits": 1}, "2 to 24 bits"),
        ({"bits": 99}, "2 to 24 bits"),
        ({"bits": {"unknown": 8}}, "no signal 'unknown'"),
        ({"formats": {"q": Field("q", 8)}}, "column 'q'"),
        ({"formats": {"x0": Field("x", 8, scale=100)}}, "one code for all"),
        ({"level_range": (0.9, 0.1)}, "must be increasing"),
    ],
)
def test_invalid_options_are_named_in_the_error(make_network, options, message):
    with pytest.raises(InputError, match=message):
        quantize(*make_network(), **options)


def test_evaluate_predict_and_a_saved_copy_agree(make_network, tmp_path):
    parameters, X, y = make_network(5, 3, extras=OPTIONAL_PARTS[:4] + OPTIONAL_PARTS[5:])
    model = quantize(parameters, X, y)
    model.save(tmp_path / "fixed.npz")
    values, flags = model.answer(to_named_columns(X, model), LEVELS)
    port_answer = load(tmp_path / "fixed.npz").answer(X, LEVELS, model.evaluate)
    assert (values == port_answer[0]).all() and (flags == port_answer[1]).all()


def test_the_comparison_is_logged(make_network, caplog):
    with caplog.at_level(logging.INFO, "fractile"):
        quantize(*make_network(), bits=8)
    assert all(text in caplog.text for text in ("x1", "8 bits signed", "in fixed point", "rms"))


def test_lattice_target_quantizes_for_a_narrow_range_of_levels(make_network):
    parameters, X, _ = make_network(1, 3, 8, 2, ["lattice"])
    model = quantize(parameters, X, level_range=(0.3, 0.7))
    reference = FloatModel(parameters).predict(X, [0.3, 0.7])
    assert np.mean(np.isclose(model.predict(X, [0.3, 0.7]), reference)) > 0.9
