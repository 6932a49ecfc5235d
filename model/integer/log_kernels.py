"""The compiled loop of the bisection in the log domain."""

import numpy as np

from ...utils.arrays import Ints
from ...utils.jit import jit_exact, jit_inline


@jit_inline
def _look_up_decay(decays: Ints, value: int) -> int:
    return decays[np.uint64(min(max(value, ~value), len(decays) - 1))]


@jit_exact
def bisect_log_rows(
    log_shift: int,
    argument_decays: Ints,
    deviation_decays: Ints,
    terms: Ints,
    shift: int,
    grid_bits: int,
    fraction_bits: int,
    logits: Ints,
    is_upper: Ints,
    log_weights: Ints,
    locations: Ints,
    inverse_scales: Ints,
) -> Ints:
    """Return, for each row and level, the grid code that bisection with a `LogMixture` finds.

    `logits` and `is_upper` are the entries of its level table, shape (rows, levels). `terms` is
    empty if the mixture has none.
    """
    out = np.zeros_like(logits)
    for row in range(len(logits)):
        for level in range(logits.shape[1]):
            code, logit, is_mirrored = 0, logits[row, level], is_upper[row, level] != 0
            for bit in range(grid_bits - 1, -1, -1):
                position, excess = (code + (1 << bit)) << fraction_bits, 0
                for i in range(log_weights.shape[1]):
                    if log_weights[row, i] + logit <= 0:  # the term is 0
                        continue
                    argument = (position - locations[row, i]) * inverse_scales[row, i] >> shift
                    argument = ~argument if is_mirrored else argument
                    deviation = argument + logit
                    term = log_weights[row, i] + min(max(deviation, 0), logit) >> log_shift
                    term -= _look_up_decay(argument_decays, argument >> log_shift + 1)
                    term -= _look_up_decay(deviation_decays, deviation >> log_shift)
                    if len(terms):
                        term = terms[np.uint64(min(max(term, 0), len(terms) - 1))]
                    excess += term if deviation >= 0 else -term
                code += ((excess >= 0) == is_mirrored) << bit
            out[row, level] = code
    return out
