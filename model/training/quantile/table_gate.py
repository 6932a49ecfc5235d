"""Trains a network whose neurons are sums of lookup tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ....utils.errors import InputError
from ...parameters import Parameters
from ..area import Resize
from ..tables.features import FeatureSet, fit_feature_set
from ..tables.projections import STEP_COUNT
from ..tables.run import POLISHING_SWEEPS, RunResult, TableRun, combine_runs
from .context import DistillationData, NetworkRequest, TrainedNetworks, TrainingContext
from .table_forms import choose_table_form, list_table_tasks
from .teachers import can_distil, get_distillation_data
from .trainer import TrainingSet

MAX_VALIDATION_ROWS = 6000
MIN_REAL_VALIDATION_ROWS = 1000  # fewer are too noisy without generated ones
REAL_ROW_WEIGHT = 3  # beside 1 for a generated row
MIXTURE_IN_SAMPLE_WEIGHT, MIN_MIXTURE_ROWS_PER_TABLE = 0.75, 60
HALF_WEIGHT_ROWS_PER_TABLE = 300  # overfitting then narrows an interval by about 1%
CALIBRATION_ROWS = 1500  # held out, which place the 90% interval's coverage to about 0.8%


def train_table_networks(context: TrainingContext, request: NetworkRequest) -> TrainedNetworks:
    """Choose the form and the area on the first fold, then train the other networks."""
    rows = context.training_set
    if rows.u.shape[2] > 1:
        raise InputError(f"a table gate needs a target of one column, got {rows.u.shape[2]}")
    final_set, fold_sets, validation_set = _prepare_rows(context)
    search_set = fold_sets[0] if fold_sets else rows

    def fit_features(training_set: TrainingSet) -> FeatureSet:
        draws, step_count = training_set.u[:, :, 0], context.scale_by_effort(STEP_COUNT)
        encoding = context.linear_encoding
        return fit_feature_set(
            encoding, training_set.X, draws, step_count, context.rng, max_luts=request.max_luts
        )

    tasks = list_table_tasks(context, request, fit_features(search_set), search_set)
    task, search = choose_table_form(context, request, tasks, validation_set[:MAX_VALIDATION_ROWS])

    # The final network continues from the first fold's, which the other folds must not see.
    final_task = replace(task, rows=final_set, seed=context.draw_seed())
    runs = [TableRun(final_task.start, search.best_state, POLISHING_SWEEPS)]
    for fold_set in fold_sets[1 : count_calibration_folds(context)]:
        fold_task = replace(
            task, features=fit_features(fold_set), rows=fold_set, seed=context.draw_seed()
        )
        runs.append(TableRun(fold_task.start))
    train_runs = partial(_train_runs, context)
    results = train_runs(runs, search.best_luts)
    if context.folds:
        results.insert(1, (search.best_model, TableRun(task.start, search.best_state)))
    create_networks = partial(_create_networks, context)
    return combine_runs(results, search.fixed_luts, search.best_luts, create_networks, train_runs)


def _prepare_rows(context: TrainingContext) -> DistillationData:
    """Return the rows to train and validate on: the real ones, and those that teachers label."""
    rows, folds = context.training_set, context.folds
    if not can_distil(context):
        return DistillationData(
            rows, [rows[~fold] for fold in folds], rows[folds[0]] if folds else rows
        )
    distilled = get_distillation_data(context)
    if context.teacher:
        return distilled
    # Only real rows show the detail that lies between neighbours.
    rows = replace(rows, weights=REAL_ROW_WEIGHT * rows.weights / rows.weights.mean())
    pairs = zip(distilled.fold_training_sets, folds, strict=False)
    validation_set = rows[folds[0]]
    if len(validation_set) < MIN_REAL_VALIDATION_ROWS:
        generated = distilled.validation_set[: MAX_VALIDATION_ROWS - len(validation_set)]
        validation_set = generated.append_rows(validation_set)
    return DistillationData(
        distilled.training_set.append_rows(rows),
        [each.append_rows(rows[~fold]) for each, fold in pairs],
        validation_set,
    )


def _train_runs(
    context: TrainingContext, runs: Sequence[TableRun[Parameters]], table_luts: float
) -> list[RunResult[Parameters]]:
    return context.run_tasks("growing tables", TableRun.train, [(run, table_luts) for run in runs])


def _create_networks(
    context: TrainingContext,
    networks: Sequence[Parameters],
    luts: float,
    resize: Resize[TrainedNetworks],
) -> TrainedNetworks:
    final, *fold_networks = networks
    in_sample_weight = compute_table_in_sample_weight(context, final)
    return TrainedNetworks(final, fold_networks, in_sample_weight, luts, resize)


def compute_table_in_sample_weight(context: TrainingContext, network: Parameters) -> float:
    """Return the calibration weight of the rows that `network` was trained on.

    They place the tails more precisely than a fold does, where they are too many for the tables to
    overfit. A mixture's levels also depend on its own weights, which the folds cannot show.
    """
    assert network.gate.tables is not None
    if context.dependence.kind != "independent" or context.teacher:
        return 0.0
    row_count, table_count = len(context.training_set), len(network.gate.tables.entries)
    if network.gate.keep > 1 and row_count >= MIN_MIXTURE_ROWS_PER_TABLE * table_count:
        return MIXTURE_IN_SAMPLE_WEIGHT
    if can_distil(context):
        return 0.0
    return row_count / (row_count + HALF_WEIGHT_ROWS_PER_TABLE * max(table_count, 1))


def count_calibration_folds(context: TrainingContext) -> int:
    """Return how many folds hold out `CALIBRATION_ROWS` rows. A series uses all blocks."""
    if not context.folds or context.dependence.kind != "independent":
        return len(context.folds)
    return -(-CALIBRATION_ROWS // int(context.folds[0].sum()))
