"""Chooses the form and the size of a table network, by growing each form on one fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ....utils.errors import InputError
from ...parameters import Curve, Parameters
from ..area import LUTS_PER_UNWARP, estimate_curve_luts, estimate_quantile_head_luts
from ..tables.booster import TableBooster
from ..tables.features import FeatureSet
from ..tables.sizing import DEFAULT_MAX_TABLE_LUTS, FIRST_TABLE_LUTS, SizeSearch
from .context import NetworkRequest, TrainingContext
from .table_objective import MixtureObjective
from .target import fit_normal_score_warp, round_warp_slopes
from .trainer import WARP_SAMPLE_ROWS, TrainingSet

MAX_TABLE_KEEP = 2
WARP_KNOT_COUNT = 7  # fewer than a score gate's, since a segment costs as much as ten tables
FORM_TRIAL_LUTS = 600  # of tables, at which the forms are compared
MAX_TRIAL_LOSS_RATIO = 0.98  # against the plain form, for another form to be grown further
MAX_TRIAL_SCORE_RATIO = 1.06  # against the best form, beyond which a form is not grown further
# Without a bound, a second neuron must gain more: its bisection also costs half of the clock.
MAX_DEFAULT_MIXTURE_LOSS_RATIO = 0.95
MAX_TABLE_LUTS_PER_ROW = 0.4  # without a bound: about a table for ten rows
SMALL_TABLE_MAX_LUTS = 3400  # a smooth target of a few hundred rows can still use this many
MAX_TRAINING_ROWS = 200_000
SELECTION_WIDTH_FACTORS = (1.0, 1.2, 1.45)  # a large network is too narrow until it is calibrated


class TableForm(NamedTuple):
    keep: int
    use_normal_scores: bool


@dataclass(frozen=True, eq=False)
class TableTask:
    """The arguments of one boosting run."""

    form: TableForm
    features: FeatureSet
    rows: TrainingSet
    seed: int
    unwarp: Curve | None
    level_count: int

    def start(self) -> tuple[TableBooster, Callable[[TableBooster], Parameters]]:
        rows, rng = self.rows[:MAX_TRAINING_ROWS], np.random.default_rng(self.seed)
        objective = MixtureObjective(rows, self.form.keep, self.unwarp, self.level_count)
        return TableBooster(self.features, rows.X, objective, rng), objective.export_network


def list_table_tasks(
    context: TrainingContext, request: NetworkRequest, features: FeatureSet, rows: TrainingSet
) -> list[TableTask]:
    """Return a task on `rows` for each form that leaves room for tables, the plainest first."""
    warp = fit_normal_score_warp(rows.u[:WARP_SAMPLE_ROWS, 0, 0], WARP_KNOT_COUNT)
    return [
        TableTask(
            form,
            features,
            rows,
            context.draw_seed(),
            round_warp_slopes(warp) if form.use_normal_scores else None,
            context.level_count,
        )
        for form in _list_forms(context, request, features)
    ]


def choose_table_form(
    context: TrainingContext,
    request: NetworkRequest,
    tasks: list[TableTask],
    validation_set: TrainingSet,
) -> tuple[TableTask, SizeSearch[Parameters]]:
    """Grow every form a little, and those that show a gain to their best size."""
    loss = replace(context.selection_loss, width_factors=SELECTION_WIDTH_FACTORS)
    searches = [
        SizeSearch(
            *task.start(),
            partial(loss, rows=validation_set),
            _estimate_fixed_luts(context, task.form, task.features),
            request.max_luts,
        )
        for task in tasks
    ]
    searches = context.run_tasks(
        "choosing a form", SizeSearch.advance, [(search, FORM_TRIAL_LUTS) for search in searches]
    )
    is_bounded = np.isfinite(request.max_luts)
    supported_luts = max(MAX_TABLE_LUTS_PER_ROW * len(context.training_set), SMALL_TABLE_MAX_LUTS)
    default_luts = min(context.scale_by_effort(DEFAULT_MAX_TABLE_LUTS), supported_luts)
    max_table_luts = np.inf if is_bounded else default_luts
    indices = [0]
    for index, (task, search) in enumerate(zip(tasks, searches, strict=True)):
        is_default_mixture = task.form.keep > tasks[0].form.keep and not is_bounded
        max_ratio = MAX_DEFAULT_MIXTURE_LOSS_RATIO if is_default_mixture else MAX_TRIAL_LOSS_RATIO
        if search.best_loss < max_ratio * searches[0].best_loss:
            indices.append(index)
    if not is_bounded:  # under a bound, a plainer form has more room to catch up in
        limit = MAX_TRIAL_SCORE_RATIO * min(searches[index].best_score for index in indices)
        indices = [index for index in indices if searches[index].best_score <= limit]
    searches = context.run_tasks(
        "choosing a size",
        SizeSearch.advance,
        [(searches[index], max_table_luts) for index in indices],
    )
    best = int(np.argmin([search.best_score for search in searches]))
    return tasks[indices[best]], searches[best]


def _estimate_fixed_luts(context: TrainingContext, form: TableForm, features: FeatureSet) -> float:
    """Return the area of a core of `form` without its tables."""
    knot_count = context.unwarp_knot_count + WARP_KNOT_COUNT * form.use_normal_scores
    curves = [len(column.curve.x) for column in features.columns if column.curve]
    unwarp_luts = LUTS_PER_UNWARP * (knot_count > 2)
    head_luts = estimate_quantile_head_luts(form.keep, unwarp_luts, context.level_count)
    return features.input_luts + head_luts + sum(map(estimate_curve_luts, curves))


def _list_forms(
    context: TrainingContext, request: NetworkRequest, features: FeatureSet
) -> list[TableForm]:
    keep = request.keep or request.neuron_count
    if keep and (keep > MAX_TABLE_KEEP or keep != (request.neuron_count or keep)):
        raise InputError(
            f"a table gate keeps all of its 1 or 2 neurons, got n_neurons={request.neuron_count} "
            f"and keep={request.keep}"
        )
    plain, *others = [TableForm(count, False) for count in ([keep] if keep else [1, 2])]
    if request.use_input_curves is not False and not context.has_rare_values:
        others.insert(0, plain._replace(use_normal_scores=True))
    min_luts = _estimate_fixed_luts(context, plain, features)
    if min_luts >= request.max_luts:
        raise InputError(
            f"max_luts leaves {request.max_luts:,.0f} LUTs for the network, and the smallest one "
            f"takes about {min_luts:,.0f}"
        )
    room = request.max_luts - FIRST_TABLE_LUTS
    return [plain, *(f for f in others if _estimate_fixed_luts(context, f, features) < room)]
