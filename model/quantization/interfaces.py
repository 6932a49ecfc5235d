"""What `quantize` and `refit` need from each kind of gate and head.

`quantizer.py` registers one implementation for each class of float gate and float head.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

from ..fixed_base import FixedPointModel
from ..integer.interfaces import IntegerGate, IntegerHead
from .context import ActivationStatistics, QuantizationContext
from .word_lengths import ErrorShares, WordLengths

# Returns errors that must each stay within the tolerance, as fractions of the model's loss.
type ErrorMeasure[Model] = Callable[[Model], list[float]]


class GateQuantizer[Source, Integer: IntegerGate](ABC):
    """Rounds a float gate of the class `Source` into an integer gate of the class `Integer`."""

    def __init__(self, gate: Source, context: QuantizationContext) -> None:
        self.gate = gate
        self.context = context

    @staticmethod
    @abstractmethod
    def list_signals(gate: Source) -> ErrorShares:
        """Return the signals that have a word length, in the order in which to shorten them."""

    def list_preset_word_lengths(self) -> WordLengths:
        """Return word lengths that the search must not shorten."""
        return {}

    @abstractmethod
    def build_gate(self, word_lengths: WordLengths) -> Integer:
        """Return the integer gate for these word lengths."""

    @staticmethod
    @abstractmethod
    def requantize(template: Integer, gate: Source, activations: ActivationStatistics) -> Integer:
        """Return a retrained `gate` in the formats of `template`."""


class HeadQuantizer[Source, Model: FixedPointModel](ABC):
    """Rounds the head of float parameters of the class `Source`, and completes a `Model`."""

    def __init__(self, parameters: Source, context: QuantizationContext) -> None:
        self.parameters = parameters
        self.context = context

    @staticmethod
    @abstractmethod
    def list_signals(parameters: Source, log_domain: bool) -> ErrorShares:
        """Return the signals that have a word length, in the order in which to shorten them."""

    @abstractmethod
    def build_model(self, gate: IntegerGate, word_lengths: WordLengths) -> Model:
        """Return the model of `gate` and of the integer head for these word lengths."""

    @abstractmethod
    def create_error_measure(self) -> ErrorMeasure[Model]:
        """Return the function that the word-length search evaluates on each candidate."""

    @staticmethod
    @abstractmethod
    def requantize(
        template: Model, parameters: Source, gate: IntegerGate, activations: ActivationStatistics
    ) -> IntegerHead:
        """Return the head of retrained `parameters` in the formats of `template`."""
