"""Runs small graphs on Amaranth's simulator."""

import itertools
import random

import pytest
from amaranth.hdl import ClockDomain, Module, Signal
from amaranth.sim import Simulator

from fractile.hw.ir.arithmetic import assume_range
from fractile.hw.ir.datapath import Datapath
from fractile.hw.ir.parameter_store import WritePort
from fractile.hw.ir.schedule import Schedule
from fractile.hw.plan import Plan
from fractile.model.formats import Field, compute_bit_width

RESULT_BITS = 32


class Circuit:
    """The datapath of ``build(schedule, *inputs)``, for inputs in the inclusive `ranges`."""

    def __init__(self, build, ranges, plan=None, parameters=None, result_count=1):
        def build_graph(schedule, ports):
            inputs = [assume_range(port, *pair) for port, pair in zip(ports, ranges, strict=True)]
            results = build(schedule, *inputs)
            return results if isinstance(results, list | tuple) else [results]

        self.ranges = ranges
        self.plan = plan or Plan()
        self.input_fields = [
            Field("x", compute_bit_width(low, high), low < 0) for low, high in ranges
        ]
        self.result_fields = [Field("y", RESULT_BITS, signed=True)] * result_count
        self.datapath = Datapath(
            build_graph, self.input_fields, self.result_fields, self.plan, parameters
        )

    def simulate(self, queries, image=()):
        """Write `image`, send one query per interval, and return the list of results of each.

        The inputs are random between queries, so a graph that samples them too late fails.
        """
        interval, latency = self.plan.interval, self.datapath.latency
        m = Module()
        m.domains.sync = ClockDomain()
        inputs = Signal(sum(field.bits for field in self.input_fields))
        outputs = Signal(RESULT_BITS * len(self.result_fields))
        write_port = WritePort(Signal(), Signal(16), Signal(32))
        result = self.datapath.build(m, inputs, write_port)
        m.d.comb += outputs.eq(result)
        noise, answers = random.Random(0), []

        async def run_testbench(context):
            for address, word in enumerate(image):
                for signal, value in zip(write_port, (1, address, word), strict=True):
                    context.set(signal, value)
                await context.tick().repeat(interval)
            context.set(write_port.enable, 0)
            for cycle in range((len(queries) - 1) * interval + latency + 1):
                index, phase = divmod(cycle, interval)
                if phase == 0 and index < len(queries):
                    context.set(inputs, self._pack_query(queries[index]))
                else:
                    context.set(inputs, noise.getrandbits(len(inputs)))
                if cycle >= latency and (cycle - latency) % interval == 0:
                    offsets = range(0, len(outputs), RESULT_BITS)
                    fields = [outputs[start : start + RESULT_BITS] for start in offsets]
                    answers.append([context.get(field.as_signed()) for field in fields])
                await context.tick()

        simulator = Simulator(m)
        simulator.add_clock(1e-8)
        simulator.add_testbench(run_testbench)
        simulator.run()
        return answers

    def assert_computes(self, reference, query_count=32, image=()):
        """Compare with ``reference(*inputs)`` on all inputs, or on corners and random ones."""
        queries = self._generate_queries(query_count)
        expected = [reference(*query) for query in queries]
        expected = [list(row) if isinstance(row, list | tuple) else [row] for row in expected]
        assert self.simulate(queries, image) == expected

    def count_nodes(self, kind):
        return sum(node.kind is kind for node in self.datapath.nodes)

    def _generate_queries(self, query_count):
        values = [range(low, high + 1) for low, high in self.ranges]
        queries = list(itertools.islice(itertools.product(*values), query_count + 1))
        if len(queries) <= query_count:
            return queries
        generator = random.Random(0)
        queries = list(itertools.islice(itertools.product(*self.ranges), query_count // 2))
        while len(queries) < query_count:
            queries.append(tuple(generator.choice(choices) for choices in values))
        return queries

    def _pack_query(self, query):
        word = 0
        for field, value in reversed(list(zip(self.input_fields, query, strict=True))):
            word = (word << field.bits) | (int(value) % (1 << field.bits))
        return word


@pytest.fixture(scope="session")
def make_circuit():
    return Circuit


@pytest.fixture
def schedule():
    """An empty schedule with an interval of 12 cycles."""
    return Schedule(Plan(interval=12))
