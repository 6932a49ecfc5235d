"""The quantile network in floating point: quantiles, CDF, density and samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ...utils.arrays import Floats, Ints, TableLike, run_in_chunks
from ...utils.atomic import PathLike
from ...utils.errors import InputError
from .. import serialization
from ..parameters import IDENTITY_CURVE, Column, Curve, Gate, Parameters, QuantileHead
from ..validation import validate_inputs, validate_levels, validate_numbers
from .gate import compute_chunk_size, select_neurons
from .level_support import warn_about_unsupported_levels
from .mixture import Mixture

_MAX_CHUNK_ROWS = 2048
_LATTICE_TOLERANCE = 1e-6  # in steps: a y this close below a lattice point counts as that point


def compute_mixture(gate: Gate, head: QuantileHead, z: Floats) -> Mixture:
    """Return the distribution H of each row of scaled inputs `z`, before the head's curves."""
    neurons, weights = select_neurons(gate, z)
    location = head.location.take(neurons, axis=0)
    if head.slopes.any():
        location += np.einsum("rktz,rz->rkt", head.slopes.take(neurons, axis=0), z)
    normalized_weights = weights / weights.sum(axis=1, keepdims=True)
    width = head.width.take(neurons, axis=0)
    if variable := head.variable_width:
        log_factors = np.einsum("rkz,rz->rk", variable.slopes.take(neurons, axis=0), z)
        width *= np.exp(log_factors.clip(variable.low, variable.high))[:, :, None]
    return Mixture(normalized_weights, location, width)


