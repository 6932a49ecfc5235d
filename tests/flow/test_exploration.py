"""`explore`: the saved front, and what `generate` builds from it."""

import json

import pytest

from fractile import flow
from fractile.flow import exploration
from fractile.flow.planning import compute_area
from fractile.model.table import Table
from fractile.utils.errors import InputError


@pytest.mark.slow
def test_front_is_not_dominated_and_matches_generate(stub_training, tmp_path, monkeypatch):
    monkeypatch.setattr(exploration, "_BUDGETS_LUTS", (500, 500, 1500))
    table, train = stub_training
    table = Table(table.X, table.y, "<script>")
    monkeypatch.setattr(exploration, "FixedModelTrainer", train)
    points = flow.explore(table, None, tmp_path, flow.ExploreOptions(jobs=1))

    small, large = json.loads((tmp_path / "front.json").read_text())
    assert small["area"] < large["area"] and small["loss"] > large["loss"]
    assert {path.name for path in tmp_path.glob("*.npz")} == {point.model for point in points}
    page = (tmp_path / "front.html").read_text()
    assert large["model"] in page and "<script>" not in page
    report = flow.generate(tmp_path / small["model"], tmp_path / "core")
    assert compute_area(report) == small["area"]
    assert report.queries_per_second == small["queries_per_second"]


def test_fixed_size_is_rejected(motor_table, tmp_path):
    with pytest.raises(InputError, match="omit --neurons"):
        flow.explore(motor_table, None, tmp_path, fitting=flow.FitOptions(neurons=4))


def test_existing_file_is_not_overwritten(motor_table, tmp_path):
    (tmp_path / "front.json").write_text("[]")
    with pytest.raises(InputError, match="would be lost"):
        flow.explore(motor_table, None, tmp_path)
