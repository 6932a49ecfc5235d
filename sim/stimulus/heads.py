"""What stimulus generation needs to know about each kind of head.

To support a new head, implement `HeadAdapter` and register it with `create_head_adapter`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from ...model.fixed import FixedModel
from ...model.fixed_base import FixedPointModel
from ...model.fixed_classifier import FixedClassifier
from ...model.integer.interfaces import GateOutput, IntegerHead
from ...model.integer.level_table import compute_level_address
from ...model.integer.maps import Affine
from ...utils.arrays import Ints


class TableReads(NamedTuple):
    """The entries of one table that each query reads."""

    addresses: Ints  # (queries, reads per query)
    entry_count: int


class HeadAdapter(ABC):
    """Exposes the internals of a model's head. `gate_output` has one row per query."""

    @abstractmethod
    def get_neuron_parameters(self) -> Ints:
        """Return the head's parameters of each neuron, shape (neurons, parameters)."""

    @abstractmethod
    def replace_neuron_parameters(self, neuron_parameters: Ints) -> IntegerHead:
        """Return the head with other `get_neuron_parameters`, which may have more rows."""

    @abstractmethod
    def compute_decisions(self, gate_output: GateOutput, queries: Ints) -> list[Ints]:
        """Return the outcome of each comparison in the head, as one integer >= 0 per query."""

    def compute_table_reads(self, gate_output: GateOutput, queries: Ints) -> dict[str, TableReads]:
        """Return the reads of the head's tables, by table name."""
        return {}

    def make_operands_typical(self, queries: Ints) -> None:
        """Overwrite those random non-input fields of `queries` that would mostly saturate."""
        return


