"""A monitor's raw samples: their formats, and the delay line that makes them the model's inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...utils.arrays import Floats, Ints
from ...utils.errors import InputError
from ..fixed import FixedModel
from ..formats import MAX_FIELD_BITS, Field
from ..history import parse_lagged_name
from ..parameters import Column
from ..storage_keys import stored_as

_TARGET_GUARD_BITS = 2  # drift takes the target beyond the range of the model's quantiles
_CONVERSION_GUARD_BITS = 2  # a converted code is within an eighth of a step before rounding
_MAX_SAMPLE_FRACTION_BITS = 8
GRID_TOLERANCE = 1e-6  # in steps: a value this close to a code is that code


@stored_as("Tap")
@dataclass(frozen=True)
class Tap:
    """One input of the model: ``(sample · multiplier + addend) >> shift``, saturated to its format.

    The sample is field `sample_index` of the query `lag` samples earlier.
    """

    sample_index: int
    lag: int
    multiplier: int = 1
    addend: int = 0
    shift: int = 0


@stored_as("DelayLine")
@dataclass(frozen=True, eq=False)
class DelayLine:
    """The fields of a sample, with the target last, and one tap for each input of the model."""

    fields: tuple[Field, ...]
    taps: tuple[Tap, ...]

    @property
    def max_lag(self) -> int:
        """The number of samples of the warm-up."""
        return max(tap.lag for tap in self.taps)

    def compute_inputs(self, samples: Ints, input_fields: tuple[Field, ...]) -> Ints:
        """Return the model's input codes for each of `samples` after the first `max_lag`."""
        start, stop = self.max_lag, max(len(samples), self.max_lag)
        inputs = np.empty((stop - start, len(self.taps)), np.int64, order="F")
        for index, (tap, field) in enumerate(zip(self.taps, input_fields, strict=True)):
            codes = samples[start - tap.lag : stop - tap.lag, tap.sample_index][: len(inputs)]
            if (tap.multiplier, tap.addend, tap.shift) != (1, 0, 0):
                codes = (codes * tap.multiplier + tap.addend) >> tap.shift
            codes.clip(field.low, field.high, out=inputs[:, index])
        return inputs


def design_delay_line(model: FixedModel, correction_exponent: int) -> DelayLine:
    """Return one field for each series that `model` reads, and the taps of its inputs.

    A sensor has the format of its finest lag. `correction_exponent` is that of `design.py`.

    Raises:
        InputError: If the target is itself lagged, or a lagged input may be missing or differs
            in its categories.
    """
    if parse_lagged_name(model.target)[1]:
        raise InputError(f"a monitor needs a target without a lag, got {model.target!r}")
    input_fields, names = model.gate.fields, _list_series_names(model)
    fields = [
        replace(input_fields[_find_finest_input(model, name)], name=f"x{index}", label=name)
        for index, name in enumerate(names[:-1])
    ]
    fields.append(_choose_target_format(model, correction_exponent))
    taps = []
    for column, input_field in zip(model.columns, input_fields, strict=True):
        name, lag = parse_lagged_name(column.name)
        index = names.index(name)
        if lag and column.fill is not None:
            raise InputError(f"a monitor cannot take missing values of the lagged input {name!r}")
        if column.categories != model.columns[_find_finest_input(model, name)].categories:
            raise InputError(f"a monitor needs the same categories at every lag of {name!r}")
        taps.append(_design_tap(Tap(index, lag), fields[index], input_field))
    return DelayLine(tuple(fields), tuple(taps))


def list_sample_columns(model: FixedModel) -> tuple[Column, ...]:
    """Return the columns of the data that a monitor of `model` reads: sensors, then the target."""
    columns = [model.columns[index] for index in list_sensor_inputs(model)]
    sensors = [replace(column, name=parse_lagged_name(column.name)[0]) for column in columns]
    return (*sensors, Column(model.target, -np.inf, np.inf))


def list_sensor_inputs(model: FixedModel) -> list[int]:
    """Return, for each sensor, the index of the model's input whose format its samples have."""
    return [_find_finest_input(model, name) for name in _list_series_names(model)[:-1]]


