"""The mixture of the kept neurons' logistic distributions, and its unnormalized CDF."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...model.integer.log_domain import FixedVariableWidth
from ...model.integer.quantile_head import FixedQuantileHead
from ..ir.arithmetic import add, extract_bits, shift_right, subtract
from ..ir.folding import TimeMultiplexedVector, sum_over_loop
from ..ir.logic import clamp, compare_greater_equal, compare_outside, invert_bits_if
from ..ir.multiply import multiply
from ..ir.parameter_store import open_parameters
from ..ir.pipeline import get_registered_cycle
from ..ir.schedule import Loop, Operand, Schedule
from ..ir.tables import look_up_value
from .affine import build_selected_outputs
from .gate import GateOutput

# `read_arguments` reads the locations this many cycles before it needs the position.
_LOCATION_LEAD_CYCLES = 2


@dataclass(frozen=True)
class Mixture:
    """The components of a query's mixture, one per bank, and the sum of their weights.

    `factor_codes` has each lane's code of a variable width, or 0 for a constant width.
    """

    weights: TimeMultiplexedVector
    locations: TimeMultiplexedVector
    inverse_scales: TimeMultiplexedVector
    weight_sum: Operand
    factor_codes: Sequence[Operand]

    @property
    def vectors(self) -> tuple[TimeMultiplexedVector, ...]:
        return self.weights, self.locations, self.inverse_scales

    @property
    def ready_cycle(self) -> int:
        """The first cycle in which all vectors can be read at one iteration per cycle."""
        return max(vector.get_ready_cycle() for vector in self.vectors)

    @property
    def first_position_cycle(self) -> int:
        """The first `position_cycle` at which `read_arguments` does not wait for the mixture."""
        return self.ready_cycle + _LOCATION_LEAD_CYCLES


def build_mixture(schedule: Schedule, head: FixedQuantileHead, gate_output: GateOutput) -> Mixture:
    """Compute the location and read the inverse scale of each kept neuron."""
    lane_count, iteration_count, bank_size = gate_output.neurons.shape
    loop = schedule.root.create_inner_loop(iteration_count)
    read_cycle = get_registered_cycle(*gate_output.z) - 2
    members = gate_output.members.read_lanes(loop, read_cycle)
    iteration = loop.get_index(max(get_registered_cycle(*members) - 1, read_cycle))
    bank_offset = multiply(iteration, bank_size)
    addresses = [add(bank_offset, member) for member in members]
    neurons_by_lane = gate_output.neurons.reshape(lane_count, -1)
    locations = build_selected_outputs(
        head.location, gate_output.z, neurons_by_lane, addresses, loop, "head.locate"
    )
    reader, (scale_table,) = open_parameters(schedule, "head", {"rate": head.inverse_scale})
    inverse_scales = [
        reader.read_value(scale_table[neurons], address)
        for neurons, address in zip(neurons_by_lane, addresses, strict=True)
    ]
    factor_codes: list[Operand] = [0] * lane_count
    if variable := head.variable_width:
        key = "head.variable_width.log_factor"
        log_factors = build_selected_outputs(
            variable.log_factor, gate_output.z, neurons_by_lane, addresses, loop, key
        )
        factor_codes = [clamp(log_factor, 0, variable.max_code) for log_factor in log_factors]
        inverse_scales = [
            _adjust_inverse_scale(variable, inverse_scale, code)
            for inverse_scale, code in zip(inverse_scales, factor_codes, strict=True)
        ]
    return Mixture(
        gate_output.weights,
        TimeMultiplexedVector.from_loop(loop, locations),
        TimeMultiplexedVector.from_loop(loop, inverse_scales),
        gate_output.weight_sum,
        factor_codes,
    )


def _adjust_inverse_scale(
    variable: FixedVariableWidth, inverse_scale: Operand, code: Operand
) -> Operand:
    """Return `inverse_scale` divided by the factor of `code`; for a constant, from one table."""
    if isinstance(inverse_scale, int):
        codes = np.arange(variable.max_code + 1)
        return look_up_value(variable.adjust_inverse_scales(inverse_scale, codes), code)
    inverse_factor = look_up_value(variable.inverse_factors, code)
    return shift_right(multiply(inverse_scale, inverse_factor), variable.factor_shift)


def build_sigmoid(head: FixedQuantileHead, argument: Operand) -> Operand:
    """Return the entry of the head's sigmoid table for ``(position − location) · inverse scale``.

    Only the lower half of the symmetric table is stored. The range check runs beside the read.
    """
    half_length = len(head.sigmoid_table) // 2
    address = shift_right(argument, head.shift)
    if isinstance(address, int):
        return int(
            head.sigmoid_table[min(max(address + half_length, 0), len(head.sigmoid_table) - 1)]
        )
    address_bits, result_bits = (
        half_length.bit_length() - 1,
        int(head.sigmoid_table[-1]).bit_length(),
    )
    is_upper_half = compare_greater_equal(address, 0)
    is_saturated = compare_outside(shift_right(address, address_bits), -1, 0)
    mirrored = invert_bits_if(extract_bits(address, 0, address_bits), is_upper_half, address_bits)
    lower_value = look_up_value(head.sigmoid_table[:half_length], mirrored)
    return invert_bits_if(lower_value, is_upper_half, result_bits, clear=is_saturated)


def build_arguments(
    position: Operand, locations: Sequence[Operand], inverse_scales: Sequence[Operand]
) -> list[Operand]:
    """Return the sigmoid's argument at `position` for each lane's component."""
    return [
        multiply(subtract(position, location), inverse_scale)
        for location, inverse_scale in zip(locations, inverse_scales, strict=True)
    ]


def read_arguments(
    mixture: Mixture, position: Operand, loop: Loop, position_cycle: int
) -> list[Operand]:
    """Return `build_arguments` in each iteration of `loop`. `position` is valid in its cycle."""
    locations = mixture.locations.read_lanes(loop, position_cycle - _LOCATION_LEAD_CYCLES)
    inverse_scales = mixture.inverse_scales.read_lanes(loop, position_cycle - 1)
    return build_arguments(position, locations, inverse_scales)


def build_mass(
    schedule: Schedule, head: FixedQuantileHead, mixture: Mixture, position: Operand
) -> Operand:
    """Return Σ weight · sigmoid at `position`: the CDF times the sum of the weights."""
    loop = schedule.root.create_inner_loop(mixture.weights.iteration_count, back_to_back=True)
    position_cycle = max(get_registered_cycle(position), mixture.first_position_cycle)
    arguments = read_arguments(mixture, position, loop, position_cycle)
    cdfs = [build_sigmoid(head, argument) for argument in arguments]
    weights = mixture.weights.read_lanes(loop, get_registered_cycle(*cdfs) - 1)
    return sum_over_loop(loop, list(map(multiply, weights, cdfs, strict=True)))
