"""A cocotb bench in which the core estimates the resistance for each run of the plant."""

import json
from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge

from fractile.apps.control import Move
from fractile.apps.control.controller import clip_resistance
from fractile.apps.control.rig import Runs
from fractile.model import load
from fractile.model.formats import pack_fields, unpack_fields

CLOCK_PERIOD_NS = 10
STEADY_STATE_TEMPERATURE = 40
THERMAL_TIME_CONSTANT = 20


async def reset_core(core):
    core.query_valid.value = 0
    core.query_data.value = 0
    core.query_last.value = 0
    core.answer_ready.value = 1
    core.rst.value = 1
    await ClockCycles(core.clk, 2)
    core.rst.value = 0


async def wait_until_high(clock, signal):
    await RisingEdge(clock)
    while not signal.value:
        await RisingEdge(clock)


async def query_core(core, query):
    core.query_data.value = query
    core.query_valid.value = 1
    await wait_until_high(core.clk, core.query_ready)
    core.query_valid.value = 0
    await wait_until_high(core.clk, core.answer_valid)
    return int(core.answer_data.value)


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def run_closed_loop(core):
    job, model = json.loads(Path("job.json").read_bytes()), load("model.npz")
    Clock(core.clk, CLOCK_PERIOD_NS, "ns").start(start_high=False)
    await reset_core(core)
    records, temperature = [], 0.0
    for load_fraction, noise in zip(job["load"], job["noise"], strict=True):
        run = Runs(np.array([temperature]), np.array([load_fraction]), np.array([noise]))
        (query,) = pack_fields(model.query_fields, model.encode(run.conditions, job["level"]))
        code = unpack_fields(model.answer_fields, [await query_core(core, query)])[0, 0]
        estimate = float(clip_resistance(model.answer_fields[0].decode(code)))
        time = Move().simulate_trajectory(float(run.resistance[0]), estimate)[-1, 0]
        records.append([temperature, estimate, time])
        # The run heats the oil, so each answer affects the next query.
        temperature += (STEADY_STATE_TEMPERATURE - temperature) * time / THERMAL_TIME_CONSTANT
    Path("log.json").write_text(json.dumps(records))
