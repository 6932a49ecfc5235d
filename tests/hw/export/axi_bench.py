"""cocotb tests of the AXI wrappers, driven by cocotbext-axi.

test_axi_verilog.py writes their config.json.
"""

import json
import logging
import random
from itertools import count, product
from pathlib import Path
from types import SimpleNamespace

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import (
    AxiLiteBus,
    AxiLiteMaster,
    AxiResp,
    AxiStreamBus,
    AxiStreamSink,
    AxiStreamSource,
)

CONFIG = SimpleNamespace(**json.loads(Path("config.json").read_text()))
QUERIES, ANSWERS = (list(map(bytes.fromhex, rows)) for rows in (CONFIG.queries, CONFIG.answers))
NEW_ANSWERS, IMAGE = list(map(bytes.fromhex, CONFIG.new_answers)), bytes.fromhex(CONFIG.image)
ADDRESS = SimpleNamespace(**CONFIG.addresses)
BUSY, DONE, LOADED, START, CLEAR = 1, 2, 4, 1, 2
DRAIN_CYCLES = CONFIG.latency + 2 * CONFIG.interval + 10  # no answer can take longer

test = cocotb.test(timeout_time=2, timeout_unit="ms")


def generate_pauses(probability):
    return (random.random() < probability for _ in count())


class Testbench:
    def __init__(self, dut):
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.dut = dut
        clocking = (dut.aclk, dut.aresetn, False)  # False: the reset is active low
        if hasattr(dut, "s_axis_tdata"):
            self.source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), *clocking)
            self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), *clocking)
        if hasattr(dut, "s_axis_weights_tdata"):
            bus = AxiStreamBus.from_prefix(dut, "s_axis_weights")
            self.weight_source = AxiStreamSource(bus, *clocking)
        if hasattr(dut, "s_axi_wdata"):
            self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), *clocking)

    async def start(self):
        Clock(self.dut.aclk, 10, "ns").start(start_high=False)
        await self.reset()
        return self

    async def reset(self):
        self.dut.aresetn.value = 0
        await self.wait_cycles(1)
        self.dut.aresetn.value = 1
        await self.wait_cycles(1)

    async def wait_cycles(self, cycles):
        await ClockCycles(self.dut.aclk, cycles)

    def send_packets(self, *lengths):
        packets = [random.choices(range(len(QUERIES)), k=length) for length in lengths]
        for rows in packets:
            self.source.send_nowait(b"".join(QUERIES[row] for row in rows))
        return packets

    async def expect_answers(self, packets, answers=ANSWERS):
        for rows in packets:
            assert (await self.sink.recv()).tdata == b"".join(answers[row] for row in rows)
        await self.wait_cycles(DRAIN_CYCLES)
        assert self.sink.empty() and self.sink.idle()

    async def write_word(self, address, word):
        return (await self.host.write(address, word.to_bytes(4, "little"))).resp

    async def run_query(self, row):
        result = await self.host.write(ADDRESS.QUERY, QUERIES[row][: CONFIG.query_unpadded_size])
        assert result.resp == AxiResp.OKAY
        assert await self.write_word(ADDRESS.CONTROL, START) == AxiResp.OKAY
        return await self.read_answer()

    async def read_answer(self):
        while await self.host.read_dword(ADDRESS.STATUS) & (BUSY | DONE) != DONE:
            await self.wait_cycles(8)
        result = await self.host.read(ADDRESS.ANSWER, CONFIG.answer_unpadded_size)
        return result.data.ljust(len(ANSWERS[0]), b"\0")

    async def read_counters(self):
        return await self.host.read_dwords(ADDRESS.ANSWER_COUNT, 4)

    async def load_image(self, data):
        """Return the set of responses to the writes."""
        words = [int.from_bytes(data[i : i + 4], "little") for i in range(0, len(data), 4)]
        addresses = [ADDRESS.WEIGHT] * (len(words) - 1) + [ADDRESS.LAST_WEIGHT]
        return {await self.write_word(*write) for write in zip(addresses, words, strict=True)}


