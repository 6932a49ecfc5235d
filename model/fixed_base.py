"""The base class of the fixed-point models, which are the specification of the hardware."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..utils.arrays import Floats, Ints, TableLike, run_in_chunks
from ..utils.atomic import PathLike
from ..utils.errors import InputError
from . import serialization
from .comparison import Comparison
from .formats import Field
from .integer.interfaces import IntegerGate, IntegerHead
from .missing import find_valid_bits
from .parameters import ClassParameters, Column, Flag, Parameters

FLAGS_FIELD = Field("flags", len(Flag))

# Maps query codes to answer codes: `FixedPointModel.evaluate`, or the same method of a board.
Evaluate = Callable[[Ints], Ints]


class FixedPointModel(ABC):
    """A model that computes exactly the bits that its generated core does. `quantize` makes one.

    Attributes:
        kind: "quantiles" or "classes".
        gate, head: The two integer stages.
        source: The float network from which the model was quantized.
        answers_cdf: Whether a query also carries a y, and its answer F(y | x).
    """

    kind: ClassVar[str]
    gate: IntegerGate
    head: IntegerHead
    source: Parameters | ClassParameters
    answers_cdf: bool

    @property
    def columns(self) -> tuple[Column, ...]:
        """The inputs, in order."""
        return self.source.gate.columns

    @property
    def target(self) -> str:
        """The name of the target column."""
        return self.source.targets[0]

    @property
    def valid_bit_inputs(self) -> list[tuple[int, int, int]]:
        """Each input that may be missing: its index, its valid bit's index, and its fill code.

        Where the valid bit is 0, the gate gets the fill code in place of the query's code.
        """
        return [
            (index, bit_index, int(self.gate.fields[index].encode(self.columns[index].fill or 0)))
            for index, bit_index in find_valid_bits(self.columns).items()
        ]

    @property
    def neuron_count(self) -> int:
        """The number of neurons."""
        return self.gate.neuron_count

    @property
    def keep(self) -> int:
        """The number of neurons that are selected for one answer."""
        return self.gate.keep

    @property
    def search_step_count(self) -> int:
        """The number of sequential bisection steps in one answer; 0 without a search."""
        return self.head.search_step_count

    @property
    @abstractmethod
    def query_fields(self) -> tuple[Field, ...]:
        """The formats of a query: the inputs, then the operands of the head."""

    @property
    @abstractmethod
    def answer_fields(self) -> tuple[Field, ...]:
        """The formats of an answer. The last field holds the `Flag` bits."""

    @abstractmethod
    def with_cdf(self) -> Self:
        """Return the model with `answers_cdf` set. Raises `InputError` if it has no CDF."""

    def with_quantiles(self, levels: ArrayLike) -> Self:
        """Return the model that answers each of `levels`. Raises `InputError` if it has none."""
        raise InputError(f"levels are for a quantile model, and this one predicts {self.kind}")

    def with_class_only(self) -> Self:
        """Return the model that answers only a class. Raises `InputError` if it has no classes."""
        raise InputError("--class-only is for a classifier, and this is a quantile model")

    @abstractmethod
    def flags(self, X: TableLike) -> Ints:
        """Return the `Flag` bits of each row, shape (rows,)."""

    def fill_missing_inputs(self, queries: Ints) -> Ints:
        """Return the input codes of `queries`, with the fill code in place of each missing one."""
        input_codes = queries[:, : len(self.columns)].copy(order="K")
        for index, bit_index, fill_code in self.valid_bit_inputs:
            input_codes[input_codes[:, bit_index] == 0, index] = fill_code
        return input_codes

    def evaluate(self, queries: Ints) -> Ints:
        """Return answer codes, shape (rows, answer fields), for any query codes."""
        answers = np.empty((len(queries), len(self.answer_fields)), dtype=np.int64)
        input_count = len(self.columns)

        def evaluate_chunk(chunk: slice) -> None:
            gate_output = self.gate(self.fill_missing_inputs(queries[chunk]))
            codes, head_flags = self.head.evaluate(gate_output, queries[chunk, input_count:])
            answers[chunk, :-1] = codes
            answers[chunk, -1] = gate_output.flags | head_flags

        run_in_chunks(evaluate_chunk, len(queries), self.gate.chunk_row_count)
        return answers

    def compare(self, rows: Floats, y: ArrayLike | None = None) -> Comparison:
        """Compare the model with its float network, on evenly spaced rows if there are many.

        Args:
            rows: Validated inputs, shape (rows, columns), with categories as indices.
            y: The target value or class label of each row. Without it the losses are NaN.

        Raises:
            InputError: If `y` is invalid, or its length differs from that of `rows`.
        """
        stride = self._compute_comparison_stride(len(rows))
        if y is None:
            return self._compare_sample(rows[::stride], None)
        targets = self._convert_targets(y)
        if len(targets) != len(rows):
            raise InputError(f"there are {len(rows)} rows of inputs but {len(targets)} values of y")
        return self._compare_sample(rows[::stride], targets[::stride])

    def describe_signals(self) -> list[tuple[str, str]]:
        """Return the name and the format of each signal, from the inputs to the answer."""
        return self.gate.describe_signals() + self.head.describe_signals()

    def save(self, path: PathLike) -> None:
        """Write the model to `path`, from where `load` reads it."""
        serialization.save_dataclass(path, self)

    @abstractmethod
    def _convert_targets(self, y: ArrayLike) -> Floats | Ints:
        """Return `y` as validated numbers or class indices."""

    @abstractmethod
    def _compute_comparison_stride(self, row_count: int) -> int:
        """Return the step between compared rows that bounds the time of `compare`."""

    @abstractmethod
    def _compare_sample(self, rows: Floats, targets: Floats | Ints | None) -> Comparison:
        """Compare on all of `rows`."""
