import numpy as np
import pytest

from fractile.sim.backends import icarus
from fractile.sim.backends.netlist import (
    CELLS_FILE,
    NETLIST_FILE,
    load_cell_models,
    synthesize_netlist,
)
from fractile.sim.stimulus.bench_io import Fault, Stimulus
from fractile.utils.errors import InputError

# Each shape of memory takes another mode of the block RAM: (address bits, data bits).
SHAPES = [(8, 30), (9, 13), (11, 3)]
BLOCKS = """
module blocks(input clk, rst, query_valid, query_last, answer_ready, input [23:0] query_data,
              output query_ready, output reg answer_valid, answer_last, output [77:0] answer_data);
  assign query_ready = answer_ready || !answer_valid;
  always @(posedge clk) if (query_ready) answer_last <= query_last;
  always @(posedge clk) if (rst || query_ready) answer_valid <= query_valid && !rst;

  reg signed [23:0] product;
  always @(posedge clk)
    if (query_ready) product <= $signed(query_data[11:0]) * $signed(query_data[23:12]);

  reg [7:0] index = 0, echo;
  (* ram_style = "block" *) reg [7:0] history [0:255];
  integer i;
  initial for (i = 0; i < 256; i = i + 1) history[i] = 0;
  wire [7:0] earlier = index - 8'd3;
  always @(posedge clk) if (query_valid && query_ready) begin
    history[index] <= query_data;
    echo <= history[earlier];
    index <= index + 1;
  end
  TABLES
  assign answer_data = {word0, word1, word2, echo, product};
endmodule
"""
TABLE = """
  (* rom_style = "block" *) reg [{top}:0] table{n} [0:{last}];
  initial $readmemh("table{n}.hex", table{n});
  reg [{top}:0] word{n};
  always @(posedge clk) if (query_ready) word{n} <= table{n}[query_data & {last}];
"""


def to_signed(code):
    return (code ^ 0x800) - 0x800


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "cells"),
    [
        ("ecp5", ["MULT18X18D", "DP16KD"]),
        ("ice40up", ["SB_MAC16", "SB_RAM40_4K"]),
        ("gowin", ["MULT18X18", "SPX9"]),
        ("xilinx7", ["DSP48E1", "RAMB18E1"]),
        ("ultrascale", ["DSP48E2", "RAMB18E2"]),
    ],
)
def test_hard_blocks_match_the_source_verilog(tmp_path, family, cells):
    random = np.random.default_rng(0)
    tables = [random.integers(1 << bits, size=1 << depth).tolist() for depth, bits in SHAPES]
    text = ""
    for n, (table, (_, bits)) in enumerate(zip(tables, SHAPES, strict=True)):
        (tmp_path / f"table{n}.hex").write_text("\n".join(f"{word:x}" for word in table))
        text += TABLE.format(n=n, top=bits - 1, last=len(table) - 1)
    (tmp_path / "core.v").write_text(BLOCKS.replace("TABLES", text))
    queries = random.integers(1 << 24, size=300).tolist()
    answers = []
    for query, earlier in zip(queries, [0, 0, 0, *queries], strict=False):
        word = 0
        for table, (_, bits) in zip(tables, SHAPES, strict=True):
            word = word << bits | table[query % len(table)]
        product = to_signed(query & 0xFFF) * to_signed(query >> 12) % (1 << 24)
        answers.append((word << 8 | earlier & 0xFF) << 24 | product)
    pauses = random.integers(2, size=(2, 300)).tolist()
    stimulus = Stimulus(
        [2 * q for q in queries], [2 * a for a in answers], *pauses, timeout_cycles=9
    )

    synthesize_netlist(tmp_path, "core.v", "blocks", family)
    icarus.compile_sources(tmp_path, "blocks", [CELLS_FILE, NETLIST_FILE])
    outcome = icarus.run_bench(tmp_path, "blocks", stimulus)

    assert all(cell in (tmp_path / "netlist.v").read_text() for cell in cells)
    assert (outcome.fault, len(outcome.answer_cycles)) == (Fault.NONE, 300)


def test_unsupported_family_is_named_in_the_error():
    with pytest.raises(InputError, match="intel"):
        load_cell_models("intel")
