"""Loss and coverage of distilled fixed-point models beside their teachers, as Markdown.

DATA_DIR holds a directory for each set, with a train.csv and a test.csv whose last column is the
target. A teacher's quantiles are its prediction plus those of its cross-validated residuals.
"""

import argparse
import os
import time
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NUMBA_NUM_THREADS="1")

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from fractile import flow
from fractile.flow.planning import compute_area
from fractile.flow.sizing import evaluate_model
from fractile.model.metrics import LEVELS, compute_coverage, compute_pinball_loss

HEADER = (
    "Set | Teacher | Teacher's loss | Loss | Ratio | 90% covers | Agreement, R² | Area | Fit, s"
)


def standardize_inputs_and_target(regressor):
    pipeline = make_pipeline(StandardScaler(), regressor)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


TEACHERS = {
    "lightgbm": lightgbm.LGBMRegressor(n_estimators=300, n_jobs=1, verbose=-1),
    "pipeline": standardize_inputs_and_target(SVR()),
    "perceptron": standardize_inputs_and_target(
        MLPRegressor(hidden_layer_sizes=(64, 64), random_state=0)
    ),
    "forest": ExtraTreesRegressor(random_state=0),  # reproduces each training target exactly
}


def measure_teacher(teacher, train, test):
    """Fit `teacher`, and return its test loss."""
    X, y = train.iloc[:, :-1], train.iloc[:, -1].to_numpy()
    residuals = y - cross_val_predict(teacher, X, y, cv=KFold(5, shuffle=True, random_state=0))
    means = teacher.fit(X, y).predict(test.iloc[:, :-1])
    quantiles = means[:, None] + np.quantile(residuals, LEVELS)
    return compute_pinball_loss(test.iloc[:, -1].to_numpy(), quantiles)


def measure_distillation(teacher, train, test, max_luts):
    """Return the table's cells from "Teacher's loss" on."""
    teacher_loss = measure_teacher(teacher, train, test)
    options = flow.FitOptions(teacher=teacher, max_luts=max_luts)
    start = time.process_time()
    network = flow.fit(train, train.columns[-1], options)
    seconds = time.process_time() - start
    model = flow.quantize(network, train)
    y, quantiles = test.iloc[:, -1].to_numpy(), model.predict(test, LEVELS)
    loss = compute_pinball_loss(y, quantiles)
    report = evaluate_model(network, model, flow.GenerateOptions(), max_luts).report
    return [
        f"{teacher_loss:.4g}",
        f"{loss:.4g}",
        f"{loss / teacher_loss:.3f}",
        f"{compute_coverage(y, quantiles, 0.9):.1%}",
        f"{network.summary_.teacher_agreement.r_squared:.3f}",
        f"{compute_area(report):,}",
        f"{seconds:.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA_DIR", type=Path)
    parser.add_argument("--sets", nargs="+", default=["power", "kin8nm"])
    parser.add_argument("--teachers", nargs="+", choices=TEACHERS, default=list(TEACHERS))
    parser.add_argument("--max-luts", type=int, default=5000)
    args = parser.parse_args()
    print(f"| {HEADER} |", "|---" * (HEADER.count("|") + 1) + "|", sep="\n")
    for set_name in args.sets:
        train, test = (pd.read_csv(args.data / set_name / f"{n}.csv") for n in ("train", "test"))
        for name in args.teachers:
            cells = measure_distillation(TEACHERS[name], train, test, args.max_luts)
            print("|", " | ".join([set_name, name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
