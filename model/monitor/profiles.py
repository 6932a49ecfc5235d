"""A model's typical distribution around its median, and the settings of an untuned monitor."""

from dataclasses import replace

import numpy as np

from ...utils.arrays import Floats
from ..floating.quantile_model import FloatModel
from ..metrics import LEVELS
from ..parameters import Parameters
from ..quantization.synthetic_rows import extend_rows
from ..series_profile import SeriesProfile

_LOWER_TAIL_LEVELS = np.array([1e-4, 1e-3, 0.01, 0.025])
PROFILE_LEVELS = np.concatenate([_LOWER_TAIL_LEVELS, LEVELS, 1 - _LOWER_TAIL_LEVELS[::-1]])
_MAX_PROFILE_ROWS = 2000

# On independent normal noise, each of these steps adds under 0.4% to the loss.
_DEFAULT_LOCATION_SHIFT = 6
_DEFAULT_SCALE_SHIFT = 7
# In mean absolute residuals. At those steps, such noise moves the location by 0.11 of one, rms.
_DEFAULT_DRIFT_LIMIT = 2.0

_UNIT_PER_INTERQUARTILE_RANGE = 0.6  # for normal noise, the unit is the mean absolute residual
_MIN_UNIT_PER_DEVIATION = 1 / 8  # for a point mass, whose interquartile range is 0


def get_profile(network: Parameters) -> SeriesProfile:
    """Return the profile that the fit stored, or else the defaults for typical inputs."""
    if network.series is not None:
        return network.series
    lowest_inputs = np.array([[column.low for column in network.gate.columns]])
    rows = extend_rows(network.gate, network.statistics, lowest_inputs)
    return build_default_profile(network, rows)


def build_default_profile(network: Parameters, rows: Floats) -> SeriesProfile:
    """Return the default settings, with the distribution that `network` predicts for `rows`."""
    rows = rows[:: 1 + len(rows) // _MAX_PROFILE_ROWS]
    means = FloatModel(network).compute_quantiles(rows, PROFILE_LEVELS).mean(axis=0)
    profile = SeriesProfile(
        levels=PROFILE_LEVELS,
        offsets=means - means[len(means) // 2],
        location_shift=_DEFAULT_LOCATION_SHIFT,
        clips_location=True,
        scale_shift=_DEFAULT_SCALE_SHIFT,
        max_location=0.0,
        max_scale=0.0,
    )
    drift_limit = _DEFAULT_DRIFT_LIMIT * average_over_levels(profile, np.abs(profile.offsets))
    return replace(profile, max_location=drift_limit, max_scale=drift_limit)


def average_over_levels(profile: SeriesProfile, values: Floats) -> float:
    """Return the expectation of a quantity that has `values` at the profile's levels."""
    edges = np.concatenate([[0], (profile.levels[:-1] + profile.levels[1:]) / 2, [1]])
    return float(np.diff(edges) @ values)


def interpolate_offsets(profile: SeriesProfile, levels: Floats) -> Floats:
    """Return the mean distance from the median at each of `levels`."""
    logits, known_logits = (np.log(each / (1 - each)) for each in (levels, profile.levels))
    return np.interp(logits, known_logits, profile.offsets)


def compute_unit(profile: SeriesProfile) -> float:
    """Return the size of a typical residual, which rare spikes do not inflate."""
    deviation = average_over_levels(profile, np.abs(profile.offsets))
    interquartile_range = np.ptp(interpolate_offsets(profile, np.array([0.25, 0.75])))
    unit = _UNIT_PER_INTERQUARTILE_RANGE * interquartile_range
    return float(np.clip(unit, _MIN_UNIT_PER_DEVIATION * deviation, deviation))
