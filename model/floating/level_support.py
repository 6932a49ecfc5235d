"""Which quantile levels the size of a training set supports."""

from bisect import bisect_left
from weakref import WeakKeyDictionary

import numpy as np

from ...utils.arrays import Floats
from ...utils.progress import log
from ..metrics import has_enough_tail_samples
from ..parameters import Parameters, TrainingStatistics

_MAX_REPORTED_ROW_COUNT = 10**15

# For each model, the smallest tail probability about which a warning has been logged.
_reported_tail_masses: WeakKeyDictionary[TrainingStatistics, float] = WeakKeyDictionary()


def is_level_unsupported(parameters: Parameters, level: float) -> bool:
    """Return whether the training set is known to be too small to estimate `level`."""
    statistics = parameters.statistics
    return statistics is not None and not has_enough_tail_samples(
        int(statistics.row_count), max(level, 1 - level)
    )


def warn_about_unsupported_levels(parameters: Parameters, levels: Floats) -> None:
    """Log how many rows the most extreme of `levels` needs, if the training set had fewer.

    Each model logs a level once, so that predicting in batches gives one warning.
    """
    tail_masses = np.minimum(levels, 1 - levels)
    level, tail_mass = float(levels[tail_masses.argmin()]), float(tail_masses.min())
    statistics = parameters.statistics
    if statistics is None or not is_level_unsupported(parameters, level):
        return
    if _reported_tail_masses.get(statistics, 1.0) <= tail_mass:
        return
    _reported_tail_masses[statistics] = tail_mass
    required_row_count = bisect_left(
        range(_MAX_REPORTED_ROW_COUNT),
        True,
        key=lambda count: has_enough_tail_samples(count, 1 - tail_mass),
    )
    log.warning(
        "The level %s needs at least %s training rows, and this model had %s: "
        "its quantiles are extrapolated",
        f"{level:.15g}",
        f"{required_row_count:,}",
        f"{statistics.row_count:,.0f}",
    )
