"""Calibrates a network's levels: a factor on its widths, then a curve on the level.

The true level is the probability that a caller asks for. The raw level is the probability of the
uncalibrated mixture at which the same quantile lies.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit

from ....utils.arrays import Floats
from ...floating.quantile_model import FloatModel
from ...metrics import LEVELS, MIN_TAIL_SAMPLES, compute_pinball_loss
from ...parameters import Curve, Parameters
from ..data.dataset import Dataset
from .target import TargetTransform

LOWER_KNOTS = np.array([1e-4, 1e-3, 0.01, 0.025, 0.05, 0.12, 0.25])  # include the alarm levels
KNOTS = np.concatenate([LOWER_KNOTS, [0.5], 1 - LOWER_KNOTS[::-1]])  # true levels
MIN_RAW_LEVEL = 1e-6  # which a core's bits can resolve
MIN_RAW_LEVELS = np.where(KNOTS < 0.01, MIN_RAW_LEVEL, KNOTS / 100)
ALARM_TAIL = 0.02  # beyond this, the training rows bound the calibration
SAFETY_STANDARD_ERRORS = 0.5  # by which each level moves towards its tail
ALARM_STANDARD_ERRORS = 0.2  # less, since the training rows' bound errs to the safe side too
MAX_SAFETY_TAIL = 0.1  # central levels have no safe side
SAFETY_ROWS = 0.2  # added beyond each level, which dominates where no row is expected

BIN_LOGITS = np.linspace(-11, 11, 45)  # the edges of the histogram of raw levels
BIN_EDGES = np.concatenate([[0], expit(BIN_LOGITS), [1]])
SLOPE_PENALTY, CURVATURE_PENALTY = 1.0, 60.0  # on the log of a bin's count ÷ its expected count
NEWTON_STEP_COUNT = 25

WIDTH_FACTORS = 2.0 ** np.array([-2, -1, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1, 1.5])
MAX_WIDTH_FACTOR = 64  # a last resort for a tail that the network has no neuron for
MAX_EXTRAPOLATED_ROWS = 600  # with fewer, even the level 0.999 is beyond every row
MAX_EXTRAPOLATED_LOGIT = 10.5  # just inside the histogram
MAX_EXTRAPOLATION_WIDENINGS = 3
WIDTH_FACTOR_PENALTY = 0.01  # on its squared log: the loss is flat near its minimum
WIDTH_FACTOR_ROWS = 3000


@dataclass(frozen=True, eq=False)
class Calibration:
    """The corrections that make a network's levels true."""

    transform: TargetTransform
    width_factor: float = 1.0
    level_curve: Curve | None = None

    def apply(self, network: Parameters) -> Parameters:
        """Return the calibrated network that predicts y, from one that predicts u."""
        widths = network.head.width * self.width_factor
        head = replace(network.head, width=widths, calibration=self.level_curve)
        return replace(network, head=self.transform.convert_head(head))


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Networks that predict u, each with rows to score."""

    transform: TargetTransform
    pairs: list[tuple[Parameters, Dataset]]
    _raw_levels: dict[float, Floats] = field(default_factory=dict)  # by width factor

    def __len__(self) -> int:
        return sum(len(rows) for _, rows in self.pairs)

    def get_raw_levels(self, width_factor: float) -> Floats:
        """Return the least and the greatest raw level of each row, shape (2, rows)."""
        if width_factor not in self._raw_levels:
            intervals = []
            for network, rows in self.pairs:
                head = replace(network.head, width=network.head.width * width_factor)
                model = FloatModel(replace(network, head=head))
                ends = self.transform.compute_interval(rows.y)
                intervals.append([model.compute_cdf(rows.X, u) for u in ends])
            self._raw_levels[width_factor] = np.hstack(intervals)
        return self._raw_levels[width_factor]

    def has_unreachable_tail(self, width_factor: float) -> bool:
        """Return whether more than a level's share of the rows is beyond its deepest raw level."""
        low, high = self.get_raw_levels(width_factor)
        limits = MIN_RAW_LEVELS[: len(LOWER_KNOTS), None]
        beyond_counts = np.maximum((high < limits).sum(axis=1), (low > 1 - limits).sum(axis=1))
        allowed_counts = np.maximum(MIN_TAIL_SAMPLES, LOWER_KNOTS.clip(LOWER_KNOTS[1]) * len(low))
        return bool((beyond_counts > allowed_counts).any())


def fit_calibration(
    held_out: Evaluation, in_sample: Evaluation, in_sample_weight: float
) -> Calibration:
    """Return the calibration of the network of `in_sample`.

    Its own training rows are optimistic. The `held_out` rows score networks that had fewer rows
    and have other tails. The result lies between the two, at `in_sample_weight` from 0 to 1.
    """
    weighted = (held_out, 1 - in_sample_weight), (in_sample, in_sample_weight)
    sources = [(evaluation, weight) for evaluation, weight in weighted if weight]
    primary, transform = sources[0][0], held_out.transform
    if not primary or transform.low == transform.high:
        return Calibration(transform)
    factor = _choose_width_factor(primary)
    while factor < MAX_WIDTH_FACTOR and primary.has_unreachable_tail(factor):
        factor *= np.sqrt(2)
    if len(primary) < MAX_EXTRAPOLATED_ROWS:
        factor = _widen_for_extrapolation(primary, factor)
    raw_levels = expit(
        sum(weight * logit(_fit_raw_levels(each, factor)) for each, weight in sources)
    )
    if in_sample and in_sample_weight < 1:  # a tail that fails its own training rows is too short
        bounds = _fit_raw_levels(in_sample, factor)
        raw_levels = np.where(KNOTS < ALARM_TAIL, np.minimum(raw_levels, bounds), raw_levels)
        raw_levels = np.where(KNOTS > 1 - ALARM_TAIL, np.maximum(raw_levels, bounds), raw_levels)
    curve = Curve(np.concatenate([[0], KNOTS, [1]]), np.concatenate([[0], raw_levels, [1]]))
    return Calibration(transform, factor, curve)


