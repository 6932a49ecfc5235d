"""An adaptive core equals its integer model, under gaps, back-pressure and resets."""

import re

import numpy as np
import pytest

from fractile.hw.core import Core
from fractile.hw.export.design_files import write_design
from fractile.hw.folder import Design
from fractile.hw.ir.schedule import InfeasibleScheduleError
from fractile.hw.plan import Plan
from fractile.sim.session import VerificationSession
from fractile.sim.stimulus.learning import LearningSequence
from fractile.utils.errors import CheckError, InputError

QUERY_COUNT = 120


def check_source(design, directory, edit_verilog=str):
    write_design(directory, design)
    core_path, work_directory = directory / "core.v", directory / "work"
    core_path.write_text(edit_verilog(core_path.read_text()))
    work_directory.mkdir()
    session = VerificationSession(directory, design, work_directory, max_query_count=QUERY_COUNT)
    session.check_source(QUERY_COUNT)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "plan"),
    [
        ("class_only", Plan(family="ecp5")),
        ("dense", Plan(interval=6, clock_mhz=80, family="ecp5", dsps_per_lane=2)),
        ("banked", Plan(interval=12, clock_mhz=60)),
    ],
)
def test_core_matches_model(get_adaptive, tmp_path, name, plan):
    model = get_adaptive(name)
    check_source(Design(model, plan), tmp_path)

    queries = LearningSequence(model, None, np.random.default_rng(0), QUERY_COUNT).directed
    static_answers = model.predictor.evaluate(queries[:, : len(model.columns)])
    assert (model.evaluate(queries) != static_answers)[:, :-1].any(axis=1).sum() > 5


@pytest.mark.slow
def test_verify_detects_prototypes_that_survive_a_reset(get_adaptive, tmp_path):
    def disconnect_reset(verilog):
        edited, count = re.subn(r"(scores_stage \([^;]*?\.rst ?\()rst", r"\g<1>1'b0", verilog)
        assert count == 1
        return edited

    with pytest.raises(CheckError, match="mismatch"):
        check_source(Design(get_adaptive("class_only"), Plan()), tmp_path, disconnect_reset)


def test_core_rejects_a_pipeline_longer_than_the_queue(get_adaptive, monkeypatch):
    model = get_adaptive("banked")
    monkeypatch.setattr(type(model), "queue_length", 4)
    with pytest.raises(InfeasibleScheduleError, match="an update takes"):
        Core(model, Plan())


@pytest.mark.parametrize("plan", [Plan(lanes=2), Plan(reloadable=True)])
def test_core_rejects_lanes_and_reloading(get_adaptive, plan):
    with pytest.raises(InputError, match="one lane and built-in weights"):
        Core(get_adaptive("class_only"), plan)
