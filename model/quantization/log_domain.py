"""Rounds the parts of the quantile head that add logarithms."""

import numpy as np

from ...utils.arrays import Floats, Ints
from ...utils.errors import InputError
from ..integer.interfaces import IntegerGate
from ..integer.level_table import LevelTable
from ..integer.log_domain import FixedVariableWidth, LogClosedForm, LogMixture
from ..integer.maps import Segments
from ..parameters import VariableWidth
from .context import ActivationStatistics
from .level_map import LevelMap
from .maps import round_affine, round_to_int64
from .word_lengths import WordLengths

LN2 = np.log(2)

# The word length "sigmoid" is that of a logarithm that spans 2**5 octaves.
_LOG_INTEGER_BITS = 5
_MIN_LOG_FRACTION_BITS = 2
_MIN_ARGUMENT_FRACTION_BITS = 4  # a coarser logit moves a tail's probability by over 4%
_SPARE_LOGIT_OCTAVES = 4  # beyond the smallest probability of the sigmoid table
_TERM_EXTRA_BITS = 2  # so that the term of a single neuron is never 0
_MIN_TERM_BITS = 5
_NEURONS_PER_TERM_UNIT = 4  # with more neurons, terms get finer, so that small weights add up

# Of log(width · logit). With 5 bits, the probability at the level 0.001 is off by up to 15%.
_MIN_OFFSET_FRACTION_BITS, _MAX_OFFSET_FRACTION_BITS = 5, 10
_MAX_LOGIT_OCTAVES = 5  # log2 of the largest logit in a table

# The usual limits of intervals and alarms get their own logit, not that of their table entry.
_EXACT_TAIL_MASSES = (0.001, 0.005, 0.01, 0.025, 0.05)
_EXACT_LEVELS = (*_EXACT_TAIL_MASSES, *(1 - mass for mass in _EXACT_TAIL_MASSES))

_MAX_WIDTH_OCTAVES = 24  # the range of a variable width, which keeps products within an int64
_FACTOR_BITS = 10  # of the smallest inverse factor of a variable width
_EXACT_WEIGHT_BITS = 24  # holds any power of two exactly; `round_affine` drops the unused bits


def count_log_fraction_bits(word_lengths: WordLengths) -> int:
    """Return the fraction bits of the exponent of a mixture's term."""
    return max(word_lengths["sigmoid"] - _LOG_INTEGER_BITS, _MIN_LOG_FRACTION_BITS)


def count_argument_fraction_bits(word_lengths: WordLengths) -> int:
    """Return the bits of a sigmoid's argument below one octave of odds."""
    return max(count_log_fraction_bits(word_lengths) + 1, _MIN_ARGUMENT_FRACTION_BITS)


def count_offset_fraction_bits(word_lengths: WordLengths) -> int:
    """Return the fraction bits of the logarithm of a width."""
    return min(max(word_lengths["widths"], _MIN_OFFSET_FRACTION_BITS), _MAX_OFFSET_FRACTION_BITS)


def count_mantissa_bits(word_lengths: WordLengths) -> int:
    """Return the mantissa bits with which a level addresses the table of one selected neuron."""
    return count_log_fraction_bits(word_lengths) + 1


def build_octave_sigmoid_table(value_bits: int, fraction_bits: int) -> tuple[Ints, float]:
    """Return a sigmoid table with ``2**fraction_bits`` entries per octave, and its step."""
    full_scale, step = 2**value_bits - 1, LN2 / 2**fraction_bits
    half_length = 1 << value_bits.bit_length() + fraction_bits
    distances = step * (np.arange(half_length)[::-1] + 0.5)
    lower_half = round_to_int64(full_scale / (1 + np.exp(distances)))
    lower_half[0] = 0
    return np.append(lower_half, full_scale - lower_half[::-1]), step


def get_octave_sigmoid_step(table: Ints) -> float:
    """Return the step of a table from `build_octave_sigmoid_table`."""
    octave_count = 2 << int(table[-1]).bit_length().bit_length()
    return float(LN2 * octave_count / len(table))