@dataclass(frozen=True, eq=False)
class FloatModel:
    """A trained quantile network that predicts in floating point, without scikit-learn.

    In every method, `X` is an array of shape (rows, inputs), a DataFrame or a dict of columns, in
    the table's units. Invalid rows, targets and levels raise `InputError`.
    """

    kind: ClassVar[str] = "quantiles"
    parameters: Parameters

    @property
    def source(self) -> Parameters:
        """`parameters`, under the name that all other models use."""
        return self.parameters

    @property
    def columns(self) -> tuple[Column, ...]:
        """The inputs, in order."""
        return self.parameters.gate.columns

    @property
    def target(self) -> str:
        """The name of the target column, or of the first of several."""
        return self.parameters.targets[0]

    def predict(self, X: TableLike, quantiles: ArrayLike | None = None) -> Floats:
        """Return the median, shape (rows,), or the given quantiles, shape (rows, levels)."""
        levels = validate_levels(0.5 if quantiles is None else quantiles)
        values = self.compute_quantiles(validate_inputs(X, self.columns), levels)
        warn_about_unsupported_levels(self.parameters, levels)
        return values[:, 0] if quantiles is None else values

    def answer(self, X: TableLike, quantiles: ArrayLike) -> tuple[Floats, Ints]:
        """Return the quantiles, shape (rows, levels), and the flags, shape (rows,)."""
        rows, levels = validate_inputs(X, self.columns), validate_levels(quantiles)
        warn_about_unsupported_levels(self.parameters, levels)
        return self.compute_quantiles(rows, levels), self._compute_flags(rows)

    def compute_quantiles(self, rows: Floats, levels: Floats) -> Floats:
        """Return `predict` for rows and levels that are already validated."""
        if len(self.parameters.targets) > 1:
            raise InputError("quantiles need a target of one column; use cdf, pdf or sample")
        order = np.argsort(levels)
        inverse_order = np.argsort(order)
        calibrated_levels = (self.parameters.head.calibration or IDENTITY_CURVE)(levels[order])

        def compute_chunk(distribution: Mixture, _: slice) -> Floats:
            y = self._convert_to_target_units(
                distribution.compute_quantiles(calibrated_levels[None])
            )
            for j in range(1, len(levels)):  # rounding at a knot of `unwarp` may break the order
                np.maximum(y[:, j - 1], y[:, j], out=y[:, j])
            return y[:, inverse_order]

        return self._map_chunks(rows, compute_chunk, len(levels))

    def decide(self, X: TableLike, under: float = 1.0, over: float = 1.0) -> Floats:
        """Return the estimate of minimum expected cost for each row.

        `under` and `over` are the positive costs of each unit by which it is too low or too high.
        """
        if not (0 < under < np.inf and 0 < over < np.inf):
            raise InputError(f"the costs must be positive, not under={under:g} and over={over:g}")
        return self.predict(X, [under / (under + over)])[:, 0]

    def cdf(self, X: TableLike, y: ArrayLike) -> Floats:
        """Return P(target ≤ y | x) for each row; with several targets, the joint probability."""
        rows = validate_inputs(X, self.columns)
        return self.compute_cdf(rows, self._convert_targets(y, len(rows)))

    def compute_cdf(self, rows: Floats, y: Floats) -> Floats:
        """Return `cdf` for validated rows and targets, the latter of shape (rows, targets)."""
        head = self.parameters.head
        if head.step:  # include everything that rounds to y or less
            lattice_index = np.floor((y - head.origin) / head.step + _LATTICE_TOLERANCE)
            y = head.origin + (lattice_index + 0.5) * head.step
        t = head.unwarp.inverse(y) if head.unwarp else y

        def compute_chunk(distribution: Mixture, chunk: slice) -> Floats:
            return distribution.cdf(t[chunk])[:, None]

        uncalibrated = self._map_chunks(rows, compute_chunk)[:, 0]
        return np.clip((head.calibration or IDENTITY_CURVE).inverse(uncalibrated), 0.0, 1.0)

    def pdf(self, X: TableLike, y: ArrayLike) -> Floats:
        """Return the density at y, without point masses. On a lattice it is probability ÷ step."""
        rows, head = validate_inputs(X, self.columns), self.parameters.head
        targets = self._convert_targets(y, len(rows))
        if head.step:
            upper = self.compute_cdf(rows, targets + head.step / 2)
            lower = self.compute_cdf(rows, targets - head.step / 2)
            return (upper - lower) / head.step
        t = head.unwarp.inverse(targets) if head.unwarp else targets

        def compute_chunk(distribution: Mixture, chunk: slice) -> Floats:
            density = distribution.pdf(t[chunk])
            if head.unwarp:
                density *= _compute_inverse_slope(head.unwarp, targets[chunk, 0])
            if head.calibration:
                density *= _compute_inverse_slope(head.calibration, distribution.cdf(t[chunk]))
            return density[:, None]

        return self._map_chunks(rows, compute_chunk)[:, 0]

    def sample(self, X: TableLike, random_state: int | np.random.Generator | None = None) -> Floats:
        """Return one sample of the target for each row; with several targets, (rows, targets)."""
        rows, head = validate_inputs(X, self.columns), self.parameters.head
        target_count = len(self.parameters.targets)
        rng = np.random.default_rng(random_state)
        uniform = rng.uniform(2.0**-53, 1, (len(rows), 1 + target_count))

        def compute_chunk(distribution: Mixture, chunk: slice) -> Floats:
            if head.calibration:
                t = distribution.compute_quantiles(head.calibration(uniform[chunk, :1]))
            else:
                t = distribution.sample(uniform[chunk])
            return self._convert_to_target_units(t)

        samples = self._map_chunks(rows, compute_chunk, target_count)
        return samples if target_count > 1 else samples[:, 0]

    def flags(self, X: TableLike, quantiles: ArrayLike | None = None) -> Ints:
        """Return the `Flag` bits of each row, shape (rows,).

        In floating point they do not depend on `quantiles`, which is only validated.
        """
        if quantiles is not None:
            validate_levels(quantiles)
        return self._compute_flags(validate_inputs(X, self.columns))

    def save(self, path: PathLike) -> None:
        """Write the model to `path`, from where `load` reads it."""
        serialization.save_dataclass(path, self.parameters)

    def _compute_flags(self, rows: Floats) -> Ints:
        flags = np.empty(len(rows), np.int64)

        def compute_chunk(chunk: slice) -> None:
            flags[chunk] = self.parameters.gate.compute_flags(rows[chunk])

        run_in_chunks(compute_chunk, len(rows))
        return flags

    def _map_chunks(
        self, rows: Floats, function: Callable[[Mixture, slice], Floats], column_count: int = 1
    ) -> Floats:
        """Apply `function` to the mixtures of each chunk of rows, and join the results."""
        gate, head = self.parameters.gate, self.parameters.head
        result = np.empty((len(rows), column_count))

        def compute_chunk(chunk: slice) -> None:
            result[chunk] = function(
                compute_mixture(gate, head, gate.scale_inputs(rows[chunk])), chunk
            )

        run_in_chunks(compute_chunk, len(rows), compute_chunk_size(gate, _MAX_CHUNK_ROWS))
        return result

    def _convert_to_target_units(self, t: Floats) -> Floats:
        head = self.parameters.head
        y = head.unwarp(t) if head.unwarp else t
        if head.step:
            y = head.origin + np.floor((y - head.origin) / head.step + 0.5) * head.step
            return self.parameters.snap_to_training_values(y, head.step)
        return y

    def _convert_targets(self, y: ArrayLike, row_count: int) -> Floats:
        """Return `y` as validated numbers of shape (rows, targets). A scalar serves all rows."""
        names, cells = self.parameters.targets, np.asanyarray(y)
        if cells.ndim == 0:
            cells = np.full((row_count, len(names)), cells)
        if cells.ndim == 1:
            cells = cells[:, None]
        if cells.shape != (row_count, len(names)):
            raise InputError(
                f"y must have {row_count} rows of {len(names)}, as X has, "
                f"not the shape {np.shape(y)}"
            )
        return np.column_stack(
            [validate_numbers(cells[:, j], name) for j, name in enumerate(names)]
        )


def _compute_inverse_slope(curve: Curve, values: Floats) -> Floats:
    """Return the slope of `curve.inverse` at `values`, which is 0 beyond a flat end."""
    rise = np.diff(curve.y)
    slopes = np.divide(np.diff(curve.x), rise, out=np.zeros_like(rise), where=rise > 0)
    return slopes[np.searchsorted(curve.y[1:-1], values, side="right")]
