"""The decision of a bisection step: is the mixture's CDF at a position below the level?"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from amaranth.hdl import Const, Mux

from ...model.integer.log_domain import LogMixture
from ...model.integer.quantile_head import FixedQuantileHead
from ...utils.arrays import Ints
from ..ir.arithmetic import (
    add,
    build_adder_tree,
    extract_bits,
    get_bounds,
    get_family,
    shift_left,
    shift_right,
    subtract,
)
from ..ir.comparator_bank import compare_outside_in_luts
from ..ir.complement import invert_signed_if
from ..ir.folding import TimeMultiplexedVector, sum_over_loop
from ..ir.logic import (
    compare_greater_equal,
    compare_less,
    invert_bits_if,
    invert_flag,
    mux,
)
from ..ir.multiply import multiply
from ..ir.pipeline import add_operation
from ..ir.schedule import Loop, NodeKind, Operand, Schedule
from ..ir.tables import look_up_value
from .gate import GateOutput
from .level_table import read_level_table
from .mixture import Mixture, build_sigmoid
from .piecewise import build_piecewise_linear

# Takes each component's ``(position − location) · inverse scale``, and returns the decision.
type ParallelComparison = Callable[[Sequence[Operand]], Operand]


class _Term(NamedTuple):
    is_negative: Operand
    exponent: Operand


class LevelComparator(ABC):
    """Builds the flag that a quantile is at or above a position."""

    @abstractmethod
    def convert_level(self, schedule: Schedule, level: Operand) -> Operand:
        """Return the form of a level code that the comparisons take."""

    @abstractmethod
    def convert_weights(self, gate_output: GateOutput) -> TimeMultiplexedVector:
        """Return the form of the weights that the comparisons take."""

    def get_mirror_flag(self, level: Operand) -> Operand:
        """Return the flag that an unrolled search must invert its arguments and its result."""
        return 0

    @abstractmethod
    def prepare_comparison(self, mixture: Mixture, level: Operand) -> ParallelComparison:
        """Build what all steps of an unrolled search share, and return the builder of a step."""

    @abstractmethod
    def build_comparison(
        self, loop: Loop, weights: Sequence[Operand], arguments: Sequence[Operand], level: Operand
    ) -> Operand:
        """Return the flag for components that occupy the lanes in each iteration of `loop`."""


@dataclass(frozen=True)
class LinearComparator(LevelComparator):
    """Compares Σ weight · sigmoid with level · Σ weight, with a multiplier for each component."""

    head: FixedQuantileHead

    def convert_level(self, schedule: Schedule, level: Operand) -> Operand:
        if isinstance(level, int) and schedule.plan.reloadable:  # the curve is not a constant
            level = schedule.add_node(
                NodeKind.LOGIC, schedule.root, 0, 0, self.head.level.high, (), partial(Const, level)
            )
        return build_piecewise_linear(self.head.calibration, level, "head.calibrate")

    def convert_weights(self, gate_output: GateOutput) -> TimeMultiplexedVector:
        return gate_output.weights

    def prepare_comparison(self, mixture: Mixture, level: Operand) -> ParallelComparison:
        mass_limit = multiply(level, mixture.weight_sum)

        def compare_mass(arguments: Sequence[Operand]) -> Operand:
            cdfs = [build_sigmoid(self.head, argument) for argument in arguments]
            mass = build_adder_tree(map(multiply, mixture.weights.operands, cdfs, strict=True))
            return compare_greater_equal(mass_limit, mass)

        return compare_mass

    def build_comparison(
        self, loop: Loop, weights: Sequence[Operand], arguments: Sequence[Operand], level: Operand
    ) -> Operand:
        excesses = [subtract(build_sigmoid(self.head, argument), level) for argument in arguments]
        terms = list(map(multiply, weights, excesses, strict=True))
        return compare_greater_equal(0, sum_over_loop(loop, terms))


@dataclass(frozen=True)
class LogComparator(LevelComparator):
    """Finds the sign of the sum of a `LogMixture`'s terms.

    A converted level is the magnitude of its logit, followed by the flag `is_upper`.
    """

    head: FixedQuantileHead
    tables: LogMixture

    def convert_level(self, schedule: Schedule, level: Operand) -> Operand:
        logit, is_upper = read_level_table(
            schedule, self.tables.levels, "head.log_mixture.levels", level, self.head.level.bits
        )
        return add(shift_left(logit, 1), is_upper)

    def convert_weights(self, gate_output: GateOutput) -> TimeMultiplexedVector:
        addresses = gate_output.exp_addresses
        assert addresses is not None and gate_output.exp_table is not None
        table = self.tables.log_weight(gate_output.exp_table)
        return replace(addresses, operands=[look_up_value(table, x) for x in addresses.operands])

    def get_mirror_flag(self, level: Operand) -> Operand:
        return extract_bits(level, 0, 1)

    def prepare_comparison(self, mixture: Mixture, level: Operand) -> ParallelComparison:
        def compare_terms(arguments: Sequence[Operand]) -> Operand:
            addresses = [shift_right(argument, self.head.shift) for argument in arguments]
            terms = self._build_terms(mixture.weights.operands, addresses, level)
            if self.tables.terms is not None:
                return compare_less(self._build_sum(terms), 0)
            # The larger of two terms has the sign of their sum. A tie goes to the positive one.
            first, second = terms
            is_first_larger = compare_greater_equal(
                add(shift_left(first.exponent, 1), invert_flag(first.is_negative)),
                add(shift_left(second.exponent, 1), 1),
            )
            return mux(is_first_larger, first.is_negative, second.is_negative)

        return compare_terms

    def build_comparison(
        self, loop: Loop, weights: Sequence[Operand], arguments: Sequence[Operand], level: Operand
    ) -> Operand:
        is_upper = self.get_mirror_flag(level)
        addresses = [invert_signed_if(shift_right(x, self.head.shift), is_upper) for x in arguments]
        excess = sum_over_loop(
            loop, [self._build_sum(self._build_terms(weights, addresses, level))]
        )
        return invert_bits_if(compare_less(excess, 0), is_upper, 1)

    def _build_terms(
        self, log_weights: Sequence[Operand], arguments: Sequence[Operand], level: Operand
    ) -> list[_Term]:
        """Return each component's term, for mirrored `arguments` in steps of the sigmoid table."""
        tables, logit, terms = self.tables, shift_right(level, 1), []
        for log_weight, argument in zip(log_weights, arguments, strict=True):
            deviation = add(argument, logit)
            gain = _clamp_deviation(deviation, argument, logit)
            decay = add(
                _look_up_decay(tables.argument_decays, shift_right(argument, tables.log_shift + 1)),
                _look_up_decay(tables.deviation_decays, shift_right(deviation, tables.log_shift)),
            )
            exponent = subtract(shift_right(add(log_weight, gain), tables.log_shift), decay)
            terms.append(_Term(compare_less(deviation, 0), exponent))
        return terms

    def _build_sum(self, terms: Sequence[_Term]) -> Operand:
        """Return a value that has the sign of the sum of `terms`."""
        complements = list(map(self._build_complement, terms))
        return build_adder_tree([*(term.is_negative for term in terms), *complements])

    def _build_complement(self, term: _Term) -> Operand:
        """Return the magnitude of `term`, with its bits inverted if the term is negative.

        The magnitude is the entry of `terms` at the clamped exponent, or any larger for the last.
        """
        terms, exponent = self.tables.terms, term.exponent
        if terms is None:
            return invert_signed_if(exponent, term.is_negative)
        width = max(min(get_bounds(exponent)[1], len(terms) - 2), 1).bit_length()
        entry = look_up_value(terms, extract_bits(exponent, 0, width))
        overflow = compare_greater_equal(exponent, 1 << width)
        magnitude = add(shift_left(overflow, int(terms[-1]).bit_length()), entry)
        return invert_signed_if(magnitude, term.is_negative, clear=compare_less(exponent, 0))


