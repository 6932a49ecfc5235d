"""Three ways to add up the tables of a `TableLayer`, from the fastest to the most serial.

Each returns, for each output, the terms whose sum is that of the output's tables.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from amaranth.hdl import Mux

from ...model.parameters import TableLayer
from ...utils.arrays import Ints
from ..ir.arithmetic import add, build_adder_tree, extract_bits, shift_left
from ..ir.bits import Bit, BitOperand, WeightedBits, concatenate_bits, look_up_bits, split_bits
from ..ir.comparator_bank import compare_thresholds
from ..ir.compressor import sum_weighted_bits
from ..ir.folding import sum_over_loop
from ..ir.logic import compare_greater_equal, mux, reduce_or, select_by_index
from ..ir.parameter_store import ParameterReader, open_parameters
from ..ir.pipeline import delay_to_cycle, get_registered_cycle, pass_through
from ..ir.schedule import Loop, Node, NodeKind, Operand, Schedule, divide_rounding_up
from ..ir.tables import look_up_row, look_up_value

# With more iterations, their strobes cost what the smaller compressor tree saves.
_MAX_SHARED_TREE_ITERATIONS = 16

type Terms = list[list[WeightedBits]]


def open_entries(schedule: Schedule, layer: TableLayer) -> tuple[ParameterReader, Ints]:
    """Return the layer's entries and their reader. See `open_parameters`."""
    reader, (entries,) = open_parameters(schedule, "gate.tables", {"entries": layer.entries})
    return reader, entries


def read_in_parallel(schedule: Schedule, layer: TableLayer, features: Sequence[Operand]) -> Terms:
    """Read every table at once, with one LUT per entry bit."""
    comparators = _build_comparators(schedule, layer, features)
    reader, entries = open_entries(schedule, layer)
    terms: Terms = [[] for _ in range(layer.output_count)]
    for table in _sort_by_comparators(layer).tolist():
        address = [comparators[index] for index in layer.addresses[table].tolist()]
        if reader.is_loadable:
            term = split_bits(reader.read_value(entries[table], concatenate_bits(address)))
        else:
            term = look_up_bits(entries[table].tolist(), address)
        terms[layer.outputs[table]].append(term.shift_left(int(layer.shifts[table])))
    return terms


def read_with_shared_tree(
    schedule: Schedule, layer: TableLayer, features: Sequence[Operand]
) -> Terms:
    """Keep a LUT per constant entry bit, but add a part of the tables in each cycle.

    A table's register is held in reset outside its cycle, so OR gates suffice as multiplexers.
    """
    root = schedule.root
    loop = root.create_inner_loop(min(root.period, _MAX_SHARED_TREE_ITERATIONS), back_to_back=True)
    comparators = _hold_bits(loop, _build_comparators(schedule, layer, features))
    terms: Terms = []
    for output in range(layer.output_count):
        # By column and iteration. Similar tables go to different iterations, which balances them.
        flags: dict[int, list[list[Operand]]] = defaultdict(
            lambda: [[] for _ in range(loop.iteration_count)]
        )
        constant = 0
        for position, table in enumerate(_sort_tables(layer, output).tolist()):
            address = [comparators[index] for index in layer.addresses[table].tolist()]
            term = look_up_bits(layer.entries[table].tolist(), address)
            term, iteration = (
                term.shift_left(int(layer.shifts[table])),
                position % loop.iteration_count,
            )
            constant += term.constant
            if term.bits:
                register = _register_iteration(loop, term.bits[0][1].node, iteration)
                for column, bit in term.bits:
                    flags[column][iteration].append(extract_bits(register, bit.position, 1))
        with schedule.enter_stage("sums"):
            lanes = [
                (column, reduce_or(lane))
                for column, by_iteration in flags.items()
                for lane in zip_longest(*by_iteration, fillvalue=0)
            ]
            lane_terms = [split_bits(flag).shift_left(column) for column, flag in lanes]
            maximum = sum(1 << column for column, _ in lanes)
            total = sum_over_loop(loop, [sum_weighted_bits(schedule, lane_terms, 0, maximum)])
        terms.append([split_bits(total), WeightedBits([], constant)])
    return terms


def read_serially(schedule: Schedule, layer: TableLayer, features: Sequence[Operand]) -> Terms:
    """Read one table per lane and cycle from memory, with its thresholds."""
    reader, entries = open_entries(schedule, layer)
    terms: Terms = []
    for output in range(layer.output_count):
        tables, total = _sort_tables(layer, output), []
        if len(tables):
            lane_count = divide_rounding_up(len(tables), schedule.root.period)
            lanes = np.array_split(tables, lane_count)
            loop = schedule.root.create_inner_loop(len(lanes[0]), back_to_back=True)
            values = [_read_lane(reader, layer, entries, lane, features, loop) for lane in lanes]
            total.append(split_bits(sum_over_loop(loop, values)))
        terms.append(total)
    return terms


