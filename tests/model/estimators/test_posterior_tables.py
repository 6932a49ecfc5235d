"""`PosteriorNetwork` with lookup tables, and its choice between tables and scores."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from fractile.model import PosteriorNetwork, quantize
from fractile.model.refit import refit
from fractile.model.training.classification.batch import read_class_dataset
from fractile.model.training.classification.table_gate import calibrate_gate, split_dataset
from fractile.model.training.classification.table_objective import SoftmaxObjective, scale_scores
from fractile.model.training.data.encoding import fit_encoding
from fractile.model.training.tables.booster import TableBooster
from fractile.model.training.tables.features import fit_feature_set
from fractile.utils.errors import InputError


def make_striped_rows(row_count, class_count=3, seed=0, phase=0):
    """Return inputs, labels and true probabilities, where stripes of input 1 set the class."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (row_count, 3))
    stripes = (X[:, 1] * 6).astype(int) + (X[:, 0] > 0.5) + phase
    probabilities = softmax(3.0 * np.eye(class_count)[stripes % class_count], axis=1)
    y = (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    return X, y, probabilities


@pytest.fixture(scope="module", params=[2, 3])
def table_network(request):
    X, y, _ = make_striped_rows(1500, request.param)
    return PosteriorNetwork(gate="tables", max_luts=600, class_only=True, novelty=False).fit(X, y)


@pytest.mark.parametrize("class_count", [2, 4])
def test_objective_gradient_matches_finite_differences(class_count):
    rng = np.random.default_rng(0)
    targets, weights = rng.dirichlet(np.ones(class_count), 5), rng.uniform(0.5, 2, 5)
    objective = SoftmaxObjective(targets, weights)
    outputs = rng.normal(size=(objective.output_count, 5))

    def compute_losses(values):
        scores = np.pad(values, ((class_count - len(values), 0), (0, 0)))
        return -(targets.T * np.log(softmax(scores, axis=0))).sum(axis=0) * weights / weights.mean()

    derivatives = objective.compute_derivatives(outputs.astype(np.float32))
    for index, step in enumerate(1e-6 * np.eye(len(outputs))[:, :, None]):
        expected = (compute_losses(outputs) - compute_losses(outputs + step)) / 1e-6
        np.testing.assert_allclose(derivatives[index, 0], expected, atol=1e-4)


def test_split_keeps_groups_whole_and_holds_out_no_unseen_class():
    X, y, _ = make_striped_rows(200, 2)
    groups = np.arange(200) // 10
    training, held_out = split_dataset(read_class_dataset(X, y, groups=groups))
    assert len(held_out) == 40
    assert not set(groups[training.source_indices]) & set(groups[held_out.source_indices])
    y[-1] = 2
    training, held_out = split_dataset(read_class_dataset(X, y, ordered=True))
    assert sorted(held_out.source_indices) == list(range(160, 199))
    assert 2 in training.y


@pytest.mark.slow
def test_tables_approach_the_true_log_loss_within_max_luts(table_network):
    X, y, probabilities = make_striped_rows(4000, len(table_network.classes_), seed=1)
    assert log_loss(y, table_network.predict_proba(X)) < 1.3 * log_loss(y, probabilities)
    assert table_network.summary_.estimated_luts <= 600
    assert "lookup tables" in str(table_network.summary_)
    fixed = quantize(table_network, X).with_class_only()
    assert np.mean(fixed.predict(X) == table_network.predict(X)) > 0.99


@pytest.mark.slow
def test_every_class_gets_tables_when_the_first_size_has_no_room_for_all():
    X = np.random.default_rng(0).uniform(0, 1, (190, 1))
    y = (X[:, 0] * 9).astype(int)
    network = PosteriorNetwork(gate="tables", max_luts=900, class_only=True, novelty=False)
    assert network.fit(X, y).score(X, y) > 0.95


@pytest.mark.slow
def test_boosting_converges_where_a_rare_class_is_frequent():
    X, _, probabilities = make_striped_rows(3000)
    rare_shares = 0.6 * (X[:, 2:] > 0.99)
    targets = np.hstack([probabilities * (1 - rare_shares), rare_shares])
    encoding = fit_encoding(
        read_class_dataset(X, [0, 1] * 1500).columns, X, np.ones(3, bool), False
    )
    rng, objective = np.random.default_rng(0), SoftmaxObjective(targets, np.ones(len(X)))
    booster = TableBooster(fit_feature_set(encoding, X, targets, 1, rng, True), X, objective, rng)
    booster.grow(400)
    actual = softmax(booster.outputs.T, axis=1)
    assert np.abs(actual - targets).mean() < 0.03
    assert actual[X[:, 2] > 0.995, 3].mean() == pytest.approx(0.6, abs=0.15)


@pytest.mark.slow
def test_calibration_undoes_a_wrong_temperature(table_network):
    X, y, _ = make_striped_rows(4000, len(table_network.classes_), seed=1)
    gate = table_network.parameters_.gate
    calibrated = calibrate_gate(scale_scores(gate, 2.5), read_class_dataset(X, y))
    assert calibrated.matrix[0, 0] == pytest.approx(gate.matrix[0, 0], rel=0.2)


@pytest.mark.slow
def test_refit_learns_new_labels_in_the_same_tables(table_network):
    X, y, probabilities = make_striped_rows(1500, len(table_network.classes_), seed=2, phase=1)
    model = quantize(table_network, X)
    expected = probabilities.argmax(axis=1)
    assert np.mean(model.predict(X) == expected) < 0.1
    assert np.mean(refit(model, X, y).predict(X) == expected) > 0.9


@pytest.mark.slow
def test_tables_follow_a_teacher_that_knows_more_than_the_labels():
    X, y, probabilities = make_striped_rows(4000)
    teacher = DecisionTreeClassifier(max_leaf_nodes=40).fit(X, probabilities.argmax(axis=1))
    labels = np.where(np.arange(300) % 2, y[:300], np.arange(300) // 2 % 3)  # half are noise
    network = PosteriorNetwork(max_luts=500, class_only=True, novelty=False, teacher=teacher)
    network = clone(network).fit(X[:300], labels)
    assert np.mean(network.predict(X) == teacher.predict(X)) > 0.9
    agreement = np.mean(network.predict(X[:300]) == teacher.predict(X[:300]))
    assert network.summary_.teacher_agreement == pytest.approx(agreement)
    assert f"teacher: {agreement:.2%}" in str(network.summary_)


@pytest.mark.slow
def test_partial_fit_refuses_tables(table_network):
    with pytest.raises(InputError, match="partial_fit cannot train lookup tables"):
        table_network.partial_fit([[0.5, 0.5, 0.5]], [0])


@pytest.mark.slow
def test_auto_gate_selects_tables_for_stripes_and_can_continue_online():
    X, y, _ = make_striped_rows(2500, 2)
    network = PosteriorNetwork(novelty=False, max_luts=900, class_only=True).fit(X, y)
    assert network.parameters_.gate.tables
    assert network.partial_fit(X[:10], y[:10]).parameters_.gate.tables is None


@pytest.mark.slow
def test_auto_gate_selects_scores_for_a_linear_boundary():
    X = np.random.default_rng(0).normal(size=(2500, 4))
    network = PosteriorNetwork(novelty=False, max_luts=400, class_only=True)
    network.fit(X, X @ [1, -0.7, 0.4, 1.3] > 0)
    assert network.parameters_.gate.tables is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gate": "tree"}, "gate must be one of auto, tables, scores, got 'tree'"),
        ({"gate": "tables", "n_neurons": 4}, "one neuron for each class"),
        ({"teacher": "model.onnx", "n_neurons": 4}, "distils its teacher into tables"),
        ({"max_luts": 0}, "max_luts must be a number of 1 or more, got 0"),
        ({"max_luts": 20}, "the smallest one takes about"),
        ({"max_luts": 20, "gate": "scores"}, "the smallest score gate takes about"),
    ],
)
def test_invalid_gate_parameter_error_names_cause(options, message):
    with pytest.raises(InputError, match=message):
        PosteriorNetwork(novelty=False, **options).fit(np.arange(12.0)[:, None], [0, 1] * 6)
