"""The hierarchy of core.v, and the files that describe it to other tools."""

import re
from xml.etree import ElementTree

import pytest
from peakrdl_ipxact import IPXACTImporter
from systemrdl import RDLCompiler

from fractile.hw.export.verilog import generate_core_verilog
from fractile.hw.registers import build_register_map
from fractile.utils.tools import ToolError, run_tool

pytestmark = pytest.mark.slow


def test_each_stage_is_a_documented_module_that_the_lanes_share(get_output_directory, get_design):
    verilog = (get_output_directory("multilane") / "core.v").read_text()
    top, *stages = re.findall(r"^((?://.*\n)+)module (\w+)", verilog, re.MULTILINE)
    assert top[1] == "multilane_core" and len(stages) + 1 == verilog.count("endmodule") > 4
    for header, name in stages:
        assert all(f"// {topic}: " in header for topic in ("Function", "Latency", "Formats"))
        assert "of the datapath." not in header
        assert verilog.count(f"  {name} lane") == get_design("multilane").plan.lanes
    assert not re.search(r"\b_\d+_|lint_off|Yosys|\\", verilog)


def test_cores_with_different_names_link(get_output_directory, get_design, tmp_path):
    design = get_design("plain")
    (tmp_path / "other.v").write_text(generate_core_verilog(design.model, design.plan, "other"))
    command = ["iverilog", "-o", "linked", "other.v", str(get_output_directory("plain") / "core.v")]
    assert run_tool(command, tmp_path) == ""


def test_waivers_cover_exactly_the_warnings_of_all_lint_rules(get_output_directory):
    directory = get_output_directory("reloadable")
    command = ["verilator", "--lint-only", "-Wall", "core.v", "axi.v"]
    with pytest.raises(ToolError) as failure:
        run_tool(command, directory)
    warned_lines = set(re.findall(r"%Warning-UNUSEDSIGNAL: core.v:(\d+)", failure.value.output))
    waivers = (directory / "lint.vlt").read_text()
    assert set(re.findall(r'UNUSEDSIGNAL -file "\*core.v" -lines (\d+)', waivers)) == warned_lines
    assert run_tool([*command[:3], "lint.vlt", *command[3:]], directory) == ""


@pytest.mark.parametrize(("target", "expected"), [("sim", "PASS: "), ("lint", "--lint-only")])
def test_fusesoc_runs_each_target(get_output_directory, tmp_path, monkeypatch, target, expected):
    directory = get_output_directory("plain")  # first, since Yosys has a cache there too
    for variable in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    command = ["fusesoc", "--cores-root", str(directory), "run"]
    output = run_tool([*command, "--target", target, "fractile:cores:plain"], tmp_path)
    assert expected in output + "".join(path.read_text() for path in tmp_path.rglob("*.vc"))


def test_ipxact_has_every_register_and_port(get_output_directory, get_design):
    directory, compiler = get_output_directory("reloadable"), RDLCompiler()
    IPXACTImporter(compiler).import_file(str(directory / "ipxact.xml"))
    words = {
        word.absolute_address: word
        for word in compiler.elaborate().descendants()
        if hasattr(word, "fields")
    }
    registers = build_register_map(get_design("reloadable").model, reloadable=True)
    assert len(words) == sum(register.word_count for register in registers.values())
    for name, register in registers.items():
        word = words[register.address]
        assert word.inst_name in (name, f"{name}_0")
        assert word.has_sw_writable == ("write" in register.access)

    root = ElementTree.parse(directory / "ipxact.xml").getroot()
    verilog = (directory / "axi.v").read_text()
    ports = set(re.findall(r"^  (?:input|output) .*?(\w+)(?: = \S+)?,?$", verilog, re.MULTILINE))
    assert {name.text for name in root.findall(".//{*}port/{*}name")} == ports
    assert {name.text for name in root.findall(".//{*}physicalPort/{*}name")} <= ports
    buses = {name.text for name in root.findall(".//{*}busInterface/{*}name")}
    assert buses == {"s_axi", "s_axis", "m_axis"}