def compute_expected_counters(rows):
    flags = [ANSWERS[row][CONFIG.answer_unpadded_size - 1] for row in rows]
    return [len(rows), *(sum(value >> bit & 1 for value in flags) for bit in range(3))]


@test
async def stream_tolerates_gaps_and_back_pressure(dut):
    bench = await Testbench(dut).start()
    for gaps, pressure in product([0, 0.5], [0, 0.7]):
        bench.source.set_pause_generator(generate_pauses(gaps))
        bench.sink.set_pause_generator(generate_pauses(pressure))
        await bench.expect_answers(bench.send_packets(1, 2, 3, 1, 4, 5, 17))


@test
async def stream_has_planned_rate_and_latency(dut):
    bench = await Testbench(dut).start()
    beat_count = CONFIG.long_packet_length // CONFIG.lanes
    receiver = cocotb.start_soon(
        bench.expect_answers(bench.send_packets(beat_count * CONFIG.lanes))
    )
    query_cycles, answer_cycles = [], []
    for cycle in count():
        await RisingEdge(dut.aclk)
        if int(dut.s_axis_tvalid.value & dut.s_axis_tready.value):
            query_cycles.append(cycle)
        if int(dut.m_axis_tvalid.value & dut.m_axis_tready.value):
            answer_cycles.append(cycle)
        if receiver.done():
            break
    assert answer_cycles[-1] - answer_cycles[0] == (beat_count - 1) * CONFIG.interval
    assert 0 <= answer_cycles[0] - query_cycles[0] - CONFIG.latency < CONFIG.interval


