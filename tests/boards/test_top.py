"""The whole top level, pins and baud rate included, in Icarus against a host in real time."""

import numpy as np
import pytest

from fractile.boards.build import write_sources
from fractile.boards.catalog import find_board
from fractile.boards.link import Link
from fractile.boards.protocol import BAUD, INFO_REQUEST, Framing, decode_device_info
from fractile.boards.top import Top
from fractile.sim.backends.compiled import get_yosys_share_path
from fractile.utils.tools import run_tool, run_yosys

pytestmark = pytest.mark.slow

FRAMING = Framing(model_id=0xC0FFEE42, lane_count=3, query_bits=10, answer_bits=10)

CORE_VERILOG = """
module invert(input clk, rst, query_valid, query_last, answer_ready, input [8:0] query_data,
              output query_ready, answer_valid, answer_last, output [8:0] answer_data);
  assign {query_ready, answer_valid} = {answer_ready, query_valid};
  assign {answer_last, answer_data} = {query_last, ~query_data};
endmodule
"""

TESTBENCH = """`timescale 1ns/1ps
module bench;
  reg clk = 0, rx = 1;
  reg [7:0] sent [0:`SIZE-1], received;
  wire tx;
  wire rx_pin = rx, clk_pin = clk;
  integer i, j, k;
  top top(.clk12_0__io(clk_pin), .uart_0__rx__io(rx_pin), .uart_0__tx__io(tx));
  always #41.667 clk = !clk;
  initial begin
    $readmemh("sent.hex", sent);
    #5000 for (i = 0; i < `SIZE; i = i + 1)
      for (j = 0; j < 10; j = j + 1) begin rx = {1'b1, sent[i], 1'b0} >> j; #`BIT; end
    #(2 * `BIT) $finish;
  end
  always begin
    wait (tx === 1); wait (tx === 0); #(`BIT / 2);
    for (k = 0; k < 8; k = k + 1) #`BIT received[k] = tx;
    #`BIT if (tx) $display("%h", received);
  end
endmodule
"""


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    work_directory = tmp_path_factory.mktemp("top")
    write_sources(
        Top(find_board("icebreaker"), 12, Link(FRAMING, "invert")), CORE_VERILOG, work_directory
    )
    run_yosys("read_rtlil top.il; proc; write_verilog top.v", work_directory)
    (work_directory / "bench.v").write_text(TESTBENCH)
    return work_directory


@pytest.mark.parametrize("baud_rate_error", [-0.02, 0, 0.02])
def test_top_level_tolerates_baud_rate_error(work_directory, baud_rate_error):
    queries = np.random.default_rng(0).integers(0, 2, (3, 10), dtype=np.uint8)
    sent = INFO_REQUEST + FRAMING.encode_request(queries)
    (work_directory / "sent.hex").write_text(sent.hex("\n"))
    bit_ns = round(1e9 / BAUD * (1 + baud_rate_error))
    macros = [f"-DSIZE={len(sent)}", f"-DBIT={bit_ns}", "-DNO_ICE40_DEFAULT_ASSIGNMENTS"]
    cells = str(get_yosys_share_path("ice40/cells_sim.v"))
    run_tool(
        ["iverilog", "-s", "bench", *macros, "bench.v", "top.v", "core.v", cells], work_directory
    )
    lines = run_tool(["vvp", "a.out"], work_directory).splitlines()
    reply = bytes.fromhex("".join(lines[: len(sent)]))

    assert decode_device_info(reply[: len(INFO_REQUEST)]) == (
        FRAMING.model_id,
        FRAMING.lane_count,
        False,
    )
    answers, is_valid = FRAMING.decode_reply(queries, reply[len(INFO_REQUEST) :])
    assert is_valid.all()
    np.testing.assert_array_equal(answers, queries ^ [*9 * [1], 0])
