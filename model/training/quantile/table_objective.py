"""The CRPS of one or two logistic neurons, as the objective of table boosting."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from ....utils.arrays import Floats
from ...parameters import Curve, Gate, Parameters, QuantileHead, VariableWidth
from ..area import estimate_variable_width_luts
from ..data.encoding import Singles
from ..tables.booster import TableBooster
from ..tables.layer import export_layer
from ..tables.objective import Objective, bound_score_step
from .scoring import add_crps_gradient
from .trainer import LOSS_WEIGHT_RANGE, TrainingSet

LOG_UNIT = np.log(2) / 16  # of a score or a log width: a step of 4%, which suits a log-domain head
FINEST_LOCATION_UNIT = 2.0**-16
LOCATION_STEPS_PER_WIDTH = 8  # rounding a linear term to this adds a negligible variance
LOG_WIDTH_RANGE = (-9.0, 3.0)
MAX_LOG_WIDTH_SPAN = 127 * LOG_UNIT  # of one model, which bounds the head's word lengths
MAX_DRAWS = 8
# Gauss-Newton Hessians of the CRPS, ∫ 2 (∂F/∂θ)² dy, for a logistic distribution of width 1.
LOCATION_HESSIAN, LOG_WIDTH_HESSIAN = 1 / 3, 0.43
MIN_HESSIAN_SHARE = 0.02  # a floor on a neuron's squared weight, which bounds its Newton steps


class MixtureObjective(Objective):
    """Its outputs are each neuron's location, then their log widths, then neuron 1's score."""

    def __init__(
        self, rows: TrainingSet, keep: int, unwarp: Curve | None, level_count: int = 1
    ) -> None:
        self.keep, self.unwarp = keep, unwarp
        u = _merge_draws(rows.u[:, :, 0])
        self.draws = np.ascontiguousarray((unwarp.inverse(u) if unwarp else u).T, np.float32)
        self.row_weights = (rows.weights / rows.weights.mean()).astype(np.float32)
        locations = np.quantile(self.draws, (np.arange(keep) + 0.5) / keep)
        width = np.abs(self.draws - np.median(self.draws)).mean() * 0.7 / keep + 1e-3
        self.initial_biases = np.concatenate(
            [locations, [np.log(width)] * keep, [0.0] * (keep - 1)]
        )
        log_output_count = 2 * keep - 1
        self.units = np.array([FINEST_LOCATION_UNIT] * keep + [LOG_UNIT] * log_output_count)
        width_luts = estimate_variable_width_luts(level_count)
        self.output_luts = np.array([0] * keep + [width_luts] * keep + [0] * (keep - 1))
        self.has_linear_terms = (True,) * keep + (False,) * log_output_count

    def compute_derivatives(self, outputs: Singles) -> Singles:
        keep = self.keep
        locations, widths = outputs[:keep], np.exp(outputs[keep : 2 * keep].clip(*LOG_WIDTH_RANGE))
        shares = expit(np.vstack([-outputs[-1], outputs[-1]])) if keep > 1 else np.ones_like(widths)
        weights = self.row_weights * self._compute_warp_slopes(shares, locations, widths)
        d_shares, d_locations, d_widths = np.zeros((3, *widths.shape), np.float32)
        draw_weights = weights / np.float32(len(self.draws))
        for draw in self.draws:
            add_crps_gradient(
                draw, shares, locations, widths, draw_weights, d_shares, d_locations, d_widths
            )
        derivatives = np.empty((len(outputs), 2, outputs.shape[1]), np.float32)
        gradients, hessians = derivatives[:, 0], derivatives[:, 1]
        curvatures = weights * (shares**2 + MIN_HESSIAN_SHARE * (keep - 1))
        gradients[:keep], gradients[keep : 2 * keep] = -d_locations, -d_widths * widths
        hessians[:keep] = LOCATION_HESSIAN * curvatures / widths
        hessians[keep : 2 * keep] = LOG_WIDTH_HESSIAN * curvatures * widths
        if keep > 1:
            slope, width_sum = shares[0] * shares[1], widths.sum(axis=0)
            distance = np.hypot(locations[0] - locations[1], width_sum) - 0.9 * width_sum
            gradients[-1] = slope * (d_shares[0] - d_shares[1])
            curvature = 2 * weights * slope * (slope + MIN_HESSIAN_SHARE) * distance
            hessians[-1] = bound_score_step(gradients[-1], curvature)
        return derivatives

    def _compute_warp_slopes(self, shares: Singles, locations: Singles, widths: Singles) -> Singles:
        """Return the factor by which `unwarp` scales each row's loss."""
        if not self.unwarp:
            return np.ones(1, np.float32)
        centres = locations.astype(np.float64)
        rises = self.unwarp(centres + 2 * widths) - self.unwarp(centres - 2 * widths)
        slopes = (shares * rises / widths).sum(axis=0) / 4
        return np.clip(slopes, *(slopes.mean() * np.array(LOSS_WEIGHT_RANGE))).astype(np.float32)

    def export_network(self, booster: TableBooster) -> Parameters:
        """Return the current network of `booster`, which predicts u."""
        keep = self.keep
        log_widths = booster.outputs[keep : 2 * keep].clip(*LOG_WIDTH_RANGE)
        steps = [table.grid.step for table in booster.tables if table.output < keep]
        narrow_width = np.exp(np.quantile(log_widths, 0.1)) / LOCATION_STEPS_PER_WIDTH
        units = self.units.copy()
        units[:keep] = min([2.0 ** np.floor(np.log2(narrow_width)), *steps])
        layer, biases, slopes = export_layer(booster, units)

        scale = np.abs(slopes).max(axis=0)
        scale[scale == 0] = 1
        slopes, zeros = slopes / scale, np.zeros((1, len(scale)))
        gate = Gate(
            columns=booster.features.columns,
            matrix=np.diag(scale),
            offset=np.zeros(len(scale)),
            bias=np.append(0.0, biases[2 * keep :]),
            weights=np.vstack([zeros, slopes[2 * keep :]]),
            curvature=zeros.repeat(keep, axis=0),
            keep=keep,
            tables=layer,
        )
        width_biases, width_slopes = biases[keep : 2 * keep], slopes[keep : 2 * keep]
        is_constant = ~width_slopes.any(axis=1)
        width_biases[is_constant] = width_biases[is_constant].clip(*LOG_WIDTH_RANGE)
        head = QuantileHead(
            biases[:keep, None], slopes[:keep, None], np.exp(width_biases)[:, None], self.unwarp
        )
        if not is_constant.all():
            gate, head = _add_variable_width(gate, head, width_slopes, log_widths)
        return Parameters(gate, head, ("u",))


