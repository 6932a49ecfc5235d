"""Proves the handshake of `Pipeline` by temporal induction, with Yosys's SAT solver."""

from random import Random

import pytest
from amaranth.hdl import Cat, Mux, Signal
from amaranth.sim import Simulator

from fractile.hw.export.verilog import convert_to_verilog
from fractile.hw.signature import CoreSignature
from fractile.hw.stream import Pipeline, choose_answer_fifo
from fractile.utils.tools import ToolError, run_yosys

pytestmark = pytest.mark.slow

# Flow control is independent of the data, so it suffices that each query is its sequence number.
# Valid, ready and reset are unconstrained, and so is the data between queries.
PROPERTIES = """
  reg [BITS-1:0] sent = 0, received = 0;
  reg [7:0] wait_cycles = 0, not_ready_cycles = 0, expected_phase = 0;
  reg answer_stalled = 0;
  wire [BITS-1:0] pending = sent - received;
  always @(posedge clk) begin
    sent <= sent + (query_valid && query_ready);
    received <= received + (answer_valid && answer_ready);
    wait_cycles <= pending && !answer_valid ? wait_cycles + 1 : 0;
    not_ready_cycles <= !pending && !query_ready ? not_ready_cycles + 1 : 0;
    expected_phase <= (expected_phase + 1) % INTERVAL;
    answer_stalled <= answer_valid && !answer_ready;
    if (rst) {sent, received, wait_cycles} <= 0;
    if (rst) {not_ready_cycles, expected_phase, answer_stalled} <= 0;
  end

  always @* begin
    if (query_valid) assume({query_last, query_data} == {sent[0], sent});

    if (answer_valid) assert(pending != 0);  // no spurious answer
    if (answer_valid) assert({answer_last, answer_data} == {received[0], received});  // in order
    if (answer_stalled) assert(answer_valid);
    assert(wait_cycles < LATENCY);
    assert(not_ready_cycles <= INTERVAL + 2);  // an empty pipeline soon accepts a query
    if (query_ready) assert(expected_phase == 0);
  end
"""

# These invariants make the properties inductive.
FIFO_INVARIANTS = """
  reg [DELAY-1:0] in_datapath = 0;
  always @(posedge clk) in_datapath <= rst ? 0 : {in_datapath, query_valid && query_ready};
  wire [BITS-1:0] queued = last_entry + 1;
  wire output_valid = HAS_OUTPUT_REGISTER && answer_valid;
  wire [BITS-1:0] next = received + output_valid;
  integer i, in_flight;
  reg [BITS-1:0] index;
  always @* begin
    in_flight = 0;
    for (i = 0; i < DELAY; i = i + 1) in_flight = in_flight + in_datapath[i];
    assert(pending <= DEPTH);
    assert(pending == in_flight + queued + read_data_valid + output_valid);
    assert(pending == outstanding_count + query_accepted - answer_delivered);
    assert(read_pointer == (next + read_data_valid) % DEPTH);
    assert(write_pointer == (read_pointer + queued) % DEPTH);
    assert(expected_phase == PHASE && expected_phase < INTERVAL);
    if (read_data_valid) assert(read_port__data == {next[0], next});
    for (i = 0; i < DEPTH; i = i + 1) begin
      index = next + read_data_valid + i;
      if (i < queued) assert(answer_fifo[index % DEPTH] == {index[0], index});
    end
  end
"""
SKID_BUFFER_INVARIANTS = """
  integer i;
  reg [BITS-1:0] index;
  always @* begin
    assert(enable == !skid_valid && expected_phase == 0);
    if (skid_valid) assert(answer_valid && !query_ready);
    index = received + answer_valid;
    if (skid_valid) assert(skid_word == {index[0], index});
    index = index + skid_valid;
    for (i = DELAY - 1; i >= 0; i = i - 1) begin
      if (stage_valid[i]) assert({stage_last[i], line[BITS*i +: BITS]} == {index[0], index});
      index = index + stage_valid[i];
    end
    assert(index == sent);
  end
"""


