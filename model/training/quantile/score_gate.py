"""Plans and trains a network whose gate is a linear score for each neuron."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from ....utils.errors import InputError
from .context import (
    NetworkRequest,
    TrainedNetworks,
    TrainingContext,
    compute_in_sample_weight,
)
from .input_pruning import find_collinear_features, select_needed_columns
from .search import (
    CANDIDATE_KEEPS,
    CANDIDATE_SIZES,
    DEFAULT_MAX_NEURONS,
    NetworkSearch,
    estimate_network_luts,
)
from .teachers import SMALL_TABLE_ROWS, can_distil, get_distillation_data
from .trainer import NetworkConfig, TrainingSet, train_network

DEFAULT_KEEP = 4
MIN_SEARCH_ROWS = 20  # fewer rows cannot tell two networks apart
MAX_SEARCH_ROWS = 200_000
SEARCH_WEIGHT_DECAY = 3
# A small table of rare or dependent values has a noisy held-out loss, and needs more folds.
MAX_NOISY_ROWS = 10_000
NOISY_FOLD_COUNT = 3
NOISY_WEIGHT_DECAY = 15
MIN_OVERFIT_RATIO = 1.2  # held-out ÷ in-sample loss, from which a large table is distilled
MAX_MULTI_FOLD_ROWS = 400_000  # with more, one fold is precise enough
MAX_PRUNED_SCORE_RATIO = 1.05  # short runs are noisy, and the saving in word lengths is not counted
MAX_RESTARTED_NEURONS = 16  # small networks train quickly, and end in poorer optima
RESTART_COUNT = 4
RESTART_SCORING_ROWS = 20_000
# The final network's steps ÷ those of a fold's. More steps cannot overfit these training sets.
DISTILLED_STEP_FACTOR, LARGE_TABLE_STEP_FACTOR = 3, 2


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """A network's configuration, its training set, and that of each fold's network."""

    config: NetworkConfig
    training_set: TrainingSet
    fold_training_sets: list[TrainingSet]
    is_distilled: bool = False


def train_score_networks(context: TrainingContext, request: NetworkRequest) -> TrainedNetworks:
    """Train the final network and those of the folds."""
    if not request.neuron_count:
        context = _prune_inputs(context, request)
    plan = _plan_training(context, request)
    config, fold_training_sets = plan.config, plan.fold_training_sets
    if plan.is_distilled:  # the teachers have memorised the real rows
        in_sample_weight, step_factor = 0.0, DISTILLED_STEP_FACTOR
    else:
        in_sample_weight, step_factor = compute_in_sample_weight(context, config.neuron_count), 1
    if in_sample_weight == 1:
        fold_training_sets, step_factor = fold_training_sets[:1], LARGE_TABLE_STEP_FACTOR
    is_restarted = config.neuron_count <= MAX_RESTARTED_NEURONS and bool(context.folds)
    start_count = RESTART_COUNT if is_restarted else 1

    final_config = replace(config, step_count=config.step_count * step_factor)
    tasks = [context.make_task(final_config, plan.training_set) for _ in range(start_count)]
    tasks += [context.make_task(config, training_set) for training_set in fold_training_sets]
    networks = context.run_tasks("training", train_network, tasks)
    final = networks[0]
    if is_restarted:
        rows = plan.training_set[:RESTART_SCORING_ROWS]
        final = min(networks[:start_count], key=partial(context.selection_loss, rows=rows))
    return TrainedNetworks(
        final, networks[start_count:], in_sample_weight, estimate_network_luts(context, config)
    )


def find_largest_network(context: TrainingContext, request: NetworkRequest) -> NetworkConfig | None:
    """Return the largest network without curves that `request` allows, or None if none fits."""
    max_size = request.neuron_count or max(DEFAULT_MAX_NEURONS, request.keep or 0)
    sizes = [max_size] if request.neuron_count else [max_size, *CANDIDATE_SIZES[::-1]]
    keeps = [request.keep] if request.keep else CANDIDATE_KEEPS[::-1]
    # Within a bound, several kept neurons are worth their head only beside a large gate.
    for size, keep in product(sizes, keeps):
        config = NetworkConfig(size, min(keep, size), 0, SEARCH_WEIGHT_DECAY)
        is_valid = size >= (request.keep or 1)
        if is_valid and estimate_network_luts(context, config) <= request.max_luts:
            return replace(config, seeds_tails=context.has_rare_values)
    return None


def prepare_trial(context: TrainingContext, request: NetworkRequest) -> NetworkSearch:
    """Return a search on the first fold alone, with the rows that a full search would start on."""
    base = _configure_short_run(context, request)
    if _starts_with_distillation(context, base):
        _, fold_sets, validation_set = get_distillation_data(context, base.neuron_count)
        return NetworkSearch(context, [(fold_sets[0], validation_set)], base, request)
    search = _prepare_direct_search(context, request, base)
    return replace(search, splits=search.splits[:1])


def _prune_inputs(context: TrainingContext, request: NetworkRequest) -> TrainingContext:
    """Return `context` without collinear inputs, if a short run does about as well without them."""
    rows, encoding = context.training_set, context.linear_encoding
    is_kept = np.ones(len(encoding.knots), np.bool_)
    can_compare = len(rows) >= MIN_SEARCH_ROWS and rows.u.shape[2] == 1
    if (
        not can_compare
        or context.has_rare_values
        or not len(find_collinear_features(encoding, is_kept))
    ):
        return context
    # Without the loss of the dither, short runs on an exact lattice differ by their seeds alone.
    selection_loss = replace(context.selection_loss, dither_loss=0)
    search = prepare_trial(replace(context, selection_loss=selection_loss), request)
    trial = search.run_trial()
    is_needed = select_needed_columns(trial.network, encoding, search.splits[0][0])
    if is_needed[encoding.column_indices].all():
        return context
    pruned = context.restrict_columns(is_needed)
    score = prepare_trial(replace(pruned, selection_loss=selection_loss), request).run_trial().score
    return pruned if score < MAX_PRUNED_SCORE_RATIO * trial.score else context


def _configure_short_run(context: TrainingContext, request: NetworkRequest) -> NetworkConfig:
    """Return the largest network that `request` allows, with the schedule of a search."""
    base, row_count = find_largest_network(context, request), len(context.training_set)
    if base is None:
        raise InputError(
            f"no network with gate='scores', n_neurons={request.neuron_count} and "
            f"keep={request.keep} fits the {request.max_luts:,.0f} LUTs that max_luts leaves for it"
        )
    if _starts_with_distillation(context, base):
        return _shorten_for_distillation(context, base)
    return replace(base, step_count=context.scale_by_effort(np.clip(row_count / 4, 2500, 8000)))


def _shorten_for_distillation(context: TrainingContext, config: NetworkConfig) -> NetworkConfig:
    step_count = context.scale_by_effort(min(8 * len(context.training_set), 1600))
    return replace(config, step_count=step_count, weight_decay=0)


def _starts_with_distillation(context: TrainingContext, base: NetworkConfig) -> bool:
    """Return whether to distil without first testing if the real rows are overfitted."""
    is_small = len(context.training_set) < SMALL_TABLE_ROWS
    is_indicated = is_small or base.neuron_count > DEFAULT_MAX_NEURONS or bool(context.teacher)
    return is_indicated and can_distil(context, base.neuron_count)


def _plan_training(context: TrainingContext, request: NetworkRequest) -> TrainingPlan:
    """Choose between training on the real rows and distillation, and choose the network."""
    neuron_count, keep, use_input_curves, *_ = request
    rows, base = context.training_set, _configure_short_run(context, request)
    if len(rows) < MIN_SEARCH_ROWS:
        size = neuron_count or keep or 1
        config = NetworkConfig(
            neuron_count=size,
            keep=min(keep or DEFAULT_KEEP, size),
            step_count=128,
            weight_decay=200,
            batch_size=32,
            use_input_curves=bool(use_input_curves),
        )
        return TrainingPlan(config, rows, [rows[~fold] for fold in context.folds])

    if _starts_with_distillation(context, base):
        return _plan_distillation(context, request, base)

    search = _prepare_direct_search(context, request, base)
    form = search.choose_form()
    config, overfit_ratio = search.choose_size(form)
    if can_distil(context) and overfit_ratio >= MIN_OVERFIT_RATIO:
        form = _shorten_for_distillation(context, form)
        return _plan_distillation(context, request, form, is_form_chosen=True)
    size_factor = max(base.neuron_count / DEFAULT_MAX_NEURONS, 1) ** 0.5
    step_count = context.scale_by_effort(
        size_factor * np.clip(len(rows), 2500, max(16000, len(rows) / 16))
    )
    folds = context.folds[:1] if len(rows) > MAX_MULTI_FOLD_ROWS else context.folds
    return TrainingPlan(
        replace(config, step_count=step_count), rows, [rows[~fold] for fold in folds]
    )


def _prepare_direct_search(
    context: TrainingContext, request: NetworkRequest, base: NetworkConfig
) -> NetworkSearch:
    rows, folds = context.training_set, context.folds[:1]
    is_noisy = context.has_rare_values or context.dependence.kind != "independent"
    if is_noisy and len(rows) < MAX_NOISY_ROWS:
        folds = context.folds[:NOISY_FOLD_COUNT]
        base = replace(base, step_count=base.step_count // 2, weight_decay=NOISY_WEIGHT_DECAY)
    splits = [(rows[np.flatnonzero(~fold)[:MAX_SEARCH_ROWS]], rows[fold]) for fold in folds]
    return NetworkSearch(context, splits, base, request)


def _plan_distillation(
    context: TrainingContext,
    request: NetworkRequest,
    base: NetworkConfig,
    is_form_chosen: bool = False,
) -> TrainingPlan:
    row_count = len(context.training_set)
    labelled, fold_sets, _ = get_distillation_data(context, base.neuron_count)
    split = len(labelled) // 6
    search = NetworkSearch(context, [(labelled[split:], labelled[:split])], base, request)
    form = base if is_form_chosen else search.choose_form()
    config, _ = search.choose_size(form)

    size_factor = (config.neuron_count / DEFAULT_MAX_NEURONS) ** 0.5
    if size_factor <= 1:
        step_count = context.scale_by_effort(size_factor * min(14 * row_count, 3500))
        config = replace(config, step_count=step_count, weight_decay=1)
    else:  # each of many neurons is in few rows of a batch, but decays at every step
        step_count = context.scale_by_effort(
            size_factor * min(7 * row_count, 1750 + row_count / 12)
        )
        config = replace(
            config, step_count=step_count, weight_decay=size_factor**-3, batch_size=256
        )
    return TrainingPlan(config, labelled, fold_sets, is_distilled=True)
