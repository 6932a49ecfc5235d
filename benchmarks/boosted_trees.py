"""The strongest FPGA baseline: XGBoost trees with rounded leaves, compiled by qxgb and alkaid.

A quantile is the trees' prediction plus an offset from five-fold residuals. The offsets' hardware
is not counted. qxgb only trains classifiers, so the boosting loop is here. Its comparisons are
replaced with one-bit tables, which are smaller than its subtracters.
"""

import json
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import xgboost
from alkaid.trace import FVArray, trace
from peer_verilog import assign_stages, generate_verilog
from qxgb.parser import json_to_tree, parse_tree
from sklearn.model_selection import KFold

from fractile.model.metrics import LEVELS, compute_pinball_loss

_MAX_TREE_COUNT = 300
_MAX_EMPTY_TREES = 30  # that rounding leaves without a split; then boosting ends
_RETRY_SUBSAMPLE = 0.6  # of the rows, after the first empty tree, so that the next one differs
_FOLD_COUNT = 5
_MIN_SEARCH_ROWS = 1400  # the search validates on as many folds as give this many rows

# A rough area, which only ranks the settings. Synthesis decides whether a model is within a size.
_LUTS_PER_SPLIT_BIT = 0.22
_LUTS_PER_ADDER = 2.5  # beyond one for each bit
_LUTS_PER_COMPARATOR_BIT = 0.2


@dataclass(frozen=True)
class Settings:
    """`leaf_step` and `max_gradient` are in standard deviations of the target."""

    input_bits: int
    max_leaves: int
    learning_rate: float
    leaf_step: float
    max_gradient: float


def sample_settings(count):
    """Return a seeded sample of the grid of settings."""
    grid = product(
        (4, 5, 6, 7, 8),
        (6, 12, 24, 48, 96),
        (0.15, 0.3, 0.5, 0.8),
        (0.01, 0.02, 0.04, 0.08, 0.12),
        (0.5, np.inf),
    )
    settings = [Settings(*values) for values in grid]
    return [
        settings[index] for index in np.random.default_rng(0).permutation(len(settings))[:count]
    ]


class BoostedTrees:
    """Trees on uniformly quantized inputs, whose leaves are rounded before the next is grown."""

    def __init__(self, settings, X, y):
        self.settings = settings
        self.input_low, self.input_span = X.min(axis=0), np.ptp(X, axis=0) + 1e-12
        self.target_median, self.leaf_unit = np.median(y), y.std() * settings.leaf_step
        self.trees = []
        self._codes, self._targets = self.encode(X), (y - self.target_median) / self.leaf_unit

    def encode(self, X):
        code_count = 1 << self.settings.input_bits
        return np.floor((X - self.input_low) / self.input_span * code_count).clip(0, code_count - 1)

    def grow_trees(self):
        """Append one tree at a time to `trees`, and yield it, until rounding leaves no splits."""
        settings, residuals = self.settings, self._targets.copy()
        matrix = xgboost.DMatrix(self._codes, nthread=1)
        max_gradient = settings.max_gradient / settings.leaf_step
        parameters = {
            "grow_policy": "lossguide",
            "max_depth": 0,
            "max_leaves": settings.max_leaves,
            "eta": settings.learning_rate,
            "base_score": 0,
            "nthread": 1,
        }
        empty_tree_count = 0
        while len(self.trees) < _MAX_TREE_COUNT and empty_tree_count < _MAX_EMPTY_TREES:
            parameters["seed"] = len(self.trees) + empty_tree_count
            matrix.set_label(residuals.clip(-max_gradient, max_gradient))
            document = json.loads(xgboost.train(parameters, matrix, 1).save_raw("json"))
            (tree_json,) = document["learner"]["gradient_booster"]["model"]["trees"]
            tree = json_to_tree(tree_json, _round_leaves)
            _prune_equal_leaves(tree)
            if tree.lt_to[0] < 0:
                empty_tree_count += 1
                parameters["subsample"] = _RETRY_SUBSAMPLE
                continue
            residuals -= evaluate_tree(tree, self._codes) + tree.bias
            self.trees.append(tree)
            yield tree

    def predict_center(self, X):
        codes = self.encode(X)
        return self.decode(sum(evaluate_tree(tree, codes) for tree in self.trees))

    def decode(self, sums):
        return self.target_median + self.leaf_unit * (sums + sum(tree.bias for tree in self.trees))

    def trace_logic(self):
        input_count, bits = len(self.input_low), self.settings.input_bits
        inputs = FVArray.from_kif(*(np.full(input_count, value) for value in (0, bits, 0)))
        comparands = [_TableComparand(inputs[index], bits) for index in range(input_count)]
        leaves = np.array([parse_tree(comparands, tree, "mux") for tree in self.trees])
        total = np.sum(FVArray(leaves, inputs.solver_options, inputs.hwconf), keepdims=True)
        return trace(inputs, total, keep_dead_inputs=True)


