"""Trains a table network on new rows, within the tables of an existing one."""

from dataclasses import replace

import numpy as np

from ...parameters import Parameters
from ..tables.refitting import refit_entries
from .context import NetworkRequest, TrainedNetworks, TrainingContext
from .table_forms import MAX_TRAINING_ROWS
from .table_gate import compute_table_in_sample_weight, count_calibration_folds
from .table_objective import MixtureObjective
from .trainer import TrainingSet


def retrain_table_networks(
    previous: Parameters, context: TrainingContext, request: NetworkRequest
) -> TrainedNetworks:
    """Refit the entries of `previous`, which predicts u, on all rows and without each fold."""
    rows, folds = context.training_set, context.folds[: count_calibration_folds(context)]
    tasks = [(previous, each) for each in [rows, *(rows[~fold] for fold in folds)]]
    final, *fold_networks = context.run_tasks("refitting tables", _refit_network, tasks)
    return TrainedNetworks(
        final, fold_networks, compute_table_in_sample_weight(context, final), 0.0
    )


def _refit_network(previous: Parameters, rows: TrainingSet) -> Parameters:
    gate, head, rows = previous.gate, previous.head, rows[:MAX_TRAINING_ROWS]
    assert gate.tables is not None
    width_slopes = head.variable_width.slopes if head.variable_width else 0 * gate.weights
    slopes = np.vstack([head.slopes[:, 0], width_slopes, gate.weights[1:]])
    biases = np.concatenate([head.location[:, 0], np.log(head.width[:, 0]), gate.bias[1:]])
    offsets = slopes @ gate.offset
    codes = gate.tables.encode(gate.expand_inputs(rows.X))
    objective = MixtureObjective(rows, gate.keep, None)
    tables, biases = refit_entries(
        gate.tables, codes, objective, biases + offsets, slopes @ gate.matrix
    )
    locations, log_widths, scores = np.split(biases - offsets, [gate.keep, 2 * gate.keep])
    gate = replace(gate, tables=tables, bias=np.append(0.0, scores))
    head = replace(head, location=locations[:, None], width=np.exp(log_widths)[:, None])
    return Parameters(gate, head, ("u",))
