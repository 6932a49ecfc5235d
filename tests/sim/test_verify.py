import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fractile.hw.export.design_files import write_design
from fractile.hw.folder import Design, read_design
from fractile.hw.plan import Plan
from fractile.sim import session
from fractile.sim import verify as verify_module
from fractile.sim.backends import compiled, netlist
from fractile.sim.backends.cost import SimulationCost
from fractile.sim.verify import plan_run, verify
from fractile.utils.errors import CheckError, InputError


def hide_compiler(monkeypatch):
    monkeypatch.setattr(verify_module, "shutil", SimpleNamespace(which=lambda _: None))


def edit_core(output_directory, pattern, replacement):
    text, count = re.subn(pattern, replacement, (output_directory / "core.v").read_text(), count=1)
    assert count == 1
    (output_directory / "core.v").write_text(text)


@pytest.mark.slow
def test_correct_core_passes_without_yosys_or_compiler(output_directory, rows, monkeypatch, caplog):
    hide_compiler(monkeypatch)
    monkeypatch.setattr(verify_module, "ICARUS_SECONDS", 0.3)
    monkeypatch.delattr(compiled, "run_yosys")
    monkeypatch.delattr(netlist, "run_yosys")
    before = sorted(output_directory.iterdir())
    result = verify(output_directory, *rows)
    assert result.query_count == result.icarus_query_count >= result.directed_query_count > 1000
    assert "g++ is not installed" in caplog.text
    assert "Neurons kept: 6 of 6" in str(result) and "Weights exercised" in str(result)
    assert result.table_entry_count == len(
        re.findall(r"_table_\d+\[\d+\] =", (output_directory / "core.v").read_text())
    )
    assert 0 < result.comparison.rms_error < 0.5
    assert "no mismatch" in str(result) and "Loss on 300 rows" in str(result)
    assert sorted(output_directory.iterdir()) == before


@pytest.mark.parametrize("plan", [Plan(lanes=3), Plan(interval=40)], ids=["lanes", "folded"])
@pytest.mark.slow
def test_cdf_core_passes_with_lanes_or_folding(model, tmp_path, plan):
    write_design(tmp_path, Design(model.with_cdf(), plan, "other"))
    result = verify(tmp_path, queries=59)
    assert (result.query_count, result.interval) == (59 + -59 % plan.lanes, plan.interval)
    assert "Float to fixed error" in str(result) and "Loss" not in str(result)


@pytest.mark.slow
def test_flipped_table_bit_fails_even_if_no_query_reads_it(output_directory):
    edit_core(
        output_directory,
        r"(bisect_table_3\[5\] = \d+'h)(\w+)",
        lambda m: f"{m[1]}{int(m[2], 16) ^ 1:x}",
    )
    with pytest.raises(CheckError, match=r"entry 5 of the table bisect_stage\.bisect_table_3"):
        verify(output_directory, queries=1)


@pytest.mark.slow
def test_mismatch_names_the_query_and_writes_a_waveform(output_directory):
    edit_core(
        output_directory, r"assign answer_data = (.*);", r"assign answer_data = \1 ^ answer_last;"
    )
    message = r"query \d \(x0=-?\d+ x1=-?\d+ level=\d+\) got value=-?\d+ flags=\d; the model gives"
    with pytest.raises(CheckError, match=f"{message}.*top module.*add --waves"):
        verify(output_directory, queries=20)
    with pytest.raises(CheckError, match=f"{message}.*verify.fst"):
        verify(output_directory, queries=20, waves=True)
    assert (output_directory / "verify.fst").stat().st_size > 1000
    layout = (output_directory / "verify.gtkw").read_text()
    groups = ["query", "inputs_stage", "scores_stage", "exp_stage", "bisect_stage", "answer"]
    assert sorted(groups, key=lambda name: layout.index(f"\n-{name}\n")) == groups
    assert "fractile_waves.answer_value" in layout


