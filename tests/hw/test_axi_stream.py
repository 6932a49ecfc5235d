"""The `AxiStream` component, in Amaranth's simulator."""

from amaranth.sim import Simulator

from fractile.hw.axi_stream import AxiStream
from fractile.hw.core import Core


def test_tuser_is_returned_with_each_answer(get_design, make_records):
    design = get_design("plain")
    dut = AxiStream(Core(design.model, design.plan), user_bits=6)
    queries, expected_answers = (
        [int.from_bytes(record, "little") for record in records]
        for records in make_records(design.model)
    )
    received = []

    async def run_testbench(ctx):
        ctx.set(dut.m_axis.tready, 1)
        await ctx.tick()
        for cycle in range(len(queries) + dut.latency):
            ctx.set(dut.s_axis.tvalid, cycle < len(queries))
            ctx.set(dut.s_axis.tdata, queries[cycle % len(queries)])
            ctx.set(dut.s_axis.tuser, cycle % len(queries))
            if ctx.get(dut.m_axis.tvalid):
                received.append((ctx.get(dut.m_axis.tuser), ctx.get(dut.m_axis.tdata)))
            await ctx.tick()

    simulator = Simulator(dut)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()
    assert received == list(enumerate(expected_answers))
