"""Trains a network whose gate is a decision tree for each bank.

All neurons share one line's slopes, which hardware builds from shifts and adds. Each leaf adds its
own location and width, and the banks have equal weights, so the gate needs no multiplier.
"""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from ....utils.arrays import Floats, Ints
from ....utils.errors import InputError
from ...parameters import Gate, Parameters, QuantileHead, Tree
from ..area import LUTS_PER_LEAF
from ..data.encoding import Encoding
from .context import NetworkRequest, TrainedNetworks, TrainingContext, compute_in_sample_weight
from .gradient import compute_knot_values
from .search import estimate_network_luts
from .trainer import NetworkConfig, TrainingSet

DEFAULT_ROWS_PER_LEAF = 16
DEFAULT_MAX_LEAVES = 1024
MIN_LEAF_ROWS = 6
MAX_TRAINING_ROWS = 200_000
BACKFITTING_ROUNDS = 6  # between a tree and the slopes; the best round is kept
LOCATION_PRIOR_ROWS, WIDTH_PRIOR_ROWS = 6.0, 40.0  # the weight of a node's parent
LOGISTIC_MEAN_DEVIATION = 2 * np.log(2)  # at a width of 1
UNREACHABLE_THRESHOLD = 1e30


def compute_tree_depth(neuron_count: int, keep: int) -> int:
    """Return the depth of each of `keep` trees. Raises `InputError` unless they are full."""
    depth = (neuron_count // keep).bit_length() - 1
    if depth < 1 or keep << depth != neuron_count:
        raise InputError(
            f"with a tree gate and keep={keep}, n_neurons must be {2 * keep}, {4 * keep}, "
            f"{8 * keep} and so on, got {neuron_count}"
        )
    return depth


def train_tree_networks(context: TrainingContext, request: NetworkRequest) -> TrainedNetworks:
    """Train the final network and those of the folds. A tree has no use for input curves."""
    rows, keep = context.training_set, request.keep or 1
    if rows.u.shape[2] > 1:
        raise InputError(f"a tree gate needs a target of one column, got {rows.u.shape[2]}")
    max_leaves = max(DEFAULT_MAX_LEAVES // keep, 2)
    leaf_count = int(np.clip(len(rows) // DEFAULT_ROWS_PER_LEAF, 2, max_leaves))
    fixed_luts = estimate_network_luts(context, NetworkConfig(keep, keep, 0, 0))
    leaf_count = int(np.clip((request.max_luts - fixed_luts) / keep / LUTS_PER_LEAF, 2, leaf_count))
    neuron_count = request.neuron_count or keep << (leaf_count.bit_length() - 1)
    config = NetworkConfig(neuron_count, keep, step_count=0, weight_decay=0)
    in_sample_weight = compute_in_sample_weight(context, neuron_count)
    folds = context.folds[:1] if in_sample_weight == 1 else context.folds
    tasks = [context.make_task(config, each) for each in [rows, *(rows[~fold] for fold in folds)]]
    final, *fold_networks = context.run_tasks("growing trees", _train_tree_network, tasks)
    return TrainedNetworks(
        final, fold_networks, in_sample_weight, fixed_luts + LUTS_PER_LEAF * neuron_count
    )


def _train_tree_network(
    config: NetworkConfig, encoding: Encoding, training_set: TrainingSet, seed: int
) -> Parameters:
    rng, keep, rows = np.random.default_rng(seed), config.keep, training_set[:MAX_TRAINING_ROWS]
    depth = compute_tree_depth(config.neuron_count, keep)
    knot_values = compute_knot_values(
        np.log(encoding.rises).astype(np.float32), encoding.mean_activations.astype(np.float32)
    )
    scaling = encoding.build_scaling(knot_values.astype(np.float64))
    zeros = np.zeros((config.neuron_count, len(knot_values)))
    z = Gate(*scaling, zeros[:, 0], zeros, zeros, keep).scale_inputs(rows.X)
    u, weights = rows.u[:, :, 0], rows.weights / rows.weights.mean()
    initial_slopes = _fit_slopes(z, u.mean(axis=1), weights, np.zeros(len(z), np.int64))

    banks = []
    for _ in range(keep):
        # A Bayesian bootstrap decorrelates the banks' errors.
        bank_weights = weights * rng.gamma(2, 0.5, len(z)) if keep > 1 else weights
        banks.append(_backfit_tree(z, u.mean(axis=1), bank_weights, initial_slopes, depth, rng))
    trees, bank_leaves, bank_slopes = zip(*banks, strict=True)
    slopes = np.mean(bank_slopes, axis=0)

    def fit_leaf_values(values: Floats, prior_rows: float) -> list[Floats]:
        return [_shrink_means(values, weights, leaves, depth, prior_rows) for leaves in bank_leaves]

    residuals = u - (z @ slopes)[:, None]
    locations = fit_leaf_values(residuals.mean(axis=1), LOCATION_PRIOR_ROWS)
    pairs = zip(locations, bank_leaves, strict=True)
    centres = np.mean([values[leaves] for values, leaves in pairs], axis=0)
    deviations = np.abs(residuals - centres[:, None]).mean(axis=1)
    widths = fit_leaf_values(deviations / LOGISTIC_MEAN_DEVIATION + 1e-4, WIDTH_PRIOR_ROWS)
    axes, thresholds = [tree.axis for tree in trees], [tree.threshold for tree in trees]
    forest = Tree(np.vstack(axes), np.vstack(thresholds))
    head = QuantileHead(
        np.ravel(locations, "F")[:, None], (zeros + slopes)[:, None], np.ravel(widths, "F")[:, None]
    )
    return Parameters(Gate(*scaling, zeros[:, 0].copy(), zeros, zeros, keep, forest), head, ("u",))


def _backfit_tree(
    z: Floats, u: Floats, weights: Floats, slopes: Floats, depth: int, rng: np.random.Generator
) -> tuple[Tree, Ints, Floats]:
    """Fit a tree and the slopes in turn. Return the best tree, each row's leaf, and the slopes."""
    rounds = []
    for _ in range(BACKFITTING_ROUNDS):
        tree = _grow_tree(z, u - z @ slopes, weights, depth, rng)
        leaves = tree(z)[:, 0]
        slopes = _fit_slopes(z, u, weights, leaves)
        residuals = u - z @ slopes
        locations = _shrink_means(residuals, weights, leaves, depth, LOCATION_PRIOR_ROWS)
        rounds.append((weights @ (residuals - locations[leaves]) ** 2, tree, leaves, slopes))
    return min(rounds, key=lambda result: result[0])[1:]


def _fit_slopes(z: Floats, u: Floats, weights: Floats, leaves: Ints) -> Floats:
    """Return the least-squares slopes, when each leaf has its own intercept."""
    table, totals = np.column_stack([z, u]), np.bincount(leaves, weights) + 1e-12
    leaf_means = [(np.bincount(leaves, weights * column) / totals)[leaves] for column in table.T]
    table -= np.column_stack(leaf_means)
    moments = table.T * weights @ table
    normal_matrix = moments[:-1, :-1] + 1e-3 * np.eye(z.shape[1])
    return np.asarray(np.linalg.solve(normal_matrix, moments[:-1, -1]), np.float64)


def _grow_tree(
    z: Floats, residuals: Floats, weights: Floats, depth: int, rng: np.random.Generator
) -> Tree:
    """Return a full tree of `depth`. Below a node that is not worth splitting, rows go left."""
    regressor = DecisionTreeRegressor(
        max_depth=depth, min_samples_leaf=MIN_LEAF_ROWS, random_state=rng.integers(2**31)
    )
    tree = regressor.fit(z, residuals, weights).tree_
    nodes, axes, thresholds = np.zeros(1, np.int64), [], []
    for _ in range(depth):
        is_split = tree.children_left[nodes] >= 0
        axes.append(np.where(is_split, tree.feature[nodes], 0))
        thresholds.append(np.where(is_split, tree.threshold[nodes], UNREACHABLE_THRESHOLD))
        children = [tree.children_left[nodes], tree.children_right[nodes]]
        nodes = np.where(is_split, children, nodes).ravel("F")
    return Tree(np.concatenate(axes)[None].astype(np.int64), np.concatenate(thresholds)[None])


def _shrink_means(
    values: Floats, weights: Floats, leaves: Ints, depth: int, prior_rows: float
) -> Floats:
    """Return each leaf's mean value, with every node shrunk towards its parent's mean."""
    means = np.array([np.average(values, weights=weights)])
    for level in range(1, depth + 1):
        nodes = leaves >> (depth - level)
        sums = np.bincount(nodes, weights * values, 1 << level)
        totals = np.bincount(nodes, weights, 1 << level)
        means = (sums + prior_rows * means.repeat(2)) / (totals + prior_rows)
    return means
