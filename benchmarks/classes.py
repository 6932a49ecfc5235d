"""Classifiers: accuracy against area on the jet tagging data, beside HGQ-LUT's.

Without DATA_DIR: the log loss on scikit-learn's small tables, and the speed of `partial_fit`.
With --generated: a default fit beside boosted trees and a perceptron, on larger tables.
"""

import time
import warnings
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fractile import flow
from fractile.boards.synthesis import count_synthesized_cells
from fractile.flow.fitting import FixedModelTrainer
from fractile.flow.planning import compute_area, estimate_report, plan_for_board, select_board
from fractile.flow.report.summary import Report
from fractile.flow.sizing import select_model_size
from fractile.hw.folder import Design
from fractile.hw.planning.estimate import LUTS_PER_BRAM
from fractile.model import FixedClassifier, PosteriorNetwork, quantize
from fractile.model.table import read_table
from fractile.utils.arrays import Ints

TABLES = ("iris", "wine", "breast_cancer", "digits")

TEST_ROWS = 10_000

JET_AREAS = (1300, 2650, 6000)
JET_RATE = 250e6
# The published models of HGQ-LUT (arXiv 2604.22293) on the same test rows, without an argmax or a
# link: the accuracy, then Yosys's ECP5 LUTs, ECP5 block RAMs and Xilinx LUTs.
PEER_POINTS = (
    (0.7423, 501, 0, 191),
    (0.7525, 1155, 2, 537),
    (0.7596, 2421, 3, 1137),
    (0.7646, 4350, 6, 2016),
    (0.7686, 10_062, 25, 5462),
)


def compare_jet_taggers(
    data_directory: Path, areas: list[int], synthesize: bool, route_directory: Path | None
) -> None:
    """Print the test accuracy of a class-only fixed-point model within each of `areas`."""
    training, test = (
        read_table(data_directory / f"{name}.parquet", "jet", classes=True)
        for name in ("train", "test")
    )
    generating = flow.GenerateOptions(rate=JET_RATE, class_only=True)
    train = FixedModelTrainer(training, flow.ReadOptions(), flow.QuantizeOptions(), generating)
    print("model, accuracy, ECP5 area, six-input LUTs")
    for accuracy, luts, brams, xilinx_luts in PEER_POINTS:
        area = luts + LUTS_PER_BRAM * brams
        print(f"HGQ-LUT   {accuracy:.2%} {area:7,} {xilinx_luts:7,}")
    for max_luts in areas:
        start = time.process_time()
        fitting = flow.FitOptions(classes=True, gate="tables", max_luts=max_luts, novelty=False)
        selected = select_model_size(train, fitting, generating)
        seconds, report = time.process_time() - start, selected.report
        if route_directory:
            routing = replace(generating, bitstream=True)
            report = flow.generate(selected.model, route_directory / str(max_luts), routing)
        accuracy = np.mean(selected.model.predict(test.X) == test.y)
        xilinx_text = f"{count_xilinx_luts(selected.model, generating):,}" if synthesize else "-"
        print(
            f"Fractile  {accuracy:.2%} {compute_area(report):7,} {xilinx_text:>7}  "
            f"({'routed' if route_directory else 'estimated'}: "
            f"{report.lanes} lane(s) at {report.clock_mhz:.0f} MHz, {report.latency_ns:.0f} ns; "
            f"{seconds:.0f} CPU-seconds)",
            flush=True,
        )


def count_xilinx_luts(model: FixedClassifier, generating: flow.GenerateOptions) -> int:
    """Return Yosys's count of six-input LUTs for the core that `generating` describes."""
    with TemporaryDirectory() as work_directory:
        output_directory = Path(work_directory, "core")
        flow.generate(model, output_directory, generating)
        verilog = (output_directory / "core.v").read_text("utf-8")
    return count_synthesized_cells(verilog, f"{generating.name}_core", "xilinx7").luts


def compare_log_losses(seeds: list[int]) -> None:
    print(
        "table, log loss: Fractile, logistic, MLP; ratio to the better, worst seed's; seconds a fit"
    )
    models = [
        PosteriorNetwork(),
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        make_pipeline(StandardScaler(), MLPClassifier(max_iter=1000, random_state=0)),
    ]
    for name in TABLES:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        losses, seconds = np.empty((2, len(seeds), len(models)))
        for i, j in np.ndindex(losses.shape):
            folds = StratifiedKFold(5, shuffle=True, random_state=seeds[i])
            start = time.process_time()
            scores = cross_validate(models[j], X, y, cv=folds, scoring="neg_log_loss")
            losses[i, j] = -scores["test_score"].mean()
            seconds[i, j] = (time.process_time() - start) / 5
        mean, ratios = losses.mean(axis=0), losses[:, 0] / losses[:, 1:].min(axis=1)
        print(
            f"{name:14} {mean[0]:.4f} {mean[1]:.4f} {mean[2]:.4f}  "
            f"{mean[0] / mean[1:].min():.2f} {ratios.max():.2f}  {seconds[:, 0].min():.2f}",
            flush=True,
        )


