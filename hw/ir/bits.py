"""Single bits of nodes, and functions of a few bits that map to one LUT per result bit.

A `Bit` is a reference and not a node, so a graph of thousands of bits stays small.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Value

from .arithmetic import get_family
from .logic import LUT_INPUT_COUNT
from .pipeline import add_operation, pass_through
from .schedule import Node, NodeKind, Operand

# Address bits drive many LUTs, and synthesis may deepen logic that no register separates.
FANOUT_DELAY_FACTOR = 1.3
# For a LUT among a few that feed each other. ABC may turn two such levels into three, so they
# share a cycle of 4 ns only in a small design.
SHORT_ROUTE_DELAY_FACTOR = 0.85


class Bit(NamedTuple):
    """Bit `position` of the two's complement of `node`, or its complement if `is_inverted`."""

    node: Node
    position: int = 0
    is_inverted: bool = False


BitOperand = Bit | int  # an int is the constant 0 or 1


class WeightedBits(NamedTuple):
    """The number ``constant + Σ bit · 2**column`` over the (column, bit) pairs of `bits`."""

    bits: list[tuple[int, Bit]]
    constant: int = 0

    def shift_left(self, amount: int) -> WeightedBits:
        """Return the number times ``2**amount``, for an `amount` of 0 or more."""
        bits = [(column + amount, bit) for column, bit in self.bits]
        return WeightedBits(bits, self.constant << amount)


def invert_bit(bit: BitOperand, condition: bool = True) -> BitOperand:
    """Return the complement of `bit`, or `bit` itself if `condition` is false."""
    if isinstance(bit, int):
        return bit ^ condition
    return bit._replace(is_inverted=bit.is_inverted ^ condition)


def split_bits(operand: Operand) -> WeightedBits:
    """Return the bits of `operand`. A sign bit is inverted, so that every weight is positive."""
    if isinstance(operand, int):
        return WeightedBits([], operand)
    sign_position = operand.bits - 1 if operand.low < 0 else None
    bits = [
        (position, Bit(operand, position, position == sign_position))
        for position in range(operand.zero_bit_count, operand.bits)
    ]
    return WeightedBits(bits, 0 if sign_position is None else -(1 << sign_position))


def add_bit_operation(
    logic: Callable[[Value], Value],
    bits: Sequence[BitOperand],
    low: int,
    high: int,
    *,
    luts: float = 0.0,
    delay_ns: float = 0.0,
) -> Node:
    """Add ``logic(vector)``, where the vector has `bits`, lowest first. See `add_operation`.

    At least one of `bits` is not a constant, and `low` is less than `high`.
    """
    nodes = list(dict.fromkeys(bit.node for bit in bits if isinstance(bit, Bit)))

    def apply_logic(*values: Value) -> Value:
        node_values = dict(zip(nodes, values, strict=True))
        return logic(Cat(_select_bit(bit, node_values) for bit in bits))

    result = add_operation(apply_logic, nodes, low, high, luts=luts, delay_ns=delay_ns)
    assert isinstance(result, Node)
    return result


def gather_rows(rows: Sequence[Sequence[BitOperand]], delay_ns: float) -> Node:
    """Return the bits of `rows` in one signal, in a cycle that has `delay_ns` left for logic.

    Amaranth would copy their expression at each use. The node's delay includes `delay_ns`.
    """
    bits = [bit for row in rows for bit in row]
    return add_bit_operation(pass_through, bits, 0, (1 << len(bits)) - 1, delay_ns=delay_ns)


def add_row_operation(
    logic: Callable[..., Value],
    source: Node,
    row_length: int,
    width: int,
    *,
    luts: float,
    kind: NodeKind = NodeKind.LOGIC,
) -> Node:
    """Add ``logic(*rows)``, unsigned and `width` bits wide, on the rows of `source`.

    The delay of `source` includes that of `logic`, as `gather_rows` arranges.
    """

    def apply_logic(vector: Value) -> Value:
        return logic(*(vector[i : i + row_length] for i in range(0, len(vector), row_length)))

    return source.loop.schedule.add_node(
        kind, source.loop, source.cycle, 0, (1 << width) - 1, (source,), apply_logic,
        delay_ns=source.delay_ns, luts=luts,
    )  # fmt: skip


def _select_bit(bit: BitOperand, values: dict[Node, Value]) -> Value:
    if isinstance(bit, int):
        return Const(bit, 1)
    value = values[bit.node]
    selected = value if len(value) == 1 else value[bit.position]
    return ~selected if bit.is_inverted else selected


