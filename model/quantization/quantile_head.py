"""Rounds the quantile head."""

from dataclasses import replace
from typing import cast

import numpy as np

from ...utils.arrays import Floats, Ints
from ...utils.errors import InputError
from ..fixed import FixedModel
from ..formats import Field
from ..integer.gate import FixedGate
from ..integer.interfaces import IntegerGate
from ..integer.log_domain import FixedVariableWidth
from ..integer.maps import Affine, Segments
from ..integer.quantile_head import CdfStage, ClosedFormQuantile, FixedQuantileHead
from ..parameters import Parameters, QuantileHead
from .context import ActivationStatistics, QuantizationContext, is_dense_kernel_model
from .gate import ScoreGateQuantizer
from .interfaces import ErrorMeasure, HeadQuantizer
from .level_map import LevelMap
from .log_domain import (
    build_octave_sigmoid_table,
    count_argument_fraction_bits,
    count_log_fraction_bits,
    count_mantissa_bits,
    count_offset_fraction_bits,
    get_octave_sigmoid_step,
    round_log_closed_form,
    round_log_mixture,
    round_variable_width,
)
from .maps import round_affine, round_segments, round_to_int64
from .quantile_error import create_pinball_loss_measure
from .quantile_range import QuantileRange
from .tables import build_sigmoid_table, get_table_widths
from .target_maps import choose_cdf_format, choose_grid_format, round_unwarp, round_warp
from .word_lengths import MAX_WORD_LENGTH, ErrorShares, WordLengths

# A signal's share of the error budget grows with the hardware that one of its bits costs.
_HEAD_SHARES = {"grid": 3.0, "sigmoid": 1.0, "slopes": 1.0, "widths": 0.5, "locations": 0.5}
# One more bit adds up to half to each step of a bisection in the log domain, and less otherwise.
_LOG_MIXTURE_SIGMOID_SHARE, _MIXTURE_SIGMOID_SHARE = 45.0, 8.0
_VALUE_SHARE = 0.5

_MIN_LOGIT_BITS = 7  # fewer would move the quartiles by more than a percentage point or two
_MIN_CDF_WIDTH_BITS = 7
# Rounded to the grid, a location doubles the largest error. No step of a bisection adds these bits.
_MIN_MIXTURE_FRACTION_BITS = 2
_MAX_LOCATION = 2.0**34  # keeps the product with an inverse scale within an int64
_MIN_WIDTH = 1 / 8  # in location codes: a narrower sigmoid rounds to the same step function
_MAX_WIDTH_IN_GRIDS = 64  # a wider one is constant over the grid


