"""A generated core equals the integer model bit for bit, at any size, word length and folding."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fractile.hw.core import build_datapath
from fractile.hw.export.design_files import write_design
from fractile.hw.folder import Design
from fractile.hw.ir.schedule import InfeasibleScheduleError
from fractile.hw.plan import Plan
from fractile.model import quantize
from fractile.model.formats import Field
from fractile.sim.verify import verify

pytestmark = pytest.mark.slow


def assert_core_matches_model(model, plan, output_directory, query_count=80):
    """Generate the core and simulate it. `verify` raises on the first mismatch."""
    write_design(output_directory, Design(model, plan))
    assert verify(output_directory, queries=query_count).icarus_query_count >= query_count


@st.composite
def draw_plan(draw):
    interval = draw(st.sampled_from([1, 2, 3, 6, 24, 60]))
    return Plan(
        lanes=draw(st.integers(1, 2)),
        interval=interval,
        clock_mhz=draw(st.sampled_from([30, 100, 180])),
        family=draw(st.sampled_from(["ecp5", "ice40"])),
        dsps_per_lane=draw(st.sampled_from([100, 3, 0])),
        neuron_cycle_count=draw(st.integers(0, 6)),
        steps_per_unit=draw(st.integers(1, min(3, interval))),
        interleaved=interval < 20 or draw(st.booleans()),
        bits_per_step=draw(st.integers(1, 2)),
        min_luts_per_bram=draw(st.sampled_from([300, 20])),
        reloadable=draw(st.booleans()),
    )


@settings(max_examples=14)
@given(plan=draw_plan(), seed=st.integers(0, 2**16), bits=st.sampled_from([None, 4, 6, 8]))
def test_random_model_and_plan(make_network, tmp_path_factory, plan, seed, bits):
    generator = np.random.default_rng(seed)
    neuron_count = int(generator.integers(1, 14))
    keep = int(generator.integers(1, min(neuron_count, 2 + plan.interval) + 1))
    extras = [extra for extra in make_network.EXTRAS if generator.random() < 0.3]
    parameters, X, y = make_network(seed, int(generator.integers(1, 4)), neuron_count, keep, extras)
    model = quantize(parameters, X, y, bits, tolerance=0.02)
    model = model.with_cdf() if generator.random() < 0.3 else model
    try:
        build_datapath(model, plan)
    except InfeasibleScheduleError:
        assume(False)
    assert_core_matches_model(model, plan, tmp_path_factory.mktemp("core"), query_count=40)


@pytest.mark.parametrize(
    ("bits", "input_count", "neuron_count", "keep"), [(4, 1, 1, 1), (6, 1, 3, 3), (8, 3, 7, 2)]
)
def test_short_word_lengths_and_odd_counts(
    make_network, tmp_path, bits, input_count, neuron_count, keep
):
    model = quantize(*make_network(1, input_count, neuron_count, keep), bits)
    assert_core_matches_model(model, Plan(dsps_per_lane=99), tmp_path)


def test_all_optional_stages_together(make_network, tmp_path):
    extras = set(make_network.EXTRAS) - {"tree", "flat"}
    model = quantize(*make_network(2, 3, 9, 2, extras), tolerance=0.02).with_cdf()
    assert_core_matches_model(model, Plan(interval=12, dsps_per_lane=99), tmp_path)


def test_dense_model_folded_onto_one_sigmoid(make_network, tmp_path):
    model = quantize(*make_network(3, 2, 37, 37), bits=6)
    plan = Plan(interval=360, steps_per_unit=6, dsps_per_lane=99)
    assert build_datapath(model, plan).nodes
    assert_core_matches_model(model, plan, tmp_path, query_count=30)


@pytest.mark.parametrize(("interval", "steps", "beats"), [(4, 4, 1), (6, 3, 2), (30, 9, 3)])
def test_interleaved_bisection(make_network, tmp_path, interval, steps, beats):
    model = quantize(*make_network(6, 2, 6, 3, ["level"]), bits=8)
    plan = Plan(
        interval=interval,
        steps_per_unit=steps,
        neuron_cycle_count=beats,
        interleaved=True,
        dsps_per_lane=99,
    )
    assert_core_matches_model(model, plan, tmp_path, query_count=40)


@pytest.mark.parametrize(("keep", "clock_mhz"), [(1, 200), (2, 100)])
def test_tree_gate(make_network, tmp_path, keep, clock_mhz):
    model = quantize(*make_network(4, 3, 64, keep, ["tree", "level"]), tolerance=0.01)
    assert_core_matches_model(model, Plan(clock_mhz=clock_mhz, family="ecp5"), tmp_path)


def test_user_defined_formats(make_network, tmp_path):
    formats = {
        "x0": Field("adc", 16, False, 4 / 2**16, -1.5),
        "x1": Field("narrow", 5, True, 0.05),
        "y": Field("dac", 6, False, 0.05, -1.0),
    }
    parameters, X, _ = make_network(5)
    X = X.clip(-0.75, 0.75)  # the range of "narrow": `quantize` rejects rows outside a format
    model = quantize(parameters, X, formats=formats, level_range=(0.02, 0.9), tolerance=0.02)
    assert_core_matches_model(model.with_cdf(), Plan(interval=2, dsps_per_lane=99), tmp_path)
