"""Read-only tables, and the cost of memories."""

import numpy as np
import pytest

from fractile.hw.device import FAMILIES
from fractile.hw.ir.schedule import NodeKind
from fractile.hw.ir.tables import count_block_rams, estimate_ram_cost, look_up_row, look_up_value
from fractile.hw.plan import Plan


def generate_rows(*shape, limit=500):
    return np.random.default_rng(0).integers(-limit, limit, shape)


@pytest.mark.parametrize("address_range", [(0, 15), (0, 10), (-8, 7), (-3, 9), (5, 20)])
@pytest.mark.parametrize("bram_luts", [1, 1000])
def test_table_is_read_at_every_address(make_circuit, address_range, bram_luts):
    low, high = address_range
    values = generate_rows(high - low + 1)
    circuit = make_circuit(
        lambda _, address: look_up_value(values, address, first_address=low),
        [address_range],
        Plan(min_luts_per_bram=bram_luts),
    )
    circuit.assert_computes(lambda address: values[address - low])
    assert sum(node.brams for node in circuit.datapath.nodes) == (bram_luts == 1)


def test_address_beyond_table_reads_nearest_row(make_circuit):
    circuit = make_circuit(lambda _, x: look_up_value(np.array([4, 9, 2]), x), [(-2, 5)])
    circuit.assert_computes(lambda x: [4, 9, 2][min(max(x, 0), 2)])


def test_wide_row_is_split_and_constant_column_is_not_stored(make_circuit):
    rows = generate_rows(6, 5, limit=2**20)
    rows[:, 2] = -77
    circuit = make_circuit(lambda _, x: look_up_row(rows, x), [(0, 5)], result_count=5)
    circuit.assert_computes(lambda address: rows[address].tolist())
    memories = [node for node in circuit.datapath.nodes if node.kind is NodeKind.MEMORY]
    assert [node.bits for node in memories] == [63, 21]


def test_table_that_exceeds_cycle_is_pipelined(make_circuit):
    values = generate_rows(100)
    circuit = make_circuit(lambda _, x: look_up_value(values, x), [(0, 99)], Plan(clock_mhz=250))
    circuit.assert_computes(lambda address: values[address], 100)
    assert circuit.count_nodes(NodeKind.MEMORY) > 1


def test_constant_address_gives_constants():
    assert look_up_row(np.array([[1, 2], [3, 4]]), 6, first_address=5) == [3, 4]


@pytest.mark.parametrize(
    ("depth", "width", "expected"), [(256, 16, 1), (257, 16, 2), (2048, 2, 1), (512, 24, 3)]
)
def test_block_ram_count_uses_best_aspect_ratio(depth, width, expected):
    assert count_block_rams(FAMILIES["ice40"], depth, width) == expected


@pytest.mark.parametrize(
    ("family", "depth", "brams"), [("ecp5", 64, 0), ("ecp5", 65, 1), ("ice40", 8, 1)]
)
def test_shallow_ram_uses_luts_if_family_can(family, depth, brams):
    cost = estimate_ram_cost(FAMILIES[family], depth, 8)
    assert cost.brams == brams and (cost.luts > 0) == (brams == 0)


@pytest.mark.parametrize(("address_bits", "is_smooth"), [(5, False), (7, False), (9, True)])
def test_fast_table_shares_its_subfunctions(make_circuit, address_bits, is_smooth):
    addresses = np.arange(1 << address_bits)
    noise = np.random.default_rng(0).integers(-64, 64, len(addresses))
    values = addresses**2 >> 11 if is_smooth else noise
    circuit = make_circuit(
        lambda _, address: look_up_value(values, address),
        [(0, len(values) - 1)],
        Plan(clock_mhz=250),
    )
    circuit.assert_computes(values.item, query_count=len(values))
    unshared_luts = 7 * (len(values) // 8 - 1)
    max_luts = unshared_luts / 3 if is_smooth else unshared_luts
    assert sum(node.luts for node in circuit.datapath.nodes) <= max_luts
