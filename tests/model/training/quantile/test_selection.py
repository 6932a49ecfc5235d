"""What decides between networks: the selection loss, recurring rows and collinear inputs."""

import numpy as np
import pytest

from fractile.model import QuantileNetwork
from fractile.model.training.data.dataset import build_dataset
from fractile.model.training.quantile.context import NetworkRequest
from fractile.model.training.quantile.selection_loss import create_selection_loss
from fractile.model.training.quantile.target import fit_target_transform
from fractile.model.training.quantile.teachers import get_distillation_data
from fractile.model.training.quantile.tuned import TunedMethod


def test_dither_loss_is_that_of_an_exact_network():
    rng = np.random.default_rng(0)
    y = rng.integers(60, size=20_000).astype(float)
    dataset = build_dataset(rng.random((len(y), 1)), y)
    transform = fit_target_transform(y, np.ones(len(y)))
    loss = create_selection_loss(transform, dataset)
    errors = transform.dither(dataset.y, rng.random((len(y), 1)))
    errors = errors - transform.dither(dataset.y, loss.levels)
    expected = np.maximum(loss.levels * errors, (loss.levels - 1) * errors).mean()
    assert loss.dither_loss == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("repeated_count", "expected_share"), [(0, 0), (10, 20 / 110), (100, 0)])
def test_rows_are_validated_in_the_share_in_which_they_recur(repeated_count, expected_share):
    table = np.random.default_rng(0).random((100, 2))
    X, y = np.hsplit(np.vstack([table, table[:repeated_count]]), 2)
    dataset = build_dataset(X, y[:, 0])
    method = TunedMethod(NetworkRequest(1, 1, False, np.inf), effort=0.02, job_count=1)
    transform = fit_target_transform(dataset.y[:, 0], dataset.weights)
    context = method._create_context(dataset, transform, np.random.default_rng(0))
    targets = get_distillation_data(context).validation_set.u[:, 0, 0]
    share = np.isin(targets, context.training_set.u[~context.folds[0]]).mean()
    assert share == pytest.approx(expected_share, abs=0.01)


def test_linear_neurons_drop_collinear_inputs_but_keep_a_useful_difference():
    rng = np.random.default_rng(0)
    load, drift, noise = rng.normal(size=(3, 4000))
    copies = load + 0.01 * rng.normal(size=(4, 4000))
    X, y = np.column_stack([load + 0.1 * drift, *copies]), np.abs(load) + drift + 0.3 * noise
    network = QuantileNetwork(gate="scores", effort=0.1, novelty=False, curves=False).fit(X, y)
    is_used = network.parameters_.gate.matrix.any(axis=0)
    assert is_used[0]
    assert 2 <= is_used.sum() <= 4
