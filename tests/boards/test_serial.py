"""The driver against the compiled link, around a small core whose delay each query chooses."""

import os
import pty
import select
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fractile.boards.driver import Driver, connect
from fractile.boards.protocol import END, Framing
from fractile.model.formats import Field
from fractile.sim.board import SimulatedPort
from fractile.utils.errors import CheckError, InputError

pytestmark = pytest.mark.slow

# Two lanes. Like a folded core, it reads its query until the end, and only then takes it.
CORE_VERILOG = """
module slow(input clk, rst, query_valid, query_last, answer_ready, input [41:0] query_data,
            output query_ready, output reg answer_valid, answer_last,
            output reg [25:0] answer_data);
  reg [12:0] count;
  assign query_ready = query_valid && count >= {query_data[20:12], 4'd0};
  always @(posedge clk) begin
    count <= rst || !query_valid ? 0 : count + 1;
    answer_valid <= !rst && (query_ready || answer_valid && !answer_ready);
    if (query_ready) begin
      answer_data[12:0] <= $signed(query_data[11:0]) - $signed({1'b0, query_data[20:12]});
      answer_data[25:13] <= $signed(query_data[32:21]) - $signed({1'b0, query_data[41:33]});
      answer_last <= query_last;
    end
  end
endmodule
"""


@dataclass(frozen=True)
class DifferenceModel:
    """The fields of `CORE_VERILOG`, in place of a fixed-point model."""

    model_id: int = 0x5EED1234
    query_fields = (Field("x", 12, signed=True), Field("delay", 9))
    answer_fields = (Field("value", 13, signed=True),)


MODEL = DifferenceModel()


def generate_queries(row_count, seed=0, max_delay=4):
    rng = np.random.default_rng(seed)
    return np.column_stack(
        [rng.integers(-2048, 2048, row_count), rng.integers(0, max_delay, row_count)]
    )


def assert_correct_answers(driver, codes):
    np.testing.assert_array_equal(driver.evaluate(codes), codes[:, :1] - codes[:, 1:])


@pytest.fixture(scope="module", autouse=True)
def stub_model_ids():
    with pytest.MonkeyPatch.context() as patch:
        for module in ("driver", "protocol"):
            patch.setattr(f"fractile.boards.{module}.compute_model_id", attrgetter("model_id"))
        yield


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    work_directory = tmp_path_factory.mktemp("link")
    (work_directory / "core.v").write_text(CORE_VERILOG)
    with closing(SimulatedPort(work_directory, Framing.from_model(MODEL, lanes=2), "slow")) as port:
        yield port


@pytest.fixture
def port(board):
    """The board, after it has finished any frame of an earlier test."""
    board.write(200 * END)
    board.read(1 << 20)
    return board


class NoisyPort:
    """Corrupts, drops or inserts bytes in both directions, each with probability `error_rate`."""

    def __init__(self, port, error_rate=0.0, seed=0):
        self.port, self.error_rate, self.rng = port, error_rate, np.random.default_rng(seed)
        self.unread, self.sent_byte_count = b"", 0

    def corrupt_bytes(self, data):
        pieces = [bytes([byte]) for byte in data]
        for i in np.flatnonzero(self.rng.random(len(data)) < self.error_rate):
            flipped = bytes([data[i] ^ 1 << self.rng.integers(8)])
            noise = self.rng.bytes(1)
            pieces[i] = [b"", flipped, noise, pieces[i] + noise][self.rng.integers(4)]
        return b"".join(pieces)

    def write(self, data):
        self.sent_byte_count += len(data)
        self.port.write(self.corrupt_bytes(data))
        self.unread += self.corrupt_bytes(self.port.read(1 << 20))

    def read(self, size):
        data, self.unread = self.unread[:size], self.unread[size:]
        return data


@pytest.mark.parametrize("row_count", [0, 1, 2, 7, 1001])
def test_any_row_count_is_split_over_the_lanes(port, row_count):
    assert_correct_answers(Driver(MODEL, port), generate_queries(row_count))