def round_log_mixture(
    level_map: LevelMap, sigmoid_table: Ints, gate: IntegerGate, log_shift: int
) -> LogMixture:
    """Return the tables that search a mixture at the addresses of `sigmoid_table`."""
    argument_bits = round(np.log2(LN2 / get_octave_sigmoid_step(sigmoid_table)))
    octave = 1 << argument_bits - log_shift  # in steps of an exponent
    # Beyond this power of two, both decays are about half a step or less.
    octave_count = 1 << (octave.bit_length() - 1).bit_length()
    midpoints = (np.arange(octave_count * octave) + 0.5) / octave
    argument_decays = round_to_int64(octave * np.log2(1 + 4 ** -midpoints[: len(midpoints) // 2]))
    deviation_decays = round_to_int64(-octave * np.log2(1 - 2**-midpoints))
    argument_decays[-1] = deviation_decays[-1] = 0

    max_logit = int(sigmoid_table[-1]).bit_length() + _SPARE_LOGIT_OCTAVES << argument_bits
    logits = level_map.compute_table_logits(argument_bits, (*_EXACT_LEVELS, 0.5))
    logit_codes = round_to_int64(logits / LN2 * 2**argument_bits).clip(-max_logit, max_logit)
    # The logit 0 counts as lower, so a median between two equal modes is at the end of the first.
    levels = LevelTable(np.abs(logit_codes), (logit_codes > 0).astype(np.int64), max_logit)

    if gate.keep == 2:
        # Every exponent is positive, and the weight 0 loses each comparison with the maximum.
        terms, min_log_weight = None, int(argument_decays[0] + deviation_decays[0] + 1) << log_shift
        unit_exponent = 2 * min_log_weight + max_logit >> log_shift
    else:
        terms, unit_exponent = _build_term_table(gate.keep, octave)
        min_log_weight = -max_logit
    weights = np.arange(1, gate.max_weight + 1)
    log_weights = round_to_int64(np.log2(weights / gate.max_weight) * 2**argument_bits)
    log_weights += (2 * unit_exponent + 1 << log_shift) // 2  # the half rounds the exponent
    values, breaks = np.unique(
        np.append(min_log_weight, log_weights.clip(min_log_weight)), return_index=True
    )
    return LogMixture(
        levels=levels,
        log_weight=Segments(breaks[1:].astype(np.int64), values, np.zeros_like(values), 0),
        log_shift=log_shift,
        argument_decays=argument_decays,
        deviation_decays=deviation_decays,
        terms=terms,
    )


def _build_term_table(keep: int, octave: int) -> tuple[Ints, int]:
    """Return `LogMixture.terms` with `octave` entries per octave, and the exponent of 1."""
    unit = max(octave << _TERM_EXTRA_BITS, 1 << _MIN_TERM_BITS) - 1
    unit *= -(-keep // _NEURONS_PER_TERM_UNIT)
    unit_exponent = int(np.log2(2 * unit) * octave) + 1  # the first entry rounds to 0
    exponents = np.arange(-unit_exponent, np.ceil(np.log2(keep) * octave) + 1)
    return round_to_int64(unit * 2 ** (exponents / octave)).clip(max=keep * unit), unit_exponent


def round_log_closed_form(
    level_map: LevelMap,
    widths: Floats,
    mantissa_bits: int,
    fraction_bits: int,
    shift: int | None = None,
) -> LogClosedForm:
    """Return the closed form for `widths` in location codes. A `shift` of None is chosen."""
    octave = 1 << fraction_bits
    entry_bits = fraction_bits + 1
    min_logit_octaves = -fraction_bits  # a smaller logit is below the error of the largest ones
    log_widths = (np.log2(widths) + min_logit_octaves - entry_bits) * octave
    if shift is None:
        shift = -int(log_widths.min() // octave)
    log_widths += shift * octave
    # The table takes the rounding error of one width, which is all of it for a single neuron.
    residual = log_widths.min() % 1

    logits = level_map.compute_table_logits(mantissa_bits, _EXACT_LEVELS)
    octaves = np.log2(np.abs(logits).clip(2.0**min_logit_octaves)) - min_logit_octaves
    levels = LevelTable(
        magnitudes=round_to_int64(octaves * octave + residual),
        is_upper=(logits >= 0).astype(np.int64),
        max_magnitude=(_MAX_LOGIT_OCTAVES - min_logit_octaves) * octave,
    )
    mantissas = round_to_int64(2 ** (entry_bits + np.arange(octave) / octave))
    return LogClosedForm(levels, round_to_int64(log_widths - residual), mantissas, shift)


def round_variable_width(
    variable_width: VariableWidth,
    gate: IntegerGate,
    activations: ActivationStatistics,
    precision: WordLengths | FixedVariableWidth,
) -> tuple[FixedVariableWidth, Floats]:
    """Return the integer factor, and each neuron's real factor at the code 0.

    `precision` has the word lengths, or is a factor whose formats to reuse.

    Raises:
        InputError: If the range of the factor is empty or too wide.
    """
    low, high = variable_width.low, variable_width.high
    octave_count = (high - low) / LN2
    if not 0 <= octave_count <= _MAX_WIDTH_OCTAVES:
        raise InputError(
            f"variable_width must span at most {_MAX_WIDTH_OCTAVES} octaves, "
            f"got low={low:g} and high={high:g}"
        )
    weights = variable_width.slopes @ gate.z_step / LN2
    if isinstance(precision, FixedVariableWidth):
        fraction_bits = precision.fraction_bits
    else:  # the fewest bits at which the code is exact, if there are any
        max_bits = count_offset_fraction_bits(precision)
        exact_bits = (bits for bits in range(max_bits) if _is_integer(weights * 2**bits))
        fraction_bits = next(exact_bits, max_bits)
    step = LN2 / 2**fraction_bits
    weights = weights * 2**fraction_bits
    bias = (variable_width.slopes @ gate.z_offset - low) / step
    is_exact = _is_integer(weights)
    residuals = bias - np.rint(bias) if is_exact else np.zeros_like(bias)

    log_factor = round_affine(
        weights,
        bias - residuals,
        gate.z_limits,
        precision.log_factor
        if isinstance(precision, FixedVariableWidth)
        else (_EXACT_WEIGHT_BITS if is_exact else precision["slopes"]),
        activations.encode_centres(gate.z_step, gate.z_offset),
    )
    codes = np.arange(round((high - low) / step) + 1)
    factor_bits = _FACTOR_BITS + int(np.ceil(codes[-1] / 2**fraction_bits))
    inverse_factors = round_to_int64(2.0 ** (factor_bits - codes / 2**fraction_bits))
    integer_factor = FixedVariableWidth(log_factor, fraction_bits, inverse_factors)
    return integer_factor, np.exp(low + residuals * step)


def _is_integer(values: Floats) -> bool:
    return np.allclose(values, np.rint(values), rtol=1e-9, atol=1e-12)
