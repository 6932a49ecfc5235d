"""Read-only tables in LUTs or block RAM, and the cost of memories."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import batched
from typing import ClassVar, NamedTuple

import numpy as np
from amaranth.hdl import Module, Value
from amaranth.lib.memory import Memory
from numpy.typing import NDArray

from ...model.formats import compute_bit_width
from ...utils.arrays import Ints
from ..device import Family
from .arithmetic import assume_range, extract_bits, shift_right
from .bits import Bit, BitOperand, concatenate_bits, invert_bit, look_up_bit
from .decision_diagram import Function, decompose_table
from .logic import LUT_INPUT_COUNT, mux
from .pipeline import MIN_DELAY_NS, align_inputs
from .schedule import MemoryLogic, Node, NodeKind, Operand, divide_rounding_up

_MAX_WORD_BITS = 64  # simulators are much faster up to this width
_LUT_DEPTH = 1 << LUT_INPUT_COUNT  # the one-bit words in one LUT
_MAX_LUT_RAM_DEPTH = 64  # a deeper writable memory goes into block RAM
_LUT_RAM_LUTS_PER_BIT = 1.6  # per `_LUT_DEPTH` words
_MAX_ANALYZED_DEPTH = 4096  # a deeper table is costed by its size alone, which is faster
_TABLE_BITS_PER_LUT = 12  # of such a table
_LUTS_PER_TABLE_MUX = 0.8

# Delays of a table, in LUT delays.
_BRAM_ADDRESS_DELAY = 1.5  # the route to a block RAM's address port
_DELAY_PER_ADDRESS_BIT = 0.75  # beyond the inputs of one LUT
_LARGE_TABLE_DELAY = 0.5  # the address fan-out of a table above `_MAX_COMPACT_TABLE_LUTS`
_MIN_UNSHARED_DELAY = 3  # a shorter cycle reads a table through its decision diagram
_MAX_DIAGRAM_ADDRESS_BITS = 10
_MAX_COMPACT_TABLE_LUTS = 16
_MAX_COMPACT_TABLE_BRAMS = 2  # more blocks add one LUT delay to the read data


@dataclass(frozen=True, eq=False)
class Rom(MemoryLogic):
    """A table of unsigned words. Block RAM has one cycle of read latency, and LUTs have none."""

    name_suffix: ClassVar[str] = "_table"

    words: tuple[int, ...]
    width: int
    is_block_ram: bool

    def build(self, m: Module, name: str, address: Value) -> Value:
        """Add the memory to `m` as the submodule `name`, and return its read data."""
        attrs = {"rom_style": "block" if self.is_block_ram else "logic"}
        memory = Memory(shape=self.width, depth=len(self.words), init=self.words, attrs=attrs)
        m.submodules[name] = memory
        port = memory.read_port(domain="sync" if self.is_block_ram else "comb")
        m.d.comb += port.addr.eq(address)
        return port.data


class RamCost(NamedTuple):
    """The resources of a writable memory, and the delay of its read data after the clock."""

    delay_ns: float
    brams: int
    luts: float


class _Column(NamedTuple):
    """A column of a table that is not constant."""

    position: int
    low: int
    high: int
    bits: int


def count_block_rams(family: Family, depth: int, width: int) -> int:
    """Return how many block RAMs hold `depth` words of `width` bits, at their best aspect ratio."""
    min_block_depth = family.bram_bits // family.bram_width
    return min(
        divide_rounding_up(depth, min_block_depth << shift)
        * divide_rounding_up(width, family.bram_width >> shift)
        for shift in range(family.bram_width.bit_length())
    )


def estimate_ram_cost(family: Family, depth: int, width: int) -> RamCost:
    """Return the cost of a writable memory: in LUT RAM if it is shallow, else in block RAM."""
    if family.has_lut_ram and depth <= _MAX_LUT_RAM_DEPTH:
        luts = divide_rounding_up(depth, _LUT_DEPTH) * (_LUT_RAM_LUTS_PER_BIT * width + 1)
        return RamCost(MIN_DELAY_NS, 0, luts)
    return RamCost(family.bram_delay_ns, count_block_rams(family, depth, width), 0)


def look_up_row(rows: Ints, address: Operand, first_address: int = 0) -> list[Operand]:
    """Return one operand per column of ``rows[address - first_address]``.

    A node's address beyond the table reads the nearest row. Constant columns cost nothing, and the
    others are packed into memories of at most 64 bits.
    """
    if isinstance(address, int):
        return [int(value) for value in rows[address - first_address]]
    rows = rows[(_decode_address_patterns(address) - first_address).clip(0, len(rows) - 1)]
    results: list[Operand] = [int(value) for value in rows[0]]
    for columns in _group_columns(rows):
        words, width = np.zeros(len(rows), dtype=np.uint64), 0
        for column in columns:
            unsigned = rows[:, column.position] & ((1 << column.bits) - 1)
            words |= unsigned.astype(np.uint64) << np.uint64(width)
            width += column.bits
        word, offset = _read_rom(words, width, extract_bits(address, 0, address.bits)), 0
        for column in columns:
            field = extract_bits(word, offset, column.bits, signed=column.low < 0)
            results[column.position] = assume_range(field, column.low, column.high)
            offset += column.bits
    return results


def look_up_value(values: Ints, address: Operand, first_address: int = 0) -> Operand:
    """Return ``values[address - first_address]``. See `look_up_row`."""
    return look_up_row(values[:, None], address, first_address)[0]


def _decode_address_patterns(address: Node) -> Ints:
    """Return the value of each bit pattern of `address`, clipped to its range.

    A table in this order needs no adder for a signed or an offset address.
    """
    if address.low < 0:
        pattern_count = 1 << address.bits
        values = (np.arange(pattern_count) - address.low) % pattern_count + address.low
    else:
        values = np.arange(address.high + 1)
    return values.clip(address.low, address.high)


def _group_columns(rows: Ints) -> list[list[_Column]]:
    """Partition the columns that are not constant into groups that each fit into one word."""
    groups: list[list[_Column]] = []
    free_bits = 0
    lows, highs = rows.min(axis=0).tolist(), rows.max(axis=0).tolist()
    for position, (low, high) in enumerate(zip(lows, highs, strict=True)):
        if low == high:
            continue
        column = _Column(position, low, high, compute_bit_width(low, high))
        if column.bits > free_bits:
            groups.append([])
            free_bits = _MAX_WORD_BITS
        groups[-1].append(column)
        free_bits -= column.bits
    return groups


def _read_rom(words: NDArray[np.uint64], width: int, address: Operand) -> Operand:
    """Return ``words[address]``, from block RAM if that saves enough LUTs."""
    if isinstance(address, int):
        return int(words[address])
    if (words == words[0]).all():
        return int(words[0])
    schedule, family = address.loop.schedule, address.loop.schedule.family
    luts, brams = (
        _estimate_table_luts(words.tobytes(), width, 1 << family.lut_input_count),
        count_block_rams(family, len(words), width),
    )
    if luts >= brams * schedule.plan.min_luts_per_bram and schedule.can_use_block_ram:
        return _read_block_rom(Rom(tuple(words.tolist()), width, True), address, brams)

    address_bits = (len(words) - 1).bit_length()
    lut_delays = 1 + _DELAY_PER_ADDRESS_BIT * max(0, address_bits - family.lut_input_count)
    if luts > _MAX_COMPACT_TABLE_LUTS:
        lut_delays += _LARGE_TABLE_DELAY
    delay_ns = family.lut_delay_ns * lut_delays
    if delay_ns > schedule.delay_budget_ns and address_bits > family.lut_input_count:
        # With registers between most levels of LUTs, synthesis cannot share their logic.
        has_short_cycle = schedule.delay_budget_ns < family.lut_delay_ns * _MIN_UNSHARED_DELAY
        if has_short_cycle and address_bits <= _MAX_DIAGRAM_ADDRESS_BITS:
            return _read_decision_diagram(_pad_words(words, 1 << address_bits), width, address)
        # Too slow for one cycle: read both halves, and select by the top address bit.
        top_bit = address_bits - 1
        lower_bits = extract_bits(address, 0, top_bit)
        upper = _read_rom(words[1 << top_bit :], width, lower_bits)
        lower = _read_rom(words[: 1 << top_bit], width, lower_bits)
        return mux(shift_right(address, top_bit), upper, lower)

    # Synthesis makes missing words undefined, so the depth is padded to a power of two.
    return _read_lut_rom(
        Rom(_pad_words(words, 1 << address_bits), width, False), address, luts, delay_ns
    )


def _read_lut_rom(rom: Rom, address: Node, luts: float, delay_ns: float) -> Node:
    loop, cycle, inputs, delay_ns = align_inputs((address,), delay_ns)
    return loop.schedule.add_node(
        NodeKind.MEMORY, loop, cycle, 0, (1 << rom.width) - 1, inputs, rom,
        delay_ns=delay_ns, luts=luts,
    )  # fmt: skip


def _read_decision_diagram(words: tuple[int, ...], width: int, address: Node) -> Operand:
    """Return ``words[address]``, from tables of the low address bits and a LUT per selector."""
    diagram, lut_delay_ns = decompose_table(words, width), address.loop.schedule.family.lut_delay_ns
    low_address = extract_bits(address, 0, LUT_INPUT_COUNT)
    assert isinstance(low_address, Node)
    bits: dict[Function, BitOperand] = {}
    for leaves in batched(diagram.leaves, _MAX_WORD_BITS, strict=False):
        leaf_words = tuple(
            sum((table >> row % (1 << count) & 1) << i for i, (count, table) in enumerate(leaves))
            for row in range(_LUT_DEPTH)
        )
        luts = sum(leaf.input_count > 1 for leaf in leaves)
        delay_ns = lut_delay_ns * (1 + _LARGE_TABLE_DELAY * (luts > _MAX_COMPACT_TABLE_LUTS))
        word = _read_lut_rom(Rom(leaf_words, len(leaves), False), low_address, luts, delay_ns)
        bits.update({leaf: Bit(word, position) for position, leaf in enumerate(leaves)})
    for function, (cofactors, select_positions, entries) in diagram.selectors.items():
        inputs = [bits[cofactor] for cofactor in cofactors]
        inputs += [Bit(address, position) for position in select_positions]
        bits[function] = look_up_bit(entries, inputs, delay_factor=1)
    return concatenate_bits(
        [
            invert_bit(bits[root.function] if root.function else 0, root.is_inverted)
            for root in diagram.roots
        ]
    )


def _pad_words(words: NDArray[np.uint64], depth: int) -> tuple[int, ...]:
    return (*words.tolist(), *[int(words[-1])] * (depth - len(words)))


def _read_block_rom(rom: Rom, address: Node, brams: int) -> Node:
    schedule, family = address.loop.schedule, address.loop.schedule.family
    loop, cycle, inputs, _ = align_inputs((address,), family.lut_delay_ns * _BRAM_ADDRESS_DELAY)
    delay_ns = family.bram_delay_ns + (
        family.lut_delay_ns if brams > _MAX_COMPACT_TABLE_BRAMS else 0
    )
    return schedule.add_node(
        NodeKind.MEMORY, loop, cycle + 1, 0, (1 << rom.width) - 1, inputs, rom,
        delay_ns=delay_ns, brams=brams,
    )  # fmt: skip


@lru_cache(maxsize=4096)
def _estimate_table_luts(word_bytes: bytes, width: int, lut_depth: int) -> float:
    """Count a table's distinct truth tables of `lut_depth` bits, and the multiplexers after them.

    `word_bytes` is the buffer of an array of uint64, because the cache needs a hashable key.
    """
    words = np.frombuffer(word_bytes, dtype=np.uint64)
    if len(words) > _MAX_ANALYZED_DEPTH:
        return len(words) * width / (_TABLE_BITS_PER_LUT * lut_depth / _LUT_DEPTH)
    depth = max(lut_depth, 1 << (len(words) - 1).bit_length())
    words = np.pad(words, (0, depth - len(words)), "edge")
    bit_planes = (words >> np.arange(width, dtype=np.uint64)[:, None]) & np.uint64(1)
    # Each function of the low address bits gets an ID.
    bit_weights = np.uint64(1) << np.arange(lut_depth, dtype=np.uint64)
    leaves = bit_planes.reshape(width, -1, lut_depth) @ bit_weights
    truth_tables, ids = np.unique(leaves, return_inverse=True)
    ids = ids.reshape(leaves.shape)
    luts = float(np.count_nonzero((truth_tables != 0) & (truth_tables != bit_weights.sum())))
    while ids.shape[1] > 1:
        left, right = ids[:, ::2], ids[:, 1::2]
        pairs = (left << 24) | right  # IDs stay below 2**24
        luts += _LUTS_PER_TABLE_MUX * len(np.unique(pairs[left != right]))
        ids = np.unique(pairs, return_inverse=True)[1].reshape(pairs.shape)
    return luts
