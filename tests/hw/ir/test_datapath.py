"""Dead-node elimination, latency, lanes and names."""

import numpy as np
from amaranth.hdl import Module, Signal
from amaranth.sim import Simulator

from fractile.hw.ir.arithmetic import add
from fractile.hw.ir.datapath import Datapath
from fractile.hw.ir.folding import sum_over_loop
from fractile.hw.ir.pipeline import delay_to_cycle
from fractile.hw.ir.schedule import NodeKind
from fractile.hw.ir.tables import look_up_value
from fractile.hw.plan import Plan
from fractile.model.formats import Field

SQUARES = np.arange(8) ** 2


def build_two_lanes():
    def build_graph(schedule, query):
        with schedule.enter_stage("square"):
            return [look_up_value(SQUARES, query[0]), -1]

    answer_fields = [Field("y", 6), Field("constant", 2, signed=True)]
    return Datapath(build_graph, [Field("x", 3)], answer_fields, Plan(lanes=2))


def test_unused_nodes_and_loops_are_removed(make_circuit):
    def build(schedule, x):
        sum_over_loop(schedule.root.create_inner_loop(3), [x])
        return add(x, 3)

    circuit = make_circuit(build, [(0, 15)], Plan(interval=3))
    circuit.assert_computes(lambda x: x + 3)
    assert circuit.count_nodes(NodeKind.ADDER) == 1


def test_results_are_aligned_to_latest(make_circuit):
    circuit = make_circuit(lambda _, x: [x, delay_to_cycle(x, 4)], [(0, 15)], result_count=2)
    circuit.assert_computes(lambda x: [x, x])
    assert circuit.datapath.latency == 4


def test_tables_are_named_by_lane_and_stage():
    expected = {f"lane{lane}_square_stage.square_table_0": SQUARES.tolist() for lane in range(2)}
    assert build_two_lanes().get_tables() == expected


def test_lane_zero_and_first_field_have_lowest_bits():
    datapath, m, query = build_two_lanes(), Module(), Signal(6)
    answer = datapath.build(m, query)

    async def run_testbench(context):
        context.set(query, 7 << 3 | 2)
        await context.tick().repeat(datapath.latency)
        assert context.get(answer) == 0b11_110001_11_000100

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()
