"""The calibrated level of each level code, and the logits that a level table holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...utils.arrays import Floats
from ..floating.level_support import is_level_unsupported
from ..formats import Field
from ..integer.level_table import compute_level_address
from ..parameters import IDENTITY_CURVE, Curve, Parameters

_MIN_TAIL_MASS = 1e-9  # keeps a logit finite


@dataclass(frozen=True)
class LevelMap:
    """The map from a level code to the calibrated level.

    The ends of the level range have few codes: 0.9999 rounds to 0.999878. Where the training set
    does not support such a level, calibration errs to the safe side, and rounding must not undo
    that. So the last code there represents the outer edge of its step.
    """

    field: Field
    curve: Curve
    lower_end: int  # codes from 0 to this one move outwards; 0 for none
    upper_end: int  # likewise, as a distance from the code of level 1

    @classmethod
    def from_parameters(
        cls, parameters: Parameters, field: Field, code_range: tuple[int, int]
    ) -> Self:
        min_level, max_level = field.decode(code_range)
        lower_end, upper_end = code_range[0], (1 << field.bits) - code_range[1]
        return cls(
            field,
            parameters.head.calibration or IDENTITY_CURVE,
            lower_end if min_level < 0.5 and is_level_unsupported(parameters, min_level) else 0,
            upper_end if max_level > 0.5 and is_level_unsupported(parameters, max_level) else 0,
        )

    def __call__(self, codes: Floats) -> Floats:
        distances = (1 << self.field.bits) - codes
        if self.lower_end:
            codes = np.where(codes <= self.lower_end, codes * (1 - 0.5 / self.lower_end), codes)
        if self.upper_end:
            shifted = codes + distances * 0.5 / self.upper_end
            codes = np.where(distances <= self.upper_end, shifted, codes)
        return self.curve(self.field.decode(codes))

    def find_knots(self, levels: Floats) -> Floats:
        """Return the codes at which the map reaches the uncalibrated `levels`, or jumps."""
        one = 1 << self.field.bits
        knots, jumps = self.field.to_code_units(levels), []
        if end := self.lower_end:
            knots = np.where(knots <= end, np.minimum(knots / (1 - 0.5 / end), end + 1), knots)
            jumps.append(end + 1)
        if end := self.upper_end:
            shifted = one - np.minimum((one - knots) / (1 - 0.5 / end), end)
            knots = np.where(one - knots <= end, shifted, knots)
            jumps.append(one - end)
        return np.append(knots, jumps)

    def compute_table_logits(
        self, mantissa_bits: int, exact_levels: Sequence[float] = ()
    ) -> Floats:
        """Return the logit of the calibrated level for each entry of a level table.

        An entry represents the middle of the level codes that address it, or else the one of
        `exact_levels` that addresses it.
        """
        level, mantissa_count = self.field, 1 << mantissa_bits
        exponent_count = 1 << (level.bits - 1).bit_length()
        octaves = 2.0 ** (level.bits - 2 - np.arange(exponent_count))[:, None]
        edges = np.floor(octaves * (1 + np.arange(mantissa_count + 1) / mantissa_count))
        middles = (edges[:, :-1] + np.maximum(edges[:, :-1], edges[:, 1:] - 1)) / 2
        codes = np.array([middles, level.high - middles])
        addresses = compute_level_address(level.encode(exact_levels), level.bits, codes.shape)
        codes.put(addresses, level.to_code_units(exact_levels))
        levels = self(codes.clip(1, level.high)).clip(_MIN_TAIL_MASS, 1 - _MIN_TAIL_MASS)
        return np.asarray(np.log(levels / (1 - levels)))
