"""What a fit records about a time series, so that a monitor needs only the model's file."""

from dataclasses import dataclass

from ..utils.arrays import Floats
from .storage_keys import stored_as


@stored_as("SeriesProfile")
@dataclass(frozen=True, eq=False)
class SeriesProfile:
    """The settings of a monitor, for any levels and formats. Sizes are in the target's units.

    Attributes:
        levels: Increasing quantile levels.
        offsets: At each level, the mean distance of the model's quantile from its median.
        location_shift: The location's step size is 2**-location_shift.
        clips_location: Whether the location ignores the size of a large residual. If not, it
            follows a residual two samples sooner.
        scale_shift: The scale's step size is 2**-scale_shift.
        max_location: A larger correction of the location, in either direction, is drift.
        max_scale: A larger increase of the mean absolute residual is drift.
    """

    levels: Floats
    offsets: Floats
    location_shift: int
    clips_location: bool
    scale_shift: int
    max_location: float
    max_scale: float
