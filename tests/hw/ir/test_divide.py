"""The divider rounds down."""

import operator

import pytest

from fractile.hw.ir.divide import divide


@pytest.mark.parametrize(
    ("max_numerator", "denominator_range", "quotient_bits"),
    [(15, (1, 4), 4), (4000, (63, 255), 6), (1023, (256, 257), 2)],
)
def test_quotient_is_exact(make_circuit, max_numerator, denominator_range, quotient_bits):
    circuit = make_circuit(
        lambda _, a, b: divide(a, b, quotient_bits), [(0, max_numerator), denominator_range]
    )
    circuit.assert_computes(operator.floordiv, 64)


def test_constant_denominator(make_circuit):
    make_circuit(lambda _, x: divide(x, 7, 3), [(0, 55)]).assert_computes(lambda x: x // 7, 56)