class QuantileHeadQuantizer(HeadQuantizer[Parameters, FixedModel]):
    """Rounds a `QuantileHead` of one target."""

    def __init__(self, parameters: Parameters, context: QuantizationContext) -> None:
        super().__init__(parameters, context)
        if parameters.head.variable_width and not context.log_domain:
            raise InputError("a head with variable_width needs log_domain=True")
        self._range = QuantileRange.from_context(parameters, context)
        self._is_log_domain = context.log_domain and not _has_tied_kernels(parameters, context)

    @staticmethod
    def list_signals(parameters: Parameters, log_domain: bool) -> ErrorShares:
        shares = dict(_HEAD_SHARES)
        # On a lattice, an error is a whole step, and a short bisection would save little area.
        if parameters.gate.keep > 1 and log_domain and not parameters.head.step:
            del shares["sigmoid"]  # it goes first, so that the others get what it leaves
            shares = {"sigmoid": _LOG_MIXTURE_SIGMOID_SHARE, **shares}
        elif parameters.gate.keep > 1:
            shares["sigmoid"] = _MIXTURE_SIGMOID_SHARE
        if parameters.head.unwarp:
            shares["value"] = _VALUE_SHARE
        return shares

    def build_model(self, gate: IntegerGate, word_lengths: WordLengths) -> FixedModel:
        head, target = self.parameters.head, self.parameters.targets[0]
        is_log_domain, activations = self._is_log_domain, self.context.activations
        grid = choose_grid_format(
            head,
            self._range.low,
            self._range.high,
            word_lengths["grid"],
            _find_location_unit(self.parameters, gate),
        )
        min_fraction_bits = _MIN_MIXTURE_FRACTION_BITS if is_log_domain and gate.keep > 1 else 0
        fraction_bits = max(min_fraction_bits, word_lengths["locations"] - grid.bits)

        level_bits = self._range.level_bits
        level = Field("level", level_bits, scale=2.0**-level_bits, label="p")
        min_code, max_code = (int(code) for code in level.encode(self._range.levels))
        level_map = LevelMap.from_parameters(self.parameters, level, (min_code, max_code))
        probability_bits = word_lengths.get("probabilities", self._range.probability_bits)
        if is_log_domain:
            sigmoid_table, sigmoid_step = build_octave_sigmoid_table(
                probability_bits, count_argument_fraction_bits(word_lengths)
            )
        else:
            sigmoid_table, sigmoid_step = build_sigmoid_table(
                probability_bits, word_lengths["sigmoid"]
            )
        calibration, inverse_calibration = _round_calibration(level_map, int(sigmoid_table[-1]))

        locations = _round_locations(
            head, gate, activations, grid, fraction_bits, word_lengths["slopes"]
        )
        variable_width, widths = _round_widths(
            head, gate, activations, grid, fraction_bits, word_lengths
        )
        width_bits = word_lengths["widths"]
        if is_log_domain and gate.keep == 1:  # the search does not measure the CDF's widths
            width_bits = max(width_bits, _MIN_CDF_WIDTH_BITS)
        min_factor = 1.0
        if variable_width:
            min_factor = variable_width.inverse_factors[-1] / variable_width.inverse_factors[0]
        shift = _choose_shift(np.outer(1 / (widths * sigmoid_step), [1, min_factor]), width_bits)

        port_format = self.context.formats.get(target)
        value, unwarp, unsaturated = round_unwarp(head, grid, word_lengths, port_format)
        value = replace(value, label=target)
        y = replace(value, name="y") if port_format else choose_cdf_format(head, value)
        cdf = Field("cdf", level.bits + 1, scale=level.scale, label="F(y | x)")
        warp = round_warp(head, grid, fraction_bits, y)

        integer_head = FixedQuantileHead(
            level=level,
            level_range=(min_code, max_code),
            calibration=calibration,
            grid=grid,
            fraction_bits=fraction_bits,
            location=locations,
            inverse_scale=_round_inverse_scales(widths, sigmoid_step, shift),
            shift=shift,
            sigmoid_table=sigmoid_table,
            logit=None,
            unsaturated_range=unsaturated,
            unwarp=unwarp,
            value=value,
            cumulative=CdfStage(y, cdf, warp, inverse_calibration),
            variable_width=variable_width,
        )
        if gate.keep > 1 and is_log_domain:
            log_shift = count_argument_fraction_bits(word_lengths)
            log_shift -= count_log_fraction_bits(word_lengths)
            log_mixture = round_log_mixture(level_map, sigmoid_table, gate, log_shift)
            integer_head = replace(integer_head, log_mixture=log_mixture)
        elif is_log_domain:
            bits = count_mantissa_bits(word_lengths), count_offset_fraction_bits(word_lengths)
            form = round_log_closed_form(level_map, widths, *bits)
            integer_head = replace(integer_head, log_closed_form=form)
        elif gate.keep == 1:
            logit = _round_logit(level_map, widths, word_lengths)
            integer_head = replace(integer_head, logit=logit)
        return FixedModel(cast(FixedGate, gate), integer_head, self.parameters)

    def create_error_measure(self) -> ErrorMeasure[FixedModel]:
        return create_pinball_loss_measure(self.parameters, self.context)

    @staticmethod
    def requantize(
        template: FixedModel,
        parameters: Parameters,
        gate: IntegerGate,
        activations: ActivationStatistics,
    ) -> FixedQuantileHead:
        head, old = parameters.head, template.head
        if (head.variable_width is None) != (old.variable_width is None):
            raise InputError("either both or neither of the model and the core need variable_width")
        variable_width, widths = _round_widths(
            head, gate, activations, old.grid, old.fraction_bits, old.variable_width or {}
        )
        if old.log_closed_form or old.log_mixture:
            sigmoid_step = get_octave_sigmoid_step(old.sigmoid_table)
        else:
            _, sigmoid_step = build_sigmoid_table(*get_table_widths(old.sigmoid_table))
        level_map = LevelMap.from_parameters(parameters, old.level, old.level_range)
        calibration, inverse_calibration = _round_calibration(level_map, int(old.sigmoid_table[-1]))
        if tables := old.log_mixture:
            tables = round_log_mixture(level_map, old.sigmoid_table, gate, tables.log_shift)
        if form := old.log_closed_form:
            mantissa_bits = form.table_shape[2].bit_length() - 1
            form = round_log_closed_form(
                level_map, widths, mantissa_bits, form.fraction_bits, form.shift
            )
        return replace(
            old,
            variable_width=variable_width,
            log_closed_form=form,
            log_mixture=tables,
            calibration=calibration,
            location=_round_locations(
                head, gate, activations, old.grid, old.fraction_bits, old.location
            ),
            inverse_scale=_round_inverse_scales(widths, sigmoid_step, old.shift),
            logit=_round_logit(level_map, widths, old.logit) if old.logit else None,
            cumulative=replace(old.cumulative, inverse_calibration=inverse_calibration),
        )


