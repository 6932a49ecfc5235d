"""Size selection: its search on a stub of the trainer and the planner, and a real limit."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fractile import flow
from fractile.flow import generation, pipeline, sizing
from fractile.flow.planning import compute_area
from fractile.utils.errors import CheckError, InputError

DEFAULT_LUTS, MIN_LUTS = 6000, 300  # the stub trainer's default and smallest size


@pytest.fixture
def select_size(monkeypatch):
    """Returns a function that gives the selected area, and the size of each model trained."""

    def select_size(compute_stub_area, board_area=10**6, max_size=10**6, **options):
        sizes = []

        def train(fitting):
            size = min(max(fitting.max_luts or DEFAULT_LUTS, MIN_LUTS), max_size)
            sizes.append(size)
            summary = SimpleNamespace(estimated_luts=size, loss=1 / sizes[-1])
            network = SimpleNamespace(summary_=summary)
            return network, SimpleNamespace(neuron_count=sizes[-1])

        def evaluate_model(network, model, generating, max_area):
            area = compute_stub_area(model.neuron_count)
            if area > board_area:
                return sizing.Candidate(network, model, None, area / board_area)
            report = SimpleNamespace(luts=area, dsps=0, brams=0, lanes=1)
            return sizing.Candidate(network, model, report, max_area and area / max_area)

        monkeypatch.setattr(sizing, "evaluate_model", evaluate_model)
        fitting = flow.FitOptions(**options)
        selected = sizing.select_model_size(train, fitting, flow.GenerateOptions())
        return compute_stub_area(selected.model.neuron_count), sizes

    return select_size


@pytest.mark.parametrize(("slope", "overhead"), [(1, 250), (1.4, 600), (0.7, 200), (0.1, 900)])
def test_limit_is_met_and_used_in_few_fits(select_size, slope, overhead):
    area, sizes = select_size(lambda size: round(slope * size) + overhead, max_luts=3000)
    assert 2700 <= area <= 3000 and len(sizes) <= 4


def test_fixed_overhead_is_corrected_in_one_fit(select_size):
    area, sizes = select_size(lambda size: size + 1400, max_luts=2100)
    assert 2000 <= area <= 2100 and len(sizes) == 2


@pytest.mark.parametrize("excess", [1, 7, 30])
def test_slight_excess_is_corrected(select_size, excess):
    overhead = 2650 - select_size(lambda size: size, max_luts=2650)[1][0] + excess
    area, sizes = select_size(lambda size: size + overhead, max_luts=2650)
    assert 2500 <= area <= 2650 and len(sizes) == 2


def test_saturated_trainer_is_not_fitted_again(select_size):
    assert select_size(lambda size: size, max_size=800, max_luts=5000) == (800, [800])


def test_unreachable_limit_names_the_smallest_area(select_size):
    with pytest.raises(CheckError, match=r"--max-luts 400 .* smallest has an area of 600"):
        select_size(lambda size: size + 300, max_luts=400)


def test_default_model_is_reduced_only_if_the_board_is_too_small(select_size):
    assert select_size(lambda size: size + 500)[1] == [DEFAULT_LUTS]
    area, sizes = select_size(lambda size: size + 500, board_area=4000)
    assert 3600 <= area <= 4000 and len(sizes) <= 4


def test_classifier_is_sized_by_budget_unless_its_neurons_are_given(select_size):
    area, sizes = select_size(lambda size: size, board_area=2000, classes=True)
    assert sizes[0] == DEFAULT_LUTS and 1800 < area <= 2000
    assert len(select_size(lambda size: size, board_area=2000, classes=True, neurons=24)[1]) == 1


@pytest.mark.parametrize("max_luts", [0, -5, 2.5, True, "3000"])
def test_invalid_limit_is_rejected(max_luts):
    with pytest.raises(InputError, match="max_luts must be an integer"):
        flow.FitOptions(max_luts=max_luts)


@pytest.mark.slow
def test_routed_area_above_the_limit_gives_a_smaller_model(stub_training, monkeypatch, tmp_path):
    table, train = stub_training
    monkeypatch.setattr(pipeline, "FixedModelTrainer", train)
    routed_areas = []

    def build_bitstream(design, board, directory, estimated, rate):
        routed = replace(estimated, source="routed", luts=round(1.25 * estimated.luts))
        routed_areas.append(compute_area(routed))
        return routed

    monkeypatch.setattr(generation, "build_bitstream", build_bitstream)
    flow.run(
        table,
        None,
        tmp_path,
        fitting=flow.FitOptions(max_luts=2500),
        generating=flow.GenerateOptions(bitstream=True),
        verifying=flow.VerifyOptions(queries=20),
    )
    assert routed_areas[0] > 2500 >= routed_areas[-1]
    assert json.loads((tmp_path / "report.json").read_text())["luts"] == routed_areas[-1]
