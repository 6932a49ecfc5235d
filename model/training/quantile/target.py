"""Transforms one target column y into the variable u that networks are trained on, and back.

u is continuous and of ordinary size. A point mass of y becomes an interval of u, an integer is
dithered over its step, far tails are compressed, and the gap before a rare mode is closed.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from ....utils.arrays import Floats
from ...formats import ROUND_DOWN_OFFSET
from ...parameters import Curve, QuantileHead
from .tail_compression import fit_tail_compression
from .target_range import compute_target_range

POINT_MASS_LENGTH = 1.0  # in u
MAX_LATTICE_STEPS = 256  # between the deciles; rounding to a finer lattice gains nothing
MIN_POINT_MASS_ROWS = 4
MAX_POINT_MASSES = 4  # each costs two comparators in hardware
# The share of the rows that makes a value a point mass. At an end, it is likely to be a bound.
MIN_INNER_MASS, MIN_END_MASS, MIN_LATTICE_END_MASS = 0.08, 0.01, 0.02
MOSTLY_CONSTANT_SHARE = 0.8  # if one value holds more rows, the others are rare events
NORMAL_SCORE_KNOT_COUNT = 11
MAX_NORMAL_SCORE = 3.5
MAX_LOG_SLOPE_RATIO = 6  # of the normal-score warp, which bounds its word lengths


@dataclass(frozen=True, eq=False)
class TargetTransform:
    """The map from u to y."""

    unwarp: Curve
    low: float  # training clips y to [low, high]
    high: float
    step: float = 0.0  # of y's lattice, or 0 if it has none
    origin: float = 0.0
    has_rare_values: bool = False  # a rare mode, or a point mass that holds most rows

    def compute_interval(self, y: Floats) -> tuple[Floats, Floats]:
        """Return the least and the greatest u that give `y`, which are infinite at a bound."""
        y = np.clip(y, self.low, self.high)
        mirrored = Curve(-self.unwarp.x[::-1], -self.unwarp.y[::-1])
        return -mirrored.inverse(self.step / 2 - y), self.unwarp.inverse(y + self.step / 2)

    def dither(self, y: Floats, uniform: Floats) -> Floats:
        """Return a u for each `y`, placed within its interval by `uniform`, which is in [0, 1]."""
        y = np.clip(y, self.low, self.high) + 0.99 * self.step * (uniform - 0.5)
        u = self.unwarp.inverse(y)
        for value in np.unique(self.unwarp.y[1:][np.diff(self.unwarp.y) == 0]):
            # The middle half only: the logistic tails must fit inside the segment too.
            ends = self.unwarp.x[self.unwarp.y == value]
            u = np.where(y == value, ends[0] + np.ptp(ends) * (0.25 + 0.5 * uniform), u)
        return u

    def convert_head(self, head: QuantileHead) -> QuantileHead:
        """Return a head that predicts y, from one that predicts u."""
        curve = _compose_curves(self.unwarp, head.unwarp) if head.unwarp else self.unwarp
        head = replace(head, unwarp=None, step=self.step, origin=self.origin)
        if len(curve.x) > 2 or curve.y[0] == curve.y[1]:
            return replace(head, unwarp=curve)
        return rescale_head(head, curve(np.zeros(1)), np.diff(curve.y) / np.diff(curve.x))


def _compose_curves(outer: Curve, inner: Curve) -> Curve:
    corners = inner.inverse(outer.x[1:-1])
    is_distinct = np.abs(inner.x[:, None] - corners).min(axis=1, initial=1.0) > 1e-3
    x = np.concatenate([corners, inner.x[is_distinct]])
    if len(corners):
        x = np.append(x, [x.min() - 1, x.max() + 1])
    y = outer(inner(x))
    y[: len(corners)] = outer.y[1:-1]  # exactly, so that flat segments stay flat
    return Curve(np.sort(x), np.sort(y))


def rescale_head(head: QuantileHead, centre: Floats, unit: Floats) -> QuantileHead:
    """Return the head of centre + unit · t. `centre` and `unit` have an entry for each target."""
    return replace(
        head,
        location=centre + unit * head.location,
        slopes=unit[:, None] * head.slopes,
        width=unit * head.width,
    )


def fit_target_transform(y: Floats, weights: Floats) -> TargetTransform:
    """Find the scale, lattice, point masses, rare modes and bounds of `y`."""
    low, high = compute_target_range(y)
    if low == high:
        constant = Curve(np.array([0.0, POINT_MASS_LENGTH]), np.array([low, low]))
        return TargetTransform(constant, low, high)
    y = np.clip(y, low, high)
    values, value_indices, counts = np.unique(y, return_inverse=True, return_counts=True)
    shares = np.bincount(value_indices, weights) / weights.sum()
    has_many_ties = 2 * len(values) <= max(len(y), weights.sum())
    step = _find_lattice_step(values, y) if has_many_ties else 0.0
    is_tied, is_end = counts >= MIN_POINT_MASS_ROWS, np.isin(values, [low, high])
    if step:
        bounds = values + ROUND_DOWN_OFFSET * step * np.where(values == low, -1, 1)
        point_masses, continuous = bounds[is_tied & is_end & (shares > MIN_LATTICE_END_MASS)], y
    else:
        is_mass = is_tied & (shares > np.where(is_end, MIN_END_MASS, MIN_INNER_MASS))
        point_masses = np.sort(values[is_mass][np.argsort(-shares[is_mass])[:MAX_POINT_MASSES]])
        continuous = y if is_mass.all() else y[~is_mass[value_indices]]
    compression, has_rare_mode = fit_tail_compression(continuous, low, high, y.std())
    return TargetTransform(
        unwarp=_insert_point_masses(compression, point_masses, low, high),
        low=low,
        high=high,
        step=step,
        origin=low if step else 0.0,
        has_rare_values=has_rare_mode or bool(shares.max() > MOSTLY_CONSTANT_SHARE),
    )


def reuse_target_transform(head: QuantileHead, y: Floats) -> TargetTransform:
    """Return the transform that gives a network trained on `y` the warp and lattice of `head`."""
    fitted = replace(fit_target_transform(y, np.ones(len(y))), step=head.step, origin=head.origin)
    if not head.unwarp:
        centre, unit, _ = standardize(y[:, None])
        ends = np.array([0.0, 1.0])
        return replace(fitted, unwarp=Curve(ends, centre + unit * ends))
    knots, offset = head.unwarp.y, ROUND_DOWN_OFFSET * head.step
    lower_bound = knots[0] + offset if knots[0] == knots[1] else -np.inf
    upper_bound = knots[-1] - offset if knots[-1] == knots[-2] else np.inf
    low, high = np.clip([fitted.low, fitted.high], lower_bound, upper_bound)
    return replace(fitted, unwarp=head.unwarp, low=low, high=high)


def _find_lattice_step(values: Floats, y: Floats) -> float:
    """Return the step that divides every difference of the sorted `values`, or 0."""
    multiples = np.rint((values - values[0]) / np.diff(values).min())
    step = (values[-1] - values[0]) / multiples[-1]
    is_exact = np.abs(values[0] + multiples * step - values).max() < 1e-6 * step
    is_coarse = np.ptp(np.quantile(y, [0.1, 0.9])) < MAX_LATTICE_STEPS * step
    return float(step) if is_exact and is_coarse else 0.0


def _insert_point_masses(curve: Curve, masses: Floats, low: float, high: float) -> Curve:
    """Return `curve` with a flat segment at each of `masses`. One at `low` or `high` ends it."""
    if not len(masses):
        return curve
    first = masses[0] if masses[0] <= low else min(curve.y[0], 2 * low - high)
    last = masses[-1] if masses[-1] >= high else max(curve.y[-1], 2 * high - low)
    inner = curve.y[1:-1]
    y = np.union1d([first, last, *masses], inner[(inner > first) & (inner < last)])
    y = np.sort(np.concatenate([y, masses]))
    masses_below = np.cumsum(np.diff(y, prepend=-np.inf) == 0)
    return Curve(curve.inverse(y) + POINT_MASS_LENGTH * masses_below, y)


def fit_normal_score_warp(u: Floats, knot_count: int = NORMAL_SCORE_KNOT_COUNT) -> Curve:
    """Return the curve to `u` from a nearly normal variable. It makes a factor into a shift."""
    max_score = min(-NormalDist().inv_cdf(1 / (len(u) + 2)), MAX_NORMAL_SCORE)
    scores = np.linspace(-1, 1, knot_count) * max_score
    knots = np.quantile(u, [NormalDist().cdf(score) for score in scores])
    is_distinct = np.diff(knots, prepend=-np.inf) > 1e-3
    if is_distinct.sum() < 2:
        return Curve(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
    rises = np.diff(knots[is_distinct])
    log_slopes = np.log(rises / np.diff(scores[is_distinct]))
    log_slopes = np.convolve(np.pad(log_slopes, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    runs = rises / np.exp(np.maximum(log_slopes, log_slopes.max() - MAX_LOG_SLOPE_RATIO))
    t = np.concatenate([[0], np.cumsum(runs)])
    return Curve((t - t.mean()) * np.ptp(scores) / t[-1], knots[is_distinct])


def round_warp_slopes(warp: Curve) -> Curve:
    """Return a curve through the same y whose slopes are multiples of half the least one.

    Its hardware needs a multiplier of only a few bits.
    """
    rises = np.diff(warp.y)
    slopes = rises / np.diff(warp.x)
    runs = rises / (np.rint(2 * slopes / slopes.min()) * slopes.min() / 2)
    return Curve(warp.x[0] + np.append(0, np.cumsum(runs)), warp.y)


def standardize(y: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each column's centre and unit, and `y` in those terms with stray values clipped."""
    clipped = np.column_stack([np.clip(column, *compute_target_range(column)) for column in y.T])
    centre, is_varying = np.median(clipped, axis=0), np.ptp(clipped, axis=0) > 0
    unit = np.where(is_varying, clipped.std(axis=0), 1e-9 * np.where(centre, np.abs(centre), 1.0))
    return centre, unit, (clipped - centre) / unit
