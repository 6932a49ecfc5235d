"""The parts of the C files and the data sheet that only a monitor has."""

from dataclasses import dataclass
from functools import singledispatch

from ...model.fixed import FixedModel
from ...model.fixed_base import FixedPointModel
from ...model.integer.gate import FixedInput
from ...model.monitor import kernel
from ...model.monitor.fixed import FixedMonitor
from ...model.monitor.samples import GRID_TOLERANCE, list_sensor_inputs
from ...model.parameters import Column
from ..monitor.datapath import list_accumulator_names
from ..registers import MonitorControl
from .model_parts import FieldRange, describe_gate


@dataclass(frozen=True)
class MonitorDescription:
    """What the templates need to know about a monitor, beyond the model's own attributes.

    Attributes:
        predictor: The model inside the monitor, which model.c computes first.
        columns: The column behind each query field.
        sensor_inputs: For each sensor, the model's input stage that has its format.
        query_ranges: The range of each sensor that raises no flag.
        state_names: The name of each word of the STATE register.
    """

    predictor: FixedModel
    columns: tuple[Column, ...]
    sensor_inputs: list[FixedInput]
    query_ranges: tuple[FieldRange, ...]
    state_names: list[str]
    controls: tuple[MonitorControl, ...] = tuple(MonitorControl)
    grid_tolerance: float = GRID_TOLERANCE
    drift_sample_count: int = kernel.DRIFT_SAMPLE_COUNT
    scale_fraction_bits: int = kernel.SCALE_FRACTION_BITS
    gain_fraction_bits: int = kernel.GAIN_FRACTION_BITS


@singledispatch
def describe_monitor(model: FixedPointModel) -> MonitorDescription | None:
    """Return the description of `model` if it is a monitor, or else None."""
    return None


@describe_monitor.register
def _describe_fixed_monitor(model: FixedMonitor) -> MonitorDescription:
    input_ranges = describe_gate(model.gate, model.columns).query_ranges
    sensor_inputs = list_sensor_inputs(model)
    *sensors, target = model.query_fields
    query_ranges = [
        input_ranges[index]._replace(field=field)
        for index, field in zip(sensor_inputs, sensors, strict=True)
    ]
    query_ranges.append(FieldRange(target, target.low, target.high))
    return MonitorDescription(
        model.predictor,
        model.sample_columns,
        [model.gate.inputs[index] for index in sensor_inputs],
        tuple(query_ranges),
        list_accumulator_names(model),
    )
