"""The compressor tree is exact, and needs fewer LUTs than full adders do."""

import random

import pytest

from fractile.hw.ir.bits import WeightedBits, split_bits
from fractile.hw.ir.compressor import sum_weighted_bits
from fractile.hw.ir.pipeline import delay_to_cycle
from fractile.hw.plan import Plan


def make_sum(make_circuit, ranges, shifts, constant=0, delays=None, clock_mhz=250, margin_ns=0):
    def compute_sum(*values):
        return constant + sum(value << shift for value, shift in zip(values, shifts, strict=True))

    def build(schedule, *inputs):
        terms = [
            split_bits(delay_to_cycle(node, delay)).shift_left(shift)
            for node, shift, delay in zip(inputs, shifts, delays or [0] * len(shifts), strict=True)
        ]
        low, high = (compute_sum(*bounds) for bounds in zip(*ranges, strict=True))
        return sum_weighted_bits(schedule, [*terms, WeightedBits([], constant)], low, high)

    plan = Plan(clock_mhz=clock_mhz, routing_margin_ns=margin_ns)
    return make_circuit(build, ranges, plan), compute_sum


@pytest.mark.parametrize("clock_mhz", [50, 250])
@pytest.mark.parametrize("term_count", [1, 2, 3, 4, 9, 40])
def test_sum_is_exact_for_signed_shifted_and_late_terms(make_circuit, term_count, clock_mhz):
    generator = random.Random(term_count)
    ranges = generator.choices([(0, 1), (0, 2), (0, 7), (-4, 3), (-90, 20)], k=term_count)
    shifts = generator.choices(range(5), k=term_count)
    delays = generator.choices([0, 0, 0, 2, 9], k=term_count)
    constant = generator.randint(-99, 99)
    circuit, compute_sum = make_sum(make_circuit, ranges, shifts, constant, delays, clock_mhz)
    circuit.assert_computes(compute_sum)


def test_long_routes_split_the_counters_at_no_cost_in_luts(make_circuit):
    (whole, _), (split, compute_sum) = (
        make_sum(make_circuit, [(0, 1)] * 61, [0] * 61, margin_ns=margin) for margin in (0.5, 0.9)
    )
    split.assert_computes(compute_sum)
    assert split.datapath.latency > whole.datapath.latency
    assert len({sum(node.luts for node in each.datapath.nodes) for each in (whole, split)}) == 1


@pytest.mark.parametrize(("clock_mhz", "max_luts_per_bit"), [(100, 1.55), (250, 1.7)])
def test_large_sum_is_small_and_shallow(make_circuit, clock_mhz, max_luts_per_bit):
    shifts = [index % 4 for index in range(300)]
    circuit, _ = make_sum(make_circuit, [(0, 3)] * 300, shifts, clock_mhz=clock_mhz)
    assert sum(node.luts for node in circuit.datapath.nodes) < max_luts_per_bit * 600
    assert circuit.datapath.latency <= 14
