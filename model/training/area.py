"""The area, in ECP5 LUT4s at one row a clock, that training charges for each part of a core.

The figures are fitted to the planner's estimates, which `fractile.flow` checks the result against.
"""

from collections.abc import Callable

import numpy as np

from ...utils.arrays import Floats, Ints
from ..parameters import NoveltyDetector

# From a bound on the area to a trained model, adjusted to that bound without a new fit.
type Resize[Model] = Callable[[float], Model]

LUTS_PER_ENTRY_BIT = 2.7  # the table's LUT, and its share of the adder tree
LUTS_PER_ADDER = 2.5  # beside one for each bit: the ends of a carry chain
LUTS_PER_INPUT = 4.5  # the range flag
LUTS_PER_SUM = 14  # the wide top of an adder tree
LUTS_PER_SHARED_COMPARATOR_PART = 0.25  # about four comparators of a feature use each
LUTS_PER_CURVE_SEGMENT = 25
LUTS_PER_CURVE = 100  # its multiplier
LUTS_PER_UNWARP = 250  # as a table, or as segments with a multiplier
LUTS_PER_NOVELTY_BOUND = 1.3
LUTS_PER_SCORE_WEIGHT = 28  # a constant multiplier of two or three adders
LUTS_PER_SELECTED_SLOPE = 150  # a full multiplier, and its table of weights
LUTS_PER_LEAF = 3  # of a tree gate: its threshold, location and width in tables
CLOSED_FORM_HEAD_LUTS = 350  # with the flags and the stream wrapper
LUTS_PER_LEVEL = 65  # after the first: its adder and its bits in the answer queue and the link
VARIABLE_WIDTH_LUTS = 160  # for each kept neuron
VARIABLE_WIDTH_LUTS_PER_LEVEL = 20  # after the first
BISECTION_LUTS = 850  # times keep to the power of 1.5
OVERHEAD_LUTS = 600  # a typical novelty detector and serial link, beside any network

# Doubling the area must buy this share of the held-out loss.
MIN_GAIN_PER_DOUBLING = 0.03


def compute_area_penalty(luts: float, max_luts: float) -> float:
    """Return the factor on a loss that makes networks of different areas comparable.

    Under a finite `max_luts`, area is free up to that bound.
    """
    if np.isfinite(max_luts):
        return 1.0 if luts <= max_luts else np.inf
    return float((1 - MIN_GAIN_PER_DOUBLING) ** -np.log2(luts + OVERHEAD_LUTS))


def estimate_comparator_luts(thresholds: Ints, bits: int) -> Floats:
    """Return the LUTs that compare a value of `bits` bits with each of `thresholds`.

    Low bits that are 0 in a threshold need no logic, and each further LUT takes three bits. Only
    the last LUT is a comparator's own.
    """
    lowest_set_bits = np.where(thresholds, thresholds & -thresholds, 1 << (bits - 1))
    lengths = bits - np.log2(lowest_set_bits).clip(max=bits - 1)
    return np.asarray(1 + LUTS_PER_SHARED_COMPARATOR_PART * np.ceil((lengths - 4) / 3).clip(0)) * (
        lengths > 1
    )


def estimate_adder_luts[Bits: (float, Floats)](bits: Bits) -> Bits:
    return bits + LUTS_PER_ADDER


def estimate_curve_luts(knot_count: int) -> float:
    """Return the area of a piecewise-linear map, which is 0 for a line."""
    return LUTS_PER_CURVE + LUTS_PER_CURVE_SEGMENT * (knot_count - 1) if knot_count > 2 else 0


def estimate_quantile_head_luts(keep: int, unwarp_luts: float = 0, level_count: int = 1) -> float:
    """Return the area of a head that answers `level_count` levels, each through its own unwarp."""
    search_luts = BISECTION_LUTS * keep**1.5 if keep > 1 else 0
    extra_level_luts = LUTS_PER_LEVEL * (level_count - 1)
    return CLOSED_FORM_HEAD_LUTS + extra_level_luts + level_count * (search_luts + unwarp_luts)


def estimate_variable_width_luts(level_count: int) -> float:
    return VARIABLE_WIDTH_LUTS + VARIABLE_WIDTH_LUTS_PER_LEVEL * (level_count - 1)


def estimate_score_gate_luts(neuron_count: int, keep: int, feature_count: int) -> float:
    """Return the area of the scores, and of the kept neurons' locations."""
    scores = LUTS_PER_SCORE_WEIGHT * (neuron_count - 1) * (feature_count + 1)
    per_slope = LUTS_PER_SELECTED_SLOPE if neuron_count > keep else LUTS_PER_SCORE_WEIGHT
    return scores + per_slope * keep * feature_count


def estimate_novelty_luts(novelty: NoveltyDetector | None) -> float:
    if novelty is None:
        return 0
    term_counts = np.count_nonzero(novelty.projections, axis=1)
    bound_count = np.isfinite([novelty.low, novelty.high]).sum()
    products = LUTS_PER_SCORE_WEIGHT * term_counts[term_counts > 1].sum()
    return float(LUTS_PER_NOVELTY_BOUND * bound_count + products)
