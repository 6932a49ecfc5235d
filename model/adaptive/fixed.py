"""The adaptive classifier, which is the specification of a core from `generate --adaptive`."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...utils.arrays import Floats, Ints, TableLike
from ...utils.errors import InputError
from ..fixed_base import Evaluate, FixedPointModel
from ..fixed_classifier import FixedClassifier
from ..floating.classifier import ClassPrediction
from ..formats import Field
from ..integer.interfaces import GateOutput
from ..integer.kernels import exponentiate_rows
from ..monitor.fixed import has_state
from ..parameters import ClassParameters, Flag, SubclassStatistics
from ..storage_keys import stored_as
from ..validation import validate_inputs
from .controls import OptionalLabels, encode_controls, list_control_fields
from .design import MAX_STEP_SHIFT, design_prototypes
from .kernel import NO_NEURON, QUEUE_LENGTH, AdaptiveState, KernelConstants, score_and_learn


@stored_as("AdaptiveClassifier")
@dataclass(frozen=True, eq=False)
class AdaptiveClassifier(FixedClassifier):
    """A classifier whose neurons follow the rows that they win. `build_adaptive` makes one.

    After the inputs, a query has `label`, `has_label` and `learn`. For each query, in this order::

        prototype_i = accumulator_i >> step_shift
        score_i     = peak_score_i − |z − prototype_i|², from which the answer follows as usual
        the oldest update of the queue, if any: accumulator_winner += target − prototype_winner
        winner      = the first neuron of highest score; with has_label, among those of `label`
        target      = z − offsets[winner, has_label], clamped to `prototype_range`
        if learn is 1, (winner, target) waits in the queue for `QUEUE_LENGTH` queries

    A prototype is a running mean of targets, so it never leaves `prototype_range`. The methods of
    `Classifier` query with `learn` at 0, so they answer as a core does after a reset.

    Attributes:
        offsets: The mean z that each neuron won in training minus its initial prototype, without
            and with labels, shape (neurons, 2, len(z)). With them, rows like those move no neuron.
        step_shift: The base-2 logarithm of the time constant, in rows that a neuron wins.
    """

    offsets: Ints = field(kw_only=True)
    step_shift: int = field(kw_only=True)
    queue_length = QUEUE_LENGTH  # without an annotation, so that it is not a stored field

    @cached_property
    def predictor(self) -> FixedClassifier:
        """The classifier without state that gives the same answers until the first update."""
        return FixedClassifier(self.gate, self.head, self.source)

    @property
    def initial_prototypes(self) -> Ints:
        """The prototypes after a reset, shape (neurons, len(z))."""
        return self.gate.score.weights // 2

    @property
    def initial_accumulators(self) -> Ints:
        """The middle of the accumulator values that give `initial_prototypes`."""
        return (2 * self.initial_prototypes + 1) << self.step_shift - 1

    @property
    def peak_scores(self) -> Ints:
        """Each neuron's score at its prototype. The highest is 0."""
        scores = self.gate.score.bias + (self.initial_prototypes**2).sum(axis=1)
        return np.asarray(scores - scores.max())

    @property
    def prototype_range(self) -> tuple[int, int]:
        """The least and the greatest coordinate of a prototype."""
        limit = max(int(self.gate.z_limits.max()), int(np.abs(self.initial_prototypes).max()) + 1)
        limit = 1 << (limit - 1).bit_length()
        return -limit, limit - 1

    @property
    def control_fields(self) -> tuple[Field, ...]:
        """The query fields that follow the inputs."""
        return list_control_fields(self.labels, self.target)

    @property
    def query_fields(self) -> tuple[Field, ...]:
        return (*self.gate.fields, *self.control_fields)

    def create_state(self) -> AdaptiveState:
        """Return the state after a reset."""
        accumulators = np.ascontiguousarray(self.initial_accumulators.T)
        targets = np.zeros((QUEUE_LENGTH, len(accumulators)), np.int64)
        neurons = np.full(QUEUE_LENGTH, NO_NEURON, np.int64)
        return AdaptiveState(accumulators, neurons, targets, np.zeros(1, np.int64))

    def learn(
        self, state: AdaptiveState, X: TableLike, y: OptionalLabels | None = None
    ) -> ClassPrediction:
        """Classify each row of `X` in order and then learn from it, advancing `state` in place.

        `y` has the label of each row, or None where the model learns from its own decision. Raises
        `InputError` for an invalid row or an unknown label, and then changes nothing.
        """
        codes, input_flags = self.gate.encode(validate_inputs(X, self.columns), self.columns)
        controls = encode_controls(self.labels, self.target, len(codes), y)
        prediction = self.decode(self.step(state, np.hstack([codes, controls])))
        return prediction._replace(flags=prediction.flags | input_flags)

    def encode(self, X: TableLike) -> Ints:
        return self._append_idle_controls(super().encode(X))

    def classify_rows(self, rows: Floats, evaluate: Evaluate | None = None) -> ClassPrediction:
        if evaluate is None:
            return self.predictor.classify_rows(rows)
        return super().classify_rows(
            rows, lambda codes: evaluate(self._append_idle_controls(codes))
        )

    def evaluate(self, queries: Ints) -> Ints:
        """Return the answers to `queries`, which are consecutive and follow a reset."""
        return self.step(self.create_state(), queries)

    def step(self, state: AdaptiveState, queries: Ints) -> Ints:
        """Return the answers to the next queries, and advance `state` in place."""
        gate = self.gate
        constants = KernelConstants(
            self.peak_scores,
            self.head.bank_classes,
            self.offsets,
            self.step_shift,
            *self.prototype_range,
        )
        answers = np.empty((len(queries), len(self.answer_fields)), np.int64)
        for start in range(0, len(queries), gate.chunk_row_count):
            chunk = slice(start, start + gate.chunk_row_count)
            z, flags = gate.scale_inputs(self.fill_missing_inputs(queries[chunk]))
            controls = np.ascontiguousarray(queries[chunk, len(self.columns) :])
            neurons, scores = score_and_learn(constants, state, z, controls)
            best_banks = scores.argmax(axis=1)
            exponentiate_rows(gate.exp_table, gate.fraction_bits, scores)  # in place
            gate_output = GateOutput(z, neurons, scores, flags, best_banks=best_banks)
            answers[chunk, :-1], _ = self.head.evaluate(gate_output, controls[:, :0])
            label, has_label, _ = controls.T
            is_unknown_label = has_label & (label >= len(self.labels))
            answers[chunk, -1] = flags | is_unknown_label * int(Flag.OUT_OF_RANGE)
        return answers

    def _append_idle_controls(self, input_codes: Ints) -> Ints:
        return np.pad(input_codes, ((0, 0), (0, len(self.control_fields))))


