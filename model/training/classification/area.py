"""The area that training charges for a class head, in the units of `training.area`."""

from ...integer.class_head import uses_reciprocal_table

STREAM_LUTS = 100  # the flags and the stream wrapper
ARGMAX_LUTS_PER_BANK = 17  # a comparator and a multiplexer
WEIGHT_LUTS_PER_BANK = 90  # the distance from the highest score, and the exp table
DIVIDER_LUTS_PER_CLASS = 400
RECIPROCAL_LUTS_PER_BANK, MULTIPLIER_LUTS_PER_CLASS = 20, 170
RATIO_LUTS_PER_BIT = 300  # two logarithms


def estimate_class_head_luts(class_count: int, keep: int, is_class_only: bool) -> float:
    """Return the area of everything after the scores of `keep` banks."""
    if is_class_only and keep == class_count:
        return STREAM_LUTS + ARGMAX_LUTS_PER_BANK * keep
    weight_luts = STREAM_LUTS + (ARGMAX_LUTS_PER_BANK + WEIGHT_LUTS_PER_BANK) * keep
    if is_class_only:
        return weight_luts + ARGMAX_LUTS_PER_BANK * class_count
    ratio_count = (class_count - 1).bit_length()
    normalization_luts = DIVIDER_LUTS_PER_CLASS * class_count
    if uses_reciprocal_table(class_count, keep):
        normalization_luts = (
            RECIPROCAL_LUTS_PER_BANK * keep + MULTIPLIER_LUTS_PER_CLASS * class_count
        )
    return weight_luts + normalization_luts + RATIO_LUTS_PER_BIT * ratio_count
