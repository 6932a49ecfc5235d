"""The state that all training runs of one fit share, and their distribution over workers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from ....utils.arrays import Bools, Floats, Ints
from ....utils.progress import track_progress
from ...parameters import Column, Parameters
from ..area import Resize
from ..data.dependence import Dependence
from ..data.encoding import Encoding, fit_encoding
from .selection_loss import SelectionLoss
from .target import TargetTransform
from .trainer import NetworkConfig, TrainingSet

HALF_WEIGHT_ROWS_PER_PARAMETER = 40
FULL_WEIGHT_ROWS_PER_PARAMETER = 100
FULL_WEIGHT_MIN_ROWS = 30_000  # enough to place the 0.999 level without the folds

type TeacherFunction = Callable[[Floats], Floats]  # a user's model: the mean of y for each row


class TrainedNetworks(NamedTuple):
    """Uncalibrated networks that predict u."""

    final: Parameters  # trained on all rows
    fold_networks: list[Parameters]  # each without one fold, for the first folds
    in_sample_weight: float  # of the final network's own rows in its calibration
    luts: float  # the estimated area, without the novelty detector
    resize: Resize[TrainedNetworks] | None = None


class NetworkRequest(NamedTuple):
    """The caller's constraints on a network. A setting that is None is chosen."""

    neuron_count: int | None
    keep: int | None
    use_input_curves: bool | None
    max_luts: float  # infinite without a bound
    level_count: int = 1  # that the core answers for each row


class DistillationData(NamedTuple):
    """Rows that teachers have labelled."""

    training_set: TrainingSet
    fold_training_sets: list[TrainingSet]  # each owes nothing to one fold's rows
    validation_set: TrainingSet  # the rows that the first fold's training set lacks


class OutOfFoldMedians(NamedTuple):
    """The medians of u that teachers predict for real rows that they were not trained on."""

    row_indices: list[Ints]  # for each fold
    medians: list[Floats]


@dataclass(frozen=True, eq=False)
class TrainingContext:
    """The data, the validation folds and the resources of one fit."""

    training_set: TrainingSet  # the real rows
    folds: list[Bools]
    linear_encoding: Encoding
    curve_encoding: Encoding
    effort: float
    job_count: int
    rng: np.random.Generator
    dependence: Dependence
    transform: TargetTransform | None  # None for several targets
    selection_loss: SelectionLoss
    teacher: TeacherFunction | None = None
    level_count: int = 1
    # By the student's neuron count. Several gates can train on the same teachers' labels.
    distillation_cache: dict[int, tuple[DistillationData, OutOfFoldMedians]] = field(
        default_factory=dict
    )

    @property
    def has_rare_values(self) -> bool:
        return bool(self.transform and self.transform.has_rare_values)

    @property
    def unwarp_knot_count(self) -> int:
        return len(self.transform.unwarp.x) if self.transform else 2

    def restrict_columns(self, is_selected: Bools) -> TrainingContext:
        """Return a context whose networks use only the selected columns."""
        encodings = fit_encodings(self.linear_encoding.columns, self.training_set.X, is_selected)
        return replace(self, linear_encoding=encodings[0], curve_encoding=encodings[1])

    def scale_by_effort(self, default_count: float) -> int:
        """Return a number of steps, trees or rows, at this fit's effort."""
        return int(default_count * self.effort) + 1

    def draw_seed(self) -> int:
        return int(self.rng.integers(2**31))

    def get_encoding(self, use_input_curves: bool) -> Encoding:
        return self.curve_encoding if use_input_curves else self.linear_encoding

    def make_task(
        self, config: NetworkConfig, training_set: TrainingSet
    ) -> tuple[NetworkConfig, Encoding, TrainingSet, int]:
        """Return the arguments of one training run, with a new seed."""
        return config, self.get_encoding(config.use_input_curves), training_set, self.draw_seed()

    def run_tasks[T](
        self, description: str, function: Callable[..., T], tasks: Iterable[tuple[object, ...]]
    ) -> list[T]:
        """Return `function(*task)` for each task, on threads or the caller's joblib back end."""
        calls = [delayed(function)(*task) for task in tasks]
        # Only some back ends yield results as they finish, so the bar counts dispatched tasks.
        parallel = Parallel(self.job_count, prefer="threads", pre_dispatch="n_jobs", batch_size=1)
        return list(parallel(iter(track_progress(calls, description))))


def fit_encodings(
    columns: tuple[Column, ...], X: Floats, is_selected: Bools
) -> tuple[Encoding, Encoding]:
    """Return the linear encoding and the curve encoding of the selected columns."""
    linear, curves = (fit_encoding(columns, X, is_selected, flag) for flag in (False, True))
    return linear, curves


def compute_in_sample_weight(context: TrainingContext, neuron_count: int) -> float:
    """Return the calibration weight of the training set, in [0, 1].

    The validation folds get the remainder. The weight is 0.5 at `HALF_WEIGHT_ROWS_PER_PARAMETER`
    rows per trained parameter, and 0 for dependent rows, whose errors a network can memorise.
    """
    if context.dependence.kind != "independent":
        return 0.0
    row_count = len(context.training_set)
    parameter_count = neuron_count * (2 * len(context.linear_encoding.knots) + 3)
    if row_count > max(FULL_WEIGHT_ROWS_PER_PARAMETER * parameter_count, FULL_WEIGHT_MIN_ROWS):
        return 1.0
    return row_count / (row_count + HALF_WEIGHT_ROWS_PER_PARAMETER * parameter_count)