def concatenate_bits(bits: Sequence[BitOperand]) -> Operand:
    """Return the unsigned number that has `bits`, lowest first."""
    constants = [bit for bit in bits if isinstance(bit, int)]
    if len(constants) == len(bits):
        return sum(bit << position for position, bit in enumerate(constants))
    return add_bit_operation(pass_through, bits, 0, (1 << len(bits)) - 1)


def look_up_bits(
    entries: Sequence[int],
    address: Sequence[BitOperand],
    delay_factor: float = FANOUT_DELAY_FACTOR,
) -> WeightedBits:
    """Return ``entries[address]``, for non-negative `entries`. The lowest address bit is first.

    Address bits may be constant or repeated. Each result bit that varies is one LUT, if at most
    four address bits remain. That LUT takes `delay_factor` LUT delays.
    """
    inputs: dict[Bit, int] = {}  # the address bits that each distinct input toggles
    base_address = 0
    for position, bit in enumerate(address):
        if isinstance(bit, int):
            base_address |= bit << position
        else:
            base_address |= bit.is_inverted << position
            source = Bit(bit.node, bit.position)
            inputs[source] = inputs.get(source, 0) | 1 << position
    constant, planes = _split_bit_planes(tuple(entries), base_address, tuple(inputs.values()))
    if not planes:
        return WeightedBits([], constant)

    depth, truth_tables = 1 << len(inputs), list(dict.fromkeys(planes.values()))
    lut_delay_ns = get_family(*(bit.node for bit in inputs)).lut_delay_ns
    node = add_bit_operation(
        partial(read_truth_tables, truth_tables),
        list(inputs),
        0,
        (1 << len(truth_tables)) - 1,
        luts=len(truth_tables) * max(1, depth // 8 - 1),  # a deeper table needs multiplexers
        delay_ns=lut_delay_ns * (delay_factor + max(0, len(inputs) - LUT_INPUT_COUNT)),
    )
    bits = [(column, Bit(node, truth_tables.index(table))) for column, table in planes.items()]
    return WeightedBits(bits, constant)


def look_up_bit(
    entries: Sequence[int],
    address: Sequence[BitOperand],
    delay_factor: float = FANOUT_DELAY_FACTOR,
) -> BitOperand:
    """Return `look_up_bits` of `entries` that are 0 or 1."""
    lookup = look_up_bits(entries, address, delay_factor)
    return lookup.bits[0][1] if lookup.bits else lookup.constant


def reduce_or_bits(bits: Iterable[BitOperand], is_inverted: bool = False) -> BitOperand:
    """Return whether any of `bits` is 1, or with `is_inverted` whether none is.

    Unlike in `reduce_or`, a bit needs no node of its own, and the inversion needs no LUT.
    """
    distinct = dict.fromkeys(bits)
    if 1 in distinct:
        return invert_bit(1, is_inverted)
    pending = [bit for bit in distinct if isinstance(bit, Bit)]
    while len(pending) > 1:
        pending.sort(key=lambda bit: bit.node.cycle)
        group, pending = pending[:LUT_INPUT_COUNT], pending[LUT_INPUT_COUNT:]
        inverts = is_inverted and not pending
        entries = [int((address > 0) ^ inverts) for address in range(1 << len(group))]
        result = look_up_bit(entries, group, SHORT_ROUTE_DELAY_FACTOR)
        if isinstance(result, int):  # the group has a bit and its complement
            return invert_bit(1, is_inverted)
        if not pending:
            return result
        pending.append(result)
    return invert_bit(pending[0] if pending else 0, is_inverted)


def read_truth_tables(truth_tables: Sequence[int], address: Value) -> Value:
    """Return one bit from each of `truth_tables`. boards/lut_map.v maps each one to a LUT."""
    return Cat(Const(table, 1 << len(address)).bit_select(address, 1) for table in truth_tables)


@lru_cache(maxsize=1 << 14)  # the planner builds the same tables for each plan
def _split_bit_planes(
    entries: tuple[int, ...], base_address: int, toggle_masks: tuple[int, ...]
) -> tuple[int, dict[int, int]]:
    """Return the minimum reachable entry, and the truth table of each bit of the excess over it."""
    addresses = [base_address]
    for mask in toggle_masks:
        addresses += [address ^ mask for address in addresses]
    values = [entries[address] for address in addresses]
    minimum = min(values)
    planes = {
        column: sum((value - minimum >> column & 1) << index for index, value in enumerate(values))
        for column in range((max(values) - minimum).bit_length())
    }
    return minimum, {column: table for column, table in planes.items() if table}
