"""A compressor tree: the sum of many short numbers, at about 1.6 LUTs per bit.

The bits are sorted into columns by weight, and each level of the tree shortens the columns:

- A counter takes 3, 5 or 7 bits of one column, and outputs their parity and 1, 2 or 3 carries.
- An adder takes two bits from each of several adjacent columns, and a carry input. Several adders
  share one carry chain: a cell that adds a bit to itself outputs the carry of the adder below it,
  and passes that bit on as the carry input of the adder above. That is smaller, but slower.
- In the last levels, few rows remain, and one adder takes each pair of them.
"""

import itertools
import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import batched, product, takewhile
from statistics import fmean
from typing import NamedTuple

from amaranth.hdl import Cat, Value

from ...model.formats import compute_bit_width
from .bits import (
    Bit,
    BitOperand,
    WeightedBits,
    add_bit_operation,
    add_row_operation,
    gather_rows,
    read_truth_tables,
)
from .logic import LUT_INPUT_COUNT
from .pipeline import get_registered_cycle, pass_through
from .schedule import TWO_LEVEL_DELAY_FACTOR, Node, NodeKind, Operand, Schedule

_CHAIN_LENGTH = 32  # in cells; entering a shorter chain costs what its adders save
_CHAIN_DELAY_FACTOR = 1.5  # a chain is placed as one block, so the routes to its inputs are long
_MAX_LATE_FRACTION = 0.1  # of the bits: so few can join a later level without delaying the sum
_MIN_ADDER_COLUMNS = 3  # a shorter adder is larger than counters

_COUNTER_LUTS = {7: 5, 5: 4, 3: 2}  # by input count, in order of preference
_PARITY_TRUTH_TABLE = 0x6996
_COUNTERS_PER_NODE = 9  # their inputs fit into 64 bits, which simulators are fastest on
_MAX_ROW_ADDER_HEIGHT = 8  # from here on, adders take fewer levels than counters, and no more LUTs


class _Slot(NamedTuple):
    """A bit, and the mean index of the terms that it derives from."""

    bit: BitOperand
    origin: float


_ZERO, _ONE = _Slot(0, -1), _Slot(1, -1)

type _Columns = list[list[_Slot]]  # by column: the bits of the weight 2**column


class _Adder(NamedTuple):
    """Adds `carry` and one pair of bits per column, from `first_column` up."""

    first_column: int
    carry: _Slot
    pairs: list[tuple[_Slot, _Slot]]

    @property
    def cell_count(self) -> int:
        return len(self.pairs) + 1


def sum_weighted_bits(
    schedule: Schedule, terms: Iterable[WeightedBits], low: int, high: int
) -> Operand:
    """Return the sum of `terms`, which the caller guarantees to lie in [low, high].

    Neighbours in `terms` are added first, so their logic can be placed close together.
    """
    if low == high:
        return low
    width = compute_bit_width(low, high)  # the sum is computed modulo 2**width
    terms = list(terms)
    constant = sum(term.constant for term in terms)
    pending = [
        (column, _Slot(bit, index))
        for index, term in enumerate(terms)
        for column, bit in term.bits
        if column < width
    ]
    if not pending:
        return (constant - low) % (1 << width) + low
    pending.sort(key=lambda entry: -_get_ready_cycle([entry[1]]))
    columns: _Columns = [[_ONE] if constant >> column & 1 else [] for column in range(width)]

    cycle, bit_count = 0, len(pending)
    splits_counters = not schedule.has_time_for_two_levels(bit_count)
    while True:
        while pending and _get_ready_cycle([pending[-1][1]]) <= cycle:
            column, slot = pending.pop()
            columns[column].append(slot)
        # While many bits are still to come, only the most efficient counters are worth building.
        is_early = len(pending) > _MAX_LATE_FRACTION * bit_count
        can_compress = max(map(len, columns)) > _MAX_ROW_ADDER_HEIGHT or not is_early
        if can_compress and not _fits_one_adder(columns):
            columns = _compress_columns(schedule, columns, is_early, splits_counters)
            cycle = max(cycle, _get_ready_cycle(itertools.chain(*columns)))
        elif pending:
            cycle += 1
        else:
            bits = _add_last_rows(schedule, columns)
            return add_bit_operation(pass_through, bits, low, high)


def _get_ready_cycle(slots: Iterable[_Slot]) -> int:
    return get_registered_cycle(*(bit.node for bit, _ in slots if isinstance(bit, Bit)))


def _list_variable_bits(rows: Iterable[Sequence[_Slot]]) -> list[Bit]:
    return [bit for row in rows for bit, _ in row if isinstance(bit, Bit)]


