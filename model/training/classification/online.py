"""Online learning: one normalized gradient step for each row, in order."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from ....utils.arrays import Floats, Ints
from ....utils.errors import InputError
from ....utils.jit import jit_fastmath
from ...parameters import Column
from ..data.columns import compute_input_range
from .cost import NeuronLayout, apply_softmax, backpropagate_cost

_SCALING_ROWS = 1000  # a feature's scaling is frozen after this many rows
_WARM_UP_ROWS = 20  # after which the scale is reliable enough to clip outliers with
_MAX_UPDATE_DEVIATIONS = 10  # limits an outlier's effect on the scaling
_MAX_SCALED_VALUE = 1e6  # so that no square overflows
_MAX_LEARNING_RATE = 1e6


@dataclass(frozen=True, eq=False)
class RunningScaler:
    """The running mean and scale of each feature."""

    count: Floats  # the rows since the feature first varied
    mean: Floats
    scale: Floats

    @classmethod
    def from_first_row(cls, v: Floats) -> Self:
        """Return a scaler that has seen only the features `v`."""
        return cls(np.zeros_like(v), v.copy(), np.zeros_like(v))

    @classmethod
    def from_batch(cls, mean: Floats, scale: Floats) -> Self:
        """Return a scaler that is frozen, except for features that have been constant so far."""
        return cls(np.where(scale > 0, float(_SCALING_ROWS), 0.0), mean, scale)

    def copy(self) -> RunningScaler:
        return RunningScaler(self.count.copy(), self.mean.copy(), self.scale.copy())


def check_learning_rate(learning_rate: object) -> None:
    """Raise `InputError` unless `learning_rate` is a number in [0, 1e6]."""
    if not (isinstance(learning_rate, Real) and 0 <= float(learning_rate) <= _MAX_LEARNING_RATE):
        raise InputError(f"learning_rate must be a number in [0, 1e6], got {learning_rate!r}")


def extend_column_ranges(columns: tuple[Column, ...], X: Floats) -> tuple[Column, ...]:
    """Return `columns` with their ranges extended to cover the rows `X`, except for outliers."""
    extended = list(columns)
    for index, (column, values) in enumerate(zip(columns, X.T, strict=True)):
        if len(values) and (values.min() < column.low or values.max() > column.high):
            low, high = compute_input_range(values)
            extended[index] = replace(column, low=min(low, column.low), high=max(high, column.high))
    return tuple(extended)


def update_network(
    network: Floats,
    layout: NeuronLayout,
    scaler: RunningScaler,
    v: Floats,
    classes: Ints,
    step_sizes: Floats,
    use_squared_error: bool,
) -> Floats:
    """Update `network` and `scaler` in place, and return each row's probabilities before its step.

    Each step is divided by the row's squared norm. So it moves that row's scores by its step size
    times the cost's gradient, whatever the number and the magnitude of the inputs.
    """
    state = scaler.count, scaler.mean, scaler.scale
    v = np.ascontiguousarray(v)
    return _update_network(network, *layout, state, v, classes, step_sizes, use_squared_error)


@jit_fastmath
def _update_network(
    network: Floats,
    neuron_class: Ints,
    keep: int,
    class_count: int,
    scaler_state: tuple[Floats, Floats, Floats],
    v: Floats,
    classes: Ints,
    step_sizes: Floats,
    use_squared_error: bool,
) -> Floats:
    probabilities = np.empty((len(v), class_count))
    z, scores = np.ones(len(network)), np.empty(len(neuron_class))
    for row in range(len(v)):
        _scale_row(v[row], *scaler_state, z[1:])
        scores[:], squared_norm = 0.0, 0.0
        for j in range(len(z)):
            squared_norm += z[j] ** 2
            for i in range(len(scores)):
                scores[i] += network[j, i] * z[j]
        apply_softmax(scores, neuron_class, keep, probabilities[row])
        step_size = step_sizes[row] / squared_norm
        backpropagate_cost(
            scores, neuron_class, probabilities[row], classes[row], use_squared_error, step_size
        )
        for j in range(len(z)):
            for i in range(len(scores)):
                network[j, i] -= scores[i] * z[j]
    return probabilities


@jit_fastmath
def _scale_row(v: Floats, count: Floats, mean: Floats, scale: Floats, z: Floats) -> None:
    """Update the running statistics with the features `v`, and write their scaled values to `z`."""
    for j in range(len(v)):
        deviation = v[j] - mean[j]
        if count[j] < _SCALING_ROWS and (deviation != 0 or scale[j] > 0):
            if count[j] > _WARM_UP_ROWS:
                limit = _MAX_UPDATE_DEVIATIONS * scale[j]
                deviation = min(max(deviation, -limit), limit)
            count[j] += 1
            weight = 1 / (count[j] + 1)
            mean[j] += weight * deviation
            scale[j] = np.sqrt((1 - weight) * (scale[j] ** 2 + weight * deviation**2))
        scaled = (v[j] - mean[j]) / scale[j] if scale[j] > 0 else 0.0
        z[j] = min(max(scaled, -_MAX_SCALED_VALUE), _MAX_SCALED_VALUE)