@test
async def stream_loses_no_answer_when_full(dut):
    bench = await Testbench(dut).start()
    bench.sink.pause = True
    packets = bench.send_packets(
        *random.choices([1, 2, 4], k=2 * DRAIN_CYCLES // CONFIG.interval + 8)
    )
    await bench.wait_cycles(3 * DRAIN_CYCLES)
    assert not bench.source.empty()
    bench.sink.pause = False
    await bench.expect_answers(packets)


@test
async def stream_reset_discards_queries_in_flight(dut):
    bench = await Testbench(dut).start()
    bench.sink.set_pause_generator(generate_pauses(0.5))
    for cycles in (3, CONFIG.latency, CONFIG.latency + 9):
        bench.send_packets(CONFIG.long_packet_length)
        await bench.wait_cycles(cycles)
        await bench.reset()
        await bench.expect_answers(bench.send_packets(2, 5))


@test
async def stream_truncated_query_gets_no_answer(dut):
    bench = await Testbench(dut).start()
    await bench.source.send(QUERIES[0] + QUERIES[1][: CONFIG.query_unpadded_size - 1])
    await bench.expect_answers([[0], *bench.send_packets(1)])


@test
async def lite_queries_identity_and_counters(dut):
    bench = await Testbench(dut).start()
    host, rows = bench.host, [0, 1, 2, len(QUERIES) - 1, len(QUERIES) - 2, 20]
    assert await host.read_dwords(ADDRESS.IDENTITY, 2) == [CONFIG.model_id, LOADED]
    writing, reading = host.write_if, host.read_if
    for row in rows:
        assert await bench.run_query(row) == ANSWERS[row]
        for channel in (writing.aw_channel, writing.w_channel, writing.b_channel):
            channel.set_pause_generator(generate_pauses(random.choice([0, 0.7])))
        for channel in (reading.ar_channel, reading.r_channel):
            channel.set_pause_generator(generate_pauses(random.choice([0, 0.7])))
    assert await bench.read_counters() == compute_expected_counters(rows)
    await bench.write_word(ADDRESS.CONTROL, CLEAR)
    assert await bench.read_counters() == compute_expected_counters([])


@test
async def lite_access_without_effect_gets_slverr(dut):
    bench = await Testbench(dut).start()
    for offset, byte in enumerate(QUERIES[5][: CONFIG.query_unpadded_size]):
        await bench.host.write_byte(ADDRESS.QUERY + offset, byte)
    assert await bench.write_word(ADDRESS.CONTROL, START) == AxiResp.OKAY
    assert await bench.write_word(ADDRESS.QUERY, 0xFFFFFFFF) == AxiResp.SLVERR
    assert await bench.write_word(ADDRESS.CONTROL, START) == AxiResp.SLVERR
    assert await bench.read_answer() == ANSWERS[5]
    assert await bench.write_word(ADDRESS.IDENTITY, 0) == AxiResp.SLVERR
    assert (await bench.host.read(0x0C, 4)).resp == AxiResp.SLVERR
    assert (await bench.host.read(ADDRESS.QUERY, 4)).data == QUERIES[5][:4]
    assert await bench.read_counters() == compute_expected_counters([5])


@test
async def lite_reset_discards_query(dut):
    bench = await Testbench(dut).start()
    await bench.write_word(ADDRESS.CONTROL, START)
    await bench.reset()
    await bench.wait_cycles(DRAIN_CYCLES)
    assert await bench.host.read_dword(ADDRESS.STATUS) == LOADED
    assert await bench.run_query(7) == ANSWERS[7]
    assert await bench.read_counters() == compute_expected_counters([7])


@test
async def both_buses_share_the_core(dut):
    bench = await Testbench(dut).start()
    bench.sink.set_pause_generator(generate_pauses(0.4))
    packets, register_rows = bench.send_packets(7, 1, 100, 2, 50), [3, len(QUERIES) - 1, 9]
    for row in register_rows:
        assert await bench.run_query(row) == ANSWERS[row]
    await bench.expect_answers(packets)
    assert await bench.read_counters() == compute_expected_counters(
        [row for rows in [*packets, register_rows] for row in rows]
    )


async def assert_model_switches_once(bench, load_operation):
    """Load while queries stream: the answers are the old model's, and then the new one's."""
    bench.sink.set_pause_generator(generate_pauses(0.3))
    (rows,) = bench.send_packets(4 * CONFIG.lanes * DRAIN_CYCLES // CONFIG.interval)
    await bench.wait_cycles(DRAIN_CYCLES)
    await load_operation
    received, size = (await bench.sink.recv()).tdata, len(ANSWERS[0])
    old, new = (b"".join(answers[row] for row in rows) for answers in (ANSWERS, NEW_ANSWERS))
    assert received not in (old, new)
    assert any(received == old[:boundary] + new[boundary:] for boundary in range(0, len(old), size))


@test
async def weights_from_stream_take_effect_between_two_answers(dut):
    bench = await Testbench(dut).start()
    bench.weight_source.set_pause_generator(generate_pauses(0.3))
    await assert_model_switches_once(bench, bench.weight_source.send(IMAGE))
    assert (dut.loaded.value, dut.identity.value) == (1, CONFIG.new_model_id)


@test
async def reload_blocks_queries_until_image_is_complete(dut):
    bench = await Testbench(dut).start()
    await bench.load_image(bytes(4) + IMAGE[4:12])  # the signature of another core
    assert await bench.host.read_dwords(ADDRESS.IDENTITY, 2) == [CONFIG.model_id, LOADED]
    await assert_model_switches_once(bench, bench.load_image(IMAGE))
    assert await bench.host.read_dword(ADDRESS.IDENTITY) == CONFIG.new_model_id

    await bench.load_image(IMAGE[:40])
    await bench.reset()
    packets = bench.send_packets(3)
    await bench.wait_cycles(DRAIN_CYCLES)
    assert bench.sink.empty() and not await bench.host.read_dword(ADDRESS.STATUS) & LOADED
    assert await bench.load_image(IMAGE) == {AxiResp.OKAY}
    await bench.expect_answers(packets, NEW_ANSWERS)
    assert await bench.run_query(4) == NEW_ANSWERS[4]
