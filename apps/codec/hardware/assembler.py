"""Assembles programs for the `VectorProcessor`: vector multiply-adds over one data memory.

The lower half of the memory is static. The upper half is a ring buffer whose base address
decrements after each sample, so that a history shifts without being copied.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

REGION_WORDS = 512  # the size of each half of the data memory
STRIDE_LOOKUP = 2  # a special stride: the address is offset by the level of the last `QUERY`


class Opcode(IntEnum):
    """What an instruction does with a · b + c."""

    MULTIPLY_ADD = 0  # store it
    RECTIFY = 1  # store it, or 0 if it is negative
    DOT = 2  # store the sum of all products and the first c
    PUSH = 3  # store it, and shift it into the network's input register
    QUERY = 4  # send it to the network as a level, and store the quantile
    READ = 5  # ignore it, and store the next word of the input stream
    WRITE = 6  # store it, and send it to the output stream


@dataclass(frozen=True)
class Address:
    """A vector in memory. ``v[i]`` is a scalar, and ``v[i:]`` and ``v[i::-1]`` are vectors."""

    start: int
    stride: int = 1  # 1, −1, 0 for a scalar, or STRIDE_LOOKUP

    def __getitem__(self, index: int | slice) -> Address:
        if isinstance(index, slice):
            return Address(self.start + index.start, index.step or 1)
        return Address(self.start + index, 0)


Operand = Address | int


class Instruction(NamedTuple):
    """One operation on vectors of `length` words."""

    opcode: Opcode
    length: int
    addresses: tuple[Address, ...]  # the destination, a, b and c


@dataclass
class Program:
    """The instructions and the initial static memory.

    Instructions before `loop_start` run once after reset, and the others once per sample.
    """

    memory: list[int] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    loop_start: int = 0
    _constant_addresses: dict[int, Address] = field(default_factory=dict)
    _ring_word_count: int = 0

    def allocate_table(self, words: Iterable[int]) -> Address:
        """Allocate static memory that is initialized to `words`."""
        start = len(self.memory)
        self.memory.extend(int(word) for word in words)
        assert len(self.memory) <= REGION_WORDS
        return Address(start)

    def allocate_vector(self, length: int) -> Address:
        """Allocate `length` words of static memory."""
        return self.allocate_table([0] * length)

    def allocate_scalar(self) -> Address:
        """Allocate one word of static memory."""
        return self.allocate_vector(1)[0]

    def allocate_history(self, length: int) -> Address:
        """Allocate a history, newest first. Index −1 becomes index 0 at the next sample."""
        self._ring_word_count += 1 + length
        assert self._ring_word_count <= REGION_WORDS
        return Address(REGION_WORDS + self._ring_word_count - length)

    def emit(
        self,
        destination: Address,
        a: Operand,
        b: Operand,
        c: Operand = 0,
        length: int = 1,
        opcode: Opcode = Opcode.MULTIPLY_ADD,
    ) -> None:
        """Append the instruction ``destination = a · b + c``. An integer operand is a constant."""
        addresses = tuple(self._resolve_operand(operand) for operand in (destination, a, b, c))
        self.instructions.append(Instruction(opcode, length, addresses))

    def _resolve_operand(self, operand: Operand) -> Address:
        if isinstance(operand, Address):
            return operand
        if operand not in self._constant_addresses:
            self._constant_addresses[operand] = self.allocate_table([operand])[0]
        return self._constant_addresses[operand]
