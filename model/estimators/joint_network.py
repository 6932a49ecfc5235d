"""Joint Network and Data Density Estimation, as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from ...utils.arrays import Floats, TableLike, run_in_chunks
from ...utils.errors import InputError
from ..parameters import ClassHead, ClassParameters, Gate
from ..training.classification.batch import (
    build_samples,
    build_scaling_gate,
    compute_mean_and_scale,
    prepend_bias_column,
    read_class_dataset,
    replace_gate_network,
    restore_feature_order,
)
from ..training.classification.data_model import DataModel
from ..training.classification.joint import JointParameters, maximize_likelihood, update_online
from ..training.classification.labels import to_stored_labels
from ..training.classification.online import check_learning_rate, extend_column_ranges
from ..training.classification.sizes import check_count, list_layouts
from ..training.data.sampling import create_generator
from ..training_statistics import attach_training_statistics
from ..validation import encode_classes, to_label_list, validate_inputs
from .classifier_base import BaseClassifier, get_target_name, read_online_weights

_MAX_TRAINING_ROWS = 50_000  # bounds the time of a fit
_DISTANCES_PER_CHUNK = 2**20  # bounds the memory of a density query


class JNDDE(BaseClassifier):
    """A Generalized Softmax Perceptron and a Gaussian mixture, fitted by their joint likelihood.

    Besides class probabilities, it gives each class's density and draws samples from it.

    Parameters
    ----------
    n_subclasses : int or sequence of int
        The number of neurons for every class, or for each.
    n_components : int
        The number of Gaussians in the data model, independent of the network's size.
    random_state : int, RandomState or None
        The same seed gives the same model. None draws a seed.
    learning_rate : float
        The step size of `partial_fit`: about 1 / the number of rows that a subclass averages over.

    Attributes
    ----------
    classes_, class_prior_ : arrays
        The labels, sorted, and the probability of each.
    parameters_ : ClassParameters
        The network, which `save` writes and `quantize` takes.
    """

    def __init__(
        self,
        n_subclasses: int | Sequence[int] = 4,
        n_components: int = 2,
        random_state: int | np.random.RandomState | None = 0,
        *,
        learning_rate: float = 0.01,
    ) -> None:
        self.n_subclasses = n_subclasses
        self.n_components = n_components
        self.random_state = random_state
        self.learning_rate = learning_rate

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train on numeric columns. `classes` may list labels that `y` lacks.

        Raises `InputError` for an invalid parameter or cell, and for a categorical column.
        """
        check_count("n_components", self.n_components)
        rng, target_name = create_generator(self.random_state), get_target_name(y)
        labels, class_indices = self._encode_labels(y, target_name, classes)
        table = read_class_dataset(X, class_indices, sample_weight, ordered=False)
        # The densities are in the inputs' own units, which needs a linear scaling.
        table = replace(
            table, columns=tuple(replace(column, curve=None) for column in table.columns)
        )
        dataset = table.sort_columns()
        for column in table.columns:
            if column.categories:
                raise InputError(f"column {column.name!r} holds categories, which have no density")
        layout = list_layouts(len(labels), self.n_subclasses, None, None, dataset.weighted_count)[0]
        mean, scale = compute_mean_and_scale(dataset)
        gate = build_scaling_gate(dataset.columns, mean, np.where(scale > 0, scale, 1.0))
        samples = build_samples(gate, dataset).subsample(_MAX_TRAINING_ROWS)
        with threadpool_limits(1):
            network = DataModel(samples, len(labels)).fit_network(layout)
            initial = JointParameters.from_network(network, samples, self.n_components, rng)
            joint = maximize_likelihood(initial, layout, samples)
        gate, order = restore_feature_order(table, gate)
        self.classes_ = labels
        head = ClassHead(to_stored_labels(labels), layout.neuron_class)
        self._set_joint_parameters(joint.permute_inputs(order), gate, head, target_name)
        with threadpool_limits(1):
            self.parameters_ = attach_training_statistics(
                self.parameters_, table.X, None, table.weighted_count
            )
        self._record_columns(X, table.columns)
        return self

    def partial_fit(
        self,
        X: TableLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Take one gradient step for each row in turn. A first call runs `fit` instead."""
        check_learning_rate(self.learning_rate)
        if not hasattr(self, "parameters_"):
            return self.fit(X, y, sample_weight, classes)
        gate, head = self.parameters_.gate, self.parameters_.head
        target_name = self.parameters_.targets[0]
        matrix = validate_inputs(self._check_rows(X), gate.columns)
        _, class_indices = self._encode_labels(y, target_name, classes, keep_classes=True)
        weights = read_online_weights(sample_weight, class_indices, len(matrix))
        step_sizes = np.minimum(self.learning_rate * weights, 1)
        gate = replace(gate, columns=extend_column_ranges(gate.columns, matrix))
        joint = JointParameters(*(part.copy() for part in self._joint))
        z = prepend_bias_column(gate.scale_inputs(matrix))
        update_online(*joint, head.bank_classes, z, class_indices, step_sizes)
        self._set_joint_parameters(joint, gate, head, target_name)
        return self

    def class_log_density(self, X: TableLike) -> Floats:
        """Return log p(x | class) in the inputs' own units, shape (rows, classes)."""
        check_is_fitted(self)
        gate, neuron_class = self.parameters_.gate, self.parameters_.head.bank_classes
        z = validate_inputs(self._check_rows(X), gate.columns) @ gate.matrix.T + gate.offset
        log_weights, means = self._joint.to_gaussians()
        variances = self._joint.variances
        log_weights = log_weights - z.shape[1] / 2 * np.log(2 * np.pi * variances)
        log_joint = np.empty((len(z), len(self.classes_)))

        def evaluate_chunk(rows: slice) -> None:
            distances = cdist(z[rows], means.reshape(-1, z.shape[1]), "sqeuclidean")
            terms = log_weights - distances.reshape(-1, *log_weights.shape) / (2 * variances)
            for index in range(len(self.classes_)):
                log_joint[rows, index] = logsumexp(terms[:, neuron_class == index], axis=(1, 2))

        run_in_chunks(evaluate_chunk, len(z), max(_DISTANCES_PER_CHUNK // log_weights.size, 1))
        log_jacobian = np.log(gate.matrix.diagonal()).sum()
        return np.asarray(log_joint - np.log(self.class_prior_) + log_jacobian)

    def class_density(self, X: TableLike) -> Floats:
        """Return p(x | class), shape (rows, classes)."""
        return np.exp(self.class_log_density(X))

    def score_samples(self, X: TableLike) -> Floats:
        """Return log p(x) for each row."""
        return np.asarray(logsumexp(self.class_log_density(X) + np.log(self.class_prior_), axis=1))

    def sample(
        self,
        n_samples: int = 1,
        label: object = None,
        random_state: int | np.random.Generator | None = None,
    ) -> tuple[Floats, np.ndarray]:
        """Return `n_samples` random rows and their labels, from the class `label` or from all."""
        check_is_fitted(self)
        if not isinstance(n_samples, Integral) or n_samples < 0:
            raise InputError(f"n_samples must be a non-negative integer, got {n_samples!r}")
        gate, neuron_class = self.parameters_.gate, self.parameters_.head.bank_classes
        rng = np.random.default_rng(random_state)
        log_weights, means = self._joint.to_gaussians()
        if label is not None:
            index = encode_classes(
                [label], to_label_list(self.classes_), self.parameters_.targets[0]
            )
            log_weights = np.where((neuron_class == index)[:, None], log_weights, -np.inf)
        gaussians = rng.choice(log_weights.size, n_samples, p=softmax(log_weights).ravel())
        subclass, component = np.unravel_index(gaussians, log_weights.shape)
        z = rng.normal(means[subclass, component], np.sqrt(self._joint.variances[component, None]))
        return (z - gate.offset) / gate.matrix.diagonal(), self.classes_[neuron_class[subclass]]

    def _set_joint_parameters(
        self, joint: JointParameters, scaling_gate: Gate, head: ClassHead, target_name: str
    ) -> None:
        gate = replace_gate_network(scaling_gate, joint.to_network(), len(head.bank_classes))
        self._joint, self.parameters_ = joint, ClassParameters(gate, head, (target_name,))
        self.class_prior_ = np.bincount(head.bank_classes, softmax(joint.subclasses[:, 0]))
