"""Loss, coverage, size and speed of Fractile's fixed-point models beside two peers, as Markdown.

DATA_DIR holds a folder for each set, with a train.csv and a test.csv whose last column is the
target. Everything runs on one thread, and times are processor times.
"""

import argparse
import json
import os
import sys
import time
from functools import partial
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NUMBA_NUM_THREADS="1")

import lightgbm
import numpy as np
from quantile_forest import RandomForestQuantileRegressor
from sklearn.linear_model import QuantileRegressor

from fractile.model import QuantileNetwork, quantize
from fractile.model.metrics import LEVELS, compute_coverage, compute_pinball_loss

HEADER = (
    "Set | Model | Loss | ÷ best peer | ÷ float | 50% covers | 90% covers | Rows that cross "
    "| Size | Fit, s | Rows a second"
)


class Fractile:
    """A network, and the fixed-point model that answers for it."""

    def __init__(self, X, y, **settings):
        self.network = QuantileNetwork(**settings).fit(X, y)
        self.size = f"{self.network.parameters_.gate.neuron_count:,} neurons"

    def quantize(self, X):
        self.predict = partial(quantize(self.network, X).predict, quantiles=LEVELS)


class Forest:
    def __init__(self, X, y):
        forest = RandomForestQuantileRegressor(random_state=0).fit(X, y)
        self.predict = partial(forest.predict, quantiles=list(LEVELS))
        self.size = f"{sum(tree.tree_.node_count for tree in forest.estimators_):,} nodes"


class Boosting:
    """LightGBM, with a model for each level."""

    def __init__(self, X, y, tuned=False):
        settings = self._tune(X, y) if tuned else {}
        self.models = [self._model(p, **settings).fit(X, y).booster_ for p in LEVELS]
        leaves = [t["num_leaves"] for model in self.models for t in model.dump_model()["tree_info"]]
        self.size = f"{2 * sum(leaves) - len(leaves):,} nodes"

    def predict(self, X):
        return np.column_stack([model.predict(X, num_threads=1) for model in self.models])

    @staticmethod
    def _model(p, **settings):
        return lightgbm.LGBMRegressor(
            objective="quantile", alpha=p, n_jobs=1, verbose=-1, **settings
        )

    def _tune(self, X, y):
        """The leaves and trees that give the best median on a fifth of the rows."""
        held, tries = np.arange(len(y)) % 5 == 0, []
        for leaves, least in ((7, 5), (31, 5), (31, 20), (127, 10)):
            settings = {"num_leaves": leaves, "min_child_samples": least, "learning_rate": 0.05}
            model = self._model(0.5, n_estimators=1500, **settings).fit(
                X[~held],
                y[~held],
                eval_X=X[held],
                eval_y=y[held],
                callbacks=[lightgbm.early_stopping(50, verbose=False)],
            )
            settings["n_estimators"] = model.best_iteration_
            tries.append((model.best_score_["valid_0"]["quantile"], settings))
        return min(tries, key=lambda one: one[0])[1]


class Linear:
    def __init__(self, X, y):
        centre, unit, size = X.mean(axis=0), X.std(axis=0) + 1e-12, y.std()
        z, t = (X[:5000] - centre) / unit, y[:5000] / size
        lines = [QuantileRegressor(quantile=p, alpha=0, solver="highs-ipm") for p in LEVELS]
        lines = [line.fit(z, t) for line in lines]
        self.predict = lambda X: (
            size * np.transpose([m.predict((X - centre) / unit) for m in lines])
        )
        self.size = f"{len(LEVELS)} lines"


PEERS = {"forest": Forest, "lightgbm": Boosting, "lightgbm-tuned": partial(Boosting, tuned=True)}
MODELS = {
    "default": Fractile,
    "1024": partial(Fractile, n_neurons=1024),
    "kernel": partial(Fractile, method="kernel"),
    "lvq": partial(Fractile, method="lvq"),
    **PEERS,
    "linear": Linear,
}


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def rate(predict, X):
    """Rows a second, on up to 20,000 rows at once: as many as take about half a second."""
    few = timed(predict, X[:100])[1]
    rows = np.resize(X, (int(np.clip(50 / few, 100, 20_000)), X.shape[1]))
    return len(rows) / min(timed(predict, rows)[1] for _ in range(2))