class _TableComparand:
    """An input whose `<` is a one-bit table, shared by all trees."""

    def __init__(self, variable, bits):
        self._variable, self._codes, self._results = variable, np.arange(1 << bits), {}

    def __lt__(self, threshold):
        threshold = int(np.ceil(threshold))
        if threshold not in self._results:
            table = (self._codes < threshold).astype(np.float32)
            self._results[threshold] = self._variable.lookup(table)
        return self._results[threshold]


def _round_leaves(values):
    """Return the leaves as unsigned integers, and the offset that was subtracted from them."""
    rounded = np.rint(values)
    return rounded - rounded.min(), rounded.min()


def _prune_equal_leaves(tree):
    """Turn each split whose leaves have the same value into a leaf. Children follow parents."""
    for node in reversed(range(len(tree.values))):
        children = [tree.lt_to[node], tree.ge_to[node]]
        has_two_leaves = children[0] >= 0 and (tree.lt_to[children] < 0).all()
        if has_two_leaves and tree.values[children[0]] == tree.values[children[1]]:
            tree.values[node] = tree.values[children[0]]
            tree.lt_to[node] = tree.ge_to[node] = -1


def evaluate_tree(tree, codes):
    """Return the leaf value of each row of `codes`."""
    nodes, rows = np.zeros(len(codes), int), np.arange(len(codes))
    while (is_split := tree.lt_to[nodes] >= 0).any():
        is_less = codes[rows, tree.split_idx[nodes]] < tree.values[nodes]
        nodes = np.where(is_split, np.where(is_less, tree.lt_to[nodes], tree.ge_to[nodes]), nodes)
    return tree.values[nodes]


def _list_folds(X):
    return list(KFold(_FOLD_COUNT, shuffle=True, random_state=0).split(X))


def _validate_prefixes(settings, X, y, fold, max_luts):
    """Return the rough area and the validation loss after each tree, with the shape (trees, 2)."""
    training, validation = fold
    model = BoostedTrees(settings, X[training], y[training])
    codes, sums = model.encode(X[validation]), 0
    tree_luts, comparators, results = 0.0, set(), []
    for tree in model.grow_trees():
        is_split = tree.lt_to >= 0
        bits = int(tree.values[~is_split].max()).bit_length()
        tree_luts += bits * (1 + _LUTS_PER_SPLIT_BIT * is_split.sum()) + _LUTS_PER_ADDER
        comparators.update(zip(tree.split_idx[is_split], tree.values[is_split], strict=True))
        luts = tree_luts + _LUTS_PER_COMPARATOR_BIT * settings.input_bits * len(comparators)
        sums = sums + evaluate_tree(tree, codes)
        residuals = y[validation] - model.decode(sums)
        results.append((luts, compute_pinball_loss(residuals, np.quantile(residuals, LEVELS))))
        if luts > max_luts:
            break
    return np.array(results).reshape(-1, 2)


def search_settings(X, y, setting_count, max_luts):
    """Return (rough area, validation loss, settings, tree count) for each prefix of each model."""
    folds = _list_folds(X)[: -(-_MIN_SEARCH_ROWS * _FOLD_COUNT // len(y))]
    trials = []
    for settings in sample_settings(setting_count):
        curves = [_validate_prefixes(settings, X, y, fold, max_luts) for fold in folds]
        tree_count = min(map(len, curves))
        mean_curve = np.mean([curve[:tree_count] for curve in curves], axis=0)
        trials += [(*point, settings, index + 1) for index, point in enumerate(mean_curve)]
    return trials


def fit_trees(settings, tree_count, X, y):
    model = BoostedTrees(settings, X, y)
    list(islice(model.grow_trees(), tree_count))
    return model


@dataclass
class TreePeer:
    """The trees with the least validation loss within a rough area, fitted on all rows."""

    model: BoostedTrees
    rough_luts: float

    @classmethod
    def from_trials(cls, trials, max_rough_luts, X, y):
        within = (trial for trial in trials if trial[0] <= max_rough_luts)
        rough_luts, _, settings, tree_count = min(within, key=lambda trial: trial[1])
        return cls(fit_trees(settings, tree_count, X, y), rough_luts)

    def generate_verilog(self):
        return generate_verilog(assign_stages(self.model.trace_logic(), merges_gates=True))

    def predict(self, X, training_X, training_y):
        """Return the 19 levels of each row of `X`, from alkaid's bit-exact model of the trees."""
        model, residuals = self.model, np.empty(len(training_y))
        for training, validation in _list_folds(training_X):
            fold_model = fit_trees(
                model.settings, len(model.trees), training_X[training], training_y[training]
            )
            centers = fold_model.predict_center(training_X[validation])
            residuals[validation] = training_y[validation] - centers
        centers = model.decode(model.trace_logic().predict(model.encode(X)).ravel())
        np.testing.assert_allclose(centers, model.predict_center(X), rtol=1e-6)
        return centers[:, None] + np.quantile(residuals, LEVELS)
