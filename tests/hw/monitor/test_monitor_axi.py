"""AXI4-Lite reads a monitor's counters and state, and freezes, resets and restores it."""

import numpy as np
import pytest
from amaranth.sim import Simulator

from fractile.hw.monitor_axi import MonitorAxiLite
from fractile.hw.plan import Plan
from fractile.hw.records import Record
from fractile.hw.registers import Control, MonitorControl, Status
from fractile.sim.stimulus.series import SeriesSequence

OKAY, SLVERR = 0, 2


class Manager:
    """Accesses the registers of `wrapper` by name."""

    def __init__(self, context, wrapper):
        self.context, self.wrapper, self.bus = context, wrapper, wrapper.s_axi
        context.set(self.bus.bready, 1)
        context.set(self.bus.rready, 1)

    async def write(self, name, word, index=0):
        context, bus = self.context, self.bus
        context.set(bus.awaddr, self.wrapper.registers[name].address + 4 * index)
        context.set(bus.wdata, int(word) % 2**32)
        for level, signal in ((1, bus.awready), (0, bus.bvalid)):
            context.set(bus.awvalid, level)
            context.set(bus.wvalid, level)
            (response,) = await context.tick().sample(bus.bresp).until(signal)
        return response

    async def read(self, name):
        context, bus, register = self.context, self.bus, self.wrapper.registers[name]
        words = []
        for index in range(register.word_count):
            context.set(bus.araddr, register.address + 4 * index)
            for level, signal in ((1, bus.arready), (0, bus.rvalid)):
                context.set(bus.arvalid, level)
                (word,) = await context.tick().sample(bus.rdata.as_signed()).until(signal)
            words.append(word)
        return words

    async def run_samples(self, samples):
        model, answers = self.wrapper.core.model, []
        query_record, answer_record = Record(model.query_fields), Record(model.answer_fields)
        for sample in samples:
            words = np.frombuffer(query_record.pack(sample[None]), "<u4")
            for index, word in enumerate(words[: query_record.word_count]):
                await self.write("QUERY", word, index)
            await self.write("CONTROL", Control.START)
            while not (await self.read("STATUS"))[0] & Status.DONE:
                pass
            data = np.array(await self.read("ANSWER"), "<i4").tobytes()
            answers.append(answer_record.unpack(data.ljust(answer_record.size, b"\0")))
        return np.vstack(answers)


def get_state_words(state):
    tracker = state.tracker
    return [tracker.location[0], tracker.scale[0], *tracker.offsets[:, 0]]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "interval"), [("plain", 1), ("lagged", 2)])
def test_registers_control_the_state(get_monitor, name, interval):
    model = get_monitor(name)
    wrapper = MonitorAxiLite(model, Plan(interval=interval, clock_mhz=10))
    samples = SeriesSequence(model, None, np.random.default_rng(0), 200).directed[100:]

    async def run_bench(context):
        manager, state = Manager(context, wrapper), model.create_state()

        async def check_samples(batch):
            expected = model.step(state, batch)
            np.testing.assert_array_equal(await manager.run_samples(batch), expected)
            assert await manager.read("STATE") == get_state_words(state)
            return expected

        answers = await check_samples(samples[:45])
        for register_name, field_name in (("ALARM_COUNT", "alarm"), ("DRIFT_COUNT", "drift")):
            count = model.get_column(answers, field_name).sum()
            assert count > 0 and await manager.read(register_name) == [count]
        saved_words = get_state_words(state)
        assert await manager.write("STATE", 0) == SLVERR  # not frozen

        assert await manager.write("MONITOR", MonitorControl.FREEZE) == OKAY
        state.is_frozen = True
        await check_samples(samples[45:50])
        assert get_state_words(state) == saved_words

        await manager.write("MONITOR", MonitorControl.FREEZE | MonitorControl.RESET)
        state = model.create_state()
        assert await manager.read("MONITOR") == [MonitorControl.FREEZE]
        assert await manager.read("STATE") == get_state_words(state) != saved_words
        for index, (low, high) in enumerate(model.tracker.restorable_ranges):
            assert await manager.write("STATE", saved_words[index], index) == OKAY
            assert await manager.write("STATE", low - 1, index) == SLVERR
            assert await manager.write("STATE", high + 1, index) == SLVERR
        tracker = state.tracker
        tracker.location[0], tracker.scale[0], *tracker.offsets[:, 0] = saved_words
        await manager.write("MONITOR", 0)
        await check_samples(samples[50:62])

    simulator = Simulator(wrapper)
    simulator.add_clock(1e-7)
    simulator.add_testbench(run_bench)
    simulator.run()