def measure(make, X, y, test_X, test_y):
    """A model's loss, and the table's cells from "÷ float" on."""
    model, seconds = timed(make, X, y)
    cost = speed = ""
    if isinstance(model, Fractile):
        model.quantize(X)
    quantiles = model.predict(test_X)
    loss = compute_pinball_loss(test_y, quantiles)
    if isinstance(model, Fractile):
        exact = partial(model.network.predict, quantiles=LEVELS)
        cost = f"{loss / compute_pinball_loss(test_y, exact(test_X)):.3f}"
        speed = f" (float {rate(exact, test_X):,.0f})"
    return loss, [
        cost,
        *(f"{compute_coverage(test_y, quantiles, share):.1%}" for share in (0.5, 0.9)),
        f"{(np.diff(quantiles) < 0).any(axis=1).mean():.0%}",
        model.size,
        f"{seconds:.1f}",
        f"{rate(model.predict, test_X):,.0f}{speed}",
    ]


def splits(folder, validate):
    """Each split's name, and its X and y to train on, then X and y to test on."""
    train = np.loadtxt(folder / "train.csv", delimiter=",", skiprows=1)
    if validate:
        train, tenth = np.random.default_rng(1).permutation(train), np.arange(len(train)) % 10
        pairs = {f"/{k}": (train[tenth != k], train[tenth == k]) for k in range(validate)}
    else:
        pairs = {"": (train, np.loadtxt(folder / "test.csv", delimiter=",", skiprows=1))}
    for suffix, (seen, held) in pairs.items():
        yield folder.name + suffix, (seen[:, :-1], seen[:, -1], held[:, :-1], held[:, -1])


def print_row(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(header):
    print_row([header])
    print_row(["---"] * (header.count("|") + 1))


def print_table(results):
    print_header(HEADER)
    ratios = {}
    for table, found in sorted(results.items()):
        best = min((found[name][0] for name in PEERS if name in found), default=np.nan)
        for name in filter(found.get, MODELS):
            loss, cells = found[name]
            ratios.setdefault(name, []).append(max(loss / best, 0.5))
            print_row([table, name, f"{loss:.4g}", f"{loss / best:.2f}", *cells])
    means = (f"{name} {np.exp(np.log(each).mean()):.3f}" for name, each in ratios.items())
    print(f"\nGeometric mean of loss ÷ best peer, with a floor of 0.5: {', '.join(means)}.")


def warm_up():
    """Load the compiled loops, so that no fit is charged for it."""
    X = np.random.default_rng(0).random((100, 2))
    for settings in ({"effort": 0.05}, {"method": "lvq"}):
        Fractile(X, X[:, 0], **settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA_DIR", type=Path)
    parser.add_argument("--sets", nargs="+", help="default: all")
    usual = [name for name in MODELS if name != "lightgbm-tuned"]
    parser.add_argument("--models", nargs="+", choices=MODELS, default=usual)
    parser.add_argument("--tune", action="store_true", help="add tuned LightGBM, which is slow")
    parser.add_argument(
        "--validate",
        nargs="?",
        const=1,
        type=int,
        choices=range(1, 11),
        metavar="N",
        help="test on N tenths of train.csv in turn, to make choices by",
    )
    parser.add_argument(
        "--results", type=Path, help="a JSON file that gathers the figures of several runs"
    )
    args = parser.parse_args()
    folders = sorted(path.parent for path in args.data.rglob("train.csv"))
    folders = [folder for folder in folders if not args.sets or folder.name in args.sets]
    if not folders:
        parser.error(f"no folder of {args.data} holds such a train.csv")
    results = json.loads(args.results.read_text()) if args.results and args.results.exists() else {}

    warm_up()
    for table, data in (each for folder in folders for each in splits(folder, args.validate)):
        for name in args.models + ["lightgbm-tuned"] * args.tune:
            results.setdefault(table, {})[name] = found = measure(MODELS[name], *data)
            print(table, name, f"{found[0]:.4g}", *found[1], sep="  ", file=sys.stderr)
            if args.results:
                args.results.write_text(json.dumps(results))
    print_table(results)


if __name__ == "__main__":
    main()
