"""Table boosting, on a squared-error objective."""

import numpy as np
import pytest

from fractile.model.training.data.dataset import build_dataset
from fractile.model.training.data.encoding import fit_encoding
from fractile.model.training.tables import kernels
from fractile.model.training.tables.booster import TableBooster
from fractile.model.training.tables.features import encode_inputs, fit_feature_set
from fractile.model.training.tables.layer import export_layer
from fractile.model.training.tables.objective import Objective
from fractile.model.training.tables.refitting import refit_entries


class SquaredError(Objective):
    initial_biases, units, output_luts = np.zeros(1), np.array([2.0**-10]), np.zeros(1)
    has_linear_terms = (True,)

    def __init__(self, y):
        self.y = y

    def compute_derivatives(self, outputs):
        return np.stack([self.y - outputs, np.ones_like(outputs)], axis=1).astype(np.float32)


def create_booster(compute_target, projection_steps=1):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 3))
    dataset = build_dataset(X, compute_target(*X.T))
    encoding = fit_encoding(dataset.columns, dataset.X, np.ones(3, bool), use_curves=False)
    features = fit_feature_set(encoding, dataset.X, dataset.y, projection_steps, rng)
    booster = TableBooster(features, dataset.X, SquaredError(dataset.y[:, 0]), rng)
    return booster, encode_inputs(dataset.columns, dataset.X), dataset


def compute_rms_error(booster, dataset):
    return np.sqrt(np.mean((booster.outputs[0] - dataset.y[:, 0]) ** 2))


def test_error_falls_as_area_grows_within_each_bound():
    booster, _, dataset = create_booster(lambda a, b, c: np.sin(3 * a) + b * c)
    errors = []
    for max_luts in (80, 200, 500):
        booster.grow(max_luts)
        assert 0.7 * max_luts < booster.luts <= max_luts
        errors.append(compute_rms_error(booster, dataset))
    assert errors[2] < 0.7 * errors[1] < 0.5 * errors[0]


def test_resized_model_is_within_its_bound_and_as_good_as_one_grown_to_it():
    (shrunk, _, dataset), (grown, *_) = (
        create_booster(lambda a, b, c: np.sin(3 * a) + b * c) for _ in range(2)
    )
    shrunk.grow(500)
    shrunk.resize(400)
    grown.grow(400)
    assert 380 < shrunk.luts <= 400
    assert compute_rms_error(shrunk, dataset) < 1.05 * compute_rms_error(grown, dataset)


@pytest.mark.parametrize("position", range(kernels.ADDRESS_BITS))
def test_address_search_finds_a_planted_step_and_returns_its_cell_sums(position):
    rng = np.random.default_rng(position)
    bins = rng.integers(kernels.MAX_BINS, size=(3, 5000), dtype=np.uint8)
    cells = rng.integers(kernels.CELL_COUNT, size=5000, dtype=np.uint8)
    hessians = rng.exponential(1e4, 5000)
    derivatives = np.array([hessians * np.where(bins[1] >= 77, 1, -2), hessians], np.float32)
    feature, first_bin, sums = kernels.find_address_bit(
        bins,
        np.full(3, kernels.MAX_BINS),
        np.arange(3),
        cells,
        position,
        kernels.pack_derivatives(derivatives),
        1.0,
        kernels.Grid(0.0, 0.0, 0),
        np.zeros((3, kernels.MAX_BINS)),
    )
    assert (feature, first_bin) == (1, 77)
    kernels.set_address_bit(cells, position, bins[1], 77)
    assert sums == pytest.approx(kernels.sum_by_cell(cells, derivatives), rel=1e-4)


def test_exported_layer_computes_the_trained_outputs():
    booster, codes, _ = create_booster(lambda a, b, c: 20 * a + np.abs(b + c), 300)
    booster.grow(400)
    layer, biases, slopes = export_layer(booster, SquaredError.units)
    assert len(layer.linear_terms) and len(layer.projections)
    outputs = biases + layer.compute_sums(codes) @ slopes.T
    assert pytest.approx(booster.outputs, abs=0.01) == outputs.T


def test_projections_cut_the_error_on_an_oblique_ridge():
    errors = []
    for step_count in (800, None):
        booster, _, dataset = create_booster(
            lambda a, b, c: np.sin(2 * (a + b - c)), step_count or 1
        )
        if step_count is None:
            booster.candidates = np.arange(3)
        booster.grow(300)
        errors.append(compute_rms_error(booster, dataset))
    assert errors[0] < 0.75 * errors[1]


def test_refitted_entries_keep_their_bits_and_fit_a_new_target():
    booster, codes, dataset = create_booster(lambda a, b, c: np.sin(3 * a) + b * c)
    booster.grow(500)
    layer, biases, slopes = export_layer(booster, SquaredError.units)
    y = 3 + 0.8 * dataset.y[:, 0] + 0.2 * dataset.X[:, 1]
    refitted, biases = refit_entries(layer, codes, SquaredError(y), biases, slopes)
    assert (refitted.entries >> np.frexp(layer.entries.max(axis=1).clip(1))[1][:, None] == 0).all()
    errors = (biases + refitted.compute_sums(codes) @ slopes.T)[:, 0] - y
    assert np.sqrt(np.mean(errors**2)) < 0.7 * np.std(dataset.y[:, 0] - y)
