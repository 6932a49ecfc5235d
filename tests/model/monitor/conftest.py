"""A model that is exact for a known series, without training."""

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.parameters import Column, Gate, Parameters, QuantileHead

NOISE_WIDTH = 0.1


@pytest.fixture(scope="session")
def make_model():
    """Return a factory of the model ``y = slope · input + logistic noise``, for |input| ≤ 2."""

    def make_model(input_name="x", slope=1.0, **options):
        zeros, columns = np.zeros((1, 1)), (Column(input_name, -2.0, 2.0),)
        gate = Gate(columns, np.eye(1), zeros[0], zeros[0], zeros, zeros, 1)
        head = QuantileHead(zeros, np.full((1, 1, 1), slope), zeros + NOISE_WIDTH)
        rows = np.linspace(-2, 2, 200)[:, None]
        return quantize(Parameters(gate, head, ("y",)), rows, bits=10, **options)

    return make_model


@pytest.fixture
def series():
    """20,000 stationary rows, for which the default model is exact."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 20_000)
    return {"x": x, "y": x + rng.logistic(0, NOISE_WIDTH, len(x))}
