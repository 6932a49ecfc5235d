"""The parts of the C files and the data sheet that depend on the model's gate or head.

To export a new gate, register its class with `describe_gate`, and add a C template that defines
`GateOutput`, `BANK_COUNT` and `run_gate`. To export a new head, register the class of its model
with `describe_head`, and add a C template that defines `run_head`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import NamedTuple

from ...model.adaptive.fixed import AdaptiveClassifier
from ...model.fixed import FixedModel
from ...model.fixed_classifier import FixedClassifier
from ...model.formats import ROUND_DOWN_OFFSET, Field
from ...model.integer.gate import FixedGate
from ...model.parameters import Column


class FieldRange(NamedTuple):
    """The codes of a query field that raise no flag, and their labels if it is categorical."""

    field: Field
    min_code: int
    max_code: int
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class GateDescription:
    """What the templates need to know about a gate.

    Attributes:
        c_template: The template that model.c includes for `run_gate`.
        query_ranges: The valid range of each input.
    """

    c_template: str
    query_ranges: tuple[FieldRange, ...]


@singledispatch
def describe_gate(gate: object, columns: Sequence[Column]) -> GateDescription:
    """Return the description of `gate`. Raises `TypeError` if its class is not registered."""
    raise TypeError(f"no gate description is registered for {type(gate).__name__}")


@describe_gate.register
def _describe_scoring_gate(gate: FixedGate, columns: Sequence[Column]) -> GateDescription:
    query_ranges = tuple(
        FieldRange(gate_input.field, gate_input.low, gate_input.high, column.categories)
        for gate_input, column in zip(gate.inputs, columns, strict=True)
    )
    return GateDescription("gate.c.jinja", query_ranges)


@dataclass(frozen=True)
class HeadDescription:
    """What the templates need to know about a head.

    Attributes:
        c_template: The template that model.c includes for `run_head`.
        query_ranges: The valid ranges of the query fields that the head adds to the inputs.
        encoding_biases: By query field name, the value that `NAME_encode` subtracts before it
            rounds, in the field's own units.
        answer_labels: Lists of labels that answer codes index, by the suffix of their C macro.
    """

    c_template: str
    query_ranges: tuple[FieldRange, ...] = ()
    encoding_biases: Mapping[str, float] = field(default_factory=dict)
    answer_labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@singledispatch
def describe_head(model: object) -> HeadDescription:
    """Return the description of the head of `model`. Raises `TypeError` if none is registered."""
    raise TypeError(f"no head description is registered for {type(model).__name__}")


@describe_head.register
def _describe_quantile_head(model: FixedModel) -> HeadDescription:
    head = model.head
    target_field = head.cumulative.y
    return HeadDescription(
        c_template="quantile_head.c.jinja",
        query_ranges=() if model.quantile_levels else (FieldRange(head.level, *head.level_range),),
        encoding_biases={target_field.name: ROUND_DOWN_OFFSET * target_field.scale},
    )


@describe_head.register
def _describe_class_head(model: FixedClassifier) -> HeadDescription:
    return HeadDescription(
        c_template="class_head.c.jinja",
        answer_labels={"CLASSES": tuple(map(str, model.labels))},
    )


@describe_head.register
def _describe_adaptive_head(model: AdaptiveClassifier) -> HeadDescription:
    labels = tuple(map(str, model.labels))
    label_range = FieldRange(model.control_fields[0], 0, len(labels) - 1, labels)
    return replace(_describe_class_head(model), query_ranges=(label_range,))
