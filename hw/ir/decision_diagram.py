"""Decomposes a table into a network of four-input LUTs, in which equal subfunctions are shared.

Each bit of the table's words is a Boolean function of the address. A function of the low address
bits is a leaf. Any other is a LUT that reads its top address bits and its distinct cofactors.
"""

from functools import lru_cache
from typing import NamedTuple

from .logic import LUT_INPUT_COUNT


class Function(NamedTuple):
    """A function of the low `input_count` address bits, whose value at the address 0 is 0."""

    input_count: int
    truth_table: int


class Edge(NamedTuple):
    """`function`, or its complement. A `function` of None is the constant 0."""

    function: Function | None
    is_inverted: bool


class Selector(NamedTuple):
    """A LUT. Its address has `cofactors`, and above them the address bits `select_positions`."""

    cofactors: list[Function]
    select_positions: range
    entries: list[int]


class DecisionDiagram(NamedTuple):
    """`selectors` lists each function after its cofactors. `roots` has one edge per word bit."""

    leaves: list[Function]
    selectors: dict[Function, Selector]
    roots: list[Edge]


@lru_cache(maxsize=256)  # the planner builds the same tables for each plan
def decompose_table(words: tuple[int, ...], width: int) -> DecisionDiagram:
    """Return the diagram of `words`, whose count is a power of two."""
    address_bits = len(words).bit_length() - 1
    roots = [
        _create_edge(address_bits, sum((word >> bit & 1) << row for row, word in enumerate(words)))
        for bit in range(width)
    ]
    leaves: dict[Function, None] = {}
    selectors: dict[Function, Selector] = {}

    def add_function(function: Function) -> None:
        if function.input_count <= LUT_INPUT_COUNT:
            leaves[function] = None
        elif function not in selectors:
            selector = _choose_selector(function)
            for cofactor in selector.cofactors:
                add_function(cofactor)
            selectors[function] = selector

    for root in roots:
        if root.function:
            add_function(root.function)
    return DecisionDiagram(list(leaves), selectors, roots)


def _create_edge(input_count: int, truth_table: int) -> Edge:
    """Return the edge to a function, without the top address bits that it does not depend on."""
    is_inverted = bool(truth_table & 1)
    if is_inverted:
        truth_table ^= (1 << (1 << input_count)) - 1
    if not truth_table:
        return Edge(None, is_inverted)
    while True:
        upper, lower = divmod(truth_table, 1 << (1 << input_count - 1))
        if upper != lower:
            return Edge(Function(input_count, truth_table), is_inverted)
        input_count, truth_table = input_count - 1, lower


def _choose_selector(function: Function) -> Selector:
    """Return the LUT with the most select bits that has inputs left for all their cofactors."""
    for select_count in range(LUT_INPUT_COUNT, 0, -1):  # one select bit always fits
        input_count = function.input_count - select_count
        length = 1 << input_count
        edges = [
            _create_edge(input_count, function.truth_table >> index * length & (1 << length) - 1)
            for index in range(1 << select_count)
        ]
        cofactors = list(dict.fromkeys(edge.function for edge in edges if edge.function))
        if select_count + len(cofactors) <= LUT_INPUT_COUNT:
            break
    entries = [
        edge.is_inverted ^ (values >> cofactors.index(edge.function) & 1 if edge.function else 0)
        for edge in edges
        for values in range(1 << len(cofactors))
    ]
    return Selector(cofactors, range(input_count, function.input_count), entries)
