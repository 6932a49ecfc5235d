"""A classifier's core matches the integer model, whose outputs are valid probabilities."""

from dataclasses import replace

import numpy as np
import pytest

from fractile import flow
from fractile.hw.export.design_files import write_design
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.model import PosteriorNetwork, quantize
from fractile.model.floating.classifier import FloatClassifier
from fractile.model.parameters import ClassHead, ClassParameters
from fractile.model.quantization.loadable import LoadableParameters
from fractile.model.refit import refit
from fractile.sim.verify import verify
from fractile.utils.errors import InputError


@pytest.fixture(scope="module")
def make_classifier(make_network):
    """Return a function that makes random classifier parameters, and rows to quantize them on."""

    def make_parameters(seed=0, inputs=2, neurons=6, keep=None, classes=3, extras=()):
        keep = keep or neurons
        parameters, X, _ = make_network(seed, inputs, neurons, keep, extras)
        class_by_bank = np.random.default_rng(seed).permutation(np.arange(keep) % classes)
        head = ClassHead(tuple(f"c{index}" for index in range(classes)), class_by_bank)
        return ClassParameters(parameters.gate, head, ("kind",)), X

    return make_parameters


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "bits", "plan"),
    [
        ({"neurons": 2, "classes": 2, "inputs": 1}, 4, Plan(dsps_per_lane=99)),
        ({"neurons": 7, "extras": ["novelty", "categories"]}, None, Plan(lanes=2, dsps_per_lane=3)),
        ({"neurons": 15, "keep": 5, "classes": 5}, 8, Plan(interval=6, family="ice40")),
        ({"neurons": 17, "classes": 4}, 6, Plan(interval=24, dsps_per_lane=2, reloadable=True)),
    ],
)
def test_core_matches_integer_model(make_classifier, tmp_path, shape, bits, plan):
    write_design(tmp_path, Design(quantize(*make_classifier(**shape), bits=bits), plan))
    assert verify(tmp_path, queries=60).icarus_query_count >= 60


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "plan"),
    [
        ({"neurons": 3, "classes": 3, "extras": ["tables"]}, Plan()),
        ({"neurons": 10, "keep": 5, "classes": 5}, Plan(interval=12, dsps_per_lane=2)),
        ({"neurons": 5, "classes": 2}, Plan(dsps_per_lane=99)),
    ],
)
def test_class_only_core_matches_integer_model(make_classifier, tmp_path, shape, plan):
    model = quantize(*make_classifier(**shape), bits=8).with_class_only()
    write_design(tmp_path, Design(model, plan))
    assert verify(tmp_path, queries=60).icarus_query_count >= 60
    verilog = (tmp_path / "core.v").read_text()
    assert "divide_stage" not in verilog
    assert ("exp_table" in verilog) == (model.keep > shape["classes"])


@pytest.mark.parametrize("neurons", [3, 8])
def test_class_only_model_answers_a_most_probable_class(make_classifier, neurons):
    parameters, X = make_classifier(neurons=neurons, classes=3)
    full_model = quantize(parameters, X, bits=10)
    model = full_model.with_class_only()
    assert [field.name for field in model.answer_fields] == ["class_index", "flags"]
    expected, actual = full_model.answer(X), model.answer(X, model.evaluate)
    assert actual.probabilities.shape == actual.log_ratios.shape == (len(X), 0)
    selected = expected.probabilities[np.arange(len(X)), actual.classes]
    np.testing.assert_array_equal(selected, expected.probabilities.max(axis=1))
    np.testing.assert_array_equal(model.answer(X).classes, actual.classes)
    np.testing.assert_array_equal(model.predict_proba(X), expected.probabilities)

    inputs = {column.name: X[:, index] for index, column in enumerate(model.columns)}
    assert list(flow.predict(model, inputs).columns) == ["class"]
    with pytest.raises(InputError, match="--class-only"):
        flow.predict(model, inputs, flow.PredictOptions(log_ratios=True))


@pytest.mark.parametrize("bits", [None, 4, 8])
@pytest.mark.parametrize("score_scale", [1e-4, 1, 1e3])
def test_near_tied_and_extreme_scores_give_valid_probabilities(make_classifier, bits, score_scale):
    parameters, X = make_classifier(neurons=12, classes=4)
    parameters.gate.weights[:] *= score_scale
    parameters.gate.bias[:] *= score_scale
    model = quantize(parameters, X, bits=bits)
    classes, probabilities, log_ratios, _ = model.answer(np.vstack([X, 1e9 * X]))
    assert ((probabilities > 0) & (probabilities < 1)).all()
    assert np.isfinite(log_ratios).all()
    assert np.abs(probabilities.sum(axis=1) - 1).max() <= 4 * model.head.probability.scale / 2
    np.testing.assert_array_equal(classes, probabilities.argmax(axis=1))


@pytest.mark.parametrize(("neurons", "classes"), [(2, 2), (8, 3), (16, 16)])
def test_reciprocal_table_is_close_to_division(make_classifier, neurons, classes):
    parameters, X = make_classifier(neurons=neurons, classes=classes)
    model = quantize(parameters, X, bits=12)
    assert model.head.reciprocals
    expected = replace(model, head=replace(model.head, reciprocals=None)).predict_proba(X)
    actual, step = model.predict_proba(X), model.head.probability.scale
    is_best = np.arange(classes) == actual.argmax(axis=1)[:, None]
    np.testing.assert_allclose(actual[~is_best], expected[~is_best], rtol=0.03, atol=2 * step)
    np.testing.assert_allclose(
        1 - actual[is_best], 1 - expected[is_best], rtol=0.03, atol=classes * step
    )


def test_fixed_point_log_ratios_are_close_to_float(make_classifier):
    parameters, X = make_classifier(neurons=8, classes=4)
    expected = FloatClassifier(parameters).log_ratios(X)
    assert np.abs(quantize(parameters, X).log_ratios(X) - expected).max() < 0.15


def test_refit_learns_new_decision_boundary_for_the_same_core():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    old_labels = np.where(X[:, 0] * X[:, 1] > 0, "on", "off")
    new_labels = np.where(X[:, 0] * X[:, 1] > 0.2, "on", "off")
    model = quantize(PosteriorNetwork(3).fit(X, old_labels), X)
    refitted = refit(model, X, new_labels)
    LoadableParameters.from_model(model).extract_values(
        refitted
    )  # raises if the new weights do not fit the core
    assert np.mean(model.predict(X) == new_labels) < 0.8
    assert np.mean(refitted.predict(X) == new_labels) > 0.95
    with pytest.raises(InputError, match="no row of the core's class 'off'"):
        refit(model, X, ["on"] * len(X))
