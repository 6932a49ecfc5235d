"""The scikit-learn estimator for class probabilities."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from ...utils.arrays import Floats, TableLike
from ...utils.errors import InputError
from ..parameters import ClassHead, ClassParameters, Gate
from ..training.area import Resize, estimate_novelty_luts
from ..training.classification.batch import (
    build_scaling_gate,
    compute_mean_and_scale,
    expand_columns,
    extract_gate_network,
    read_class_dataset,
    replace_gate_network,
    restore_feature_order,
)
from ..training.classification.cost import NeuronLayout
from ..training.classification.gate_selection import GATES, GateSelection
from ..training.classification.labels import to_stored_labels
from ..training.classification.online import (
    RunningScaler,
    check_learning_rate,
    extend_column_ranges,
    update_network,
)
from ..training.classification.sizes import list_layouts
from ..training.classification.subclasses import attach_subclass_statistics
from ..training.classification.summary import ClassSummary, TrainedGate
from ..training.classification.table_gate import TeacherFunction, measure_class_agreement
from ..training.data.arguments import read_inputs
from ..training.data.columns import fit_columns
from ..training.data.dataset import Dataset
from ..training.data.sampling import create_generator
from ..training.data.user_teacher import UserTeacher
from ..training.novelty_budget import split_area_budget
from ..training_statistics import attach_training_statistics
from ..validation import validate_inputs
from .classifier_base import BaseClassifier, get_target_name, read_online_weights

LOSSES = ("partial_likelihood", "squared_error")
_DEFAULT_ONLINE_SUBCLASSES = 4  # `partial_fit` has no validation rows to choose a size with


class PosteriorNetwork(BaseClassifier):
    """The Generalized Softmax Perceptron: a softmax over subclasses, summed by class.

    Parameters
    ----------
    n_subclasses : int or sequence of int, optional
        The number of neurons for every class, or for each. By default `fit` selects it by
        validation, and a first `partial_fit` uses 4.
    random_state : int, RandomState or None
        The same seed gives the same model. None draws a seed.
    n_neurons : int, optional
        Instead of `n_subclasses`: the total number of neurons, divided evenly among the classes.
    keep : int, optional
        The number of neurons that contribute to a prediction, a multiple of the number of
        classes. By default, all of them.
    gate : "auto", "tables" or "scores"
        Whether a class's score is a sum of lookup tables, or its subclasses have linear scores.
        "auto" chooses by held-out loss and area. A given size or squared error implies "scores".
    max_luts : int, optional
        A bound on the estimated area of one lane, with its novelty detector. Without one, doubling
        the area must save 3% of the log loss.
    teacher : fitted classifier or path, optional
        A model to distil into tables: any object with scikit-learn's `predict_proba` or `predict`,
        or an ONNX file. `clone` keeps it fitted, and `save` does not store it.
    class_only : bool
        Whether the core will answer only the class, which leaves more of the area for the gate.
    loss : "partial_likelihood" or "squared_error"
        The cost that training minimizes.
    blend : bool
        Whether `fit` blends the result with the network of a Gaussian data model, in the
        proportion that validation favors. If not, the data model only initializes the descent.
    learning_rate : float
        The step size of `partial_fit`. It is constant, so that the network tracks drift.
    ordered : bool, optional
        True declares a time series: `fit` validates on later rows than it trains on. False
        declares independent rows. By default `fit` detects serial correlation and repeated
        specimens, and then validates on blocks or on groups.
    novelty : bool
        Whether `fit` learns the detector that raises the novelty flag.

    Attributes
    ----------
    classes_ : array
        The labels, sorted.
    parameters_ : ClassParameters
        The trained network.
    summary_ : ClassSummary
        The held-out log loss and error rate of `fit`. Printing it gives a report.
    prequential_ : array of shape (rows, classes)
        For each row of the last `partial_fit`, the probabilities just before its update.
    """

    summary_: ClassSummary
    _scaler: RunningScaler
    _score_network: tuple[Floats, NeuronLayout] | None  # from which `partial_fit` continues

    def __init__(
        self,
        n_subclasses: int | Sequence[int] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        *,
        n_neurons: int | None = None,
        keep: int | None = None,
        gate: str = "auto",
        max_luts: int | None = None,
        teacher: object = None,
        class_only: bool = False,
        loss: str = "partial_likelihood",
        blend: bool = True,
        learning_rate: float = 0.5,
        ordered: bool | None = None,
        novelty: bool = True,
    ) -> None:
        self.n_subclasses = n_subclasses
        self.random_state = random_state
        self.n_neurons = n_neurons
        self.keep = keep
        self.gate = gate
        self.max_luts = max_luts
        self.teacher = teacher
        self.class_only = class_only
        self.loss = loss
        self.blend = blend
        self.learning_rate = learning_rate
        self.ordered = ordered
        self.novelty = novelty

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        target_name: str | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train on an array, a DataFrame or a dict of columns. Text columns are categories.

        `y` has a label of any hashable type for each row. An integer `sample_weight` counts as
        that many copies of a row. `target_name` is stored with the model. Rows with the same
        label in `groups` are never split between training and validation.

        Raises `InputError` for an invalid parameter or cell, and for fewer than two classes.
        """
        self.fit_resizable(X, y, sample_weight, target_name, groups)
        return self

    def fit_resizable(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        target_name: str | None = None,
        groups: ArrayLike | None = None,
    ) -> Resize[Self] | None:
        """Do as `fit`, and return what `QuantileNetwork.fit_resizable` does."""
        use_squared_error, gate_name = self._is_squared_error(), self._resolve_gate()
        rng, target_name = create_generator(self.random_state), get_target_name(y, target_name)
        classes, class_indices = self._encode_labels(y, target_name)
        table = read_class_dataset(X, class_indices, sample_weight, self.ordered, groups)
        table = table.expand_repeats(rng)
        dataset = table.sort_columns()
        layouts = list_layouts(
            len(classes), self.n_subclasses, self.n_neurons, self.keep, int(dataset.effective_count)
        )
        mean, scale = compute_mean_and_scale(dataset)
        with threadpool_limits(1):  # the matrices are small, and threads would change the rounding
            teacher = self._prepare_teacher(X, table, classes)
            budget = split_area_budget(dataset, self.max_luts, self.novelty)
            selection = GateSelection(
                gate_name,
                layouts,
                budget.network_luts,
                self.class_only,
                use_squared_error,
                self.blend,
                teacher,
            )
            scaling_gate = build_scaling_gate(dataset.columns, mean, scale)
            candidates = selection.train_gates(scaling_gate, dataset, rng)
            best, novelty = candidates[0], None
            if self.novelty:
                novelty = budget.fit_novelty(best.gate, dataset, rng)
        _, order = restore_feature_order(table, scaling_gate)
        score_network = _find_score_network(table, candidates)

        def store_result(estimator: Self, trained: TrainedGate) -> None:
            luts = trained.summary.estimated_luts + estimate_novelty_luts(novelty)
            agreement = teacher and measure_class_agreement(trained.gate, teacher, dataset)
            estimator.summary_ = replace(
                trained.summary, estimated_luts=luts, teacher_agreement=agreement
            )
            gate = _restore_order(table, replace(trained.gate, novelty=novelty))
            estimator._set_network(gate, trained.layout, classes, target_name)
            parameters = attach_training_statistics(
                estimator.parameters_, table.X, None, table.weighted_count
            )
            estimator.parameters_ = attach_subclass_statistics(parameters, table)
            estimator._scaler = RunningScaler.from_batch(mean[order], scale[order])
            estimator._score_network = score_network
            estimator._record_columns(X, table.columns)

        return self._store_resizable(store_result, best, best.resize, novelty)

    def partial_fit(
        self,
        X: TableLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Take one gradient step for each row in turn, continuing from the current network.

        `classes` lists all labels, and is needed if the first call's rows lack some. The weights
        do not depend on how a stream is divided into calls, unless it has outliers. The novelty
        detector is dropped, since the distribution may have drifted. Tables cannot learn
        online: if `fit` preferred them, learning continues from the score gate that they beat.

        Raises `InputError` for an invalid cell or an unknown label, and then changes nothing.
        """
        check_learning_rate(self.learning_rate)
        use_squared_error = self._is_squared_error()
        is_fitted = hasattr(self, "parameters_")
        if self._resolve_gate() == "tables" or (is_fitted and self._score_network is None):
            raise InputError("partial_fit cannot train lookup tables: pass gate='scores'")
        if is_fitted:
            target_name, columns = self.parameters_.targets[0], self.parameters_.gate.columns
            matrix = validate_inputs(self._check_rows(X), columns)
        else:
            target_name = get_target_name(y)
            matrix, columns = read_inputs(X)
        labels, class_indices = self._encode_labels(y, target_name, classes, is_fitted)
        weights = read_online_weights(sample_weight, class_indices, len(matrix))
        if not is_fitted and not len(matrix):
            raise InputError("there are no rows to learn from")

        # The ranges clip outliers before they reach the network.
        columns = (
            extend_column_ranges(columns, matrix) if is_fitted else fit_columns(columns, matrix)
        )
        v = expand_columns(columns, matrix)
        if is_fitted and self._score_network:
            network, layout = self._score_network[0].copy(), self._score_network[1]
            scaler = self._scaler.copy()
        else:
            network, layout = self._initialize_network(len(labels), v)
            scaler = RunningScaler.from_first_row(v[0])
            self._record_columns(X, columns)
        step_sizes = self.learning_rate * weights
        self.prequential_ = update_network(
            network, layout, scaler, v, class_indices, step_sizes, use_squared_error
        )
        gate = replace_gate_network(
            build_scaling_gate(columns, scaler.mean, scaler.scale), network, layout.keep
        )
        self._set_network(gate, layout, labels, target_name)
        self._scaler, self._score_network = scaler, (network, layout)
        return self

    def _prepare_teacher(
        self, X: TableLike, table: Dataset, classes: np.ndarray
    ) -> TeacherFunction | None:
        if self.teacher is None:
            return None
        teacher = UserTeacher(self.teacher, X, table)
        return partial(teacher.predict_probabilities, classes=list(classes))

    def _initialize_network(self, class_count: int, v: Floats) -> tuple[Floats, NeuronLayout]:
        n_subclasses = self.n_subclasses
        if n_subclasses is None and self.n_neurons is None:
            n_subclasses = _DEFAULT_ONLINE_SUBCLASSES
        (layout,) = list_layouts(class_count, n_subclasses, self.n_neurons, self.keep, len(v))
        fan_in = 1 + v.shape[1]
        rng = create_generator(self.random_state)
        return rng.normal(0, fan_in**-0.5, (fan_in, layout.neuron_count)), layout

    def _set_network(
        self, gate: Gate, layout: NeuronLayout, classes: np.ndarray, target_name: str
    ) -> None:
        head = ClassHead(to_stored_labels(classes), layout.neuron_class[: layout.keep])
        self.classes_, self.parameters_ = classes, ClassParameters(gate, head, (target_name,))

    def _resolve_gate(self) -> str:
        """Return `gate`, or the one to which the other parameters limit "auto"."""
        if self.gate not in GATES:
            raise InputError(
                f"a classifier's gate must be one of {', '.join(GATES)}, got {self.gate!r}"
            )
        max_luts = 1 if self.max_luts is None else self.max_luts
        if not (isinstance(max_luts, Real) and 1 <= float(max_luts) < np.inf):
            raise InputError(f"max_luts must be a number of 1 or more, got {self.max_luts!r}")
        sizes = self.n_subclasses, self.n_neurons, self.keep
        needs_scores = any(size is not None for size in sizes) or self._is_squared_error()
        if self.teacher is not None:
            if needs_scores or self.gate == "scores":
                raise InputError(
                    "a classifier distils its teacher into tables: leave out gate='scores', "
                    "n_subclasses, n_neurons, keep and loss"
                )
            return "tables"
        if needs_scores and self.gate == "tables":
            raise InputError(
                "gate='tables' has one neuron for each class and minimizes the log loss: leave "
                "out n_subclasses, n_neurons, keep and loss"
            )
        return "scores" if needs_scores else self.gate

    def _is_squared_error(self) -> bool:
        if self.loss not in LOSSES:
            raise InputError(f"unknown loss {self.loss!r}: choose from {', '.join(LOSSES)}")
        return self.loss == "squared_error"


def _restore_order(table: Dataset, gate: Gate) -> Gate:
    """Return a gate that was trained on `table.sort_columns()`, in the caller's column order."""
    return (
        table.restore_column_order(gate) if gate.tables else restore_feature_order(table, gate)[0]
    )


def _find_score_network(
    table: Dataset, candidates: list[TrainedGate]
) -> tuple[Floats, NeuronLayout] | None:
    """Return the network from which `partial_fit` continues, or None if there are only tables."""
    for gate, layout, *_ in candidates:
        if not gate.tables:
            return extract_gate_network(_restore_order(table, gate)), layout
    return None
