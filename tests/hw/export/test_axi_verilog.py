"""The Verilog of the AXI wrappers, simulated by Icarus and linted by Verilator."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from cocotb_tools.runner import get_results, get_runner

from fractile.hw.axi_stream import ADDED_LATENCY_CYCLES
from fractile.hw.model_id import compute_model_id
from fractile.hw.records import Record
from fractile.hw.registers import build_register_map
from fractile.utils.tools import run_tool

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "suffix", "test_pattern", "test_count"),
    [
        ("plain", "axis", "stream_", 5),
        ("plain", "axil", "lite_", 3),
        ("multilane", "axi", "stream_|both_|lite_queries", 7),
        ("reloadable", "axis", "weights_", 1),
        ("reloadable", "axi", "reload_", 1),
    ],
)
def test_wrapper_passes_cocotb_tests(
    get_design,
    get_output_directory,
    make_records,
    make_retrained_model,
    tmp_path,
    monkeypatch,
    name,
    suffix,
    test_pattern,
    test_count,
):
    design, output_directory = get_design(name), get_output_directory(name)
    model, plan = design.model, design.plan
    queries, answers = make_records(model)
    registers = build_register_map(model, plan.reloadable)
    config = {
        "queries": [record.hex() for record in queries],
        "answers": [record.hex() for record in answers],
        "query_unpadded_size": Record(model.query_fields).unpadded_size,
        "answer_unpadded_size": Record(model.answer_fields).unpadded_size,
        "lanes": plan.lanes,
        "interval": plan.interval,
        "latency": design.latency + ADDED_LATENCY_CYCLES,
        "long_packet_length": 1000 if name == "plain" else 200,
        "addresses": {key: register.address for key, register in registers.items()},
        "model_id": compute_model_id(model),
        "image": "",
        "new_answers": [],
    }
    if plan.reloadable:
        new_model = make_retrained_model(model)
        config["image"] = np.array(design.build_image(new_model), "<u4").tobytes().hex()
        config["new_answers"] = [record.hex() for record in make_records(new_model)[1]]
        config["new_model_id"] = compute_model_id(new_model)
    (tmp_path / "config.json").write_text(json.dumps(config))

    monkeypatch.syspath_prepend(Path(__file__).parent)
    runner = get_runner("icarus")
    options = {"hdl_toplevel": f"{name}_{suffix}", "build_dir": tmp_path}
    sources = [output_directory / "core.v", output_directory / f"{suffix}.v"]
    runner.build(sources=sources, timescale=("1ns", "1ns"), **options)
    results = runner.test(
        "axi_bench",
        test_filter=rf"\.({test_pattern})",
        seed=1,
        extra_env={"COCOTB_REWRITE_ASSERTION_FILES": ""},  # rewriting slows down every import
        **options,
    )
    assert get_results(results) == (test_count, 0)


@pytest.mark.parametrize("name", ["plain", "multilane", "reloadable"])
@pytest.mark.parametrize("suffix", ["axis", "axil", "axi"])
def test_wrapper_is_one_prefixed_module_and_passes_lint(get_output_directory, name, suffix):
    output_directory = get_output_directory(name)
    verilog = (output_directory / f"{suffix}.v").read_text()
    assert re.findall(r"^module (\S+) \(", verilog, re.MULTILINE) == [f"{name}_{suffix}"]
    command = ["verilator", "--lint-only", "--default-language", "1364-2005"]
    assert run_tool([*command, "core.v", f"{suffix}.v"], output_directory) == ""
