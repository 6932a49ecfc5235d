"""A bank of comparators is exact at every threshold, and shares its LUTs."""

import numpy as np
import pytest

from fractile.hw.ir.bits import concatenate_bits
from fractile.hw.ir.comparator_bank import compare_outside_in_luts, compare_thresholds


def make_bank(make_circuit, low, high, thresholds):
    def build(_, operand):
        return [concatenate_bits([bit]) for bit in compare_thresholds(operand, thresholds)]

    return make_circuit(build, [(low, high)], result_count=len(thresholds))


@pytest.mark.parametrize(
    ("low", "high", "count"), [(0, 1, 3), (-5, 9, 12), (-128, 127, 40), (0, 99, 3), (-9000, 50, 9)]
)
def test_each_comparator_switches_at_its_threshold(make_circuit, low, high, count):
    random_thresholds = np.random.default_rng(0).integers(low, high + 1, count).tolist()
    thresholds = [low, 0, high, high + 1, *random_thresholds]
    values = np.unique(np.clip(np.add.outer(thresholds, [-1, 0]), low, high))
    results = make_bank(make_circuit, low, high, thresholds).simulate(values[:, None].tolist())
    np.testing.assert_array_equal(results, values[:, None] >= thresholds)


@pytest.mark.parametrize(("low", "high"), [(-31, 30), (-32, 5), (-32, 31), (-1, 0)])
def test_range_check_is_exact(make_circuit, low, high):
    circuit = make_circuit(lambda _, x: compare_outside_in_luts(x, low, high), [(-32, 31)])
    circuit.assert_computes(lambda x: int(not low <= x <= high), query_count=64)


def test_large_bank_needs_little_more_than_one_lut_per_comparator(make_circuit):
    thresholds = list(range(-100, 100, 3))
    circuit = make_bank(make_circuit, -128, 127, thresholds)
    assert sum(node.luts for node in circuit.datapath.nodes) < 1.3 * len(thresholds)


@pytest.mark.parametrize(("low", "high"), [(-2, 1), (0, 3), (-128, 127), (0, 255)])
def test_extreme_codes_are_detected_in_few_luts(make_circuit, low, high):
    circuit = make_circuit(
        lambda _, x: compare_outside_in_luts(x, low + 1, high - 1), [(low, high)]
    )
    circuit.assert_computes(lambda x: int(x in (low, high)), query_count=256)
    assert sum(node.luts for node in circuit.datapath.nodes) <= 4
