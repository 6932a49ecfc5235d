"""Trains a classifier whose scores are sums of lookup tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from ....utils.arrays import Floats, Ints
from ....utils.errors import InputError
from ....utils.progress import track_progress
from ...parameters import Gate
from ..area import LUTS_PER_INPUT, Resize
from ..data.augmentation import augment_samples
from ..data.dataset import Dataset
from ..data.encoding import Encoding, fit_encoding
from ..tables.booster import TableBooster
from ..tables.features import FeatureSet, fit_feature_set
from ..tables.projections import STEP_COUNT
from ..tables.run import POLISHING_SWEEPS, TableRun, combine_runs
from ..tables.sizing import FIRST_TABLE_LUTS, GROWTH_FACTOR, SizeSearch
from .area import estimate_class_head_luts
from .batch import build_samples, list_splits, prepend_bias_column
from .cost import LabeledSamples, NeuronLayout
from .search import Candidate
from .summary import ClassSummary, TrainedGate
from .table_objective import SCORE_UNIT, SoftmaxObjective, scale_scores
from .teachers import Teacher

type TeacherFunction = Callable[[Floats], Floats]  # from rows to their class probabilities

# Without a bound: on classes without noise, more tables would always pay.
DEFAULT_MAX_LUTS, MIN_DEFAULT_TABLE_LUTS = 7000, 2500
# With fewer real rows, the teacher also labels generated ones, so that the tables overfit less.
MIN_DISTILLED_ROWS, MAX_NEW_ROWS_PER_ROW = 16_000, 5
# On the teacher's probabilities. Sharper ones draw the tables to the boundaries between classes.
CLASS_ONLY_EXPONENT = 2
MAX_VALIDATION_ROWS = 20_000
# The rows that the tables are fitted on. With fewer, they overfit even a teacher's probabilities.
BOOSTED_ROWS_PER_LUT, MIN_BOOSTED_ROWS = 50, 100_000
MAX_BOOSTED_SCORES = 1_250_000  # rows × classes, which bounds the time and the memory
ROWS_PER_PURSUIT_STEP = 20  # more rows show finer directions, which take longer to find
MIN_TEACHER_ROWS = 200
MAX_RETRAINED_ROWS = 50_000  # with more, the held-out rows would add too little to the teacher
NEGLIGIBLE_LOSS = 0.01  # nats a row; on separable classes, more tables would always lower the loss
LOG_TEMPERATURE_BOUNDS = (-1.5, 1.5)
TEMPERATURE_PENALTY = 4  # in nats, on its squared logarithm, for few or separable held-out rows


def split_dataset(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """Return the training rows and the held-out rows, which are empty for too small a table.

    A class that only the held-out rows have is trained on instead.
    """
    splits = list_splits(dataset)
    if not splits:
        return dataset, dataset[:0]
    training, validation = splits[0]
    is_held_out = np.isin(dataset.y[validation, 0], dataset.y[training, 0])
    if dataset.dependence.kind == "independent":
        is_held_out[MAX_VALIDATION_ROWS:] = False
    training = np.union1d(training, validation[~is_held_out])
    return dataset[training], dataset[validation[is_held_out][:MAX_VALIDATION_ROWS]]


def sample_boosted_rows(
    training: Dataset, class_count: int, row_count: int = MIN_BOOSTED_ROWS
) -> Dataset:
    """Return the rows to fit tables on, reweighted so that a rare class can keep all of its own."""
    row_indices = np.arange(len(training), dtype=np.float64)[:, None]  # in place of the inputs
    sample = LabeledSamples(row_indices, _get_classes(training), training.weights)
    sample = sample.subsample(min(row_count, MAX_BOOSTED_SCORES // class_count))
    return replace(training[sample.z[:, 0].astype(np.int64)], weights=sample.weight)


@dataclass(frozen=True, eq=False)
class TableGateTrainer:
    """The settings of one table gate's training."""

    scaling_gate: Gate  # scales the built-in teacher's inputs
    class_count: int
    is_class_only: bool
    max_luts: float  # with the head; infinite without a bound
    user_teacher: TeacherFunction | None
    rng: np.random.Generator

    def train(self, dataset: Dataset) -> TrainedGate:
        """Return a table gate whose size and temperature were chosen on held-out rows.

        Raises:
            InputError: If `max_luts` leaves no area for tables.
        """
        head_luts = estimate_class_head_luts(self.class_count, self.class_count, self.is_class_only)
        fixed_luts = head_luts + LUTS_PER_INPUT * len(dataset.columns)
        if fixed_luts >= self.max_luts:
            raise InputError(
                f"max_luts leaves {self.max_luts:,.0f} LUTs for the network, and the smallest one "
                f"takes about {fixed_luts:,.0f}"
            )
        default_luts = max(DEFAULT_MAX_LUTS - fixed_luts, MIN_DEFAULT_TABLE_LUTS)
        max_table_luts = self.max_luts - fixed_luts if np.isfinite(self.max_luts) else default_luts
        training, held_out = split_dataset(dataset)
        validation = held_out if len(held_out) else training
        teacher = self._fit_teacher(training, held_out)

        row_count = int(max(BOOSTED_ROWS_PER_LUT * max_table_luts, MIN_BOOSTED_ROWS))
        X, targets, weights = self._label_rows(training, teacher, row_count)
        encoding = _fit_linear_encoding(dataset, X)
        step_count = max(STEP_COUNT, len(X) // ROWS_PER_PURSUIT_STEP)
        features = fit_feature_set(
            encoding, X, targets, step_count, self.rng, True, self.max_luts - fixed_luts
        )
        start = self._bind_rows(features, X, targets, weights)
        booster, export_gate = start()
        search = SizeSearch(
            booster,
            export_gate,
            lambda gate: max(
                compute_log_loss(calibrate_gate(gate, validation), validation), NEGLIGIBLE_LOSS
            ),
            fixed_luts,
            self.max_luts,
        )
        for table_luts in track_progress(_list_sizes(max_table_luts), "growing tables"):
            search.advance(table_luts)
        if teacher and len(training) < MAX_RETRAINED_ROWS:
            teacher = teacher.retrain(build_samples(self.scaling_gate, dataset))
        final_start = self._bind_rows(features, *self._label_rows(dataset, teacher, row_count))
        final = TableRun(final_start, search.best_state, POLISHING_SWEEPS).train(search.best_luts)

        def create_gate(
            gates: Sequence[Gate], luts: float, resize: Resize[TrainedGate]
        ) -> TrainedGate:
            """Give the final gate the temperature and the summary of the validated one."""
            validated_gate, final_gate = gates
            calibrated = calibrate_gate(validated_gate, validation)
            summary = summarize_table_gate(calibrated, dataset, held_out)
            gate = scale_scores(final_gate, calibrated.matrix[0, 0] / SCORE_UNIT)
            layout = NeuronLayout.from_counts(np.ones(self.class_count, np.int64))
            return TrainedGate(gate, layout, replace(summary, estimated_luts=luts), resize)

        validated = search.best_model, TableRun(start, search.best_state)
        return combine_runs([validated, final], fixed_luts, search.best_luts, create_gate)

    def _bind_rows(
        self, features: FeatureSet, X: Floats, targets: Floats, weights: Floats
    ) -> Callable[[], tuple[TableBooster, Callable[[TableBooster], Gate]]]:
        """Return `TableRun.start` for these rows."""
        objective, seed = SoftmaxObjective(targets, weights), self.rng.integers(2**31)
        return lambda: (
            TableBooster(features, X, objective, np.random.default_rng(seed)),
            objective.export_gate,
        )

    def _fit_teacher(self, training: Dataset, held_out: Dataset) -> Teacher | None:
        """Return the built-in teacher, or None if the user gave one or the rows are too few."""
        if self.user_teacher or len(training) < MIN_TEACHER_ROWS:
            return None
        if not (len(held_out) and np.ptp(training.y)):
            return None
        return Teacher.from_samples(
            build_samples(self.scaling_gate, training),
            build_samples(self.scaling_gate, held_out),
            seed=int(self.rng.integers(2**31)),
        )

    def _label_rows(
        self, rows: Dataset, teacher: Teacher | None, row_count: int
    ) -> tuple[Floats, Floats, Floats]:
        """Return the inputs, the class probabilities and the weights to fit tables on."""
        rows = sample_boosted_rows(rows, self.class_count, row_count)
        X, weights = rows.X, rows.weights / rows.weights.mean()
        new_count = min(MAX_NEW_ROWS_PER_ROW * len(X), MIN_DISTILLED_ROWS - len(X))
        if (teacher or self.user_teacher) and new_count > 0 and len(X) >= MIN_TEACHER_ROWS:
            new_rows, _ = augment_samples(rows, _fit_linear_encoding(rows, X), new_count, self.rng)
            X, weights = np.vstack([X, new_rows]), np.append(weights, np.ones(new_count))
        if self.user_teacher:
            targets = self.user_teacher(X)
        elif teacher:
            z = prepend_bias_column(self.scaling_gate.scale_inputs(X))
            targets = teacher.predict_probabilities(z, self.class_count)
        else:
            targets = np.eye(self.class_count)[_get_classes(rows)]
        if self.is_class_only:
            targets = targets**CLASS_ONLY_EXPONENT
            targets /= targets.sum(axis=1, keepdims=True)
        order = self.rng.permutation(len(X))  # the first rows set the features
        return X[order], targets[order], weights[order]


def compute_log_loss(gate: Gate, rows: Dataset) -> float:
    """Return the mean log loss on `rows` of a gate with one neuron for each class."""
    return float(_compute_costs(_compute_scores(gate, rows), rows).sum() / rows.weights.sum())


def measure_class_agreement(gate: Gate, teacher: TeacherFunction, dataset: Dataset) -> float:
    """Return the share of the rows on which a table gate predicts the class that `teacher` does."""
    rows = dataset[:MAX_VALIDATION_ROWS]
    is_equal = _compute_scores(gate, rows).argmax(axis=1) == teacher(rows.X).argmax(axis=1)
    return float(np.average(is_equal, weights=rows.weights))


def calibrate_gate(gate: Gate, rows: Dataset) -> Gate:
    """Return a table gate at the temperature that minimizes the log loss on `rows`."""
    scores = _compute_scores(gate, rows)
    weight_unit = rows.weights.mean() * rows.dependence.design_effect

    def compute_objective(log_factor: float) -> float:
        cost = _compute_costs(np.exp(log_factor) * scores, rows).sum() / weight_unit
        return float(cost + TEMPERATURE_PENALTY * log_factor**2)

    result = minimize_scalar(
        compute_objective, bounds=LOG_TEMPERATURE_BOUNDS, options={"xatol": 0.005}
    )
    return scale_scores(gate, float(np.exp(result.x)))


def summarize_table_gate(gate: Gate, dataset: Dataset, held_out: Dataset) -> ClassSummary:
    """Return the results of `gate` on `held_out`, which is a part of `dataset`."""
    layout = NeuronLayout.from_counts(np.ones(gate.keep, np.int64))

    def drop_inputs(rows: Dataset) -> LabeledSamples:
        return LabeledSamples(np.empty((len(rows), 0)), _get_classes(rows), rows.weights)

    scores = _compute_scores(gate, held_out)
    candidate = Candidate(layout, 0, np.empty(0), _compute_costs(scores, held_out), scores)
    validation_set = drop_inputs(held_out) if len(held_out) else None
    summary = ClassSummary.from_candidate(candidate, drop_inputs(dataset), validation_set)
    assert gate.tables is not None
    return replace(
        summary,
        rows=dataset.weighted_count,
        dependence=dataset.dependence,
        tables=len(gate.tables.entries),
    )


def _fit_linear_encoding(dataset: Dataset, X: Floats) -> Encoding:
    is_selected = np.ones(len(dataset.columns), np.bool_)
    return fit_encoding(dataset.columns, X, is_selected, use_curves=False)


def _list_sizes(max_table_luts: float) -> Floats:
    """Return the areas of tables to validate, in equal ratios up to `max_table_luts`."""
    step_count = max(round(np.log(max_table_luts / FIRST_TABLE_LUTS) / np.log(GROWTH_FACTOR)), 0)
    return np.geomspace(max_table_luts, FIRST_TABLE_LUTS, step_count + 1)[::-1]


def _get_classes(rows: Dataset) -> Ints:
    return rows.y[:, 0].astype(np.int64)


def _compute_scores(gate: Gate, rows: Dataset) -> Floats:
    return gate.scale_inputs(rows.X) @ gate.weights.T + gate.bias


def _compute_costs(scores: Floats, rows: Dataset) -> Floats:
    log_probabilities = log_softmax(scores, axis=1)[np.arange(len(rows)), _get_classes(rows)]
    return np.asarray(-rows.weights * log_probabilities)