def test_error_free_port_needs_no_retransmission(port):
    noisy_port = NoisyPort(port)
    assert_correct_answers(Driver(MODEL, noisy_port), generate_queries(2000))
    assert noisy_port.sent_byte_count < 1.02 * 1000 * (7 + 5)  # frames × (data and checksum bytes)


def test_frames_are_lengthened_for_a_slow_core(port):
    assert_correct_answers(Driver(MODEL, port), generate_queries(60, max_delay=512))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([0.0005, 0.003]))
def test_corrupt_frames_are_retransmitted(board, seed, error_rate):
    assert_correct_answers(
        Driver(MODEL, NoisyPort(board, error_rate, seed)), generate_queries(200, seed)
    )


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.integers(0, 2**32), st.floats(0.005, 0.1), st.sampled_from([4, 64]))
def test_heavy_corruption_never_returns_a_wrong_answer(board, seed, error_rate, max_delay):
    noisy_port = NoisyPort(board)
    driver = Driver(MODEL, noisy_port)
    noisy_port.error_rate, noisy_port.rng = error_rate, np.random.default_rng(seed)
    try:
        assert_correct_answers(driver, generate_queries(20, seed, max_delay))
    except CheckError as error:
        assert "corrupt" in str(error)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.binary(max_size=40))
def test_driver_resynchronises_after_garbage(board, garbage):
    board.write(garbage)
    assert_correct_answers(Driver(MODEL, board), generate_queries(5))
    assert board.read(1) == b""


def test_checksum_detects_every_single_bit_error(port):
    framing = Framing.from_model(MODEL, lanes=2)
    queries = np.zeros((1, framing.query_bits), np.uint8)
    queries[0, [0, 5, 22, -1]] = 1
    request = framing.encode_request(queries)

    def flip_bit(data, bit):
        return (int.from_bytes(data, "little") ^ 1 << bit).to_bytes(len(data), "little")

    def exchange_bytes(data):
        port.write(data)
        return port.read(len(data))

    reply = exchange_bytes(request)
    expected, is_valid = framing.decode_reply(queries, reply)
    assert is_valid.all()
    rejected_count = 0
    for bit in range(8 * len(request)):
        for corrupt_reply in (flip_bit(reply, bit), exchange_bytes(flip_bit(request, bit))):
            answers, is_valid = framing.decode_reply(queries, corrupt_reply)
            assert not is_valid.any() or (answers == expected).all()
            rejected_count += not is_valid.any()
    assert rejected_count >= framing.query_bits + framing.answer_bits + 32


def test_mismatched_model_id_is_rejected(port):
    with pytest.raises(CheckError, match="another model"):
        Driver(DifferenceModel(model_id=0x0BADF00D), port)


def test_unresponsive_board_raises(port):
    noisy_port = NoisyPort(port)
    driver = Driver(MODEL, noisy_port)
    noisy_port.corrupt_bytes = lambda data: b""
    with pytest.raises(CheckError, match="does not answer"):
        driver.evaluate(generate_queries(3))
    with pytest.raises(CheckError, match="does not answer"):
        Driver(MODEL, noisy_port)


def test_missing_port_is_an_input_error(tmp_path):
    with (
        pytest.raises(InputError, match="nothing-here"),
        connect(MODEL, f"{tmp_path}/nothing-here"),
    ):
        pass


@contextmanager
def serve_on_pseudo_terminal(port):
    """Serve `port` on a pseudo-terminal. Yields its name, and a function that unplugs it."""
    master, slave = pty.openpty()
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            if select.select([master], [], [], 0.05)[0]:
                port.write(os.read(master, 4096))
                os.write(master, port.read(4096))
        os.close(master)

    def unplug():
        stop.set()
        thread.join()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(slave), unplug
    finally:
        unplug()
        os.close(slave)


def test_connect_works_until_the_port_is_unplugged(port):
    with serve_on_pseudo_terminal(port) as (device, unplug), connect(MODEL, device) as driver:
        assert_correct_answers(driver, generate_queries(1000))
        unplug()
        with pytest.raises(CheckError, match="unplugged"):
            driver.evaluate(generate_queries(10))