has_state.register(AdaptiveClassifier, lambda _: True)


def build_adaptive(model: FixedPointModel, time_constant: int | None = None) -> AdaptiveClassifier:
    """Return the adaptive form of a fixed-point classifier.

    Args:
        model: A classifier with linear scores, from `PosteriorNetwork.fit`. It may be adaptive.
        time_constant: The rows that a neuron averages: a power of two. By default, the least that
            adds little noise to the scores, or that of `model` if it is adaptive.

    Raises:
        InputError: If `model` cannot adapt, or `time_constant` is out of range.
    """
    check_time_constant(time_constant)
    if not isinstance(model, FixedClassifier):
        raise InputError("--adaptive is for a classifier: a quantile model adapts with --monitor")
    if not isinstance(model, AdaptiveClassifier):
        subclasses = _get_subclass_statistics(model.source)
        gate, offsets, step_shift = design_prototypes(model.gate, model.source.gate, subclasses)
        model = AdaptiveClassifier(
            gate, model.head, model.source, offsets=offsets, step_shift=step_shift
        )
    if time_constant is None:
        return model
    return replace(model, step_shift=int(time_constant).bit_length() - 1)


def _get_subclass_statistics(parameters: ClassParameters) -> SubclassStatistics:
    """Return `parameters.subclasses`, or raise `InputError` if the classifier cannot adapt."""
    if parameters.gate.tables:
        raise InputError("lookup tables cannot adapt: fit the classifier with --gate scores")
    if parameters.subclasses is None:
        raise InputError(
            "the classifier has no subclass statistics, from which an adaptive core starts: "
            "train it again with `fit --classes --gate scores` or `PosteriorNetwork.fit`"
        )
    return parameters.subclasses


def check_time_constant(time_constant: int | None, min_shift: int = 1) -> None:
    """Raise `InputError` unless `time_constant` is None or a supported power of two."""
    if time_constant not in (None, *(2**shift for shift in range(min_shift, MAX_STEP_SHIFT + 1))):
        raise InputError(
            f"time_constant must be a power of two in [{2**min_shift}, {2**MAX_STEP_SHIFT}], "
            f"got {time_constant!r}"
        )
