"""The contracts between integer gates, heads and the map of loadable parameters."""

from copy import deepcopy

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.quantization.loadable import LoadableParameters


def test_head_uses_locations_and_scales_that_the_gate_supplies(make_network):
    parameters, X, _ = make_network()
    model = quantize(parameters, X, bits=10)
    head, output = model.head, model.gate(model.encode(X, 0.5)[:, :-1])
    levels = head.level.encode([[0.1, 0.9]])
    original = head.search(output, levels)

    locations = head.location.compute_selected(output.z, output.neurons) + (5 << head.fraction_bits)
    assert (head.search(output._replace(locations=locations), levels) == original + 5).all()
    narrower = head.search(
        output._replace(inverse_scales=4 * head.inverse_scale[output.neurons]), levels
    )
    assert np.diff(narrower).mean() < 0.8 * np.diff(original).mean()


def test_loadable_arrays_are_found_by_key_in_a_copied_model(make_network):
    parameters, X, _ = make_network()
    model = quantize(parameters, X, bits=8)
    weights = LoadableParameters.from_model(deepcopy(model))
    indices = weights.get_indices("gate.score.weights")
    np.testing.assert_array_equal(weights.values[indices], model.gate.score.weights)
    with pytest.raises(KeyError):
        weights.get_indices("gate.exp")
