"""Rounds the formats of the search grid and of the target, and the maps between the two."""

from dataclasses import replace

import numpy as np

from ...utils.arrays import Floats
from ..formats import Field, compute_bit_width
from ..integer.maps import Segments
from ..parameters import IDENTITY_CURVE, Curve, QuantileHead
from .maps import round_segments
from .word_lengths import WordLengths

# A lattice or a user's format has a fixed step, so the search cannot hide the error of `unwarp`.
_FIXED_STEP_GUARD_BITS = 7
_CDF_EXTRA_BITS = 2  # a query's y has finer steps than an answer
_MAX_CDF_VALUE_BITS = 30


def choose_grid_format(
    head: QuantileHead, low: float, high: float, bits: int, location_unit: float = 0.0
) -> Field:
    """Return the format of the search grid, which is also the answer's if there is no `unwarp`.

    If the target's lattice allows, the step is `location_unit` times a power of two, so that a
    location in that unit needs no multiplier.
    """
    lattice_step = 0.0 if head.unwarp else head.step
    if location_unit:
        step = _round_up_step(max((high - low) / (2**bits - 2), lattice_step), location_unit)
        if not lattice_step or np.isclose(step / lattice_step, np.rint(step / lattice_step)):
            lattice_step = step
    return _choose_format("grid", low, high, bits, lattice_step, head.origin, np.empty(0))


def _round_up_step(min_step: float, unit: float) -> float:
    """Return the least step of `min_step` or more that is `unit` times a power of two."""
    return float(unit * 2 ** np.ceil(np.log2(min_step / unit) - 1e-9))


def _find_slope_unit(curve: Curve) -> float:
    """Return half the least slope of `curve` if every slope is a multiple of that, or else 0."""
    slopes = np.diff(curve.y) / np.diff(curve.x)
    if not slopes.all():
        return 0.0
    multiples = 2 * slopes / slopes.min()
    return float(slopes.min() / 2) if np.allclose(multiples, np.rint(multiples), rtol=1e-9) else 0.0


def _choose_format(
    name: str,
    low: float,
    high: float,
    bits: int,
    lattice_step: float,
    lattice_origin: float,
    point_masses: Floats,
) -> Field:
    """Return an unsigned format from `low` to `high`, of `bits` bits or fewer.

    Its codes lie on the lattice if there is one, and on the first and last of `point_masses`.
    """
    step, origin = (high - low) / (2**bits - 2) or max(abs(low), 1e-300), low
    if lattice_step:
        step, origin = lattice_step * np.ceil(step / lattice_step), lattice_origin
        if len(point_masses):
            origin += lattice_step * np.round((point_masses[0] - origin) / lattice_step)
    elif len(point_masses):
        origin, distance = point_masses[0], point_masses[-1] - point_masses[0]
        step = distance / max(1, np.floor(distance / step)) or step
    offset = origin + np.floor((low - origin) / step + 1e-9) * step
    max_code = int(np.ceil((high - offset) / step - 1e-9))
    return Field(name, compute_bit_width(0, max_code), False, float(step), float(offset))


def round_unwarp(
    head: QuantileHead, grid: Field, word_lengths: WordLengths, port_format: Field | None
) -> tuple[Field, Segments, tuple[int, int]]:
    """Return the answer's format, the map to it, and the range of unsaturated grid codes."""
    curve = head.unwarp or IDENTITY_CURVE
    bottom, top = curve(grid.decode([0, grid.high]))
    if port_format:
        value = replace(port_format, name="value")
    elif head.unwarp:
        point_masses = curve.flat_values
        point_masses = point_masses[(point_masses >= bottom) & (point_masses <= top)]
        bits, step = word_lengths["value"], head.step
        if not step and (slope_unit := _find_slope_unit(curve)):  # the multiplier is then short
            step = _round_up_step((top - bottom) / (2**bits - 2), slope_unit * grid.scale)
        value = _choose_format("value", bottom, top, bits, step, head.origin, point_masses)
    else:
        value = replace(grid, name="value")

    format_limits = grid.to_code_units(
        curve.inverse(value.decode([value.low - 0.5, value.high + 0.5]))
    )
    unwarp = round_segments(
        lambda codes: value.to_code_units(curve(grid.decode(codes))).clip(value.low, value.high),
        np.append(grid.to_code_units(curve.x[1:-1]), format_limits),
        0,
        grid.high,
        _FIXED_STEP_GUARD_BITS if head.step or port_format else 1,
    )

    # An end of the grid is a valid answer only where the target has a bound.
    min_code = 0 if curve.y[0] == curve.y[1] == bottom else 1
    max_code = grid.high if curve.y[-1] == curve.y[-2] == top else grid.high - 1
    lower_limit, upper_limit = format_limits.clip(-1, grid.high + 1)
    unsaturated = (
        max(min_code, int(np.ceil(lower_limit))),
        min(max_code, int(np.floor(upper_limit))),
    )
    return value, unwarp, unsaturated


def choose_cdf_format(head: QuantileHead, value: Field) -> Field:
    """Return the format of a query's y: twice the answer's range, in finer steps off a lattice."""
    extra_bits = 0 if head.step else min(_CDF_EXTRA_BITS, _MAX_CDF_VALUE_BITS - value.bits)
    middle = float(value.decode(1 << (value.bits - 1)))
    bits = value.bits + extra_bits + 1
    return Field("y", bits, True, value.scale / 2**extra_bits, middle, value.label)


def round_warp(head: QuantileHead, grid: Field, fraction_bits: int, y: Field) -> Segments:
    """Return the map from a code of `y` to a grid position with `fraction_bits` more bits."""
    curve, max_position = head.unwarp or IDENTITY_CURVE, 4 << grid.bits

    def warp_codes(codes: Floats) -> Floats:
        positions = grid.to_code_units(
            curve.inverse(y.decode(codes + 0.5))
        )  # the middle of each step
        return (positions.clip(-max_position, max_position) + 0.5) * 2**fraction_bits

    knots = np.append(curve.y[1:-1], curve(grid.decode([-max_position, max_position])))
    return round_segments(warp_codes, y.to_code_units(knots) - 0.5, y.low, y.high)
