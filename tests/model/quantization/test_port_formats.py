"""Port formats that the user gives must cover the data, and apply to the lags of a series."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.formats import Field
from fractile.model.parameters import Column
from fractile.model.quantization.port_formats import check_formats
from fractile.model.training_statistics import attach_training_statistics
from fractile.utils.errors import InputError

SIGNED_BYTE, UNSIGNED_BYTE = Field("", 8, True), Field("", 8)


@pytest.fixture
def make_adc_network(make_network):
    """Return a factory of networks whose inputs and target are codes from 0 to 255."""

    def make_adc_network(input_names, target_name):
        parameters, _, _ = make_network(inputs=len(input_names))
        columns = tuple(Column(name, -64, 319) for name in input_names)
        gate = replace(parameters.gate, columns=columns, matrix=parameters.gate.matrix / 256)
        parameters = replace(parameters, gate=gate, targets=(target_name,))
        codes = np.arange(256.0)
        X = np.tile(codes[:, None], len(input_names))
        return attach_training_statistics(parameters, X, codes, len(X)), X, codes

    return make_adc_network


@pytest.mark.parametrize("name", ["adc", "dac"])
@pytest.mark.parametrize("source", ["statistics", "rows"])
def test_format_that_misses_the_data_is_refused(make_adc_network, name, source):
    parameters, X, y = make_adc_network(["adc"], "dac")
    if source == "statistics":
        X, y = X[:100], None
    else:
        parameters = replace(parameters, statistics=None)
    with pytest.raises(InputError, match=f"'{name}' covers -128 to 127, .* from 0 to 255"):
        quantize(parameters, X, y, bits=8, formats={name: SIGNED_BYTE})
    quantize(parameters, X, y, bits=8, formats={name: UNSIGNED_BYTE})


def test_one_outlier_does_not_invalidate_a_format(make_adc_network):
    parameters, X, y = make_adc_network(["adc"], "dac")
    X[0], y[0] = 1e12, 1e12
    parameters = attach_training_statistics(parameters, X, y, len(X))
    model = quantize(parameters, X, bits=8, formats={"adc": UNSIGNED_BYTE, "dac": UNSIGNED_BYTE})
    assert model.query_fields[0].bits == model.answer_fields[0].bits == 8


@pytest.mark.parametrize("target_name", ["value", "other"])
def test_series_format_applies_to_lags_without_their_own(make_adc_network, target_name):
    parameters, X, _ = make_adc_network(["value[-1]", "value[-2]", "value[-3]"], target_name)
    formats = {"value": Field("", 12, scale=1 / 16), "value[-3]": UNSIGNED_BYTE}
    model = quantize(parameters, X, bits=8, formats=formats)
    actual = [(field.bits, field.scale) for field in model.query_fields[:3]]
    assert actual == [(12, 1 / 16), (12, 1 / 16), (8, 1)]


@pytest.mark.parametrize(
    ("name", "message"),
    [("value", "from 0 to 255"), ("state", "holds categories"), ("absent", "column 'absent'")],
)
def test_check_formats_needs_no_model(name, message):
    columns = {"value[-1]": np.arange(256), "state": ["on", "off"] * 128, "y": np.zeros(256)}
    check_formats({"value": UNSIGNED_BYTE}, columns, "y")
    with pytest.raises(InputError, match=message):
        check_formats({name: SIGNED_BYTE}, columns, "y")