def prove_properties(work_directory, pipeline, invariants, mutation, **constants):
    constants |= {"INTERVAL": pipeline.interval, "LATENCY": pipeline.latency}
    constants["BITS"] = len(pipeline.query.payload)
    declarations = "".join(f"localparam {name} = {value};\n" for name, value in constants.items())
    verilog = convert_to_verilog(pipeline, "pipeline")
    assert mutation[0] in verilog
    checks = declarations + PROPERTIES + invariants
    (work_directory / "pipeline.v").write_text(
        verilog.replace(*mutation).replace("endmodule", checks + "endmodule")
    )
    return run_yosys(
        "read_verilog -formal pipeline.v; prep -top pipeline; memory_map; opt -fast; async2sync; "
        "chformal -lower; sat -tempinduct -prove-asserts -set-assumes -set-init-zero "
        f"-maxsteps {constants['DELAY'] + 2 * pipeline.interval + 6} -verify",
        work_directory,
    )


def prove_skid_buffer(work_directory, delay, mutation=("", "")):
    bits, enable = (delay + 2).bit_length(), Signal(name="enable", init=1)

    def build_delay_line(m, word):
        line = Signal(bits * delay, reset_less=True)
        m.d.sync += line.eq(Mux(enable, Cat(word, line), line))
        return line[-bits:]

    pipeline = Pipeline(build_delay_line, CoreSignature(bits, bits), delay, 1, enable=enable)
    return prove_properties(work_directory, pipeline, SKID_BUFFER_INVARIANTS, mutation, DELAY=delay)


def prove_handshake(work_directory, delay, interval, has_lut_ram=False, mutation=("", "")):
    def build_delay_line(m, word):
        for _ in range(delay):
            word, previous_word = Signal(len(word), reset_less=True), word
            m.d.sync += word.eq(previous_word)
        return word

    fifo = choose_answer_fifo(delay, interval, has_lut_ram)
    bits = fifo.depth.bit_length()
    pipeline = Pipeline(build_delay_line, CoreSignature(bits, bits), delay, interval, has_lut_ram)
    invariants = FIFO_INVARIANTS.replace("PHASE", "phase" if interval > 1 else "0")
    if not fifo.has_output_register:  # the Verilog has one name for both
        invariants = invariants.replace("read_data_valid", "answer_valid")
    constants = {"DEPTH": fifo.depth, "HAS_OUTPUT_REGISTER": int(fifo.has_output_register)}
    return prove_properties(
        work_directory, pipeline, invariants, mutation, DELAY=delay, **constants
    )


@pytest.mark.parametrize(
    ("delay", "interval", "has_lut_ram"),
    [(1, 1, False), (1, 1, True), (3, 2, False), (4, 4, True), (1, 5, False)],
)
def test_every_query_is_answered_once_in_order_and_in_time(tmp_path, delay, interval, has_lut_ram):
    output = prove_handshake(tmp_path, delay, interval, has_lut_ram)
    assert "Induction step proven: SUCCESS!" in output


def test_proof_fails_if_back_pressure_is_ignored(tmp_path):
    with pytest.raises(ToolError) as failure:
        prove_handshake(tmp_path, 3, 2, mutation=("| answer_ready", "| 1'h1"))
    assert "model found for base case: FAIL!" in failure.value.output


@pytest.mark.parametrize("delay", [2, 4])
def test_stalling_pipeline_answers_every_query_once_in_order_and_in_time(tmp_path, delay):
    assert "Induction step proven: SUCCESS!" in prove_skid_buffer(tmp_path, delay)


def test_proof_fails_if_the_skid_buffer_is_overwritten(tmp_path):
    with pytest.raises(ToolError) as failure:
        prove_skid_buffer(tmp_path, 2, mutation=("skid_word <= enable ?", "skid_word <= 1 ?"))
    assert "model found for base case: FAIL!" in failure.value.output


def test_split_fifo_keeps_the_order_under_back_pressure():
    delay, query_count, random, answers = 30, 250, Random(0), []

    def build_delay_line(m, word):
        line = Signal(8 * delay)
        m.d.sync += line.eq(Cat(word, line))
        return line[-8:]

    async def run_testbench(context):
        sent_count = 0
        for cycle in range(700):
            context.set(pipeline.query.payload, sent_count)
            context.set(pipeline.query.valid, sent_count < query_count)
            context.set(pipeline.answer.ready, cycle > 120 and random.random() < 0.7)
            sent_count += context.get(pipeline.query.valid & pipeline.query.ready)
            if context.get(pipeline.answer.valid & pipeline.answer.ready):
                answers.append(context.get(pipeline.answer.payload))
            await context.tick()

    pipeline = Pipeline(build_delay_line, CoreSignature(8, 8), delay, 1, has_lut_ram=True)
    assert pipeline.fifo.depth == 64
    simulator = Simulator(pipeline)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()
    assert answers == list(range(query_count))
