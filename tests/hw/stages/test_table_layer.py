"""The table layer's hardware computes the sums of `TableLayer`."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.hw.export.design_files import write_design
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.hw.stages.table_layer import build_table_layer
from fractile.model import quantize
from fractile.model.formats import Field
from fractile.model.quantization.loadable import LoadableParameters
from fractile.model.refit import quantize_for_core
from fractile.sim.verify import verify


def make_layer_circuit(make_circuit, layer, plan, parameters=None):
    return make_circuit(
        lambda schedule, *codes: build_table_layer(schedule, layer, codes),
        [(-128, 127)] * len(layer.code_step),
        plan,
        parameters,
        result_count=layer.output_count,
    )


def assert_sums_match(circuit, layer, query_count=32, image=()):
    codes = np.random.default_rng(0).integers(-128, 128, (query_count, len(layer.code_step)))
    codes[0], codes[1] = -128, 127
    assert circuit.simulate(codes.tolist(), image) == layer.compute_sums(codes).tolist()


def count_luts(circuit):
    return sum(node.luts for node in circuit.datapath.nodes)


@pytest.mark.parametrize(("table_count", "clock_mhz"), [(1, 100), (30, 250), (30, 40)])
def test_sums_are_exact(make_network, make_circuit, table_count, clock_mhz):
    layer = make_network(1, 3, 1, 1, ["tables"], table_count)[0].gate.tables
    assert_sums_match(make_layer_circuit(make_circuit, layer, Plan(clock_mhz=clock_mhz)), layer)


@pytest.mark.parametrize("interval", [3, 20])
def test_folded_sums_are_exact_and_smaller(make_network, make_circuit, interval):
    layer = make_network(3, 2, 1, 1, ["tables"], 120)[0].gate.tables
    parallel, folded = (
        make_layer_circuit(make_circuit, layer, Plan(interval=cycles, clock_mhz=250))
        for cycles in (1, interval)
    )
    assert count_luts(folded) < 0.95 * count_luts(parallel)
    assert_sums_match(folded, layer, query_count=8)


@pytest.mark.slow
def test_long_interval_reads_tables_from_block_ram(make_network, make_circuit):
    layer = make_network(4, 2, 1, 1, ["tables"], 200)[0].gate.tables
    parallel = make_layer_circuit(make_circuit, layer, Plan())
    serial = make_layer_circuit(make_circuit, layer, Plan(interval=100, min_luts_per_bram=20))
    assert sum(node.brams for node in serial.datapath.nodes) > 0
    assert count_luts(serial) < 0.7 * count_luts(parallel)
    assert_sums_match(serial, layer, query_count=6)


@pytest.mark.slow
@pytest.mark.parametrize("interval", [1, 12])
def test_new_entries_load_into_a_reloadable_core(make_network, make_circuit, interval):
    parameters, X, _ = make_network(5, 2, 1, 1, ["tables"], 40)
    old_model, gate = quantize(parameters, X, bits=8), parameters.gate
    layer = replace(gate.tables, entries=gate.tables.entries[:, ::-1].copy())
    new_model = quantize_for_core(
        old_model, replace(parameters, gate=replace(gate, tables=layer)), X
    )
    loadable = LoadableParameters.from_model(old_model)
    plan = Plan(interval=interval, reloadable=True)
    circuit = make_layer_circuit(make_circuit, gate.tables, plan, loadable)
    values = loadable.extract_values(new_model)
    memories = circuit.datapath.weight_memories
    image = [word for memory in memories for word in memory.layout.pack_words(values)]
    assert_sums_match(circuit, layer, query_count=8, image=image)


def test_constant_comparators_and_tables_need_no_logic(make_network, make_circuit):
    layer = make_network(2, 2, 1, 1, ["tables"])[0].gate.tables
    thresholds = np.where(layer.thresholds < 0, -9999, 9999)
    layer = replace(layer, thresholds=thresholds, linear_terms=layer.linear_terms[:0])
    circuit = make_layer_circuit(make_circuit, layer, Plan())
    assert not circuit.datapath.nodes
    assert_sums_match(circuit, layer)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keep", "extras", "formats", "plan"),
    [
        (1, ["novelty"], {}, Plan(clock_mhz=250, family="ecp5")),
        (
            2,
            ["categories", "curves"],
            {"x1": Field("adc", 12, False, 2**-10, -2.0)},
            Plan(interval=2, clock_mhz=50, reloadable=True),
        ),
    ],
)
def test_generated_core_matches_model(make_network, tmp_path, keep, extras, formats, plan):
    parameters, X, _ = make_network(3, 3, keep, keep, ["tables", *extras], 12)
    write_design(tmp_path, Design(quantize(parameters, X, bits=6, formats=formats), plan))
    assert verify(tmp_path, queries=60).icarus_query_count >= 60