def _gather_slots(groups: Sequence[Sequence[_Slot]], delay_ns: float) -> Node:
    """Return `gather_rows` of the first bit of each of `groups`, then the second, and so on."""
    return gather_rows([[bit for bit, _ in row] for row in zip(*groups, strict=True)], delay_ns)


def _fits_one_adder(columns: _Columns) -> bool:
    heights = [len(column) for column in columns if len(column) > 1]
    return not heights or (heights[0] <= 3 and max(heights[1:], default=0) <= 2)


def _add_last_rows(schedule: Schedule, columns: _Columns) -> list[BitOperand]:
    """Return the bits of the sum of `columns`, which fit one adder."""
    first = next((index for index, bits in enumerate(columns) if len(bits) > 1), len(columns))
    padded = [[*column, _ZERO, _ZERO, _ZERO] for column in columns]
    results: _Columns = [[bits[0]] if index < first else [] for index, bits in enumerate(padded)]
    if first < len(columns):
        adder = _Adder(first, padded[first][2], [(bits[0], bits[1]) for bits in padded[first:]])
        _build_chain(schedule, [adder], results)
    return [bits[0].bit for bits in results]


def _compress_columns(
    schedule: Schedule, columns: _Columns, is_early: bool, splits_counters: bool
) -> _Columns:
    """Build one level of the tree, and return its output. This empties `columns`.

    With `splits_counters`, each LUT level of a counter has its own cycle.
    """
    family = schedule.family
    results: _Columns = [[] for _ in columns]
    for slots in columns:
        slots.sort(key=lambda slot: slot.origin)
    chain_delay_ns = family.estimate_adder_delay(_CHAIN_LENGTH)
    if max(map(len, columns)) <= _MAX_ROW_ADDER_HEIGHT:
        for adder in _allocate_row_adders(columns):
            _build_chain(schedule, [adder], results)
        _forward_bits(columns, results)
        return results
    if _CHAIN_DELAY_FACTOR * chain_delay_ns <= schedule.delay_budget_ns:
        capacity = _CHAIN_LENGTH - 1  # one cell is left for the last carry output
        for chain in _pack_chains(_allocate_adders(columns, capacity), capacity):
            _build_chain(schedule, chain, results)
    for input_count in [max(_COUNTER_LUTS)] if is_early else _COUNTER_LUTS:
        counters = [
            (column, [bits.pop() for _ in range(input_count)])
            for column, bits in enumerate(columns)
            for _ in range(len(bits) // input_count)
        ]
        for batch in batched(counters, _COUNTERS_PER_NODE, strict=False):
            _build_counters(schedule, batch, splits_counters, results)
    _forward_bits(columns, results)
    return results


def _allocate_adders(columns: _Columns, max_cell_count: int) -> list[_Adder]:
    """Move bits from `columns` into adders, each as long as possible."""
    adders = []
    for first_column, first_bits in enumerate(columns):
        while len(first_bits) >= 3:
            window = columns[first_column : first_column + max_cell_count - 1]
            span = list(takewhile(lambda bits: len(bits) >= 2, window))
            if len(span) < _MIN_ADDER_COLUMNS:
                break
            carry = first_bits.pop()
            adders.append(_Adder(first_column, carry, [(bits.pop(), bits.pop()) for bits in span]))
    return adders


def _allocate_row_adders(columns: _Columns) -> list[_Adder]:
    """Move bits from `columns` into adders, each of which turns two rows into one.

    Row r has the r-th bit of each column. Of an odd number of rows, the longest is left over.
    """
    adders = []
    heights = [len(bits) for bits in columns]
    for height in range(max(heights), 1, -2):
        first = next(index for index, count in enumerate(heights) if count >= height)
        last = max(index for index, count in enumerate(heights) if count >= height - 1)
        pairs = [
            (_pop_row(bits, height - 1), _pop_row(bits, height - 2))
            for bits in columns[first : last + 1]
        ]
        adders.append(_Adder(first, _ZERO, pairs))
    return adders


def _pop_row(bits: list[_Slot], row: int) -> _Slot:
    return bits.pop(row) if row < len(bits) else _ZERO


def _pack_chains(adders: Sequence[_Adder], capacity: int) -> list[list[_Adder]]:
    """Partition `adders` into chains of at most `capacity` cells, by first fit."""
    chains: list[list[_Adder]] = []
    free_cell_counts: dict[int, int] = {}  # by the index of each chain that is not full
    for adder in adders:
        fitting = (index for index, count in free_cell_counts.items() if count >= adder.cell_count)
        index = next(fitting, len(chains))
        if index == len(chains):
            chains.append([])
        chains[index].append(adder)
        free_cell_counts[index] = free_cell_counts.get(index, capacity) - adder.cell_count
        if free_cell_counts[index] <= _MIN_ADDER_COLUMNS:
            del free_cell_counts[index]
    return chains


def _build_chain(schedule: Schedule, adders: Sequence[_Adder], results: _Columns) -> None:
    """Build `adders` on one carry chain, and append their sum bits to `results`."""
    cells = [pair for adder in adders for pair in ((adder.carry, adder.carry), *adder.pairs)]
    length, family = len(cells), schedule.family
    skipped_count = int(adders[0].carry == _ZERO)  # the first cell only passes a carry input on
    inverter_count = sum(bit.is_inverted for bit in set(_list_variable_bits(cells)))
    delay_ns = family.estimate_adder_delay(length)
    node = add_row_operation(
        lambda first, second: (first + second)[1 - skipped_count :],
        _gather_slots(cells[skipped_count:], delay_ns),
        length - skipped_count,
        length,
        luts=family.estimate_adder_luts(length + 1 - skipped_count, False) + inverter_count,
        kind=NodeKind.ADDER,
    )
    outputs = [(adder, adder.first_column + i) for adder in adders for i in range(adder.cell_count)]
    for position, (adder, column) in enumerate(outputs):
        if column < len(results):
            results[column].append(_Slot(Bit(node, position), adder.pairs[0][0].origin))


def _build_counters(
    schedule: Schedule,
    counters: Sequence[tuple[int, list[_Slot]]],
    is_split: bool,
    results: _Columns,
) -> None:
    """Build `counters` of one size, each a column and its bits, and append their outputs."""
    groups = [slots for _, slots in counters]
    input_count, lane_count = len(groups[0]), len(counters)
    output_count, lut_delay_ns = 1 + input_count // 2, schedule.family.lut_delay_ns
    if output_count == 2:
        logic, source = _add_three_rows, _gather_slots(groups, lut_delay_ns)
    else:
        logic, source = _finish_count, _build_first_level(schedule, groups, is_split)
    luts = _COUNTER_LUTS[input_count] * lane_count
    node = add_row_operation(logic, source, lane_count, output_count * lane_count, luts=luts)
    for position, (output, (column, slots)) in enumerate(product(range(output_count), counters)):
        if column + (output > 0) < len(results):
            origin = fmean(slot.origin for slot in slots)
            results[column + (output > 0)].append(_Slot(Bit(node, position), origin))


def _build_first_level(
    schedule: Schedule, groups: Sequence[Sequence[_Slot]], is_split: bool
) -> Node:
    """Return `_start_count` of `groups`, in a cycle that has time left for `_finish_count`."""
    lut_delay_ns, lane_count = schedule.family.lut_delay_ns, len(groups)
    source = _gather_slots(groups, lut_delay_ns * (1 if is_split else TWO_LEVEL_DELAY_FACTOR))
    width = (len(groups[0]) - 1) * lane_count
    node = add_row_operation(_start_count, source, lane_count, width, luts=0)
    if not is_split:
        return node
    return gather_rows([[Bit(node, position) for position in range(width)]], lut_delay_ns)


def _add_three_rows(*rows: Value) -> Value:
    return Cat(reduce(operator.xor, rows), _compute_majority(*rows))


def _start_count(*rows: Value) -> Value:
    """Return the parity of four of 5 or 7 rows, the carry of the first three, and the other rows.

    The parity is a truth table. From XOR gates, ABC would map a counter to three levels and a sixth
    more LUTs.
    """
    lanes = zip(*rows[:LUT_INPUT_COUNT], strict=True)
    parities = (read_truth_tables([_PARITY_TRUTH_TABLE], Cat(bits)) for bits in lanes)
    return Cat(*parities, _compute_majority(*rows[:3]), *rows[3:])


def _finish_count(parity: Value, carry: Value, fourth: Value, *rows: Value) -> Value:
    """Return the parity of all rows of `_start_count`, then the carries of full adders in series.

    The sums between those adders are not computed: `parity` stands in for both of them.
    """
    carries = [carry, parity & rows[0] | ~parity & fourth]
    if len(rows) > 1:
        carries.append(_compute_majority(parity ^ rows[0], *rows[1:]))
    return Cat(reduce(operator.xor, rows, parity), *carries)


def _compute_majority(a: Value, b: Value, c: Value) -> Value:
    return a & b | (a | b) & c


def _forward_bits(columns: _Columns, results: _Columns) -> None:
    """Move the bits that no adder took to `results`, in one node, so that only they are delayed."""
    bits = _list_variable_bits(columns)
    node = add_bit_operation(pass_through, bits, 0, (1 << len(bits)) - 1) if bits else None
    position = 0
    for column, result in zip(columns, results, strict=True):
        for slot in column:
            if node and isinstance(slot.bit, Bit):
                result.append(slot._replace(bit=Bit(node, position)))
                position += 1
            else:
                result.append(slot)
