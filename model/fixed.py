"""The fixed-point quantile model."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..utils.arrays import Floats, Ints, TableLike, run_in_chunks
from ..utils.errors import InputError
from .comparison import Comparison, TailComparison
from .fixed_base import FLAGS_FIELD, Evaluate, FixedPointModel
from .floating.level_support import warn_about_unsupported_levels
from .floating.quantile_model import FloatModel
from .formats import ROUND_DOWN_OFFSET, Field
from .integer.gate import FixedGate
from .integer.quantile_head import FixedQuantileHead
from .metrics import LEVELS, compute_pinball_loss
from .parameters import Flag, Parameters
from .storage_keys import stored_as
from .tail_bands import TailBands, select_tail_levels
from .validation import validate_inputs, validate_levels, validate_numbers

# `compare` evaluates at most this many rows × selected neurons, and at most 100,000 rows.
_MAX_COMPARED_COMPONENTS = 2_000_000
_MIN_COMPONENTS_PER_ROW = 20
_MAX_TAIL_ROWS = 20_000


@stored_as("FixedModel")
@dataclass(frozen=True, eq=False)
class FixedModel(FixedPointModel):
    """A quantile model in fixed point.

    In every method, `X` is an array of shape (rows, inputs), a DataFrame or a dict of columns, in
    the table's units. Invalid rows, and levels outside the model's range, raise `InputError`.
    """

    kind: ClassVar[str] = "quantiles"
    gate: FixedGate
    head: FixedQuantileHead
    source: Parameters
    answers_cdf: bool = False

    @property
    def quantile_levels(self) -> tuple[float, ...] | None:
        """The levels of `with_quantiles`, or None if each query has its own level."""
        return self.head.constant_levels

    @property
    def value_fields(self) -> tuple[Field, ...]:
        """The leading fields of an answer: one quantile, or one for each of `quantile_levels`."""
        value = self.head.value
        if not self.quantile_levels:
            return (value,)
        return tuple(
            replace(value, name=f"value{index}", label=f"{value.label} q{level}")
            for index, level in enumerate(self.quantile_levels)
        )

    @property
    def query_fields(self) -> tuple[Field, ...]:
        fields = self.gate.fields if self.quantile_levels else (*self.gate.fields, self.head.level)
        return (*fields, self.head.cumulative.y) if self.answers_cdf else fields

    @property
    def answer_fields(self) -> tuple[Field, ...]:
        if self.answers_cdf:
            return (*self.value_fields, self.head.cumulative.answer, FLAGS_FIELD)
        return (*self.value_fields, FLAGS_FIELD)

    def with_quantiles(self, levels: ArrayLike) -> Self:
        """Return the model whose query has no level, and whose answer has a field for each level.

        The fields are `value0`, `value1` and so on, in the order of `levels`. In software, the
        model still predicts at any level.

        Raises:
            InputError: If a level is outside the model's range, or two levels have the same code.
        """
        codes, constant_levels = self._encode_levels(levels), validate_levels(levels)
        for index, code in enumerate(codes):
            if code in codes[:index]:
                raise InputError(
                    f"levels must differ by at least {self.head.level.scale:.3g}, "
                    f"got {constant_levels[codes == code].tolist()}"
                )
        head = replace(self.head, constant_levels=tuple(constant_levels.tolist()))
        return replace(self, head=head)

    def with_cdf(self) -> Self:
        return replace(self, answers_cdf=True)

    def predict(self, X: TableLike, quantiles: ArrayLike | None = None) -> Floats:
        """Return the quantiles, shape (rows, levels); for one scalar level or none, (rows,).

        The default is the median.
        """
        levels = 0.5 if quantiles is None else quantiles
        values, _ = self.answer(X, levels)
        return values if np.ndim(levels) else values[:, 0]

    def flags(self, X: TableLike, quantiles: ArrayLike | None = None) -> Ints:
        """Return the `Flag` bits that each row raises at any of the levels, shape (rows,)."""
        levels = 0.5 if quantiles is None else quantiles
        return self.compute_quantiles(validate_inputs(X, self.columns), levels)[1]

    def answer(
        self, X: TableLike, quantiles: ArrayLike, evaluate: Evaluate | None = None
    ) -> tuple[Floats, Ints]:
        """Return the quantiles, shape (rows, levels), and the flags, shape (rows,), in one pass.

        Pass a board's `evaluate` to compute them in hardware.
        """
        values, flags = self.compute_quantiles(
            validate_inputs(X, self.columns), quantiles, evaluate
        )
        warn_about_unsupported_levels(self.source, validate_levels(quantiles))
        return values, flags

    def compute_quantiles(
        self, rows: Floats, quantiles: ArrayLike, evaluate: Evaluate | None = None
    ) -> tuple[Floats, Ints]:
        """Return `answer` for rows that are already validated."""
        level_codes = self._encode_levels(quantiles)
        if evaluate is not None:
            return self._query_quantiles(rows, level_codes, evaluate)
        values = np.empty((len(rows), len(level_codes)))
        flags = np.empty(len(rows), dtype=np.int64)
        # Quantiles increase with the level, so the two extreme levels raise every flag.
        extremes = [level_codes.argmin(), level_codes.argmax()]

        def compute_chunk(chunk: slice) -> None:
            input_codes, input_flags = self.gate.encode(rows[chunk], self.columns)
            gate_output = self.gate(input_codes)
            grid_codes = self.head.search(gate_output, level_codes[None, :])
            values[chunk] = self.decode_values(self.head.unwarp(grid_codes))
            head_flags = self.head.compute_flags(level_codes[extremes], grid_codes[:, extremes])
            flags[chunk] = input_flags | gate_output.flags | head_flags[:, 0] | head_flags[:, 1]

        run_in_chunks(compute_chunk, len(rows), self.gate.chunk_row_count)
        return values, flags

    def cdf(self, X: TableLike, y: ArrayLike) -> Floats:
        """Return P(target ≤ y | x) for each row. `y` has one value for each row, or one for all."""
        rows = validate_inputs(X, self.columns)
        y_codes = self._encode_targets(y, len(rows))
        probabilities = np.empty(len(rows))

        def compute_chunk(chunk: slice) -> None:
            input_codes, _ = self.gate.encode(rows[chunk], self.columns)
            codes = self.head.cdf(self.gate(input_codes), y_codes[chunk])
            probabilities[chunk] = self.head.cumulative.answer.decode(codes)

        run_in_chunks(compute_chunk, len(rows), self.gate.chunk_row_count)
        return probabilities

    def encode(
        self, X: TableLike, levels: ArrayLike | None = None, y: ArrayLike | None = None
    ) -> Ints:
        """Return query codes, shape (rows, query fields).

        `levels` and `y` have one value for each row, or one for all. `levels` is required unless
        the model has `quantile_levels`, and `y` is used only if the model answers the CDF.
        """
        input_codes, _ = self.gate.encode(validate_inputs(X, self.columns), self.columns)
        y_codes = None if y is None else self._encode_targets(y, len(input_codes))
        if self.quantile_levels:
            return self._build_queries([input_codes], y_codes)
        if levels is None:
            raise InputError("levels is required, because each query of this model has a level")
        level_codes = np.broadcast_to(self._encode_levels(levels), len(input_codes))
        return self._build_queries([input_codes, level_codes], y_codes)

    def decode_values(self, codes: Ints) -> Floats:
        """Return the quantiles that codes of the `value` field represent, in the target's units."""
        field = self.head.value
        return self.source.snap_to_training_values(field.decode(codes), field.scale)

    def _query_quantiles(
        self, rows: Floats, level_codes: Ints, evaluate: Evaluate
    ) -> tuple[Floats, Ints]:
        """Send one query for each row through `evaluate`, and for each level if it has one."""
        input_codes, input_flags = self.gate.encode(rows, self.columns)
        if self.quantile_levels:
            field_indices = self._find_value_fields(level_codes)
            answers = evaluate(self._build_queries([input_codes]))
            return self.decode_values(answers[:, field_indices]), input_flags | answers[:, -1]
        queries = self._build_queries(
            [np.repeat(input_codes, len(level_codes), axis=0), np.tile(level_codes, len(rows))]
        )
        answers = evaluate(queries).reshape(len(rows), len(level_codes), len(self.answer_fields))
        answer_flags = np.bitwise_or.reduce(answers[:, :, -1], axis=1)
        return self.decode_values(answers[:, :, 0]), input_flags | answer_flags

    def _find_value_fields(self, level_codes: Ints) -> Ints:
        """Return the index in `value_fields` of each level code."""
        is_match = level_codes[:, None] == self.head.constant_level_codes
        missing_levels = self.head.level.decode(level_codes[~is_match.any(axis=1)])
        if len(missing_levels):
            raise InputError(
                f"the core answers only the levels {list(self.quantile_levels or ())}, not "
                f"{missing_levels[0]:.3g}: pass those to --quantiles, or generate another core"
            )
        return np.asarray(is_match.argmax(axis=1))

    def _build_queries(self, columns: list[Ints], y_codes: Ints | None = None) -> Ints:
        if not self.answers_cdf:
            return np.column_stack(columns)
        if y_codes is None:
            y_codes = np.zeros(len(columns[0]), dtype=np.int64)
        return np.column_stack([*columns, y_codes])

    def _encode_levels(self, quantiles: ArrayLike) -> Ints:
        levels = validate_levels(quantiles)
        codes = np.floor(self.head.level.to_code_units(levels) + 0.5).astype(np.int64)
        min_code, max_code = self.head.level_range
        invalid_levels = levels[(codes < min_code) | (codes > max_code)]
        if len(invalid_levels):
            min_level, max_level = self.head.level.decode([min_code, max_code])
            raise InputError(
                f"the level {invalid_levels[0]:g} is outside this model's range of "
                f"{min_level:.4g} to {max_level:.7g}; quantize it with a wider --level-range"
            )
        return codes

    def _encode_targets(self, y: ArrayLike, row_count: int) -> Ints:
        values, field = self._convert_targets(np.ravel(y)), self.head.cumulative.y
        if len(values) not in (1, row_count):
            raise InputError(f"there are {row_count} rows of inputs but {len(values)} values of y")
        # Rounded down, so that a y just below a point mass does not include that mass.
        return np.broadcast_to(field.encode(values - ROUND_DOWN_OFFSET * field.scale), row_count)

    def _convert_targets(self, y: ArrayLike) -> Floats:
        return validate_numbers(y, self.target)

    def _compute_comparison_stride(self, row_count: int) -> int:
        return 1 + row_count * max(self.keep, _MIN_COMPONENTS_PER_ROW) // _MAX_COMPARED_COMPONENTS

    def _compare_sample(self, rows: Floats, targets: Floats | Ints | None) -> Comparison:
        levels = np.unique(LEVELS.clip(*self.head.level.decode(self.head.level_range)))
        float_values = FloatModel(self.source).compute_quantiles(rows, levels)
        fixed_values, flags = self.compute_quantiles(rows, levels)
        float_loss = fixed_loss = np.nan
        if targets is not None:
            y = np.asarray(targets, dtype=np.float64)
            float_loss = compute_pinball_loss(y, float_values, levels)
            fixed_loss = compute_pinball_loss(y, fixed_values, levels)
        errors = fixed_values - float_values
        comparison = Comparison.from_errors(errors, flags, float_loss, fixed_loss)
        return replace(comparison, tails=self._compare_tails(rows))

    def _compare_tails(self, rows: Floats) -> TailComparison | None:
        min_code, max_code = self.head.level_range
        levels = select_tail_levels(*self.head.level.decode([min_code - 0.5, max_code + 0.49]))
        if not len(levels):
            return None
        rows = rows[:: 1 + len(rows) // _MAX_TAIL_ROWS]
        bands = TailBands.from_rows(self.source, rows, levels)
        values, flags = self.compute_quantiles(rows, levels)
        is_saturated = (flags & Flag.SATURATED) != 0
        errors = values - bands.expected
        return TailComparison(
            levels=tuple(levels.tolist()),
            rms_error=float(np.sqrt(np.mean(errors**2))),
            max_error=float(np.abs(errors).max()),
            violating_fraction=float(np.mean(bands.find_violations(values) & ~is_saturated)),
            saturated_fraction=float(is_saturated.mean()),
        )
