"""Teachers made of extremely randomised trees, which fit local detail that networks miss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from ....utils.arrays import Floats
from ...floating.quantile_model import compute_mixture
from ..data.encoding import Encoding, Singles
from .trainer import NetworkConfig, TrainingSet, train_network

FOREST_FEATURE_SHARE = 0.6
BOOSTING_DEPTH = 5
BOOSTING_LEARNING_RATE = 0.15


@dataclass(frozen=True)
class TreeConfig:
    """The settings of a tree teacher. Trees fit slopes badly, so a network may fit the `trend`."""

    tree_count: int
    trend: NetworkConfig | None = None
    is_boosted: bool = False
    use_input_curves: ClassVar[bool] = True  # random thresholds suit the inputs' ranks


class TreeTeacher(ABC):
    """An optional trend network, and trees on its residuals."""

    def __init__(
        self, config: TreeConfig, encoding: Encoding, training_set: TrainingSet, seed: int
    ) -> None:
        self.encoding = encoding
        self.trees: list[tuple[Any, Floats]] = []  # each tree, and the value of each of its nodes
        self.trend = (
            train_network(config.trend, encoding, training_set, seed) if config.trend else None
        )
        positions = encoding.compute_positions(training_set.X)
        u = training_set.u[:, :, 0] - self._predict_trend(training_set.X)
        random_state = np.random.RandomState(seed)
        with config_context(skip_parameter_validation=True):  # it takes as long as a small tree
            self._fit_trees(config.tree_count, positions, u, training_set.weights, random_state)

    @abstractmethod
    def compute_quantiles(self, X: Floats, levels: Floats) -> Floats:
        """Return the quantiles of u, shape (rows, levels)."""

    @abstractmethod
    def _fit_trees(
        self,
        tree_count: int,
        positions: Singles,
        u: Floats,
        weights: Floats,
        random_state: np.random.RandomState,
    ) -> None:
        """Fill `self.trees` from the detrended draws `u`, of shape (rows, draws)."""

    def _predict_trend(self, X: Floats) -> Floats:
        """Return the mean of the trend network, shape (rows, 1)."""
        if not self.trend:
            return np.zeros((len(X), 1))
        weights, locations, _ = compute_mixture(
            self.trend.gate, self.trend.head, self.trend.gate.scale_inputs(X)
        )
        return (weights[:, :, None] * locations).sum(axis=1)


class QuantileForest(TreeTeacher):
    """A forest in which each leaf predicts the target of one of its own rows."""

    def _fit_trees(
        self,
        tree_count: int,
        positions: Singles,
        u: Floats,
        weights: Floats,
        random_state: np.random.RandomState,
    ) -> None:
        means = u.mean(axis=1)
        for _ in range(tree_count):
            tree = ExtraTreeRegressor(max_features=FOREST_FEATURE_SHARE, random_state=random_state)
            tree.fit(positions, means, weights, check_input=False)
            # A weighted shuffle: the last row written to a leaf is a weighted draw of its rows.
            rows = np.argsort(-random_state.exponential(size=len(u)) / weights)
            values = np.zeros(tree.tree_.node_count)
            values[tree.tree_.apply(positions)[rows]] = u[rows, random_state.randint(u.shape[1])]
            self.trees.append((tree.tree_, values))

    def compute_quantiles(self, X: Floats, levels: Floats) -> Floats:
        positions = self.encoding.compute_positions(X)
        draws = np.column_stack([values[tree.apply(positions)] for tree, values in self.trees])
        draws.sort(axis=1)
        return draws[:, (levels * len(self.trees)).astype(np.int64)] + self._predict_trend(X)


class BoostedTrees(TreeTeacher):
    """Gradient boosting of the mean. The training residuals give the spread."""

    def _fit_trees(
        self,
        tree_count: int,
        positions: Singles,
        u: Floats,
        weights: Floats,
        random_state: np.random.RandomState,
    ) -> None:
        means = u.mean(axis=1)
        residuals = means.copy()
        for _ in range(tree_count):
            tree = ExtraTreeRegressor(max_depth=BOOSTING_DEPTH, random_state=random_state)
            tree.fit(positions, residuals, weights, check_input=False)
            values = BOOSTING_LEARNING_RATE * tree.tree_.value[:, 0, 0]
            residuals -= values[tree.tree_.apply(positions)]
            self.trees.append((tree.tree_, values))
        self.residuals = u[:, 0] - means + residuals

    def compute_quantiles(self, X: Floats, levels: Floats) -> Floats:
        positions, means = self.encoding.compute_positions(X), self._predict_trend(X)
        for tree, values in self.trees:
            means[:, 0] += values[tree.apply(positions)]
        return means + np.quantile(self.residuals, levels)
