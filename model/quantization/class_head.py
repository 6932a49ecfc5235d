"""Rounds the class head."""

from typing import cast

import numpy as np

from ...utils.errors import InputError
from ..fixed_classifier import FixedClassifier
from ..formats import Field, compute_bit_width
from ..integer.class_head import FixedClassHead, ReciprocalTable, uses_reciprocal_table
from ..integer.gate import FixedGate
from ..integer.interfaces import IntegerGate
from ..parameters import ClassParameters
from .class_error import create_log_loss_measure
from .context import ActivationStatistics, QuantizationContext
from .interfaces import ErrorMeasure, HeadQuantizer
from .maps import round_to_int64
from .word_lengths import ErrorShares, WordLengths

# With this many bits plus those of a class index, the half steps of all improbable classes
# together add 0.00025 to the log loss.
_BASE_PROBABILITY_BITS = 11
_LOG_FRACTION_BITS = 4  # a log-likelihood ratio has steps of 1/16 of an octave
_LOG_ADDRESS_BITS = 5
_RECIPROCAL_BITS = 6  # of its address and its value, at least: probabilities are about 1% low


class ClassHeadQuantizer(HeadQuantizer[ClassParameters, FixedClassifier]):
    """Rounds a `ClassHead`, which has formats but no trained parameters."""

    def __init__(self, parameters: ClassParameters, context: QuantizationContext) -> None:
        super().__init__(parameters, context)
        target = parameters.targets[0]
        if target in context.formats:
            raise InputError(f"{target!r} holds classes, whose codes are 0, 1 and so on")

    @staticmethod
    def list_signals(parameters: ClassParameters, log_domain: bool) -> ErrorShares:
        return {}

    def build_model(self, gate: IntegerGate, word_lengths: WordLengths) -> FixedClassifier:
        head = self.parameters.head
        default_bits = _BASE_PROBABILITY_BITS + (len(head.labels) - 1).bit_length()
        bits = word_lengths.get("probabilities", default_bits)
        probability = Field("p", bits, False, 2.0**-bits, 2.0 ** -(bits + 1))

        mantissas = 1 + np.arange(2**_LOG_ADDRESS_BITS) / 2**_LOG_ADDRESS_BITS
        log_table = round_to_int64(np.log2(mantissas) * 2**_LOG_FRACTION_BITS)
        max_ratio = (4 * gate.keep * gate.max_weight + 1).bit_length() << _LOG_FRACTION_BITS
        ratio_step = np.log(2) / 2**_LOG_FRACTION_BITS
        log_ratio = Field("llr", compute_bit_width(-max_ratio, max_ratio), True, ratio_step)

        integer_head = FixedClassHead(
            head.bank_classes,
            round_to_int64(head.gray_codes),
            probability,
            log_table,
            _LOG_FRACTION_BITS,
            log_ratio,
            reciprocals=_build_reciprocal_table(gate, len(head.labels), probability),
        )
        return FixedClassifier(cast(FixedGate, gate), integer_head, self.parameters)

    def create_error_measure(self) -> ErrorMeasure[FixedClassifier]:
        return create_log_loss_measure(self.parameters, self.context.rows)

    @staticmethod
    def requantize(
        template: FixedClassifier,
        parameters: ClassParameters,
        gate: IntegerGate,
        activations: ActivationStatistics,
    ) -> FixedClassHead:
        return template.head


def _build_reciprocal_table(
    gate: IntegerGate, class_count: int, probability: Field
) -> ReciprocalTable | None:
    """Return the table for the sums of `gate`'s weights, or None if dividers are smaller."""
    if not uses_reciprocal_table(class_count, gate.keep):
        return None
    max_sum = gate.keep * gate.max_weight
    address_shift = max(gate.max_weight.bit_length() - _RECIPROCAL_BITS, 0)
    product_shift = max(max_sum.bit_length() + _RECIPROCAL_BITS - probability.bits, 0)
    addresses = np.arange((max_sum >> address_shift) + 1).clip(gate.max_weight >> address_shift)
    entries = (probability.high << product_shift) // (addresses + 1 << address_shift)
    return ReciprocalTable(entries, address_shift, product_shift)
