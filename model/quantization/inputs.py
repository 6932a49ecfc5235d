"""Rounds the input stage of a gate: port formats, input curves and the novelty detector."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...utils.arrays import Floats, Ints
from ...utils.errors import InputError
from ..formats import Field, compute_bit_width
from ..integer.gate import FixedInput, FixedNoveltyDetector
from ..parameters import Column, Curve, NoveltyDetector
from .maps import round_affine, round_segments, round_to_int64
from .word_lengths import WordLengths

_CODES_PER_BOX = 64  # across a typical novelty box: its edges need no more precision
_MAX_PROJECTION_CODE = 2**16
_PROJECTION_WEIGHT_BITS = 24  # an upper limit; `round_affine` drops the bits without effect

# A code that is off by one flips a table's comparator, so the map to such codes must be accurate.
_CODE_GUARD_BITS = 5
_MAX_CODE_MISMATCH = 2.0**-_CODE_GUARD_BITS


class CodeFormat(NamedTuple):
    """The format in which a table layer expects an entry of v: ``step · code + offset``."""

    step: float
    offset: float


class RoundedInput(NamedTuple):
    """An integer input. The float network's v is about ``step · v + offset``."""

    stage: FixedInput
    step: float
    offset: float
    limit: float  # the maximum magnitude of the integer v


def get_input_signal(index: int) -> str:
    """Return the name of the signal and port field of input `index`."""
    return f"x{index}"