def _widen_for_extrapolation(evaluation: Evaluation, factor: float) -> float:
    """Return `factor`, raised until the outermost levels lie inside the histogram of raw levels.

    A heavy tail would otherwise be cut short where no row can show it.
    """
    for _ in range(MAX_EXTRAPOLATION_WIDENINGS):
        outer_levels = _fit_raw_levels(evaluation, factor)[[0, -1]]
        if np.abs(logit(outer_levels)).max() < MAX_EXTRAPOLATED_LOGIT:
            break
        factor *= np.sqrt(2)
    return factor


def _choose_width_factor(evaluation: Evaluation) -> float:
    transform = evaluation.transform
    levels, losses = LEVELS[::3], np.zeros(len(WIDTH_FACTORS))
    for network, rows in evaluation.pairs:
        rows = rows[: WIDTH_FACTOR_ROWS // len(evaluation.pairs)]
        y = np.clip(rows.y[:, 0], transform.low, transform.high)
        for index, factor in enumerate(WIDTH_FACTORS):
            model = FloatModel(Calibration(transform, factor).apply(network))
            losses[index] += compute_pinball_loss(
                y, model.compute_quantiles(rows.X, levels), levels, rows.weights
            )
    if not losses.any():
        return 1.0
    penalties = 1 + WIDTH_FACTOR_PENALTY * np.log2(WIDTH_FACTORS) ** 2
    return float(WIDTH_FACTORS[np.argmin(losses * penalties)])


def _fit_raw_levels(evaluation: Evaluation, width_factor: float) -> Floats:
    """Return the raw level of each of `KNOTS`, for networks with widths times `width_factor`.

    At a point mass, a row's raw level is an interval from `low` to `high`. The estimate is smooth,
    but stays within a standard error of the empirical one, which matters at a sharp edge.
    """
    low, high = evaluation.get_raw_levels(width_factor)
    weights = np.concatenate([rows.weights for _, rows in evaluation.pairs])
    # Scaled so that they sum to the effective sample size.
    weights = weights * weights.sum() / (weights @ weights)
    weights = weights / evaluation.pairs[0][1].dependence.design_effect
    sample_size = weights.sum()
    levels = _add_safety_margin(KNOTS, sample_size)
    error = np.sqrt(levels * (1 - levels) / sample_size) + 0.5 / sample_size

    def compute_empirical_quantiles(raw_levels: Floats, shares: Floats) -> Floats:
        found = np.quantile(raw_levels, shares.clip(0, 1), weights=weights, method="inverted_cdf")
        return np.select([shares <= 0, shares >= 1], [0, 1], found)

    raw_levels = _fit_smooth_levels(low, high, weights, levels).clip(
        compute_empirical_quantiles(low, levels - error),
        compute_empirical_quantiles(high, levels + error),
    )
    return np.sort(raw_levels.clip(MIN_RAW_LEVELS, 1 - MIN_RAW_LEVELS[::-1]))


def _add_safety_margin(levels: Floats, sample_size: float) -> Floats:
    """Move the outer `levels` outwards, by more where fewer rows are expected beyond them."""
    tails = np.minimum(levels, 1 - levels)
    rows_beyond = tails * sample_size
    standard_errors = np.where(tails < ALARM_TAIL, ALARM_STANDARD_ERRORS, SAFETY_STANDARD_ERRORS)
    divisors = 1 + standard_errors / np.sqrt(rows_beyond) + SAFETY_ROWS / rows_beyond
    tails = np.where(tails < MAX_SAFETY_TAIL, tails / divisors, tails)
    return np.where(levels < 0.5, tails, 1 - tails)


def _fit_smooth_levels(low: Floats, high: Floats, weights: Floats, levels: Floats) -> Floats:
    """Return the raw level of each of `levels`, from a smoothed histogram of the rows' raw levels.

    Each bin holds its expected share of the rows, times a factor. The logs of the factors vary
    smoothly, so a far tail with few rows continues the nearer tail. A row that spans several bins
    is shared among them by their current estimates, as in Turnbull's estimator.
    """
    low = np.minimum(low, 1 - 2e-9)
    high, bin_widths = np.maximum(high, low + 1e-9), np.diff(BIN_EDGES)
    overlaps = np.diff(np.clip(BIN_EDGES, low[:, None], high[:, None]), axis=1)
    slope, curvature = (np.diff(np.eye(len(bin_widths)), order, axis=0) for order in (1, 2))
    curvature = curvature[1:-1]  # the two open bins hold the outliers, which must not bend the rest
    penalty = SLOPE_PENALTY * slope.T @ slope + CURVATURE_PENALTY * curvature.T @ curvature
    log_factors = np.zeros(len(bin_widths))
    for _ in range(NEWTON_STEP_COUNT):  # on the Poisson likelihood of the counts
        factors = np.exp(log_factors)
        counts = factors * (weights / (overlaps @ factors) @ overlaps)
        expected = weights.sum() * bin_widths * factors
        hessian = np.diag(np.maximum(expected, (counts + expected) / 2)) + penalty
        gradient = counts - expected - penalty @ log_factors
        log_factors += np.linalg.solve(hessian, gradient).clip(-1, 1)
    masses = bin_widths * np.exp(log_factors)
    true_levels = (np.cumsum(masses)[:-1] / masses.sum()).clip(1e-12, 1 - 1e-12)
    return expit(np.interp(logit(levels), logit(true_levels), BIN_LOGITS))
