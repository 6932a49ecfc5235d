"""Estimates the resistance for the switching curve, as a quantile given the conditions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ...model import FixedModel, QuantileNetwork, quantize
from ...model.parameters import Flag
from ...model.quantization.quantizer import DEFAULT_LEVEL_RANGE
from ...model.validation import validate_numbers
from ...utils.arrays import Floats, TableLike
from ...utils.errors import InputError
from ...utils.progress import log
from .plant import Move, validate_resistance

CANDIDATE_LEVELS = expit(np.linspace(-7, 2, 46))  # 0.0009 to 0.88; overshoot favors low levels
# The selected level lies in a tail, where the quantizer's default tolerance would be too coarse.
_QUANTIZATION_TOLERANCE = 2e-4
# The time lost depends on a tail, which a network chosen by its mean loss and area fits less well.
_DEFAULT_KEEP = 4
_FORM_PARAMETERS = {"method", "gate", "n_neurons", "keep", "max_luts"}
_DEFAULT_MOVE = Move()


def clip_resistance(estimate: Floats) -> Floats:
    """Clip predicted quantiles to [0, 1), the range of a resistance."""
    return np.clip(estimate, 0.0, np.nextafter(1, 0))


def compute_mean_reaching_times(move: Move, resistance: Floats, quantiles: Floats) -> Floats:
    """Return the mean reaching time for each column of `quantiles`, of shape (runs, levels)."""
    return np.array(
        [
            move.compute_reaching_time(resistance, clip_resistance(estimates)).mean()
            for estimates in quantiles.T
        ]
    )


def compute_bayes_level(sliding_cost: float, overshoot_cost: float) -> float:
    """Return the optimal level for linear costs: equation 12 of the quantile paper.

    The costs are per unit by which the estimate is too low and too high. Raises `InputError` unless
    both are positive and the level is one that a fixed-point model accepts.
    """
    min_level, max_level = DEFAULT_LEVEL_RANGE
    if sliding_cost > 0 and overshoot_cost > 0:
        level = sliding_cost / (sliding_cost + overshoot_cost)
        if min_level <= level <= max_level:
            return level
    raise InputError(
        f"costs must be positive and within a factor of {max_level / min_level:.0f} of each other, "
        f"got {sliding_cost:g} and {overshoot_cost:g}"
    )


@dataclass(frozen=True, eq=False)
class Controller:
    """A fixed-point model of the resistance, and the quantile level at which to query it."""

    model: FixedModel
    level: float

    @staticmethod
    def train(
        conditions: TableLike,
        resistance: ArrayLike,
        move: Move = _DEFAULT_MOVE,
        costs: tuple[float, float] | None = None,
        **network_options: object,
    ) -> Controller:
        """Train a controller on past runs.

        Parameters
        ----------
        conditions : array, DataFrame or dict of columns
            What was observable before each run, one row per run.
        resistance : array
            The measured resistance of each run, in [0, 1).
        move : Move
            The level is the one that minimizes this move's mean reaching time on the given runs.
        costs : (float, float), optional
            Linear costs of sliding and of overshoot. If given, they determine the level instead.
        **network_options
            Parameters of `QuantileNetwork`.

        Raises
        ------
        InputError
            If a resistance, a condition or a cost is invalid.
        """
        measured = validate_resistance(validate_numbers(np.ravel(resistance), "resistance"))
        if costs is not None and np.shape(costs) != (2,):
            raise InputError(f"costs must be a pair (sliding, overshoot), got {costs!r}")
        level = None if costs is None else compute_bayes_level(*costs)
        is_form_given = not _FORM_PARAMETERS.isdisjoint(network_options)
        network = QuantileNetwork(keep=None if is_form_given else _DEFAULT_KEEP)
        network.set_params(**network_options)
        network.fit(conditions, measured, target_name="resistance")
        model = quantize(network, conditions, tolerance=_QUANTIZATION_TOLERANCE)
        if level is None:
            quantiles = model.predict(conditions, CANDIDATE_LEVELS)
            mean_times = compute_mean_reaching_times(move, measured, quantiles)
            level = float(CANDIDATE_LEVELS[mean_times.argmin()])
        return Controller(model, level)

    def estimate(self, conditions: TableLike) -> Floats:
        """Return the resistance to pass to `thrust`, for each row of `conditions`.

        Conditions outside the training range saturate, as in the core, and cause a warning. Raises
        `InputError` if a column is missing or a value is not finite.
        """
        quantiles, flags = self.model.answer(conditions, [self.level])
        if saturated_count := np.count_nonzero(flags & Flag.OUT_OF_RANGE):
            log.warning(
                "%d of %d rows of conditions are outside the training range, and were clipped",
                saturated_count,
                len(flags),
            )
        return clip_resistance(quantiles[:, 0])
