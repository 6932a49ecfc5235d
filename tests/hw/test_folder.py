"""`read_design` describes the core.v in a directory without running the scheduler."""

import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fractile.cli.main import main
from fractile.hw.core import Core
from fractile.hw.export.design_files import write_design
from fractile.hw.folder import Design, read_design, read_model
from fractile.hw.ir.schedule import Schedule
from fractile.hw.plan import Plan
from fractile.hw.unversioned_layout import derive_image_layout
from fractile.model import load
from fractile.utils.errors import CheckError, InputError

STORED_DIRECTORY = Path(__file__).parents[1] / "model" / "stored"
UPDATE_DIRECTORY = STORED_DIRECTORY / "reloadable-update"

# As computed by the release that generated the "reloadable" directory.
STORED_LATENCY = 46
STORED_TABLES_DIGEST = "f03936af25f95cb039486074d9c13235fa049be54937ffda836b1383534d7a8c"


def read_image(directory):
    return np.fromfile(directory / "weights.bin", "<u4").tolist()


def edit_plan_file(directory, edit):
    document = json.loads((directory / "plan.json").read_text())
    edit(document)
    (directory / "plan.json").write_text(json.dumps(document))


@pytest.fixture
def broken_scheduler(monkeypatch):
    def fail(*args, **kwargs):
        raise AssertionError("the scheduler was called")

    monkeypatch.setattr(Schedule, "__init__", fail)


@pytest.fixture
def unversioned_directory(tmp_path, broken_scheduler):
    return shutil.copytree(STORED_DIRECTORY / "reloadable", tmp_path / "unversioned")


@pytest.fixture(scope="module")
def generated_core(tmp_path_factory):
    """An output directory of this release, and the core that it was generated from."""
    directory = tmp_path_factory.mktemp("generated")
    model = read_model(STORED_DIRECTORY / "reloadable")
    plan = Plan(interval=4, clock_mhz=20, dsps_per_lane=99, reloadable=True)
    write_design(directory, Design(model, plan, "stored"))
    return directory, Core(model, plan)


@pytest.fixture
def versioned_directory(generated_core, tmp_path, broken_scheduler):
    return shutil.copytree(generated_core[0], tmp_path / "versioned")


def test_broken_scheduler_affects_a_modified_design(versioned_directory):
    design = read_design(versioned_directory)
    with pytest.raises(AssertionError, match="the scheduler was called"):
        _ = replace(design, plan=replace(design.plan, interval=8)).latency


def test_versioned_directory_returns_recorded_properties(generated_core, versioned_directory):
    design, core = read_design(versioned_directory), generated_core[1]
    new_model = read_model(UPDATE_DIRECTORY)
    assert (design.name, design.plan) == ("stored", core.plan)
    assert design.latency == core.latency
    assert design.tables == core.tables != {}
    assert design.build_image(new_model) == core.build_image(new_model)


def test_plan_file_keys_are_unchanged(versioned_directory):
    document = json.loads((versioned_directory / "plan.json").read_text())
    stored = json.loads((STORED_DIRECTORY / "reloadable" / "plan.json").read_text())
    assert " ".join(document) == "version name plan latency_cycles tables weight_image"
    assert document["version"] == 1
    assert document["plan"].items() >= stored["plan"].items()
    assert list(document["weight_image"]) == ["sha256", "memories"]
    assert list(document["weight_image"]["memories"][0]) == ["column_bits", "weight_indices"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(version=2), "newer format 2"),
        (lambda document: document.update(tables=[]), "is damaged"),
        (lambda document: document.pop("latency_cycles"), "is damaged"),
        (lambda document: document["plan"].pop("lanes"), "is damaged"),
        (lambda document: document["plan"].update(colour=1), "unknown plan key 'colour'"),
    ],
)
def test_invalid_plan_file_is_rejected(versioned_directory, edit, message):
    edit_plan_file(versioned_directory, edit)
    with pytest.raises(InputError, match=message):
        read_design(versioned_directory)


def test_image_is_refused_after_model_file_was_replaced(versioned_directory):
    shutil.copy(UPDATE_DIRECTORY / "model.npz", versioned_directory)
    design = read_design(versioned_directory)
    with pytest.raises(InputError, match="do not give the weight image"):
        design.build_image(design.model)


@pytest.mark.parametrize("plan_file_name", ["reloadable/plan.json", "reloadable-plan-v1.json"])
def test_stored_directory_keeps_its_properties(unversioned_directory, plan_file_name):
    shutil.copy(STORED_DIRECTORY / plan_file_name, unversioned_directory / "plan.json")
    design = read_design(unversioned_directory)
    tables_text = json.dumps(design.tables, sort_keys=True)
    assert design.latency == STORED_LATENCY
    assert hashlib.sha256(tables_text.encode()).hexdigest() == STORED_TABLES_DIGEST
    assert design.build_image(design.model) == read_image(unversioned_directory)
    assert design.build_image(read_model(UPDATE_DIRECTORY)) == read_image(UPDATE_DIRECTORY)


def test_unversioned_latency_falls_back_to_testbench(unversioned_directory):
    (unversioned_directory / "report.json").unlink()
    assert read_design(unversioned_directory).latency == STORED_LATENCY
    (unversioned_directory / "bench.v").unlink()
    with pytest.raises(InputError, match="records its latency"):
        _ = read_design(unversioned_directory).latency


def test_unversioned_tables_are_not_taken_from_modified_verilog(unversioned_directory):
    path = unversioned_directory / "core.v"
    path.write_text(path.read_text().replace("_table_0[0] = 4'h0", "_table_0[0] = 4'h1"))
    with pytest.raises(CheckError, match=r"mismatch in core\.v"):
        _ = read_design(unversioned_directory).tables
    (unversioned_directory / ".fractile.json").unlink()
    assert read_design(unversioned_directory).tables == {}


def test_unversioned_layout_mismatch_is_refused(unversioned_directory):
    edit_plan_file(unversioned_directory, lambda document: document["plan"].update(interval=1))
    design = read_design(unversioned_directory)
    with pytest.raises(InputError, match="cannot recover the weight layout"):
        design.build_image(design.model)


def test_unversioned_layout_rule_gives_stored_signatures(broken_scheduler):
    for case in json.loads((STORED_DIRECTORY / "layout-signatures.json").read_text()):
        plan = Plan(interval=case["interval"], neuron_cycle_count=case["beats"], reloadable=True)
        layout = derive_image_layout(load(STORED_DIRECTORY / case["model"]), plan)
        assert layout.signature == case["signature"], case


@pytest.mark.slow
@pytest.mark.parametrize("fixture_name", ["unversioned_directory", "versioned_directory"])
def test_verify_and_refit_need_no_scheduler(fixture_name, generated_core, request, tmp_path):
    directory = request.getfixturevalue(fixture_name)
    assert main(["verify", str(directory), "--queries", "8"]) == 0

    model = read_model(directory)
    random = np.random.default_rng(0)
    X = random.uniform(-0.9, 0.9, (200, 2))
    rows = np.column_stack([X, model.predict(X) + random.normal(0, 0.3, len(X))])
    data_path, update_directory = tmp_path / "rows.csv", tmp_path / "update"
    np.savetxt(data_path, rows, delimiter=",", header="x0,x1,y", comments="")
    assert main(["refit", str(directory), str(data_path), "-o", str(update_directory)]) == 0
    expected_image = read_design(directory).build_image(read_model(update_directory))
    assert read_image(update_directory) == expected_image


@pytest.mark.slow
def test_reading_a_design_does_not_import_amaranth():
    script = "import sys, fractile.hw.folder; print('amaranth' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
