"""The fixed-point classifier."""

from dataclasses import dataclass, replace
from typing import ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ..utils.arrays import Floats, Ints, TableLike
from ..utils.errors import InputError
from .comparison import Comparison, compute_log_loss
from .fixed_base import FLAGS_FIELD, Evaluate, FixedPointModel
from .floating.classifier import Classifier, ClassPrediction, FloatClassifier
from .formats import Field, compute_bit_width
from .integer.class_head import FixedClassHead
from .integer.gate import FixedGate
from .parameters import ClassParameters
from .storage_keys import stored_as
from .validation import encode_classes, validate_inputs

_MAX_COMPARED_SCORES = 20_000_000  # rows × neurons, which bounds the time of `compare`


@stored_as("FixedClassifier")
@dataclass(frozen=True, eq=False)
class FixedClassifier(Classifier, FixedPointModel):
    """A classifier in fixed point, with the prediction methods of `Classifier`."""

    kind: ClassVar[str] = "classes"
    gate: FixedGate
    head: FixedClassHead
    source: ClassParameters
    answers_cdf = False  # without an annotation, so that it is not a stored field

    @property
    def is_class_only(self) -> bool:
        """Whether the core answers only the class and the flags. See `with_class_only`."""
        return bool(self.head.is_class_only)

    @property
    def query_fields(self) -> tuple[Field, ...]:
        return self.gate.fields

    @property
    def answer_fields(self) -> tuple[Field, ...]:
        class_index = Field(
            "class_index", compute_bit_width(0, len(self.labels) - 1), label=self.target
        )
        if self.is_class_only:
            return (class_index, FLAGS_FIELD)
        probabilities = [
            replace(self.head.probability, name=f"p{index}", label=f"p_{label}")
            for index, label in enumerate(self.labels)
        ]
        log_ratios = [
            replace(self.head.log_ratio, name=f"llr{bit}", label=f"llr_{bit}")
            for bit in range(self.head.gray_codes.shape[1])
        ]
        return (class_index, *probabilities, *log_ratios, FLAGS_FIELD)

    def with_class_only(self) -> Self:
        """Return the model whose answer has only the class index and the flags.

        In software, the model still gives probabilities. From a board, they have no columns.
        """
        return replace(self, head=replace(self.head, is_class_only=True))

    def with_cdf(self) -> NoReturn:
        raise InputError("a classifier has no CDF: leave out --cdf")

    def answer(self, X: TableLike, evaluate: Evaluate | None = None) -> ClassPrediction:
        """Return the classes, probabilities, log-likelihood ratios and flags in one pass.

        Pass a board's `evaluate` to compute them in hardware.
        """
        return self.classify_rows(validate_inputs(X, self.columns), evaluate)

    def classify_rows(self, rows: Floats, evaluate: Evaluate | None = None) -> ClassPrediction:
        codes, input_flags = self.gate.encode(rows, self.columns)
        prediction = self.decode((evaluate or self.evaluate)(codes))
        if self.is_class_only and evaluate is None:
            full_model = replace(self, head=replace(self.head, is_class_only=None))
            prediction = full_model.decode(full_model.evaluate(codes))._replace(
                classes=prediction.classes
            )
        return prediction._replace(flags=prediction.flags | input_flags)

    def encode(self, X: TableLike) -> Ints:
        """Return query codes, shape (rows, query fields)."""
        return self.gate.encode(validate_inputs(X, self.columns), self.columns)[0]

    def decode(self, answers: Ints) -> ClassPrediction:
        """Return the predictions that answer codes of shape (rows, answer fields) represent."""
        first_ratio = 1 if self.is_class_only else 1 + len(self.labels)
        return ClassPrediction(
            answers[:, 0],
            self.head.probability.decode(answers[:, 1:first_ratio]),
            self.head.log_ratio.decode(answers[:, first_ratio:-1]),
            answers[:, -1],
        )

    def _convert_targets(self, y: ArrayLike) -> Ints:
        return encode_classes(y, self.labels, self.target)

    def _compute_comparison_stride(self, row_count: int) -> int:
        return 1 + row_count * self.neuron_count // _MAX_COMPARED_SCORES

    def _compare_sample(self, rows: Floats, targets: Floats | Ints | None) -> Comparison:
        float_probabilities = FloatClassifier(self.source).compute_probabilities(rows)
        prediction = self.classify_rows(rows)
        float_loss = fixed_loss = np.nan
        if targets is not None:
            classes = np.asarray(targets, dtype=np.int64)
            float_loss = compute_log_loss(classes, float_probabilities)
            fixed_loss = compute_log_loss(classes, prediction.probabilities)
        errors = prediction.probabilities - float_probabilities
        return Comparison.from_errors(errors, prediction.flags, float_loss, fixed_loss)
