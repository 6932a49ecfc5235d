from dataclasses import replace

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.parameters import ClassHead, ClassParameters, Flag
from fractile.sim.stimulus.activation import compute_shortfalls, search_activating_inputs
from fractile.sim.stimulus.boundaries import compute_decisions, find_boundary_pairs
from fractile.sim.stimulus.coverage import measure_coverage
from fractile.sim.stimulus.directed import select_directed_queries
from fractile.sim.stimulus.faults import FaultSimulator
from fractile.sim.stimulus.random_queries import QuerySampler
from fractile.sim.stimulus.sequence import QuerySequence


def create_sampler(model, X=None):
    return QuerySampler(model, X, np.random.default_rng(0))


def replace_neuron(model, neuron, parameters):
    """Return a whole model with one neuron's parameters in the order of `FaultSimulator`."""
    remaining = list(parameters)

    def take(array):
        array = array.copy()
        row = array.reshape(len(array), -1)[neuron]
        row[:] = [remaining.pop(0) for _ in row]
        return array

    def take_affine(affine):
        return replace(affine, weights=take(affine.weights), bias=take(affine.bias))

    gate, head = replace(model.gate, score=take_affine(model.gate.score)), model.head
    if remaining:
        head = replace(head, location=take_affine(head.location))
        if model.answers_cdf or not head.closed_form:
            head = replace(head, inverse_scale=take(head.inverse_scale))
        if form := head.log_closed_form:
            head = replace(head, log_closed_form=replace(form, scale=take(form.scale)))
    return replace(model, gate=gate, head=head)


@pytest.fixture(scope="module")
def directed(model):
    return select_directed_queries(create_sampler(model))


@pytest.fixture(scope="module")
def wide_model(make_network):
    return quantize(*make_network(0, 40, 64, 4, ["squares"]), bits=10)


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
def test_queries_have_the_requested_count_and_fit_their_fields(model, rows, count):
    model = model.with_cdf()
    directed = QuerySequence(create_sampler(model), 1, count).generate_block(0, count)
    for queries in directed, create_sampler(model, rows[0]).sample(count):
        assert queries.shape == (count, len(model.query_fields))
        for field, codes in zip(model.query_fields, queries.T, strict=True):
            assert field.low <= codes.min() and codes.max() <= field.high


def test_directed_queries_include_user_rows_and_extreme_codes(model, rows):
    queries = select_directed_queries(create_sampler(model, rows[0][:20]), 1000)
    input_codes = {tuple(row) for row in queries[:, :2]}
    assert input_codes >= {tuple(row) for row in model.encode(rows[0][:20], 0.5)[:, :2]}
    for field, codes in zip(model.query_fields, queries.T, strict=True):
        assert {field.low, field.high} <= set(codes)


def test_every_neuron_leads_and_every_reachable_exp_entry_is_read(model, directed):
    output = model.gate(directed[:, :2])
    assert set(output.neurons[output.weights == output.weights.max()]) == set(
        range(model.neuron_count)
    )
    reachable = model.gate(create_sampler(model).sample(50_000)[:, :2]).weights
    assert set(output.weights.flat) == set(reachable.flat)


def test_boundary_pairs_are_one_code_apart_and_find_both_ends_of_an_input(model):
    sampler = create_sampler(model)
    starts, ends = sampler.sample(2000), sampler.sample(2000)[::-1]
    pairs, count = find_boundary_pairs(model, compute_decisions, starts, ends, sampler.random)
    assert (np.abs(pairs[:, 0] - pairs[:, 1]).sum(axis=1) == 1).all()
    entry, crossings = model.gate.inputs[0], {tuple(pair) for pair in pairs[:count, :, 0]}
    assert count <= 200
    assert crossings >= {(entry.low - 1, entry.low), (entry.high, entry.high + 1)}


def test_every_lane_gets_every_directed_query(model, directed):
    sequence = QuerySequence(create_sampler(model), lanes=3).directed
    assert not sequence[:3].any()
    for lane in range(3):
        assert set(map(tuple, sequence[lane::3])) >= set(map(tuple, directed))


def test_hill_climbing_activates_neurons_that_no_candidate_does(wide_model):
    sampler = create_sampler(wide_model)
    candidates = sampler.sample(20)
    assert (compute_shortfalls(wide_model.gate, candidates) == 0).any(axis=0).sum() <= 20
    inputs = search_activating_inputs(wide_model.gate, candidates, sampler.random)
    assert (compute_shortfalls(wide_model.gate, inputs) == 0).any(axis=0).all()


@pytest.mark.parametrize(
    ("keep", "extras", "head"),
    [
        (2, ["squares", "mix"], "quantile"),
        (7, [], "cdf"),
        (1, [], "quantile"),
        (1, [], "cdf"),
        (2, ["tree"], "quantile"),
        (3, ["squares"], "class"),
    ],
)
def test_fault_simulation_agrees_with_evaluating_a_mutated_model(make_network, keep, extras, head):
    parameters, X, y = make_network(3, 2, 7, keep, extras)
    if head == "class":
        class_head = ClassHead(("a", "b", "c"), np.arange(3))
        model = quantize(ClassParameters(parameters.gate, class_head, ("kind",)), X, bits=7)
    else:
        model = quantize(parameters, X, y, bits=7)
        model = model.with_cdf() if head == "cdf" else model
    queries, simulator = create_sampler(model).sample(200), FaultSimulator(model)
    expected, detection_count = model.evaluate(queries), 0
    for neuron in range(model.neuron_count):
        mutants = simulator.create_mutants(neuron)
        is_detected = simulator.simulate(neuron, mutants, queries)
        for mutant, column in zip(mutants, is_detected.T, strict=True):
            answers = replace_neuron(model, neuron, mutant).evaluate(queries)
            assert np.array_equal(column, (answers != expected).any(axis=1))
        detection_count += is_detected.sum()
    assert detection_count > 100


@pytest.mark.slow
def test_directed_queries_detect_weight_faults_of_a_wide_model(wide_model):
    queries = select_directed_queries(create_sampler(wide_model))
    coverage = measure_coverage(wide_model, queries)
    assert coverage.neurons == (64, 64)
    assert coverage.sign_flips.covered == coverage.sign_flips.total > 7000
    assert coverage.low_bit_flips.covered > 0.99 * coverage.low_bit_flips.total

    # As many random queries miss more, on whole mutated models that the search never evaluated.
    simulator, random = FaultSimulator(wide_model), np.random.default_rng(1)
    query_sets = queries, create_sampler(wide_model).sample(len(queries))
    expected = [wide_model.evaluate(each) for each in query_sets]
    miss_counts = np.zeros(2, dtype=int)
    for neuron in range(64):
        mutants = simulator.create_mutants(neuron)
        mutant = replace_neuron(wide_model, neuron, random.choice(mutants[len(mutants) // 2 :]))
        miss_counts += [
            np.array_equal(mutant.evaluate(each), answers)
            for each, answers in zip(query_sets, expected, strict=True)
        ]
    assert miss_counts[0] <= 1 < miss_counts[1]


def test_coverage_counts_only_what_the_queries_exercise(model, directed):
    full, single = measure_coverage(model, directed), measure_coverage(model, directed[:1])
    assert full.neurons == (6, 6) and Flag.NOVEL in full.flags and Flag.OUT_OF_RANGE in full.flags
    assert full.sign_flips.covered == full.sign_flips.total == single.sign_flips.total
    assert 1 <= single.neurons.covered <= 2
    assert single.low_bit_flips.covered < full.low_bit_flips.covered / 2
    assert single.table_entries["sigmoid"].covered <= 2 < full.table_entries["sigmoid"].covered
