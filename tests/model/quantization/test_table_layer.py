"""Quantization keeps the sums of a table layer, and turns its scores into shifts."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.formats import Field
from fractile.model.refit import quantize_for_core
from fractile.utils.errors import InputError


def compute_code_errors(model, X):
    gate = model.source.gate
    codes = model.gate.expand_inputs(model.gate.encode(X, model.columns)[0])
    return codes - gate.tables.encode(gate.expand_inputs(X))


def test_default_formats_give_exact_sums(make_network):
    parameters, X, _ = make_network(0, 3, 2, 2, ["tables", "categories", "novelty"])
    model = quantize(parameters, X)
    assert [field.bits for field in model.gate.fields[1:]] == [8, 8]
    assert not any(entry.curve for entry in model.gate.inputs)
    z = model.gate(model.gate.encode(X, model.columns)[0]).z
    assert (np.abs(z) <= model.gate.z_limits).all()
    scaled = z @ model.gate.z_step + model.gate.z_offset
    np.testing.assert_allclose(scaled, parameters.gate.scale_inputs(X), atol=1e-9)


def test_score_weights_are_powers_of_two(make_network):
    parameters, X, _ = make_network(1, 2, 4, 4, ["tables"])
    weights = quantize(parameters, X, bits=10).gate.score.weights
    assert np.bitwise_count(weights).sum(axis=1).tolist() == [1] * 4


@pytest.mark.parametrize(
    ("extras", "formats"), [([], {"x0": Field("adc", 16, False, 2**-14, -2.0)}), (["curves"], {})]
)
def test_other_port_formats_map_to_the_codes_of_the_tables(make_network, extras, formats):
    parameters, X, _ = make_network(2, 2, 1, 1, ["tables", *extras])
    errors = compute_code_errors(quantize(parameters, X, bits=14, formats=formats), X)
    assert np.abs(errors).max() <= 1
    assert np.mean(errors != 0) < 0.05


@pytest.mark.parametrize(
    ("field", "message"), [("entries", "too few bits.*entries"), ("thresholds", "thresholds")]
)
def test_reloadable_core_refuses_wider_entries_and_other_thresholds(make_network, field, message):
    parameters, X, _ = make_network(3, 2, 1, 1, ["tables"])
    layer = parameters.gate.tables
    gate = replace(parameters.gate, tables=replace(layer, **{field: 2 * getattr(layer, field)}))
    with pytest.raises(InputError, match=message):
        quantize_for_core(quantize(parameters, X, bits=8), replace(parameters, gate=gate), X)
