"""Products with a constant matrix are exact, shallow, and share adders."""

import numpy as np
import pytest

from fractile.hw.ir.adder_graph import multiply_by_matrix
from fractile.hw.ir.schedule import NodeKind
from fractile.hw.plan import Plan


def make_product(make_circuit, rows):
    return make_circuit(
        lambda _, *inputs: multiply_by_matrix(rows, inputs),
        [(-128, 127)] * len(rows[0]),
        Plan(clock_mhz=250),
        result_count=len(rows),
    )


@pytest.mark.parametrize("seed", range(3))
def test_product_is_exact(make_circuit, seed):
    matrix = np.random.default_rng(seed).choice([-8, -5, -2, -1, 0, 1, 2, 3, 4], (8, 4))
    matrix[0], matrix[1] = 0, [-1, -2, 0, -1]
    circuit = make_product(make_circuit, matrix.tolist())
    circuit.assert_computes(lambda *inputs: (matrix @ inputs).tolist())


def test_rows_share_a_pair_of_terms_at_any_shift(make_circuit):
    circuit = make_product(make_circuit, [[1, 2, 1], [-4, -8, 1], [2, 4, -1]])
    assert circuit.count_nodes(NodeKind.ADDER) == 4


def test_eight_terms_take_three_levels_whatever_their_signs(make_circuit):
    circuit = make_product(make_circuit, [[1, 1, 1, 1, 1, -1, -1, -1]])
    assert max(node.cycle for node in circuit.datapath.nodes if node.kind is NodeKind.ADDER) == 3
