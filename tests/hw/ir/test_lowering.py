"""The Amaranth signals that nodes become."""

import re

import pytest
from amaranth.back import rtlil
from amaranth.hdl import Const, Module, Shape, Signal

from fractile.hw.ir.arithmetic import add
from fractile.hw.ir.lowering import resize_value
from fractile.hw.ir.pipeline import add_operation
from fractile.hw.plan import Plan


def convert_to_rtlil(circuit):
    m, inputs, outputs = Module(), Signal(32), Signal(32)
    result = circuit.datapath.build(m, inputs)
    m.d.comb += outputs.eq(result)
    return rtlil.convert(m, ports=[inputs, outputs], emit_src=False)


@pytest.mark.parametrize(
    ("value", "shape", "width", "signed", "expected"),
    [
        (-3, Shape(3, True), 6, True, -3),
        (-3, Shape(3, True), 6, False, 61),
        (5, Shape(3, False), 6, True, 5),
        (13, Shape(4, False), 3, True, -3),
    ],
)
def test_resize_value_extends_and_truncates(make_circuit, value, shape, width, signed, expected):
    resized = resize_value(Const(value, shape), width, signed)
    assert resized.shape() == Shape(width, signed)
    circuit = make_circuit(
        lambda _, x: add_operation(lambda _: resized, (x,), -64, 63, luts=0, delay_ns=0), [(0, 1)]
    )
    circuit.assert_computes(lambda _: expected)


def test_only_chained_adders_are_kept(make_circuit):
    def build(schedule, a, b, c):
        with schedule.enter_stage("sum"):
            return add(add(a, b), c)

    text = convert_to_rtlil(make_circuit(build, [(0, 15)] * 3))
    assert re.findall(r"attribute \\keep 1\s+wire .*\\(\w+)", text) == ["sum_sum_0"]


@pytest.mark.parametrize(("interval", "has_reset"), [(1, False), (4, True)])
def test_only_control_registers_have_reset(make_circuit, interval, has_reset):
    text = convert_to_rtlil(
        make_circuit(lambda _, x: add(x, 3), [(0, 15)], Plan(interval=interval))
    )
    assert ("switch \\rst" in text) == has_reset
