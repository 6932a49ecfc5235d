"""The logit table's address equals the integer model's."""

import numpy as np
import pytest

from fractile.hw.stages.level_table import build_logit_address
from fractile.model.integer.quantile_head import ClosedFormQuantile


@pytest.mark.parametrize(
    ("level_bits", "exponent_count", "mantissa_count"), [(4, 4, 2), (8, 8, 4), (7, 8, 16)]
)
def test_logit_address_of_every_level(make_circuit, level_bits, exponent_count, mantissa_count):
    logit = ClosedFormQuantile(
        np.zeros((2, exponent_count, mantissa_count), np.int64), np.ones(1, np.int64), 0
    )
    circuit = make_circuit(
        lambda _, level: build_logit_address(level, level_bits, exponent_count, mantissa_count),
        [(0, 2**level_bits - 1)],
    )
    levels = np.arange(2**level_bits)[:, None]
    assert circuit.simulate(levels) == logit.compute_address(levels, level_bits).tolist()
