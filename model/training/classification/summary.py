"""The validation results of a classifier's fit."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ....utils.arrays import Floats
from ...parameters import Gate
from ..area import Resize
from ..data.dependence import INDEPENDENT, Dependence
from .cost import LabeledSamples, NeuronLayout, compute_costs, predict_classes
from .search import Candidate


@dataclass(frozen=True)
class ClassSummary:
    """Log losses (in nats) and error rates on held-out rows, or NaN if there were none.

    The unconditional ones are those of predicting the class priors, whatever the inputs.
    """

    classes: int
    neurons: int
    keep: int
    rows: int
    held_out: int = 0
    loss: float = np.nan
    unconditional_loss: float = np.nan
    error_rate: float = np.nan
    unconditional_error_rate: float = np.nan
    dependence: Dependence = INDEPENDENT
    tables: int | None = None  # the number of lookup tables, or None for a score gate
    estimated_luts: float = np.nan  # by `training.area`, without the novelty detector
    teacher_agreement: float | None = None  # the share of the training rows with the same class

    @classmethod
    def from_candidate(
        cls, candidate: Candidate, samples: LabeledSamples, validation_set: LabeledSamples | None
    ) -> Self:
        """Summarize the `candidate` that a search of `samples` selected."""
        layout = candidate.layout
        sizes = layout.class_count, layout.neuron_count, layout.keep, round(samples.weight.sum())
        if validation_set is None:
            return cls(*sizes)
        priors = np.bincount(samples.classes, samples.weight) / samples.weight.sum()
        true_classes, weight = validation_set.classes, validation_set.weight

        def average_rows(values: Floats) -> float:
            return float(np.average(values, weights=weight))

        costs = compute_costs(candidate.scores.copy(), layout, validation_set)
        return cls(
            *sizes,
            held_out=len(validation_set),
            loss=float(costs.sum() / weight.sum()),
            unconditional_loss=average_rows(-np.log(priors[true_classes])),
            error_rate=average_rows(predict_classes(candidate.scores, layout) != true_classes),
            unconditional_error_rate=average_rows(priors.argmax() != true_classes),
        )

    def __str__(self) -> str:
        size = f"{self.neurons} neurons, {self.keep} kept"
        if self.tables is not None:
            size = f"{self.tables:,} lookup tables"
        lines = [f"{self.classes} classes: {size}, {self.rows:,} rows"]
        if self.dependence.kind != "independent":
            lines.append(str(self.dependence))
        if self.teacher_agreement is not None:
            lines.append(f"agreement with the teacher: {self.teacher_agreement:.2%} of the rows")
        if not self.held_out:
            return "\n".join([*lines, "no held-out loss: it needs more rows"])
        lines += [
            f"log loss on {self.held_out:,} held-out rows: {self.loss:.4g} "
            f"(unconditional {self.unconditional_loss:.4g})",
            f"wrong class for {self.error_rate:.2%} of them "
            f"(unconditional {self.unconditional_error_rate:.2%})",
        ]
        return "\n".join(lines)


class TrainedGate(NamedTuple):
    """A gate with its summary. A table gate can be resized."""

    gate: Gate
    layout: NeuronLayout
    summary: ClassSummary
    resize: Resize[TrainedGate] | None = None