def _clamp_deviation(deviation: Operand, argument: Operand, logit: Operand) -> Operand:
    """Return ``clamp(deviation, 0, logit)``, which the two signs decide in one LUT per bit."""
    max_logit = get_bounds(logit)[1]
    is_below, is_above = compare_less(deviation, 0), compare_greater_equal(argument, 0)
    if isinstance(deviation, int):
        return mux(is_above, logit, max(deviation, 0))
    return add_operation(
        lambda below, above, value, limit: Mux(below, 0, Mux(above, limit, value)),
        (is_below, is_above, deviation, logit),
        0,
        max_logit,
        luts=max_logit.bit_length(),
        delay_ns=get_family(deviation).lut_delay_ns,
    )


def _look_up_decay(decays: Ints, value: Operand) -> Operand:
    """Return the entry at the one's complement magnitude of `value`, or else the last entry."""
    mask = len(decays) - 1
    if isinstance(value, int):
        return int(decays[min(max(value, ~value), mask)])
    is_saturated = compare_outside_in_luts(shift_right(value, mask.bit_length()), -1, 0)
    address = add_operation(
        lambda bits, invert, saturate: Mux(saturate, mask, bits ^ Mux(invert, mask, 0)),
        (value, compare_less(value, 0), is_saturated),
        0,
        mask,
        luts=mask.bit_length(),
        delay_ns=get_family(value).lut_delay_ns,
    )
    return look_up_value(decays, address)


def create_level_comparator(head: FixedQuantileHead) -> LevelComparator:
    """Return the comparator that gives the bits of `head`."""
    return LogComparator(head, head.log_mixture) if head.log_mixture else LinearComparator(head)