def generate_table(row_count: int, class_count: int, seed: int) -> tuple[pd.DataFrame, Ints]:
    """Return skewed, correlated and categorical inputs, and noisy labels with one rare class."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 8)) @ (np.eye(8) + 0.3 * rng.normal(size=(8, 8)))
    x /= x.std(axis=0)
    site, mode = rng.integers(6, size=row_count), rng.integers(3, size=row_count)
    ridges = np.tanh(x @ rng.normal(size=(8, 4)) / 2)
    terms = [x[:, 0] * x[:, 1], np.abs(x[:, 2]), x[:, 3] > 0.5, np.sin(2 * x[:, 4])]
    features = np.column_stack([ridges, *terms, (mode == 0) * x[:, 5]])
    scores = features @ rng.normal(size=(9, class_count)) * 1.3
    scores += rng.normal(size=(6, class_count))[site]
    scores -= scores.mean(axis=0)
    scores[:, -1] -= 6 * (class_count > 2)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    X = pd.DataFrame(x, columns=list("abcdefgh")).assign(b=np.exp(x[:, 1]))
    labels = {
        "site": np.char.add("s", site.astype(str)),
        "mode": np.char.add("m", mode.astype(str)),
    }
    return X.assign(**{name: pd.Categorical(values) for name, values in labels.items()}), y


def compare_defaults(shapes: list[str]) -> None:
    """Print a default fit's test log loss and area on generated tables, beside two peers."""
    print("rows x classes; log loss: Fractile, boosting, MLP; ratio to the better; area; CPU-s")
    for seed, shape in enumerate(shapes, 1):
        row_count, class_count = map(int, shape.split("x"))
        X, y = generate_table(row_count + TEST_ROWS, class_count, seed)
        training, test = slice(row_count), slice(row_count, None)
        start = time.process_time()
        model = quantize(PosteriorNetwork().fit(X[training], y[training]), X[training])
        seconds = time.process_time() - start
        area = compute_area(estimate_default_report(model))
        losses = [log_loss(y[test], model.predict_proba(X[test]))]
        perceptron = MLPClassifier(random_state=0, early_stopping=row_count > 8000)
        for peer, inputs in (
            (HistGradientBoostingClassifier(random_state=0), X),
            (make_pipeline(StandardScaler(), perceptron), pd.get_dummies(X)),
        ):
            peer.fit(inputs[training], y[training])
            losses.append(log_loss(y[test], peer.predict_proba(inputs[test])))
        print(
            f"{shape:10} {losses[0]:.4f} {losses[1]:.4f} {losses[2]:.4f}  "
            f"{losses[0] / min(losses[1:]):.3f} {area:7,} {seconds:4.0f}",
            flush=True,
        )


def estimate_default_report(model: FixedClassifier) -> Report:
    options = flow.GenerateOptions()
    return estimate_report(Design(model, plan_for_board(model, options)), select_board(options))


def measure_partial_fit_rate() -> None:
    X = np.random.default_rng(0).normal(size=(500_000, 4))
    y = X[:, 0] * X[:, 1] > 0
    network = PosteriorNetwork(n_neurons=64).partial_fit(X[:100], y[:100])
    for chunk_size, row_count in ((len(X), len(X)), (100, 100_000), (1, 2000)):
        start = time.process_time()
        for offset in range(0, row_count, chunk_size):
            network.partial_fit(X[offset : offset + chunk_size], y[offset : offset + chunk_size])
        rate = row_count / (time.process_time() - start)
        print(f"partial_fit, 64 subclasses, {chunk_size:,} a call: {rate:,.0f} samples a second")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", metavar="DATA_DIR", type=Path, nargs="?", help="has train.parquet and test.parquet"
    )
    parser.add_argument("--max-luts", type=int, nargs="+", default=JET_AREAS, help="for the jets")
    parser.add_argument("--synthesize", action="store_true", help="count six-input LUTs with Yosys")
    parser.add_argument("--route", metavar="DIR", type=Path, help="route the jet taggers there")
    parser.add_argument("--generated", nargs="+", metavar="ROWSxCLASSES", help="table shapes")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="of the folds")
    warnings.simplefilter("ignore", ConvergenceWarning)
    args = parser.parse_args()
    if args.data:
        compare_jet_taggers(args.data, args.max_luts, args.synthesize, args.route)
    elif args.generated:
        compare_defaults(args.generated)
    else:
        measure_partial_fit_rate()
        compare_log_losses(args.seeds)
