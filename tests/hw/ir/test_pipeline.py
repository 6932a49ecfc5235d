"""Cycle assignment and pipeline registers."""

import operator

import pytest

from fractile.hw.ir.arithmetic import shift_right
from fractile.hw.ir.pipeline import add_operation, delay_to_cycle, get_view_source
from fractile.hw.ir.schedule import NodeKind
from fractile.hw.plan import Plan


def add_xor(a, b, delay_ns):
    return add_operation(operator.xor, (a, b), 0, 15, luts=4, delay_ns=delay_ns)


@pytest.mark.parametrize(("interval", "register_count"), [(1, 7), (3, 3), (12, 1)])
def test_delay_uses_one_register_per_interval(make_circuit, interval, register_count):
    circuit = make_circuit(lambda _, x: delay_to_cycle(x, 7), [(-8, 7)], Plan(interval=interval))
    circuit.assert_computes(lambda x: x)
    assert sum(node.low == -8 for node in circuit.datapath.nodes) == register_count


def test_users_and_views_share_delay_registers(schedule):
    port = schedule.add_port(0, 15)
    delayed = delay_to_cycle(port, 20)
    assert delay_to_cycle(port, 20) is delayed
    assert get_view_source(delay_to_cycle(shift_right(port, 1), 20)) is delayed


def test_constant_needs_no_register():
    assert delay_to_cycle(5, 9) == 5


def test_port_is_registered_before_logic(schedule):
    node = add_xor(schedule.add_port(0, 15), 3, delay_ns=0.1)
    assert node.cycle == 1 and node.inputs[0].kind is NodeKind.REGISTER


def test_operations_chain_until_delay_budget_is_used(schedule):
    node, cycles = schedule.add_port(0, 15), []
    for _ in range(5):
        node = add_xor(node, 3, delay_ns=0.4 * schedule.delay_budget_ns)
        cycles.append(node.cycle)
    assert cycles == [1, 1, 2, 2, 3]


@pytest.mark.parametrize("interval", [1, 2, 5])
def test_operands_from_different_cycles_are_aligned(make_circuit, interval):
    def build(schedule, a, b):
        for _ in range(3):
            a = add_xor(a, 5, schedule.delay_budget_ns)
        return add_xor(a, b, 1.0)

    circuit = make_circuit(build, [(0, 15), (0, 15)], Plan(interval=interval))
    circuit.assert_computes(lambda a, b: a ^ 5 ^ b)


def test_constant_operands_keep_their_position(make_circuit):
    def build(_, x):
        return add_operation(lambda a, b, c: a - b + c, (20, x, 1), 6, 21, luts=5, delay_ns=1)

    make_circuit(build, [(0, 15)]).assert_computes(lambda x: 21 - x)


def test_operation_with_one_possible_result_is_constant(schedule):
    port = schedule.add_port(0, 15)
    assert add_operation(operator.and_, (port, 0), 0, 0, luts=1, delay_ns=1) == 0
