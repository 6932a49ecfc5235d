"""Each form of the quantile head has the same bits in Python, in Verilog and in C."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest

from fractile.hw.export.design_files import write_design, write_files
from fractile.hw.export.firmware import render_firmware_files
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.hw.records import Record
from fractile.model import quantize
from fractile.model.parameters import VariableWidth
from fractile.sim.verify import verify
from fractile.utils.tools import run_tool

pytestmark = pytest.mark.slow

GCC_OPTIONS = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror -shared -fPIC"


@pytest.fixture
def assert_bit_exact(make_records, tmp_path):
    """A function that compares the core and the C model with the integer model."""

    def assert_bit_exact(model, plan):
        design = Design(model, plan, "my")
        write_design(tmp_path / "core", design)
        assert verify(tmp_path / "core", queries=40).icarus_query_count >= 40

        write_files(tmp_path, render_firmware_files(Design(model, Plan(), "my")))
        run_tool(["gcc", *GCC_OPTIONS.split(), "model.c", "-o", "model.so"], tmp_path)
        library, record = ctypes.CDLL(str(tmp_path / "model.so")), Record(model.answer_fields)
        for query, expected in zip(*make_records(model, 400), strict=True):
            answer = ctypes.create_string_buffer(record.size)
            library.my_evaluate(query, answer)
            assert np.array_equal(record.unpack(answer.raw), record.unpack(expected))

    return assert_bit_exact


RELOADABLE = Plan(reloadable=True, dsps_per_lane=99)
INTERLEAVED = Plan(interval=8, steps_per_unit=2, interleaved=True, reloadable=True)
ITERATIVE = Plan(interval=60, steps_per_unit=3, dsps_per_lane=99)


@pytest.mark.parametrize(
    ("neuron_count", "keep", "options", "plan"),
    [
        (1, 1, "", Plan(clock_mhz=250)),
        (1, 1, "variable", Plan(clock_mhz=250)),
        (1, 1, "variable levels", Plan()),
        (3, 1, "levels", Plan()),
        (3, 1, "variable levels cdf", RELOADABLE),
        (2, 2, "variable levels", Plan(bits_per_step=2)),
        (2, 2, "", ITERATIVE),
        (3, 3, "cdf", Plan(dsps_per_lane=99)),
        (5, 3, "variable levels", INTERLEAVED),
        (2, 1, "linear levels", Plan()),
        (2, 2, "linear", Plan(dsps_per_lane=99)),
        (2, 2, "linear levels", INTERLEAVED),
    ],
)
def test_head_is_bit_exact(make_network, assert_bit_exact, neuron_count, keep, options, plan):
    parameters, X, _ = make_network(1, 1, neuron_count, keep, ["level"])
    if "variable" in options:
        slopes = np.linspace(1, 2, neuron_count)[:, None]
        head = replace(parameters.head, variable_width=VariableWidth(slopes, -0.9, 0.7))
        parameters = replace(parameters, head=head)
    model = quantize(parameters, X, bits=5, log_domain="linear" not in options)
    if "levels" in options:
        model = model.with_quantiles([0.9, 0.001])
    assert_bit_exact(model.with_cdf() if "cdf" in options else model, plan)
