"""The class head in integers: sum the weights by class, normalize, and take logarithms."""

from dataclasses import dataclass

import numpy as np

from ...utils.arrays import Bools, Ints
from ...utils.jit import jit_exact, jit_inline
from ..formats import Field
from ..storage_keys import stored_as
from .interfaces import GateOutput, IntegerHead

MAX_RECIPROCAL_BANKS, MAX_RECIPROCAL_BANKS_PER_CLASS = 16, 4


def uses_reciprocal_table(class_count: int, bank_count: int) -> bool:
    """Return whether a table, which grows with the banks, is smaller than a divider a class."""
    return bank_count <= min(MAX_RECIPROCAL_BANKS, MAX_RECIPROCAL_BANKS_PER_CLASS * class_count)


@stored_as("ReciprocalTable")
@dataclass(frozen=True, eq=False)
class ReciprocalTable:
    """Normalizes the class sums S_j without a divider::

        q_j = S_j · entries[Σ S >> address_shift] >> product_shift

    Entries are rounded down, so Σ q is below the highest code. The most probable class gets the
    remainder, so a probability near 1 is as precise as the small ones that it complements.
    """

    entries: Ints
    address_shift: int
    product_shift: int

    def __call__(self, class_sums: Ints, classes: Ints, max_code: int) -> Ints:
        """Return the probabilities' codes, given each row's most probable class."""
        reciprocals = self.entries[class_sums.sum(axis=1) >> self.address_shift]
        codes = class_sums * reciprocals[:, None] >> self.product_shift
        codes[np.arange(len(codes)), classes] += max_code - codes.sum(axis=1)
        return codes


@stored_as(
    "FixedClassHead",
    bank_classes="classes",
    gray_codes="bits",
    log_table="logs",
    fraction_bits="fraction",
    log_ratio="ratio",
)
@dataclass(frozen=True, eq=False)
class FixedClassHead(IntegerHead):
    """The integer form of `parameters.ClassHead`. With S_j the weight of class j's banks::

        p_j    = min((S_j << probability.bits) // Σ S, probability.high)
        class  = the first j with the largest p_j
        llr_b  = log(Σ S_j where gray_codes[j, b] is 0) − log(Σ S_j where it is 1)
        log(s) = (e << fraction_bits) + log_table[the bits of 4s + 1 below its top bit, e]

    A probability's code represents the middle of its step, so no probability is 0 or 1.

    With `is_class_only`, the answer is the class alone: that of the highest score if each class has
    one bank, and otherwise the first j with the largest S_j. With `reciprocals`, the class is that
    one too, and the table replaces the division.
    """

    bank_classes: Ints  # (keep,): the class of each bank
    gray_codes: Ints  # (classes, log ratios): 0 or 1
    probability: Field
    log_table: Ints  # log2 of 1 to 2 in equal steps; its length is a power of two
    fraction_bits: int
    log_ratio: Field
    is_class_only: bool | None = None
    reciprocals: ReciprocalTable | None = None

    @property
    def has_one_bank_per_class(self) -> bool:
        """Whether the scores alone order the classes, so that the class needs no weights."""
        return len(np.unique(self.bank_classes)) == len(self.bank_classes)

    @property
    def bank_membership(self) -> Bools:
        """Whether each bank belongs to each class, shape (keep, classes)."""
        return self.bank_classes[:, None] == np.arange(len(self.gray_codes))

    @property
    def search_step_count(self) -> int:
        return 0

    def evaluate(self, gate_output: GateOutput, operands: Ints) -> tuple[Ints, int]:
        class_sums = _sum_by_class(self.bank_classes, len(self.gray_codes), gate_output.weights)
        if self.has_one_bank_per_class:
            classes = self.bank_classes[gate_output.best_banks]
        else:
            classes = class_sums.argmax(axis=1)
        if self.is_class_only:
            return classes[:, None], 0
        if self.reciprocals:
            codes = self.reciprocals(class_sums, classes, self.probability.high)
        else:
            quotients = (class_sums << self.probability.bits) // class_sums.sum(axis=1)[:, None]
            codes = np.minimum(quotients, self.probability.high)
            classes = codes.argmax(axis=1)
        ratios = _compute_log_ratios(
            self.gray_codes, self.log_table, self.fraction_bits, class_sums
        )
        return np.column_stack([classes, codes, ratios]), 0

    def describe_signals(self) -> list[tuple[str, str]]:
        if self.is_class_only:
            return []
        return [
            ("probabilities", str(self.probability)),
            ("log-likelihood ratios", str(self.log_ratio)),
        ]


@jit_inline
def _compute_log(log_table: Ints, fraction_bits: int, total: int) -> int:
    value, exponent = 4 * total + 1, 0
    for step in (32, 16, 8, 4, 2, 1):
        exponent += step * ((value >> (exponent + step)) > 0)
    mantissa = ((value * len(log_table)) >> exponent) - len(log_table)
    return (exponent << fraction_bits) + log_table[mantissa]


@jit_exact
def _sum_by_class(bank_classes: Ints, class_count: int, weights: Ints) -> Ints:
    class_sums = np.zeros((len(weights), class_count), dtype=np.int64)
    for row in range(len(weights)):
        for bank in range(len(bank_classes)):
            class_sums[row, bank_classes[bank]] += weights[row, bank]
    return class_sums


@jit_exact
def _compute_log_ratios(
    gray_codes: Ints, log_table: Ints, fraction_bits: int, class_sums: Ints
) -> Ints:
    ratios = np.empty((len(class_sums), gray_codes.shape[1]), dtype=np.int64)
    for row in range(len(class_sums)):
        for bit in range(gray_codes.shape[1]):
            zero_weight = one_weight = 0
            for j in range(len(gray_codes)):
                zero_weight += (1 - gray_codes[j, bit]) * class_sums[row, j]
                one_weight += gray_codes[j, bit] * class_sums[row, j]
            log_zero = _compute_log(log_table, fraction_bits, zero_weight)
            ratios[row, bit] = log_zero - _compute_log(log_table, fraction_bits, one_weight)
    return ratios
