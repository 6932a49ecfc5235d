"""Routing of arbitrary Verilog modules inside the measurement harness."""

import pytest

from fractile.boards.build import Build
from fractile.boards.catalog import find_board
from fractile.boards.measure import Harness, measure
from fractile.boards.top import Top
from fractile.utils.errors import CheckError


@pytest.mark.slow
def test_measure_routes_arbitrary_module():
    verilog = (
        "module add(input clk, input [31:0] a, b, output [31:0] y); assign y = a + b; endmodule"
    )
    routed = measure(verilog, "add", "ice40")
    assert 64 + 2 * 32 <= routed.flipflops <= routed.luts < 250
    assert 100 < routed.fmax_mhz < 200 and "COUT" in routed.critical_path


@pytest.mark.slow
def test_oversized_design_error_names_resource(tmp_path):
    verilog = """module delay(input clk, a, output y);
        reg [1299:0] line; always @(posedge clk) line <= {line, a}; assign y = line[1299];
    endmodule"""
    ports = {"clk": {}, "a": {"direction": "input", "bits": [2]}}
    ports["y"] = {"direction": "output", "bits": [3]}
    top = Top(find_board("icestick"), 12, Harness("delay", ports))
    with pytest.raises(CheckError, match=r"does not fit icestick.*ICESTORM_LC cells of 1280"):
        Build(top, verilog, tmp_path).run_synthesis().place_and_route()