@pytest.mark.slow
def test_mismatch_names_the_first_faulty_stage(output_directory):
    edit_core(output_directory, r"(assign locate_sum_\d+ = .*) \+ ", r"\1 - ")
    with pytest.raises(CheckError, match=r"first stage .* is locate \(locate_stage\.locate_"):
        verify(output_directory, queries=20)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"(?s).*", "", "Unable to find the root module"),
        (r"assign answer_last = .*;", "assign answer_last = 0;", "answer_last=0 for query_last=1"),
        (r"assign answer_data = .*;", "", "query 0 .* unknown bits: data zzz"),
        (r"endmodule", "initial #100 $finish;\nendmodule", "the cocotb bench failed"),
        (  # right as Verilog-2005, where the initial value wakes the process
            r"assign answer_last = (.*);",
            r"reg zero = 0, copy; always @* copy = zero; assign answer_last = \1 ^ copy;",
            "as SystemVerilog: query 0 .* unknown bits",
        ),
    ],
    ids=["empty", "last", "undriven", "early end", "start-up"],
)
@pytest.mark.slow
def test_damaged_core_fails(output_directory, pattern, replacement, message):
    edit_core(output_directory, pattern, replacement)
    with pytest.raises(CheckError, match=message):
        verify(output_directory, queries=20)


@pytest.mark.parametrize("change", [{"clock_mhz": 100}, {"interval": 2}])
@pytest.mark.slow
def test_unexpected_latency_or_interval_fails(output_directory, change):
    design, verilog = read_design(output_directory), (output_directory / "core.v").read_text()
    write_design(output_directory, replace(design, plan=replace(design.plan, **change)))
    (output_directory / "core.v").write_text(verilog)
    with pytest.raises(CheckError, match="not the planned"):
        verify(output_directory, queries=20)


@pytest.mark.slow
def test_large_query_count_is_compiled_and_detects_a_rare_fault(output_directory, monkeypatch):
    monkeypatch.setattr(verify_module, "ICARUS_SECONDS", 0)
    monkeypatch.setattr(session, "MAX_BLOCK_QUERIES", 3000)
    result = verify(output_directory, queries=20_000)
    assert (result.icarus_query_count, result.compiled_query_count) == (8, 19_992)

    edit_core(
        output_directory, r"assign answer_data = (.*);", r"assign answer_data = \1 ^ (\1 == 77);"
    )
    with pytest.raises(CheckError, match=r"query \d\d+ .* see .*verify.fst"):
        verify(output_directory, queries=20_000, waves=True)


@pytest.mark.slow
def test_default_run_adds_random_queries_for_each_neuron(output_directory, model, monkeypatch):
    monkeypatch.setattr(verify_module, "ICARUS_SECONDS", 0.3)
    result = verify(output_directory)
    assert (
        result.query_count == 2000 * model.neuron_count
        and result.compiled_query_count > result.icarus_query_count > 0
    )


@pytest.mark.slow
def test_netlist_matches_the_model(output_directory):
    assert verify(output_directory, queries=40, netlist=True).netlist_query_count == 40


def test_invalid_arguments_and_directories_are_rejected(output_directory, rows, tmp_path):
    with pytest.raises(InputError, match="0 queries"):
        verify(output_directory, queries=0)
    with pytest.raises(InputError, match="no rows"):
        verify(output_directory, rows[0][:0])
    with pytest.raises(InputError, match=r"holds no core\.v"):
        verify(tmp_path)
    (output_directory / "plan.json").write_text("{}")
    with pytest.raises(InputError, match=r"plan\.json is damaged"):
        verify(output_directory)


@pytest.mark.parametrize("has_compiler", [True, False])
@pytest.mark.parametrize(
    ("statement_count", "interval"), [(500, 1), (3000, 400), (3000, 100_000), (200_000, 1)]
)
def test_default_run_includes_every_directed_query(
    monkeypatch, has_compiler, statement_count, interval
):
    if not has_compiler:
        hide_compiler(monkeypatch)
    cost = SimulationCost(statement_count, Plan(lanes=3, interval=interval), 4 * interval)
    run_plan = plan_run(cost, directed_count=9000, neuron_count=64)
    assert run_plan.query_count >= 9000
    assert run_plan.query_count % 3 == run_plan.source_query_count % 3 == 0
    assert has_compiler or not run_plan.is_compiled


def test_huge_core_is_compiled_only_if_that_saves_time():
    assert plan_run(SimulationCost(10_000, Plan(), 10), 2000, 8)[::2] == (16_000, True)
    assert plan_run(SimulationCost(100_000, Plan(), 10), 2000, 8) == (2000, 2000, False)
    assert plan_run(SimulationCost(100_000, Plan(interval=20), 100), 2000, 8) == (2000, 8, True)
