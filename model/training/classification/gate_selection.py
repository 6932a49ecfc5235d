"""Chooses between a classifier's score gate and its table gate, by held-out loss and area."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....utils.errors import InputError
from ...parameters import Gate
from ..area import compute_area_penalty, estimate_score_gate_luts
from ..data.dataset import Dataset
from .area import estimate_class_head_luts
from .batch import build_samples, extract_gate_network, train_gate
from .cost import NeuronLayout, compute_costs
from .summary import TrainedGate
from .table_gate import DEFAULT_MAX_LUTS, TableGateTrainer, TeacherFunction, split_dataset

GATES = ("auto", "tables", "scores")
# With fewer independent rows, one fold cannot show that tables beat the score gate.
MIN_AUTO_TABLE_ROWS = 2500
MAX_AUTO_TABLE_CLASSES = 32  # boosting takes time in proportion to the classes


@dataclass(frozen=True)
class GateSelection:
    """The settings of a fit, as `PosteriorNetwork` describes them. `gate` is one of `GATES`."""

    gate: str
    layouts: Sequence[NeuronLayout]  # of the score gate, by increasing size
    max_luts: float  # for the network alone; infinite without a bound
    is_class_only: bool
    use_squared_error: bool
    use_blend: bool
    teacher: TeacherFunction | None  # the user's, for the tables

    def train_gates(
        self, scaling_gate: Gate, dataset: Dataset, rng: np.random.Generator
    ) -> list[TrainedGate]:
        """Return the gates that were trained, the best first.

        Raises:
            InputError: If no gate is within `max_luts`.
        """
        layouts = self._list_layouts(dataset)
        if self.gate == "tables" or (self.gate == "auto" and not layouts):
            return [self._train_tables(scaling_gate, dataset, rng)]
        if not layouts:
            raise InputError(
                f"max_luts leaves {self.max_luts:,.0f} LUTs for the network, and the smallest "
                f"score gate takes about {self._estimate_luts(self.layouts[0], dataset):,.0f}"
            )
        scores = self._train_scores(scaling_gate, dataset, layouts)
        is_constrained = len(layouts) < len(self.layouts) and scores.layout is layouts[-1]
        if self.gate == "scores" or not self._can_compare_tables(dataset, is_constrained):
            return [scores]
        training, held_out = split_dataset(dataset)
        if not len(held_out):
            return [scores]
        tables = self._train_tables(scaling_gate, dataset, rng)

        # The score gate is trained again without the tables' held-out rows, to compare on those.
        rival = self._train_scores(scaling_gate, training, [scores.layout])
        samples = build_samples(scaling_gate, held_out)
        costs = compute_costs(samples.z @ extract_gate_network(rival.gate), rival.layout, samples)
        score_loss = costs.sum() / samples.weight.sum()
        if self._penalize(tables.summary.loss, tables) < self._penalize(score_loss, scores):
            return [tables, scores]
        return [scores, tables]

    def _list_layouts(self, dataset: Dataset) -> list[NeuronLayout]:
        """Return the layouts within the bound. Where tables compete, their default one applies."""
        max_luts = self.max_luts
        if np.isinf(max_luts) and self.gate == "auto" and self._can_compare_tables(dataset):
            max_luts = max(DEFAULT_MAX_LUTS, self._estimate_luts(self.layouts[0], dataset))
        return [each for each in self.layouts if self._estimate_luts(each, dataset) <= max_luts]

    def _can_compare_tables(self, dataset: Dataset, is_constrained: bool = False) -> bool:
        has_enough_rows = is_constrained or dataset.effective_count >= MIN_AUTO_TABLE_ROWS
        return has_enough_rows and self.layouts[0].class_count <= MAX_AUTO_TABLE_CLASSES

    def _penalize(self, loss: float, trained: TrainedGate) -> float:
        luts = min(trained.summary.estimated_luts, self.max_luts)
        return loss * compute_area_penalty(luts, self.max_luts)

    def _estimate_luts(self, layout: NeuronLayout, dataset: Dataset) -> float:
        feature_count = sum(column.entry_count for column in dataset.columns)
        gate_luts = estimate_score_gate_luts(layout.neuron_count, 0, feature_count)
        head_luts = estimate_class_head_luts(layout.class_count, layout.keep, self.is_class_only)
        return gate_luts + head_luts

    def _train_scores(
        self, scaling_gate: Gate, dataset: Dataset, layouts: Sequence[NeuronLayout]
    ) -> TrainedGate:
        gate, layout, summary = train_gate(
            scaling_gate, dataset, layouts, self.use_squared_error, self.use_blend
        )
        luts = self._estimate_luts(layout, dataset)
        return TrainedGate(gate, layout, replace(summary, estimated_luts=luts))

    def _train_tables(
        self, scaling_gate: Gate, dataset: Dataset, rng: np.random.Generator
    ) -> TrainedGate:
        class_count = self.layouts[0].class_count
        return TableGateTrainer(
            scaling_gate, class_count, self.is_class_only, self.max_luts, self.teacher, rng
        ).train(dataset)
