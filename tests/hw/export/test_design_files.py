"""core.v and its testbench, under Icarus Verilog and Verilator."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from fractile.hw.export.design_files import write_design
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.model import quantize
from fractile.utils.tools import ToolError, run_tool

pytestmark = pytest.mark.slow

REGENERATE_SCRIPT = """
import sys
from fractile.hw.export.design_files import write_design
from fractile.hw.folder import read_design
write_design(".", read_design(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def model(make_network):
    return quantize(*make_network(1, 2, 6, 2, ["novelty"]), bits=7)


@pytest.fixture(scope="module")
def original_directory(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    write_design(directory, Design(model, Plan(family="ice40up", clock_mhz=30, dsps_per_lane=4)))
    return directory


@pytest.fixture
def output_directory(original_directory, tmp_path):
    """A copy that a test may modify, with a space, an accent and a quote in its path."""
    return shutil.copytree(original_directory, tmp_path / "a föld'er")


def run_testbench(output_directory, standard="2005"):
    run_tool(["iverilog", f"-g{standard}", "-o", "bench", "bench.v", "core.v"], output_directory)
    return run_tool(["vvp", "bench"], output_directory)


@pytest.mark.parametrize("standard", ["2005", "2012"])
def test_testbench_passes_with_an_all_zero_first_query(output_directory, standard):
    testbench = (output_directory / "bench.v").read_text()
    query_bits = int(re.search(r"QUERY_BITS = (\d+)", testbench)[1])
    first_vector = int((output_directory / "bench_vectors.hex").read_text().split()[0], 16)
    assert first_vector % (1 << query_bits) == 0
    assert run_testbench(output_directory, standard) == "PASS: 256 transfers\n"


@pytest.mark.parametrize(
    ("original_text", "mutated_text", "message"),
    [
        ("assign answer_data = ", "assign answer_data = 1 ^ ", "FAIL: answer 0 is"),
        ("assign answer_valid = ", "assign answer_valid = 0 & ", "FAIL: answer 0 timed out"),
    ],
)
def test_testbench_fails_for_a_mutated_core(output_directory, original_text, mutated_text, message):
    core_path = output_directory / "core.v"
    core_path.write_text(core_path.read_text().replace(original_text, mutated_text))
    with pytest.raises(ToolError, match=message):
        run_testbench(output_directory)


def test_testbench_fails_without_its_vectors(output_directory):
    (output_directory / "bench_vectors.hex").unlink()
    with pytest.raises(ToolError) as failure:
        run_testbench(output_directory)
    assert "FAIL" in failure.value.output


@pytest.mark.parametrize(
    "plan", [Plan(lanes=2), Plan(family="ecp5", interval=7, min_luts_per_bram=1), Plan(interval=40)]
)
def test_core_is_verilog_2005_and_passes_lint(model, tmp_path, plan):
    write_design(tmp_path, Design(model.with_cdf(), plan, "custom"))
    command = ["verilator", "--lint-only", "--default-language", "1364-2005", "core.v"]
    assert run_tool(command, tmp_path) == ""
    assert "PASS" in run_testbench(tmp_path)


def test_another_process_writes_identical_files(original_directory, tmp_path):
    command = [sys.executable, "-c", REGENERATE_SCRIPT, original_directory]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "1"}, check=True)
    for path in original_directory.iterdir():
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()