class QuantileAdapter(HeadAdapter):
    """The quantile head, with or without the CDF."""

    def __init__(self, model: FixedModel) -> None:
        self.model = model
        self.input_count = len(model.columns)

    def get_neuron_parameters(self) -> Ints:
        head = self.model.head
        parameters = [head.location.weights, head.location.bias]
        if self._reads_sigmoid_table:
            parameters.append(head.inverse_scale)
        if head.closed_form:
            parameters.append(head.closed_form.scale)
        if head.variable_width:
            log_factor = head.variable_width.log_factor
            parameters += [log_factor.weights, log_factor.bias]
        return np.column_stack(parameters)

    def replace_neuron_parameters(self, neuron_parameters: Ints) -> IntegerHead:
        head = self.model.head
        affine_width = head.location.weights.shape[1] + 1
        if variable := head.variable_width:
            neuron_parameters, factor_parameters = np.hsplit(neuron_parameters, [-affine_width])
            log_factor = _replace_affine_rows(variable.log_factor, factor_parameters)
            variable = replace(variable, log_factor=log_factor)
        scales = np.ascontiguousarray(neuron_parameters[:, affine_width:].T)
        return replace(
            head,
            location=_replace_affine_rows(head.location, neuron_parameters[:, :affine_width]),
            inverse_scale=scales[0],
            logit=head.logit and replace(head.logit, scale=scales[-1]),
            log_closed_form=head.log_closed_form
            and replace(head.log_closed_form, scale=scales[-1]),
            variable_width=variable,
        )

    def compute_decisions(self, gate_output: GateOutput, queries: Ints) -> list[Ints]:
        head, levels = self.model.head, self._select_levels(queries)
        grid_codes = head.search(gate_output, levels[:, None])[:, 0]
        decisions = [
            compare_with_range(levels, *head.level_range),
            *(grid_codes >> bit & 1 for bit in range(head.grid.bits)),
            compare_with_range(grid_codes, *head.unsaturated_range),
            np.searchsorted(head.unwarp.breaks, grid_codes, side="right"),
        ]
        if variable := head.variable_width:
            codes = variable.compute_codes(gate_output)
            decisions += list(compare_with_range(codes, 1, variable.max_code - 1).T)
        if shape := head.level_table_shape:
            decisions.append(compute_level_address(levels, head.level.bits, shape))
        else:
            decisions.append(np.searchsorted(head.calibration.breaks, levels, side="right"))
        if self.model.answers_cdf:
            breaks = head.cumulative.warp.breaks
            decisions.append(np.searchsorted(breaks, queries[:, -1], side="right"))
        return decisions

    def compute_table_reads(self, gate_output: GateOutput, queries: Ints) -> dict[str, TableReads]:
        head, levels = self.model.head, self._select_levels(queries)[:, None]
        reads = {}
        if shape := head.level_table_shape:
            addresses = compute_level_address(levels, head.level.bits, shape)
            reads["logit"] = TableReads(addresses.repeat(self.model.keep, 1), math.prod(shape))
        if head.closed_form:
            return reads
        # Only the reads at the final position count: an error there is the likeliest to show.
        _, locations, inverse_scales = head.compute_components(gate_output)
        distances = (head.search(gate_output, levels) << head.fraction_bits) - locations
        arguments = distances * inverse_scales >> head.shift
        tables = head.log_mixture
        if tables is None:
            entry_count = len(head.sigmoid_table)
            addresses = np.clip(arguments + entry_count // 2, 0, entry_count - 1)
            return {"sigmoid": TableReads(addresses, entry_count)}
        logits, is_upper = tables.levels.look_up_logits(levels, head.level.bits)
        arguments ^= -is_upper
        return reads | {
            "sigmoid": _list_decay_reads(tables.argument_decays, arguments >> tables.log_shift + 1),
            "deviation": _list_decay_reads(
                tables.deviation_decays, arguments + logits >> tables.log_shift
            ),
        }

    def make_operands_typical(self, queries: Ints) -> None:
        """Set each query's y to its first quantile."""
        model = self.model
        if model.answers_cdf:
            quantiles = model.answer_fields[0].decode(model.evaluate(queries)[:, 0])
            queries[:, -1] = model.query_fields[-1].encode(quantiles)

    def _select_levels(self, queries: Ints) -> Ints:
        """Return one level code per query. Among constant levels, the input codes select one."""
        input_codes, operands = np.hsplit(queries, [self.input_count])
        levels = self.model.head.get_level_codes(operands)
        return np.asarray(levels[np.arange(len(levels)), input_codes.sum(axis=1) % levels.shape[1]])

    @property
    def _reads_sigmoid_table(self) -> bool:
        return self.model.answers_cdf or not self.model.head.closed_form


def _list_decay_reads(decays: Ints, values: Ints) -> TableReads:
    """Return the reads of a table of a `LogMixture` at signed `values`."""
    return TableReads(np.maximum(values, ~values).clip(max=len(decays) - 1), len(decays))


def _replace_affine_rows(affine: Affine, rows: Ints) -> Affine:
    """Return `affine` with the weights and then the bias of each output taken from `rows`."""
    return replace(affine, weights=rows[:, :-1], bias=np.ascontiguousarray(rows[:, -1]))


class ClassAdapter(HeadAdapter):
    """The class head, which has no parameters per neuron."""

    def __init__(self, model: FixedClassifier) -> None:
        self.model = model

    def get_neuron_parameters(self) -> Ints:
        return np.empty((self.model.neuron_count, 0), dtype=np.int64)

    def replace_neuron_parameters(self, neuron_parameters: Ints) -> IntegerHead:
        return self.model.head

    def compute_decisions(self, gate_output: GateOutput, queries: Ints) -> list[Ints]:
        answers, _ = self.model.head.evaluate(gate_output, queries[:, :0])
        is_zero_probability = answers[:, 1 : 1 + len(self.model.labels)] == 0
        heaviest_bank = gate_output.weights.argmax(axis=1)
        return [heaviest_bank, answers[:, 0], *is_zero_probability.T.astype(np.int64)]


@singledispatch
def create_head_adapter(model: FixedPointModel) -> HeadAdapter:
    """Return the adapter for the head of `model`."""
    raise TypeError(f"no HeadAdapter is registered for {type(model).__name__}")


create_head_adapter.register(FixedModel, QuantileAdapter)
create_head_adapter.register(FixedClassifier, ClassAdapter)


def compare_with_range(codes: Ints, low: int, high: int) -> Ints:
    """Return 0 for codes below `low`, 1 for codes in [low, high] and 2 for codes above `high`."""
    return (codes >= low).astype(np.int64) + (codes > high)
