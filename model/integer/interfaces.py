"""The interfaces between a fixed-point model and its gate and head.

A new gate or head implements one of these as a stored dataclass, and registers its quantizer in
`quantization/quantizer.py`.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

from ...utils.arrays import Floats, Ints
from ..formats import Field
from ..parameters import Column

_MAX_CHUNK_COMPONENTS = 1 << 19  # rows × selected neurons, so that a chunk stays in the cache
_MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS = 16, 4096


class GateOutput(NamedTuple):
    """The output of a gate, which is the input of a head."""

    z: Ints  # (rows, scaled inputs)
    neurons: Ints  # (rows, keep): the index of each bank's selected neuron
    weights: Ints  # (rows, keep): their unnormalized mixture weights
    flags: Ints  # (rows,): `Flag` bits
    # A gate that computes each selected neuron's distribution itself supplies these, shape
    # (rows, keep), in the head's formats. They take precedence over the head's own parameters.
    locations: Ints | None = None
    inverse_scales: Ints | None = None
    best_banks: Ints | None = None  # (rows,): the first bank with the highest score


class LoadableArray(NamedTuple):
    """An array that a reloadable core keeps in memory, and the range that the memory holds."""

    key: str  # the storage keys from the gate or head to the array, joined by dots
    values: Ints | Floats  # integers, whatever the data type
    value_range: tuple[int, int | Ints]  # inclusive; an array broadcasts to `values`


class IntegerGate(ABC):
    """Selects and weights neurons for input codes, in exact integer arithmetic."""

    keep: int  # the number of banks, and so of selected neurons
    z_step: Floats  # the float network's z is approximately z_step @ z + z_offset
    z_offset: Floats

    @property
    @abstractmethod
    def neuron_count(self) -> int:
        """The number of neurons."""

    @property
    @abstractmethod
    def fields(self) -> tuple[Field, ...]:
        """The format of each input."""

    @property
    @abstractmethod
    def z_limits(self) -> Ints:
        """The maximum magnitude of each entry of z."""

    @property
    @abstractmethod
    def max_weight(self) -> int:
        """The largest mixture weight that the gate can output."""

    @property
    def chunk_row_count(self) -> int:
        """The number of rows to evaluate at once."""
        return max(_MIN_CHUNK_ROWS, min(_MAX_CHUNK_ROWS, _MAX_CHUNK_COMPONENTS // self.keep))

    @abstractmethod
    def encode(self, X: Floats, columns: tuple[Column, ...]) -> tuple[Ints, Ints]:
        """Return the codes of validated rows, and each row's flags for exceeding a format."""

    @abstractmethod
    def __call__(self, codes: Ints) -> GateOutput:
        """Evaluate the gate on input codes of shape (rows, inputs)."""

    @abstractmethod
    def describe_signals(self) -> list[tuple[str, str]]:
        """Return the name and the format of each signal, as text."""

    @abstractmethod
    def list_loadable_arrays(self) -> list[LoadableArray]:
        """Return the arrays that a reloadable core can replace."""


class IntegerHead(ABC):
    """Computes an answer from the output of a gate, in exact integer arithmetic."""

    @property
    @abstractmethod
    def search_step_count(self) -> int:
        """The number of sequential bisection steps in one answer; 0 without a search."""

    @abstractmethod
    def evaluate(self, gate_output: GateOutput, operands: Ints) -> tuple[Ints, Ints | int]:
        """Return the codes of the answer fields before `flags`, and the head's `Flag` bits.

        `operands` holds the query fields that follow the inputs, shape (rows, fields).
        """

    @abstractmethod
    def describe_signals(self) -> list[tuple[str, str]]:
        """Return the name and the format of each signal, as text."""

    def list_loadable_arrays(self) -> list[LoadableArray]:
        """Return the arrays that a reloadable core can replace."""
        return []

    def pad_loadable_arrays(self) -> Self:
        """Return an equivalent head whose array shapes and shifts do not depend on training."""
        return self
