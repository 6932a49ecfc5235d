"""A small table and its models, made once for all tests of the flow."""

from types import SimpleNamespace

import pytest

from fractile import flow
from fractile.model import quantize
from fractile.model.table import Table
from fractile.model.table.example import make_example_table


@pytest.fixture(scope="session")
def motor_table():
    return make_example_table(300)


@pytest.fixture(scope="session")
def motor_network(motor_table):
    return flow.fit(motor_table, options=flow.FitOptions(neurons=4))


@pytest.fixture(scope="session")
def motor_model(motor_network, motor_table):
    return flow.quantize(motor_network, motor_table, flow.QuantizeOptions(bits=10))


@pytest.fixture
def stub_training(make_network):
    """A table, and a fast stand-in for `FixedModelTrainer` whose size follows its budget."""
    _, X, y = make_network(0, 2, 1, 1, ["tables"])

    def train(fitting):
        parameters, *_ = make_network(0, 2, 1, 1, ["tables"], max(fitting.max_luts // 10, 8))
        summary = SimpleNamespace(estimated_luts=fitting.max_luts, loss=1 / fitting.max_luts)
        return SimpleNamespace(summary_=summary), quantize(parameters, X, bits=6)

    return Table({"x0": X[:, 0], "x1": X[:, 1]}, y, "y"), lambda *_: train