def round_input(
    index: int,
    column: Column,
    word_lengths: WordLengths,
    port_format: Field | None,
    code_format: CodeFormat | None = None,
) -> RoundedInput:
    """Round input `index`, in `port_format` if one is given.

    With a `code_format`, the integer v of a numeric input is in that format.

    Raises:
        InputError: If `port_format` is given for categories, or cannot resolve the column's range.
    """
    name = get_input_signal(index)
    if column.categories:
        if port_format:
            raise InputError(f"{column.name!r} holds categories, whose codes are 0, 1, 2 and so on")
        field = Field(name, compute_bit_width(0, column.entry_count - 1), label=column.name)
        return RoundedInput(
            FixedInput(field, 0, column.entry_count - 1, category_count=column.entry_count), 1, 0, 1
        )

    bits = word_lengths[name]
    if port_format:
        field = replace(port_format, name=name, label=column.name)
    else:  # the minimum and maximum codes are reserved for "out of range"
        step = (column.high - column.low) / (2**bits - 3) or 1.0
        offset = column.low + (2 ** (bits - 1) - 1) * step
        field = Field(name, bits, True, step, offset, column.name)
    low, high = (int(code) for code in field.encode([column.low, column.high]))
    if low == high and column.low < column.high:
        raise InputError(
            f"the format of {column.name!r} has one code for all of its values, "
            f"{column.low:g} to {column.high:g}"
        )

    min_code, max_code = FixedInput(field, low, high).saturation_limits
    shift = max(0, (max_code - min_code).bit_length() - bits - 1)
    centre = (((min_code + max_code + 1) // 2) >> shift) << shift
    stage = FixedInput(field, low, high, centre, shift)
    min_v, max_v = (min_code - centre) >> shift, (max_code - centre) >> shift
    step, offset = field.scale * 2**shift, float(field.decode(centre + (2**shift - 1) / 2))
    linear = RoundedInput(stage, step, offset, max(-min_v, max_v, 1))
    if code_format:
        return _convert_to_format(linear, column, (min_v, max_v), code_format)
    if column.curve:
        return _add_curve(linear, column, column.curve, (min_v, max_v), word_lengths["scaled"])
    return linear if column.low < column.high else linear._replace(step=0.0)


def _add_curve(
    linear: RoundedInput, column: Column, curve: Curve, v_range: tuple[int, int], bits: int
) -> RoundedInput:
    """Append `curve` to a linear input, with a signed output of `bits` bits."""
    bottom, top = curve(np.array([column.low, column.high]))
    limit = 2 ** (bits - 1) - 1
    step, offset = (top - bottom) / (2 * limit) or 1.0, (top + bottom) / 2
    segments = round_segments(
        lambda v: ((curve(v * linear.step + linear.offset) - offset) / step).clip(-limit, limit),
        (np.append(curve.x, [column.low, column.high]) - linear.offset) / linear.step,
        *v_range,
    )
    return RoundedInput(replace(linear.stage, curve=segments), step, offset, limit)


def _convert_to_format(
    linear: RoundedInput, column: Column, v_range: tuple[int, int], code_format: CodeFormat
) -> RoundedInput:
    """Append the column's curve and the map to `code_format`, unless they change no code."""
    step, offset = code_format

    def compute_codes(v: Floats) -> Floats:
        values = v * linear.step + linear.offset
        if column.curve or column.low == column.high:
            values = column.expand_values(values)[:, 0]
        return (values - offset) / step

    ends = np.array(v_range, dtype=np.float64)
    if not column.curve and np.abs(compute_codes(ends) - ends).max() < _MAX_CODE_MISMATCH:
        return linear._replace(step=step, offset=offset)
    knots = np.append(column.curve.x, [column.low, column.high]) if column.curve else np.empty(0)
    segments = round_segments(
        compute_codes, (knots - linear.offset) / linear.step, *v_range, _CODE_GUARD_BITS
    )
    limit = max(1, *map(abs, segments.compute_output_range(*v_range)))
    return RoundedInput(replace(linear.stage, curve=segments), step, offset, limit)


def round_novelty(
    novelty: NoveltyDetector, v_step: Floats, v_offset: Floats, v_limits: Floats
) -> FixedNoveltyDetector:
    """Return boxes that contain the rows that the float boxes do, except by rare rounding."""
    projections, bias = (
        novelty.projections * v_step,
        novelty.projections @ v_offset + novelty.offset,
    )
    rounding_noise = np.linalg.norm(projections * (v_limits > 1), axis=1) / 2
    extent = np.abs(projections) @ v_limits
    low = np.clip(novelty.low - bias, -extent, extent)
    high = np.clip(novelty.high - bias, -extent, extent)

    min_step = np.maximum(rounding_noise, extent / _MAX_PROJECTION_CODE)
    step = np.maximum(np.median(high - low, axis=0) / _CODES_PER_BOX, min_step)
    # Make each projection's largest weight a power of two, which needs no multiplier.
    max_weight = np.abs(projections).max(axis=1).clip(1e-300)
    step = max_weight * 2 ** np.floor(np.log2(step.clip(1e-300) / max_weight))

    affine = round_affine(
        projections / step[:, None], np.zeros_like(bias), v_limits, _PROJECTION_WEIGHT_BITS
    )
    unreachable = round_to_int64(
        2 * extent / step + len(v_limits)
    )  # such a bound needs no comparator
    scaling = np.array([bias, step, rounding_noise / step + 0.5])
    return FixedNoveltyDetector(
        affine, *_round_bounds(novelty, scaling, -unreachable, unreachable), scaling
    )


def requantize_novelty(
    template: FixedNoveltyDetector, novelty: NoveltyDetector
) -> FixedNoveltyDetector:
    """Return the boxes of `novelty` in the formats of `template`, which has its projections."""
    low, high = _round_bounds(novelty, template.scaling, *template.loadable_range)
    shape = template.low.shape  # `resize` repeats boxes if there are fewer
    return replace(template, low=np.resize(low, shape), high=np.resize(high, shape))


def _round_bounds(
    novelty: NoveltyDetector, scaling: Floats, min_code: int | Ints, max_code: int | Ints
) -> tuple[Ints, Ints]:
    bias, step, margin = scaling
    low = np.floor((novelty.low - bias) / step - margin).clip(min_code, max_code)
    high = np.ceil((novelty.high - bias) / step + margin).clip(min_code, max_code)
    return np.ascontiguousarray(round_to_int64(low)), np.ascontiguousarray(round_to_int64(high))
