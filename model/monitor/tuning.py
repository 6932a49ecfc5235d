"""Selects a monitor's step sizes and drift limits on the validation blocks of a series.

Each block is predicted by a network that was trained without it. The final network's residuals on
its own training rows would be too small, and would hide the drift that the steps must follow.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...utils.arrays import Floats
from ..floating.quantile_model import FloatModel
from ..formats import Field
from ..metrics import compute_pinball_loss
from ..parameters import Parameters
from ..series_profile import SeriesProfile
from ..training.data.dataset import Dataset
from ..training.quantile.summary import FoldResult
from .design import design_tracker
from .kernel import DRIFT_SAMPLE_COUNT
from .profiles import build_default_profile, compute_unit
from .tracker import Tracker, Tracking

_MIN_ROWS, _MAX_ROWS = 100, 10_000  # fewer get the defaults; of more, the latest are used
_LEVELS = np.array([0.001, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999])
_CENTRAL_INDICES, _BAND_INDICES = [1, 2, 3, 4, 5], [0, 6]
_CODES_PER_UNIT = 64
_CODE_BITS = 24

# From the slowest and most robust. A slower step than 1/128 would save under 0.2% of the loss.
_LOCATION_CANDIDATES = [(shift, True) for shift in (7, 6, 5, 4, 3)]
_LOCATION_CANDIDATES += [(shift, False) for shift in (4, 3, 2, 1)]
_SCALE_SHIFTS = (7, 6, 5, 4)
_LOSS_TOLERANCE = 1.005  # the first candidate within this factor of the least loss is selected

_DRIFT_MARGIN = 2.0  # on the largest sustained correction, since validation is a short sample
_MAX_LOCATION_PER_RANGE = 0.75  # a correction of this much of the target's range is always drift


def tune_profile(
    network: Parameters, dataset: Dataset, folds: Sequence[FoldResult]
) -> SeriesProfile | None:
    """Return the profile of a fit, or None unless its rows are a series with enough validation.

    Args:
        network: The final network, with the columns of `dataset`.
        dataset: All training rows.
        folds: The validation blocks, each with the network that was trained without it.
    """
    if dataset.dependence.kind != "serial" or len(dataset.target_names) != 1:
        return None
    if sum(len(fold.validation_set) for fold in folds) < _MIN_ROWS:
        return None
    profile = build_default_profile(network, dataset.X)
    if not compute_unit(profile) > 0:
        return None
    series = _ValidationSeries(folds, compute_unit(profile))

    profile = series.select_profile(
        [
            replace(profile, location_shift=shift, clips_location=clips)
            for shift, clips in _LOCATION_CANDIDATES
        ]
    )
    profile = series.select_profile([replace(profile, scale_shift=n) for n in _SCALE_SHIFTS])
    location, scale = np.max(
        [series.measure_corrections(profile, each) for each in (_CENTRAL_INDICES, _BAND_INDICES)],
        axis=0,
    )
    max_location = min(_DRIFT_MARGIN * location, _MAX_LOCATION_PER_RANGE * np.ptp(dataset.y))
    return replace(
        profile,
        max_location=float(max(profile.max_location, max_location)),
        max_scale=float(max(profile.max_scale, _DRIFT_MARGIN * scale)),
    )


class _ValidationSeries:
    """The held-out targets and quantiles in time order, as codes for the integer tracker."""

    def __init__(self, folds: Sequence[FoldResult], unit: float) -> None:
        indices = np.concatenate([fold.validation_set.source_indices for fold in folds])
        first_index = np.sort(indices)[-_MAX_ROWS:][0]
        targets, quantiles = [], []
        for fold in folds:
            rows = fold.validation_set[fold.validation_set.source_indices >= first_index]
            if len(rows):
                targets.append(rows.y[:, 0])
                quantiles.append(FloatModel(fold.network).compute_quantiles(rows.X, _LEVELS))
        order = np.argsort(indices[indices >= first_index], kind="stable")
        y: Floats = np.concatenate(targets)[order]
        self._format = Field("value", _CODE_BITS, True, unit / _CODES_PER_UNIT, float(np.median(y)))
        self._targets = self._format.encode(y)
        self._quantiles = self._format.encode(np.concatenate(quantiles)[order])

    def select_profile(self, candidates: Sequence[SeriesProfile]) -> SeriesProfile:
        """Return the first of `candidates` whose loss is close to the least."""
        targets, levels = self._targets.astype(np.float64), _LEVELS[_CENTRAL_INDICES]
        losses = []
        for candidate in candidates:
            _, tracking = self._run_tracker(candidate, _CENTRAL_INDICES)
            losses.append(compute_pinball_loss(targets, tracking.limits.astype(np.float64), levels))
        return candidates[int(np.argmax(np.array(losses) <= _LOSS_TOLERANCE * min(losses)))]

    def measure_corrections(self, profile: SeriesProfile, level_indices: list[int]) -> Floats:
        """Return the largest changes of location and scale that last long enough to be drift."""
        tracker, tracking = self._run_tracker(profile, level_indices)
        location_changes = np.abs(tracking.location - tracker.location.initial)
        changes = np.array([location_changes, tracking.scale - tracker.scale.initial])
        sustained = sliding_window_view(changes, DRIFT_SAMPLE_COUNT, axis=1).min(axis=2)
        return np.asarray(sustained.max(axis=1) * self._format.scale * 2**tracker.correction_shift)

    def _run_tracker(
        self, profile: SeriesProfile, level_indices: list[int]
    ) -> tuple[Tracker, Tracking]:
        tracker = design_tracker(profile, _LEVELS[level_indices], self._format, self._format)
        quantiles, no_flags = self._quantiles[:, level_indices], np.zeros_like(self._targets)
        return tracker, tracker.track(tracker.create_state(), quantiles, self._targets, no_flags)
