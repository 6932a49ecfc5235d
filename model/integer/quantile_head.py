"""The quantile head in integers: calibrate the level, bisect the mixture's CDF, and unwarp."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ...utils.arrays import Ints
from ...utils.errors import InputError
from ..formats import Field, compute_bit_width, compute_signed_range
from ..parameters import Flag
from ..storage_keys import stored_as
from . import kernels
from .interfaces import GateOutput, IntegerHead, LoadableArray
from .level_table import compute_level_address
from .log_domain import FixedVariableWidth, LogClosedForm, LogMixture
from .log_kernels import bisect_log_rows
from .maps import Affine, Segments

_LOADABLE_SEGMENT_COUNT = 32  # of a calibration curve in a reloadable core
_LOADABLE_SLOPE_BITS = 8  # such a curve may be 2**8 times as steep as the identity


@stored_as("Logit", logit_table="away", scale="width")
@dataclass(frozen=True, eq=False)
class ClosedFormQuantile:
    """The closed-form quantile of a single selected neuron, which needs no bisection.

    The grid code is ``(location + (logit_table[level] · scale >> shift)) >> fraction_bits``,
    clamped. The level addresses the table like a floating-point number, so that its relative
    resolution is the same in the tails as in the middle.
    """

    logit_table: Ints  # (2, exponents, mantissas); each size is a power of two
    scale: Ints  # (neurons,)
    shift: int

    def compute_address(self, levels: Ints, bits: int) -> Ints:
        """Return the flat table index of level codes that have `bits` bits."""
        return compute_level_address(levels, bits, self.logit_table.shape)


@stored_as("Cumulative", inverse_calibration="unlevel")
@dataclass(frozen=True, eq=False)
class CdfStage:
    """The formats and maps of the CDF: F(y | x) = ``inverse_calibration(mass(warp(y)) // Σ g)``."""

    y: Field
    answer: Field
    warp: Segments
    inverse_calibration: Segments


class _CalibrationCurve(NamedTuple):
    key: str
    segments: Segments
    input_bits: int
    output_bits: int


@stored_as(
    "FixedHead",
    calibration="calibrate",
    fraction_bits="fine",
    location="locate",
    inverse_scale="rate",
    sigmoid_table="sigmoid",
    unsaturated_range="unsaturated",
)
@dataclass(frozen=True, eq=False)
class FixedQuantileHead(IntegerHead):
    """The integer form of `parameters.QuantileHead`.

    Positions t are codes of `grid` with `fraction_bits` more bits, as locations are::

        address_i = ((t − location_i) · inverse_scale_i >> shift) + len(sigmoid_table) / 2
        mass(t)   = Σ g_i · sigmoid_table[clamp(address_i)]

    The answer is `unwarp` of the largest grid code whose mass is at most ``calibration(p) · Σ g``.
    The level enters only that comparison, so quantiles cannot cross.

    At most one of `logit`, `log_closed_form` and `log_mixture` is set, and replaces that search.
    The sigmoid table then serves only the CDF.
    """

    level: Field
    level_range: tuple[int, int]  # level codes outside this range are flagged
    calibration: Segments  # from a level code to the scale of the sigmoid table's entries
    grid: Field
    fraction_bits: int
    location: Affine
    inverse_scale: Ints  # (neurons,)
    shift: int
    sigmoid_table: Ints  # increases from 0; its upper half is the lower half, reversed and inverted
    logit: ClosedFormQuantile | None
    unsaturated_range: tuple[int, int]  # grid codes outside this range are flagged
    unwarp: Segments
    value: Field
    cumulative: CdfStage
    constant_levels: tuple[float, ...] | None = None  # if set, a query has no level
    variable_width: FixedVariableWidth | None = None
    log_closed_form: LogClosedForm | None = None
    log_mixture: LogMixture | None = None

    @property
    def has_port_format(self) -> bool:
        """Whether `value` is the user's format for the target. Only then has a CDF's y the same."""
        return self.cumulative.y.bits == self.value.bits

    @property
    def closed_form(self) -> ClosedFormQuantile | LogClosedForm | None:
        """The quantile of a single selected neuron, or None if the head bisects."""
        return self.logit or self.log_closed_form

    @property
    def level_table_shape(self) -> tuple[int, ...] | None:
        """The shape of the table of logits, or None if the head has none."""
        if form := self.log_closed_form or self.log_mixture:
            return form.levels.magnitudes.shape
        return self.logit.logit_table.shape if self.logit else None

    @property
    def factor_fraction_bits(self) -> int:
        """The fraction bits of the codes of `variable_width`."""
        return self.variable_width.fraction_bits if self.variable_width else 0

    @property
    def constant_level_codes(self) -> Ints:
        """The codes of `constant_levels`; empty if each query has its own level."""
        return self.level.encode(self.constant_levels or ())

    @property
    def search_step_count(self) -> int:
        return 0 if self.closed_form else self.grid.bits

    def search(self, gate_output: GateOutput, levels: Ints) -> Ints:
        """Return grid codes for level codes of shape (rows, levels), or (1, levels) for all."""
        weights, locations, inverse_scales = self.compute_components(gate_output)
        if self.closed_form:
            positions = locations + self._compute_offsets(gate_output, levels)
            return np.clip(positions >> self.fraction_bits, 0, self.grid.high)
        if tables := self.log_mixture:
            levels = np.tile(levels, (len(weights), 1)) if len(levels) == 1 else levels
            return bisect_log_rows(
                tables.log_shift,
                tables.argument_decays,
                tables.deviation_decays,
                np.empty(0, np.int64) if tables.terms is None else tables.terms,
                self.shift,
                self.grid.bits,
                self.fraction_bits,
                *tables.levels.look_up_logits(levels, self.level.bits),
                tables.log_weight(weights),
                locations,
                inverse_scales,
            )
        thresholds = self.calibration(levels) * weights.sum(axis=1, keepdims=True)
        return kernels.bisect_rows(
            self.sigmoid_table,
            self.shift,
            self.grid.bits,
            self.fraction_bits,
            thresholds,
            weights,
            locations,
            inverse_scales,
        )

    def compute_flags(self, levels: Ints, grid_codes: Ints) -> Ints:
        """Return the `Flag` bits that level codes and their grid codes raise."""
        is_out_of_range = (levels < self.level_range[0]) | (levels > self.level_range[1])
        is_saturated = (grid_codes < self.unsaturated_range[0]) | (
            grid_codes > self.unsaturated_range[1]
        )
        return is_out_of_range * int(Flag.OUT_OF_RANGE) | is_saturated * int(Flag.SATURATED)

    def cdf(self, gate_output: GateOutput, y: Ints) -> Ints:
        """Return the codes of F(y | x), for one code of `cumulative.y` in each row."""
        masses = kernels.compute_row_masses(
            self.sigmoid_table,
            self.shift,
            self.cumulative.warp(y),
            *self.compute_components(gate_output),
        )
        return self.cumulative.inverse_calibration(masses // gate_output.weights.sum(axis=1))

    def get_level_codes(self, operands: Ints) -> Ints:
        """Return the level codes of each row of `evaluate`'s `operands`, shape (rows, levels)."""
        if self.constant_levels:
            return np.tile(self.constant_level_codes, (len(operands), 1))
        return operands[:, :1]

    def evaluate(self, gate_output: GateOutput, operands: Ints) -> tuple[Ints, Ints]:
        """Return the quantile at each level, then the CDF at an operand that follows the level."""
        levels = self.constant_level_codes[None] if self.constant_levels else operands[:, :1]
        grid_codes = self.search(gate_output, levels)
        targets = operands if self.constant_levels else operands[:, 1:]
        answers = [self.unwarp(grid_codes), *(self.cdf(gate_output, y) for y in targets.T)]
        flags = np.bitwise_or.reduce(self.compute_flags(levels, grid_codes), axis=1)
        return np.column_stack(answers), flags

    def describe_signals(self) -> list[tuple[str, str]]:
        return [
            ("level p", str(self.level)),
            ("location slopes", self.location.describe_weights()),
            ("locations", f"{self.fraction_bits} fraction bits below the grid"),
            ("inverse widths", f"{compute_bit_width(0, self.inverse_scale.max())} bits"),
            (
                "sigmoid table",
                f"{len(self.sigmoid_table)} × {compute_bit_width(0, self.sigmoid_table[-1])} bits",
            ),
            ("search grid", f"{self.grid.bits} bits"),
            (self.value.label, str(self.value)),
        ]

    def list_loadable_arrays(self) -> list[LoadableArray]:
        slopes, bias = self.location.weights, self.location.bias
        arrays = [
            LoadableArray("locate.weights", slopes, compute_signed_range(slopes)),
            LoadableArray("locate.bias", bias, compute_signed_range(bias)),
            LoadableArray("rate", self.inverse_scale, _compute_scale_range(self.inverse_scale)),
        ]
        if self.logit:
            table, scales = self.logit.logit_table, self.logit.scale
            limit = int(np.abs(table).max())
            arrays.append(LoadableArray("logit.away", table, (-limit, limit)))
            arrays.append(LoadableArray("logit.width", scales, _compute_scale_range(scales)))
        if self.log_closed_form:
            arrays += self.log_closed_form.list_loadable_arrays()
        if self.log_mixture:
            arrays += self.log_mixture.levels.list_loadable_arrays("log_mixture.levels")
        if self.variable_width:
            arrays += self.variable_width.list_loadable_arrays()
        for key, segments, input_bits, output_bits in self._list_calibration_curves():
            gain_bits = max(output_bits - input_bits, 0)
            slope_limit = 1 << (segments.shift + gain_bits + _LOADABLE_SLOPE_BITS)
            limit = slope_limit << input_bits
            arrays += [
                LoadableArray(f"{key}.breaks", segments.breaks, (0, 1 << input_bits)),
                LoadableArray(f"{key}.slope", segments.slope, (0, slope_limit - 1)),
                LoadableArray(f"{key}.intercept", segments.intercept, (-limit, limit - 1)),
            ]
        return arrays

    def pad_loadable_arrays(self) -> Self:
        calibration, inverse = map(_pad_calibration_curve, self._list_calibration_curves())
        return replace(
            self,
            calibration=calibration,
            cumulative=replace(self.cumulative, inverse_calibration=inverse),
        )

    def compute_components(self, gate_output: GateOutput) -> tuple[Ints, Ints, Ints]:
        """Return the weights, locations and inverse scales of the selected neurons."""
        locations, inverse_scales = gate_output.locations, gate_output.inverse_scales
        if locations is None:
            locations = self.location.compute_selected(gate_output.z, gate_output.neurons)
        if inverse_scales is None:
            inverse_scales = self.inverse_scale[gate_output.neurons]
        if variable := self.variable_width:
            codes = variable.compute_codes(gate_output)
            inverse_scales = variable.adjust_inverse_scales(inverse_scales, codes)
        return gate_output.weights, locations, inverse_scales

    def _compute_offsets(self, gate_output: GateOutput, levels: Ints) -> Ints:
        """Return the distance of each quantile from the single selected neuron's location."""
        if self.logit:
            addresses = self.logit.compute_address(levels, self.level.bits)
            logits = self.logit.logit_table.take(addresses)
            return np.asarray((logits * self.logit.scale[gate_output.neurons]) >> self.logit.shift)
        form = self.log_closed_form
        assert form is not None
        log_widths = form.scale[gate_output.neurons]
        if variable := self.variable_width:
            codes = variable.compute_codes(gate_output)
            log_widths = log_widths + (codes << form.fraction_bits - variable.fraction_bits)
        log_logits, is_upper = form.levels.look_up_logits(levels, self.level.bits)
        return form.exponentiate_offsets(log_logits + log_widths, is_upper)

    def _list_calibration_curves(self) -> list[_CalibrationCurve]:
        mass_bits, cdf = int(self.sigmoid_table[-1]).bit_length(), self.cumulative
        return [
            _CalibrationCurve("calibrate", self.calibration, self.level.bits, mass_bits),
            _CalibrationCurve(
                "cumulative.unlevel", cdf.inverse_calibration, mass_bits, cdf.answer.bits
            ),
        ]


def _compute_scale_range(scales: Ints) -> tuple[int, int]:
    """Return an unsigned range in which `scales` can grow eightfold."""
    return 0, compute_signed_range(scales, spare_bits=3)[1]


def _pad_calibration_curve(curve: _CalibrationCurve) -> Segments:
    """Return the same map with `_LOADABLE_SEGMENT_COUNT` segments and the maximum shift."""
    segments, shift = curve.segments, curve.input_bits + 1
    padding = _LOADABLE_SEGMENT_COUNT - len(segments.slope)
    if padding < 0:
        raise InputError(
            f"a reloadable core calibrates with at most {_LOADABLE_SEGMENT_COUNT} segments, "
            f"got {len(segments.slope)}"
        )
    return Segments(
        np.append(segments.breaks, np.full(padding, 1 << curve.input_bits)),
        np.pad(segments.intercept << (shift - segments.shift), (0, padding)),
        np.pad(segments.slope << (shift - segments.shift), (0, padding)),
        shift,
    )