def _round_calibration(level_map: LevelMap, full_scale: int) -> tuple[Segments, Segments]:
    """Return the map from a level code to a mass of up to `full_scale`, and its inverse."""
    curve, level = level_map.curve, level_map.field
    saturation_level = curve.inverse(np.array([1 - 1 / full_scale])) + 1e-12
    calibration = round_segments(
        lambda codes: np.minimum(level_map(codes) * full_scale, full_scale - 1),
        level_map.find_knots(np.append(curve.x, saturation_level)),
        0,
        level.high,
    )
    inverse_calibration = round_segments(
        lambda masses: curve.inverse(masses / full_scale).clip(0, 1) * 2**level.bits,
        curve.y * full_scale,
        0,
        full_scale,
    )
    return calibration, inverse_calibration


def _round_logit(
    level_map: LevelMap, widths: Floats, precision: WordLengths | ClosedFormQuantile
) -> ClosedFormQuantile:
    """Return the closed-form quantile, for word lengths or in the formats of another one."""
    if isinstance(precision, ClosedFormQuantile):
        max_entry = np.abs(precision.logit_table).max()
        mantissa_bits = precision.logit_table.shape[2].bit_length() - 1
    else:
        bits = max(precision["sigmoid"], _MIN_LOGIT_BITS)
        max_entry, mantissa_bits = 2 ** (bits - 1) - 1, bits - 4
    logits = level_map.compute_table_logits(mantissa_bits)
    step = np.abs(logits).max() / max_entry

    if isinstance(precision, ClosedFormQuantile):
        shift = precision.shift
    else:
        shift = _choose_shift(widths * step, precision["widths"])
    return ClosedFormQuantile(
        round_to_int64(logits / step), round_to_int64(widths * step * 2.0**shift), shift
    )


def _choose_shift(values: Floats, bits: int) -> int:
    """Return the shift that gives the smallest value `bits` bits, if the largest still fits."""
    smallest = max(values.min(), values.max() * 2.0 ** (bits - MAX_WORD_LENGTH))
    return max(0, bits - 1 - int(np.floor(np.log2(smallest))))


def _round_locations(
    head: QuantileHead,
    gate: IntegerGate,
    activations: ActivationStatistics,
    grid: Field,
    fraction_bits: int,
    precision: int | Affine,
) -> Affine:
    """Return the map from the integer z to each neuron's location."""
    slopes = head.slopes[:, 0]
    # The search rounds down, so half a grid step is added to round to nearest.
    bias = grid.to_code_units(head.location[:, 0] + slopes @ gate.z_offset) + 0.5
    bias = (bias * 2**fraction_bits).clip(-_MAX_LOCATION, _MAX_LOCATION)
    centres = activations.encode_centres(gate.z_step, gate.z_offset)
    weights = slopes @ gate.z_step / grid.scale * 2**fraction_bits
    return round_affine(weights, bias, gate.z_limits, precision, centres)


def _has_tied_kernels(parameters: Parameters, context: QuantizationContext) -> bool:
    """Return whether a kernel model has grid inputs, so that a query's neighbours are often tied.

    The far tails of two such kernels decide the median between them. The sigmoid table resolves
    these tails, and the tables of a `LogMixture` do not.
    """
    return (
        not parameters.head.variable_width
        and is_dense_kernel_model(parameters.gate, context.row_count)
        and bool(ScoreGateQuantizer(parameters.gate, context).list_preset_word_lengths())
    )


def _find_location_unit(parameters: Parameters, gate: IntegerGate) -> float:
    """Return the step of all locations that are sums of tables, or 0 if they have no common one."""
    steps = np.abs(parameters.head.slopes[:, 0] @ gate.z_step)
    steps = steps[steps > 0]
    if not parameters.gate.tables or not len(steps):
        return 0.0
    octaves = np.log2(steps / steps.min())
    return float(steps.min()) if np.allclose(octaves, np.rint(octaves)) else 0.0


def _round_widths(
    head: QuantileHead,
    gate: IntegerGate,
    activations: ActivationStatistics,
    grid: Field,
    fraction_bits: int,
    precision: WordLengths | FixedVariableWidth,
) -> tuple[FixedVariableWidth | None, Floats]:
    """Return any variable factor, and each neuron's width in location codes at its minimum."""
    variable_width, widths = None, head.width[:, 0] / grid.scale * 2**fraction_bits
    min_width = _MIN_WIDTH
    if head.variable_width:
        variable_width, factors = round_variable_width(
            head.variable_width, gate, activations, precision
        )
        widths = widths * factors
        min_width *= np.exp(head.variable_width.low - head.variable_width.high)
    return variable_width, widths.clip(min_width, _MAX_WIDTH_IN_GRIDS << grid.bits + fraction_bits)


def _round_inverse_scales(widths: Floats, sigmoid_step: float, shift: int) -> Ints:
    return round_to_int64(2.0**shift / (widths * sigmoid_step)).clip(1)