def _merge_draws(draws: Floats) -> Floats:
    """Return at most `MAX_DRAWS` draws for each row. Means of neighbours add no sampling noise."""
    if not np.ptp(draws, axis=1).any():
        return draws[:, :1]
    groups = np.array_split(np.sort(draws, axis=1), min(draws.shape[1], MAX_DRAWS), axis=1)
    return np.column_stack([group.mean(axis=1) for group in groups])


def _add_variable_width(
    gate: Gate, head: QuantileHead, slopes: Floats, log_widths: Singles
) -> tuple[Gate, QuantileHead]:
    """Centre each log width's z on its median over the training rows, and bound it."""
    medians = np.median(log_widths, axis=1).astype(np.float64)
    centres = (
        np.round((medians - np.log(head.width[:, 0])) / LOG_UNIT) * LOG_UNIT * slopes.any(axis=1)
    )
    deviations = log_widths - medians[:, None]
    high = min(float(deviations.max()), MAX_LOG_WIDTH_SPAN / 2)
    low = max(float(np.quantile(deviations, 0.002)), high - MAX_LOG_WIDTH_SPAN)
    low, high = np.round(np.array([min(low, 0.0), high]) / LOG_UNIT) * LOG_UNIT
    variable_width = VariableWidth(slopes.copy(), float(low), float(high))
    head = replace(head, width=head.width * np.exp(centres)[:, None], variable_width=variable_width)
    return replace(gate, offset=-centres @ slopes), head
