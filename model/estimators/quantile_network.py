"""The scikit-learn estimator for conditional quantiles."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from ...utils.arrays import Floats, Ints, TableLike
from ...utils.atomic import PathLike
from ...utils.errors import InputError
from ..floating.quantile_model import FloatModel
from ..monitor.tuning import tune_profile
from ..parameters import Parameters
from ..training.area import Resize
from ..training.data.dataset import Dataset, build_dataset
from ..training.data.sampling import RandomState, create_generator
from ..training.data.user_teacher import UserTeacher
from ..training.novelty_budget import split_area_budget
from ..training.quantile.context import NetworkRequest, TeacherFunction
from ..training.quantile.kernel_methods import MAX_NEURONS, KernelMethod
from ..training.quantile.summary import FitResult, Summary, summarize_fit
from ..training.quantile.teacher_transfer import check_teacher, measure_agreement
from ..training.quantile.tree_gate import compute_tree_depth
from ..training.quantile.tuned import GATE_TRAINERS, TunedMethod
from ..training_statistics import attach_training_statistics
from .base import Estimator

METHODS = ("tuned", "kernel", "lvq", "grid")
MIN_FACTOR, MAX_FACTOR = 1e-6, 1e3  # the range of `effort` and `bandwidth`


class QuantileNetwork(RegressorMixin, Estimator):  # type: ignore[misc]
    """A kernel network that estimates the whole distribution of a target, given the inputs.

    Parameters
    ----------
    method : "tuned", "kernel", "lvq" or "grid"
        "tuned" trains every parameter. The others are the paper's: a neuron for each row, and its
        two ways to compress that network.
    n_neurons : int, optional
        Chosen from the data by default, and then at most 64 for "tuned".
    keep : int, optional
        How many neurons take part in an answer: by default up to 4 for "tuned", else all.
    random_state : int, RandomState or None
        The same seed gives the same model, on any number of threads. None draws a seed.
    gate : "auto", "tables", "scores" or "tree"
        The form of a "tuned" network. "tables" makes each neuron a sum of small lookup tables,
        which is usually the smallest in hardware. "scores" selects among linear neurons, and suits
        smooth targets with little noise. "tree" selects them by comparisons. "auto" chooses between
        the first two by held-out loss and area, or is "scores" if `n_neurons` or `keep` is given.
    max_luts : int, optional
        A bound on training's estimate of the core's area, in LUT4s at one row a clock. The fit then
        seeks the least held-out loss. Without it, doubling the area must save 3% of the loss.
    level_count : int
        The levels that the core will answer for each row, each of which adds to its area.
    teacher : fitted regressor or path, optional
        A model to distil: any object with scikit-learn's `predict`, or an ONNX file. The network
        follows its predictions, and takes the spread about them from the data. `clone` keeps it
        fitted, and `save` does not store it.
    novelty : bool
        Whether to learn the boxes that raise the novelty flag.
    curves : bool, optional
        Whether "tuned" maps each input through a curve. By default it does if that pays for the
        hardware. False also rules out a warp of the target to its ranks.
    effort : float
        A factor on the length of "tuned" training.
    ordered : bool, optional
        True declares a time series, which is validated on blocks of consecutive rows. False
        declares independent rows. By default, series and repeated specimens are detected.
    bandwidth : float, optional
        The paper's r, for columns of unit variance. By default the inputs and the target each get
        their own, chosen on held-out rows.
    shift : bool
        Shift the sigmoids by √r (the paper's eq. 30): right at jumps of the CDF, biased elsewhere.
    equal_weights : bool
        Give "lvq" prototypes equal weights, as the paper does, and not those of their cells.
    n_jobs : int, optional
        joblib's worker count for independent runs. `NUMBA_NUM_THREADS` by default.

    Attributes
    ----------
    parameters_ : Parameters
        The trained network.
    summary_ : Summary
        Held-out loss, baselines and coverage. Printing it gives a report.
    """

    parameters_: Parameters
    summary_: Summary

    def __init__(
        self,
        method: str = "tuned",
        n_neurons: int | None = None,
        keep: int | None = None,
        random_state: RandomState = 0,
        *,
        gate: str = "auto",
        max_luts: int | None = None,
        level_count: int = 1,
        teacher: object = None,
        novelty: bool = True,
        curves: bool | None = None,
        effort: float = 1.0,
        ordered: bool | None = None,
        bandwidth: float | None = None,
        shift: bool = False,
        equal_weights: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.n_neurons = n_neurons
        self.keep = keep
        self.random_state = random_state
        self.gate = gate
        self.max_luts = max_luts
        self.level_count = level_count
        self.teacher = teacher
        self.novelty = novelty
        self.curves = curves
        self.effort = effort
        self.ordered = ordered
        self.bandwidth = bandwidth
        self.shift = shift
        self.equal_weights = equal_weights
        self.n_jobs = n_jobs

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        target_name: str | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array, DataFrame or dict of columns
            The inputs. A named column of text is a category.
        y : array of shape (rows,) or (rows, targets)
        sample_weight : array of shape (rows,), optional
            A row of weight 2 counts as two rows.
        target_name : str, optional
            The target's name in reports and ports. By default the name of `y`, or "y".
        groups : array of shape (rows,), optional
            A label for each row. Rows with one label are held out together.

        Raises
        ------
        InputError
            If a parameter is invalid, a value is missing or not finite, or the teacher's inputs are
            not the columns of `X`.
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
        """Do as `fit`, and return a function that gives a copy for a similar `max_luts`.

        That takes a fraction of a fit's time. The result is None for a network without tables.
        """
        self._check_parameters()
        rng = create_generator(self.random_state)
        dataset = build_dataset(
            X, y, sample_weight, target_name, self.ordered, groups
        ).expand_repeats(rng)
        canonical, novelty = dataset.sort_columns(), None
        with threadpool_limits(1):  # the matrices are small, and threads would change their bits
            teacher = self._prepare_teacher(X, dataset)
            budget = split_area_budget(canonical, self.max_luts, self.novelty)
            result = self._create_method(budget.network_luts, teacher).fit(canonical, rng)
            if self.novelty:
                novelty = budget.fit_novelty(result.network.gate, canonical, rng)

        def store_result(estimator: Self, result: FitResult) -> None:
            network, gate = result.network, replace(result.network.gate, novelty=novelty)
            estimator.summary_ = summarize_fit(self.method, gate, canonical, result)
            if teacher:
                agreement = measure_agreement(network, teacher, canonical)
                estimator.summary_ = replace(estimator.summary_, teacher_agreement=agreement)
            series = tune_profile(network, canonical, result.folds)
            network = replace(network, gate=dataset.restore_column_order(gate), series=series)
            network = replace(network, is_area_bounded=estimator.max_luts is not None or None)
            target = dataset.y[:, 0] if len(dataset.target_names) == 1 else None
            estimator.parameters_ = attach_training_statistics(
                network, dataset.X, target, dataset.weighted_count
            )
            estimator._record_columns(X, dataset.columns)

        return self._store_resizable(store_result, result, result.resize, novelty)

    def predict(self, X: TableLike, quantiles: ArrayLike | None = None) -> Floats:
        """Return the median, shape (rows,), or the given quantiles, shape (rows, levels)."""
        return self._get_model().predict(self._check_rows(X), quantiles)

    def decide(self, X: TableLike, under: float = 1.0, over: float = 1.0) -> Floats:
        """Return the estimate of least cost, given the costs of each unit too low or too high."""
        return self._get_model().decide(self._check_rows(X), under, over)

    def cdf(self, X: TableLike, y: ArrayLike) -> Floats:
        """Return P(target ≤ y | x) for each row; with several targets, the joint probability."""
        return self._get_model().cdf(self._check_rows(X), y)

    def pdf(self, X: TableLike, y: ArrayLike) -> Floats:
        """Return the density at y for each row."""
        return self._get_model().pdf(self._check_rows(X), y)

    def sample(self, X: TableLike, random_state: int | np.random.Generator | None = None) -> Floats:
        """Return one sample of the target for each row."""
        return self._get_model().sample(self._check_rows(X), random_state)

    def flags(self, X: TableLike, quantiles: ArrayLike | None = None) -> Ints:
        """Return the `Flag` bits of each row, shape (rows,)."""
        return self._get_model().flags(self._check_rows(X), quantiles)

    def save(self, path: PathLike) -> None:
        """Write the model to `path`, which `fractile.model.load` reads."""
        self._get_model().save(path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = self.method != "tuned"
        return tags

    def _prepare_teacher(self, X: TableLike, dataset: Dataset) -> TeacherFunction | None:
        if self.teacher is None:
            return None
        if len(dataset.target_names) > 1:
            raise InputError(f"teacher needs a target of one column, got {dataset.y.shape[1]}")
        teacher = UserTeacher(self.teacher, X, dataset).predict_values
        check_teacher(teacher, dataset.sort_columns())
        return teacher

    def _create_method(
        self, max_luts: float, teacher: TeacherFunction | None
    ) -> TunedMethod | KernelMethod:
        if self.method == "tuned":
            request = NetworkRequest(
                self.n_neurons, self.keep, self.curves, max_luts, self.level_count
            )
            return TunedMethod(request, self.gate, self.effort, self.n_jobs, teacher=teacher)
        return KernelMethod(
            self.method, self.n_neurons, self.keep, self.bandwidth, self.shift, self.equal_weights
        )

    def _get_model(self) -> FloatModel:
        check_is_fitted(self)
        return FloatModel(self.parameters_)

    def _check_parameters(self) -> None:
        for name, value, choices in (
            ("method", self.method, METHODS),
            ("gate", self.gate, ("auto", *GATE_TRAINERS)),
        ):
            if value not in choices:
                raise InputError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")
        optional_counts = {"n_neurons": self.n_neurons, "keep": self.keep}
        counts = {name: count for name, count in optional_counts.items() if count is not None}
        for name, count in (counts | {"level_count": self.level_count}).items():
            is_integer = isinstance(count, Integral) and not isinstance(count, bool)
            if not (is_integer and 1 <= count <= MAX_NEURONS):
                raise InputError(
                    f"{name} must be an integer from 1 to {MAX_NEURONS}, got {count!r}"
                )
        if self.keep and self.n_neurons and self.keep > self.n_neurons:
            raise InputError(f"cannot keep {self.keep} of {self.n_neurons} neurons")
        if self.gate not in ("auto", "scores") and self.method != "tuned":
            raise InputError(f"gate={self.gate!r} needs the method tuned, got {self.method!r}")
        if self.teacher is not None and (self.method != "tuned" or self.gate == "tree"):
            raise InputError(
                "teacher needs the method tuned and a gate other than tree, "
                f"got method={self.method!r} and gate={self.gate!r}"
            )
        if self.gate == "tree" and self.n_neurons:
            compute_tree_depth(self.n_neurons, self.keep or 1)
        if self.max_luts is not None:
            if not isinstance(self.max_luts, Real) or not 1 <= float(self.max_luts) < np.inf:
                raise InputError(f"max_luts must be a number of 1 or more, got {self.max_luts!r}")
            if self.method != "tuned":
                raise InputError(f"max_luts needs the method tuned, got {self.method!r}")
        if self.ordered not in (None, True, False):
            raise InputError(f"ordered must be True, False or None, got {self.ordered!r}")
        bandwidth = 1.0 if self.bandwidth is None else self.bandwidth
        for name, factor in (("effort", self.effort), ("bandwidth", bandwidth)):
            if not (isinstance(factor, Real) and MIN_FACTOR <= float(factor) <= MAX_FACTOR):
                raise InputError(
                    f"{name} must be a number from {MIN_FACTOR:g} to {MAX_FACTOR:g}, got {factor!r}"
                )