def restore_samples(
    model: FixedModel, inputs: Mapping[str, np.ndarray], targets: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the series by name, from a table that has the lagged `inputs` of `model`."""
    series = {model.target: targets}
    for name in _list_series_names(model)[:-1]:
        names = [model.columns[index].name for index in _list_inputs(model, name)]
        lag, newest_name = min((parse_lagged_name(each)[1], each) for each in names)
        if newest_name not in inputs:
            raise InputError(f"the table has no column {newest_name!r}")
        series[name] = inputs[newest_name][lag:]
    row_count = min(map(len, series.values()))
    return {name: values[:row_count] for name, values in series.items()}


def encode_sensors(model: FixedModel, rows: Floats) -> tuple[Ints, Ints]:
    """Return the sensors' codes and each row's flags, for rows of `list_sample_columns`."""
    names = _list_series_names(model)
    series_indices = [names.index(parse_lagged_name(column.name)[0]) for column in model.columns]
    codes, flags = model.gate.encode(rows[:, series_indices], model.columns)
    return codes[:, list_sensor_inputs(model)], flags


def encode_targets(field: Field, values: Floats, fraction_bits: int) -> Ints:
    """Return the nearest codes that are on the same side of every limit as `values` are.

    A limit is a multiple of 2**`fraction_bits` codes. Without fraction bits, this only rounds.
    """
    codes = field.encode(values)
    if fraction_bits <= 0:
        return codes
    errors = field.to_code_units(values) - codes
    is_false_tie = (codes % (1 << fraction_bits) == 0) & (np.abs(errors) > GRID_TOLERANCE)
    return (codes + is_false_tie * np.where(errors > 0, 1, -1)).clip(field.low, field.high)


def _list_series_names(model: FixedModel) -> list[str]:
    names = dict.fromkeys(parse_lagged_name(column.name)[0] for column in model.columns)
    return [*(name for name in names if name != model.target), model.target]


def _list_inputs(model: FixedModel, series_name: str) -> list[int]:
    names = [parse_lagged_name(column.name)[0] for column in model.columns]
    return [index for index, name in enumerate(names) if name == series_name]


def _find_finest_input(model: FixedModel, series_name: str) -> int:
    return min(_list_inputs(model, series_name), key=lambda index: model.gate.fields[index].scale)


def _choose_target_format(model: FixedModel, correction_exponent: int) -> Field:
    """Return the format of the quantiles with more range and, unless it is exact, finer steps."""
    value, fraction_bits = model.head.value, 0
    if not (model.head.has_port_format or math.isclose(value.scale, model.source.head.step)):
        lag_steps = [model.gate.fields[index].scale for index in _list_inputs(model, model.target)]
        lag_bits = math.ceil(math.log2(value.scale / min([value.scale, *lag_steps])))
        fraction_bits = min(max(lag_bits, -correction_exponent) + 1, _MAX_SAMPLE_FRACTION_BITS)
    bits = min(value.bits + _TARGET_GUARD_BITS + fraction_bits, MAX_FIELD_BITS)
    return Field("y", bits, True, value.scale / 2**fraction_bits, value.offset, model.target)


def _design_tap(tap: Tap, sample: Field, destination: Field) -> Tap:
    """Return `tap` with the conversion from the format `sample` to the format `destination`."""
    ratio = sample.scale / destination.scale
    # The multiplier's rounding error grows with the distance from the middle of the destination.
    half_range = 2 ** (destination.bits - 1) / ratio
    middle = round(float(sample.to_code_units(destination.decode(destination.low))) + half_range)
    shift = max(0, math.ceil(math.log2(half_range)) + _CONVERSION_GUARD_BITS)
    multiplier = round(ratio * 2**shift)
    rounded_middle = float(destination.to_code_units(sample.decode(middle))) + 0.5
    addend = round(rounded_middle * 2**shift) - middle * multiplier
    while shift and multiplier % 2 == 0:  # equal formats leave the identity
        multiplier, addend, shift = multiplier >> 1, addend >> 1, shift - 1
    return replace(tap, multiplier=multiplier, addend=addend, shift=shift)
