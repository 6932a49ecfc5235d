"""Static timing analysis, and the cell delays that the toolchains add to nextpnr's."""

from collections import defaultdict

import pytest

from fractile.boards.toolchains.gowin import GowinToolchain, add_missing_delays
from fractile.boards.toolchains.ice40 import set_dsp_delays
from fractile.boards.toolchains.timing import Cell, TimingGraph, analyze_timing
from fractile.utils.errors import CheckError


def format_delay(picoseconds):
    return f"({picoseconds}:{picoseconds}:{picoseconds})"


def format_arc(keyword, source, sink, picoseconds):
    return f"({keyword} {source} {sink} {format_delay(picoseconds)} {format_delay(picoseconds)})"


def create_graph(cell_type, input_port, output_port, delay_ps=None, capture_clock_ps=200):
    """Two flip-flops around one cell, with 2.0 ns of delay besides that cell's."""
    check = f"(SETUPHOLD (posedge D) (posedge CLK) {format_delay(300)} {format_delay(100)})"
    lines = [
        format_arc("INTERCONNECT", "pll/CLKOUT", "launch/CLK", 200),
        format_arc("INTERCONNECT", "pll/CLKOUT", "capture/CLK", capture_clock_ps),
        format_arc("INTERCONNECT", "launch/Q", rf"logic\$1/{input_port}", 700),
        format_arc("INTERCONNECT", rf"logic\$1/{output_port}", "capture/D", 600),
    ]
    for name in ("launch", "capture"):
        lines += ['(CELLTYPE "DFF")', f"(INSTANCE {name})"]
        lines += [format_arc("IOPATH", "CLK", "Q", 400), check]
    lines += [f'(CELLTYPE "{cell_type}")', r"(INSTANCE logic\$1)"]
    if delay_ps:
        lines.append(format_arc("IOPATH", input_port, output_port, delay_ps))
    return TimingGraph.from_sdf("\n".join(lines))


@pytest.mark.parametrize(("capture_clock_ps", "period_ns"), [(200, 2.5), (700, 2.0)])
def test_period_is_path_delay_plus_setup_minus_skew(capture_clock_ps, period_ns):
    (domain,) = analyze_timing(create_graph("LUT4", "I0", "F", 500, capture_clock_ps))
    assert domain.fmax_mhz == pytest.approx(1000 / period_ns)
    assert "logic$1.F" in domain.critical_path


@pytest.mark.parametrize(("capture_clock_ps", "expected"), [(2290, []), (2310, ["capture.D"])])
def test_gowin_hold_check_uses_the_delays_and_not_the_log(capture_clock_ps, expected):
    domains = analyze_timing(create_graph("LUT4", "I0", "F", 500, capture_clock_ps))
    log = "Warning: Hold/min time violation for clock 'posedge core_clock':\n"
    assert GowinToolchain().find_hold_violations(log, domains) == expected


@pytest.mark.parametrize(
    ("cell", "delay_ns"),
    [
        (("LUT1", "I0", "F"), 1.032),
        (("LUT3", "I2", "F"), 0.822),
        (("LUT4", "I3", "F"), 0.626),
        (("MULT18X18", "A0", "DOUT3"), 6.0),
    ],
)
def test_untimed_gowin_cells_are_charged(cell, delay_ns):
    graph = create_graph(*cell)
    assert analyze_timing(graph) == []
    add_missing_delays(graph)
    assert analyze_timing(graph)[0].fmax_mhz == pytest.approx(1000 / (2.0 + delay_ns))


def test_unknown_untimed_gowin_cell_is_rejected():
    with pytest.raises(CheckError, match="no delays for the PADD9"):
        add_missing_delays(create_graph("PADD9", "A0", "DOUT0"))


MIDDLE_REGISTERS = ["TOP_8x8_MULT_REG", "BOT_8x8_MULT_REG", "PIPELINE_16x16_MULT_REG1"]


@pytest.mark.parametrize(
    ("registers", "output_select", "expected_arcs", "setup_ns"),
    [
        ([], "11", {"A_0": 9.05}, None),
        (["A_REG"], "11", {"CLK": 11.06}, 0.3),
        (["A_REG", *MIDDLE_REGISTERS], "11", {"CLK": 5.10}, 0.3),
        (["PIPELINE_16x16_MULT_REG2"], "11", {"CLK": 2.01}, 9.35),
        (["A_REG", *MIDDLE_REGISTERS], "00", {"CLK": 10.37, "C_0": 5.27}, 0.3),
        (["A_REG", *MIDDLE_REGISTERS], "01", {"CLK": 2.01}, 0.3),
    ],
)
def test_ice40_dsp_delays_follow_its_registers(registers, output_select, expected_arcs, setup_ns):
    parameters = defaultdict(lambda: "0", dict.fromkeys(registers, "1"))
    parameters |= {"TOPOUTPUT_SELECT": output_select, "TOPADDSUB_LOWERINPUT": "10"}
    cell = Cell("ICESTORM_DSP", inputs={"CLK", "A_0", "C_0"}, outputs={"O_31"})
    set_dsp_delays(cell, parameters)
    arcs = {source: delay.max_ns for (source, _), delay in cell.arcs.items()}
    assert arcs == pytest.approx(expected_arcs)
    check = cell.checks.get("A_0")
    assert (check and check.setup_ns) == pytest.approx(setup_ns)
