"""The cocotb bench and the compiled bench, on a core in which certain queries trigger faults."""

import numpy as np
import pytest

from fractile.sim.backends import icarus
from fractile.sim.backends.compiled_bench import CompiledBench
from fractile.sim.stimulus.bench_io import Fault, Stimulus

pytestmark = pytest.mark.slow

CORRUPTED, DROPPED, DUPLICATED, WITHDRAWN, UNSTABLE = range(1, 6)
UNKNOWN_DATA, UNKNOWN_VALID, IGNORES_RESET = range(6, 9)
ECHO = f"""
module echo(input clk, rst, query_valid, query_last, answer_ready, input [69:0] query_data,
            output query_ready, output reg answer_valid, answer_last, output [69:0] answer_data);
  reg [69:0] data;
  reg repeats = 0;
  assign query_ready = answer_ready && !repeats || !answer_valid;
  assign answer_data = data == {UNKNOWN_DATA} ? 70'bx : data + (data == {CORRUPTED});
  always @(posedge clk) begin
    if (query_ready) begin
      {{data, answer_last}} <= {{query_data, query_last}};
      answer_valid <= query_valid && query_data != {DROPPED};
      if (query_valid && query_data == {UNKNOWN_VALID}) answer_valid <= 1'bx;
      repeats <= query_valid && query_data == {DUPLICATED};
    end else begin
      if (answer_ready) repeats <= 0;
      if (data == {WITHDRAWN}) answer_valid <= 0;
      if (data == {UNSTABLE}) answer_last <= 1;
    end
    if (rst && data !== {IGNORES_RESET}) answer_valid <= 0;
  end
endmodule
"""


def create_stimulus(last_query=99):
    random = np.random.default_rng(0)
    words = [int(word) << 9 | int(word) % 2 for word in random.integers(99, 1 << 62, 200)]
    gaps, stalls = random.integers(-3, 4, (2, 200)).clip(0).tolist()
    return Stimulus([*words, 2 * last_query], [*words, 2 * last_query], [*gaps, 0], [*stalls, 3], 5)


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("echo")
    (directory / "echo.v").write_text(ECHO)
    icarus.compile_sources(directory, "echo", ["echo.v"])
    return directory


@pytest.fixture(scope="module")
def compiled_bench(work_directory):
    return CompiledBench(work_directory, "echo.v", "echo", 70, 70)


def test_both_benches_drive_the_same_cycles(work_directory, compiled_bench):
    cocotb_outcome, compiled_outcome = (
        icarus.run_bench(work_directory, "echo", create_stimulus(), check_reset=True),
        compiled_bench(create_stimulus()),
    )
    assert (cocotb_outcome.fault, len(cocotb_outcome.answer_cycles)) == (Fault.NONE, 201)
    start = cocotb_outcome.query_cycles[0] - compiled_outcome.query_cycles[0]
    assert cocotb_outcome.query_cycles == [cycle + start for cycle in compiled_outcome.query_cycles]
    assert cocotb_outcome.answer_cycles == [
        cycle + start for cycle in compiled_outcome.answer_cycles
    ]


@pytest.mark.parametrize(
    ("last_query", "fault", "answer_count"),
    [
        (CORRUPTED, Fault.MISMATCH, 200),
        (DROPPED, Fault.TIMEOUT, 200),
        (DUPLICATED, Fault.UNEXPECTED_ANSWER, 201),
        (WITHDRAWN, Fault.WITHDRAWN, 200),
        (UNSTABLE, Fault.MISMATCH, 200),
    ],
)
def test_both_benches_detect_each_fault(
    work_directory, compiled_bench, last_query, fault, answer_count
):
    cocotb_outcome, compiled_outcome = (
        icarus.run_bench(work_directory, "echo", create_stimulus(last_query)),
        compiled_bench(create_stimulus(last_query)),
    )
    assert (cocotb_outcome.fault, len(cocotb_outcome.answer_cycles)) == (fault, answer_count)
    assert (
        compiled_outcome.fault,
        len(compiled_outcome.answer_cycles),
        compiled_outcome.actual_bits,
    ) == (fault, answer_count, cocotb_outcome.actual_bits)


@pytest.mark.parametrize(
    ("last_query", "fault"),
    [
        (UNKNOWN_DATA, Fault.MISMATCH),
        (UNKNOWN_VALID, Fault.UNKNOWN_HANDSHAKE),
        (IGNORES_RESET, Fault.RESET),
    ],
)
def test_cocotb_detects_unknown_bits_and_a_broken_reset(work_directory, last_query, fault):
    assert (
        icarus.run_bench(
            work_directory, "echo", create_stimulus(last_query), check_reset=True
        ).fault
        == fault
    )
