"""The intervals worth trying for a model, and the ways to fold its bisection into one."""

from functools import singledispatch
from typing import NamedTuple

from ...model.fixed_base import FixedPointModel
from ...model.integer.gate import FixedGate
from ...model.integer.interfaces import IntegerGate

# Intervals with many divisors, since the period of every loop must divide the interval.
_INTERVALS = [1, 2, 3, 4, 5, 6, 8, 9, 10, 12, 16, 18, 20, 24, 30, 36, 48, 72, 96, 144, 180]
_INTERVALS += [factor << shift for shift in range(16) for factor in (240, 360)]

# The cycles at which each part of a core is down to one unit, so that folding saves no more.
_MAX_CYCLES_PER_OPERATION = 2
_MAX_CYCLES_PER_STEP = 24
_MAX_CYCLES_PER_INPUT = 32

_STEP_LATENCIES = (8, 11, 16)  # cycles in which a step's result may be ready, by clock and width
_MAX_INTERLEAVED_NEURONS = 16  # they circulate in registers, which cost too much for more
_INTERLEAVING_COST = 0.5  # those registers, relative to one sigmoid table


class Folding(NamedTuple):
    """The fields of `Plan` that fold the bisection."""

    steps_per_unit: int
    neuron_cycle_count: int
    interleaved: bool


@singledispatch
def count_gate_products(gate: IntegerGate) -> int:
    """Return the multiplications of `gate` for one query. A gate that has any registers here."""
    return 0


@count_gate_products.register
def _count_score_products(gate: FixedGate) -> int:
    return 0 if gate.tree or gate.tables else gate.score.weights.size


def count_head_lookups(model: FixedPointModel) -> int:
    """Return the table look-ups of the head for one query."""
    return max(model.search_step_count, 1) * model.keep


def list_intervals(model: FixedPointModel) -> list[int]:
    """Return the intervals up to that of a fully serial core, in increasing order."""
    operation_count = count_gate_products(model.gate) + count_head_lookups(model)
    max_interval = max(
        _MAX_CYCLES_PER_OPERATION * operation_count,
        _MAX_CYCLES_PER_STEP * model.search_step_count,
        _MAX_CYCLES_PER_INPUT * len(model.columns),
    )
    return [interval for interval in _INTERVALS if interval <= max_interval]


def list_foldings(model: FixedPointModel, interval: int) -> list[Folding]:
    """Return the foldings that may fit `interval`, those with the fewest sigmoid tables first."""
    step_count, neuron_count = model.search_step_count, model.keep
    foldings = {Folding(1, min(neuron_count, interval), False)}
    for unit_count in range(1, step_count):
        steps_per_unit = -(-step_count // unit_count)
        period = _find_largest_divisor(interval, interval // steps_per_unit)
        foldings |= {
            Folding(steps_per_unit, min(neuron_count, period - latency), False)
            for latency in _STEP_LATENCIES
            if period > latency
        }
        if 0 < min(neuron_count, period) <= _MAX_INTERLEAVED_NEURONS:
            foldings.add(Folding(steps_per_unit, min(neuron_count, period), True))

    def estimate_size(folding: Folding) -> tuple[float, int]:
        unit_count = -(-step_count // folding.steps_per_unit)
        tables_per_unit: float = -(-neuron_count // folding.neuron_cycle_count)
        if folding.interleaved:
            tables_per_unit += _INTERLEAVING_COST
        return unit_count * tables_per_unit, -folding.neuron_cycle_count

    return sorted(foldings, key=estimate_size)


def _find_largest_divisor(number: int, limit: int) -> int:
    """Return the largest divisor of `number` up to `limit`, or 0 if `limit` is 0."""
    return max((divisor for divisor in range(1, limit + 1) if number % divisor == 0), default=0)