def _sort_tables(layer: TableLayer, output: int) -> Ints:
    """Return the tables of `output`, in order of their shifts and then of their largest entries."""
    order = np.lexsort((layer.entries.max(axis=1), layer.shifts))
    return order[layer.outputs[order] == output]


def _sort_by_comparators(layer: TableLayer) -> Ints:
    """Return all tables, ordered so that neighbours share comparators, which shortens routes."""
    ranks = np.lexsort((layer.thresholds, layer.comparator_features)).argsort()
    return np.lexsort(np.sort(ranks[layer.addresses], axis=1).T)


def _build_comparators(
    schedule: Schedule, layer: TableLayer, features: Sequence[Operand]
) -> dict[int, BitOperand]:
    """Return the result of each comparator that a table reads, by its index."""
    used = np.unique(layer.addresses)
    banks = {
        feature: used[layer.comparator_features[used] == feature]
        for feature in np.unique(layer.comparator_features[used]).tolist()
    }
    operands = [features[feature] for feature in banks]
    # A feature has fewer bits to delay than its comparators do. But where flip-flops are free, the
    # tables that read no projection start early, and leave fewer bits for the last adders.
    if schedule.family.flipflop_occupies_cell or schedule.plan.interval > 1:
        cycle = max((operand.cycle for operand in operands if isinstance(operand, Node)), default=0)
        operands = [delay_to_cycle(operand, cycle) for operand in operands]
    results: dict[int, BitOperand] = {}
    with schedule.enter_stage("compare"):
        for operand, indices in zip(operands, banks.values(), strict=True):
            thresholds = layer.thresholds[indices].tolist()
            bits = compare_thresholds(operand, thresholds)
            results.update(zip(indices.tolist(), bits, strict=True))
    return results


def _hold_bits(loop: Loop, bits: dict[int, BitOperand]) -> dict[int, BitOperand]:
    """Return `bits` from registers that hold them through `loop`, all from the same cycle."""
    nodes = dict.fromkeys(bit.node for bit in bits.values() if isinstance(bit, Bit))
    cycle = get_registered_cycle(*nodes)
    held = {
        node: loop.schedule.add_node(
            NodeKind.LOGIC, loop, cycle, node.low, node.high,
            (delay_to_cycle(node, cycle, loop),), pass_through,
        )
        for node in nodes
    }  # fmt: skip
    return {
        index: bit._replace(node=held[bit.node]) if isinstance(bit, Bit) else bit
        for index, bit in bits.items()
    }


def _register_iteration(loop: Loop, node: Node, iteration: int) -> Node:
    """Return a register that has the unsigned `node` in one iteration of `loop`, and else 0."""
    strobe = loop.schedule.get_strobe(node.cycle + iteration, loop.outer.period)
    return loop.add_register(
        node.cycle + 1, 0, node.high, (strobe, node), lambda _, enable, value: Mux(enable, value, 0)
    )


def _read_lane(
    reader: ParameterReader,
    layer: TableLayer,
    entries: Ints,
    tables: Ints,
    features: Sequence[Operand],
    loop: Loop,
) -> Operand:
    """Return the shifted entry of ``tables[iteration]``, or 0 beyond the last of `tables`."""
    iteration = loop.get_index(get_registered_cycle(*features))
    comparators = layer.addresses[tables]
    used_features, selectors = np.unique(
        layer.comparator_features[comparators], return_inverse=True
    )
    operands = [features[feature] for feature in used_features]
    row = look_up_row(np.hstack([selectors, layer.thresholds[comparators]]), iteration)
    address_bits = comparators.shape[1]
    cell = build_adder_tree(
        shift_left(compare_greater_equal(select_by_index(selector, operands), threshold), position)
        for position, (selector, threshold) in enumerate(
            zip(row[:address_bits], row[address_bits:], strict=True)
        )
    )
    words = np.pad(entries[tables], ((0, loop.iteration_count - len(tables)), (0, 0))).ravel()
    entry = reader.read_value(words, add(shift_left(iteration, address_bits), cell))
    shifts = layer.shifts[tables]
    shift = look_up_value(shifts - shifts.min(), iteration)
    for position in range(int(np.ptp(shifts)).bit_length()):
        entry = mux(extract_bits(shift, position, 1), shift_left(entry, 1 << position), entry)
    return shift_left(entry, int(shifts.min()))
