"""The `tuned` method: transform the target, train networks, and calibrate on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numba
import numpy as np

from ....utils.progress import log
from ...parameters import Parameters
from ..data.dataset import Dataset
from .calibration import Calibration
from .candidates import (
    MAX_FOLD_ROWS,
    Candidate,
    calibrate_networks,
    choose_candidate,
    compute_target_loss,
)
from .context import (
    NetworkRequest,
    TeacherFunction,
    TrainedNetworks,
    TrainingContext,
    fit_encodings,
)
from .score_gate import find_largest_network, prepare_trial, train_score_networks
from .screening import select_columns
from .selection_loss import create_selection_loss
from .summary import FitResult
from .table_gate import train_table_networks
from .target import TargetTransform, fit_target_transform, rescale_head, standardize
from .teachers import MIN_DISTILLED_ROWS
from .trainer import TrainingSet
from .tree_gate import train_tree_networks

type GateTrainer = Callable[[TrainingContext, NetworkRequest], TrainedNetworks]

GATE_TRAINERS: dict[str, GateTrainer] = {
    "scores": train_score_networks,
    "tables": train_table_networks,
    "tree": train_tree_networks,
}
MIN_AUTO_TABLE_ROWS = 100  # with fewer, validation cannot show that tables beat a line
MIN_TABLE_LOSS = 0.003  # in mean absolute deviations of y: tables' input codes allow little less
MIN_AUTO_SCORE_NEURONS = 16  # under a bound that allows fewer, only tables are worth the time
MAX_TRIAL_SCORE_RATIO = 1.12  # against tables: what full training can gain over a short run

DITHER_DRAW_COUNT = 8
MAX_REDRAWN_ROWS = 20_000  # with more, one draw for each row averages the dither out
MIN_SCREENED_ROWS = 40
MAX_SCREENED_ROWS_PER_COLUMN = 500  # with more, training ignores a useless input by itself


@dataclass(frozen=True)
class TunedMethod:
    """The settings of the method, as `QuantileNetwork` describes them."""

    request: NetworkRequest
    gate: str = "scores"
    effort: float = 1.0
    job_count: int | None = None
    transform: TargetTransform | None = None  # fitted to the rows by default
    trainer: GateTrainer | None = None  # replaces that of `gate`
    teacher: TeacherFunction | None = None

    def fit(self, dataset: Dataset, rng: np.random.Generator) -> FitResult:
        """Return the calibrated network of the best gate."""
        if len(dataset.target_names) > 1:
            return self._fit_several_targets(dataset, rng)
        transform = self.transform or fit_target_transform(dataset.y[:, 0], dataset.weights)
        context = self._create_context(dataset, transform, rng)
        candidates = self._train_candidates(context, dataset)
        if all(each.has_unreachable_tail for each in candidates) and not context.has_rare_values:
            # The residuals have rare extremes that the target's own distribution did not show.
            context = self._create_context(dataset, replace(transform, has_rare_values=True), rng)
            networks = self._train_networks(self._list_gates(context)[0], context)
            candidates.append(calibrate_networks(networks, context, dataset))
        best = choose_candidate(candidates, context, self.request.max_luts)
        if self.teacher and not best.follows_teacher:
            log.warning(
                "The network is trained on the rows alone: distilling a teacher needs %d rows, and "
                "a target without rare extreme values",
                MIN_DISTILLED_ROWS,
            )
        return best.result

    def _fit_several_targets(self, dataset: Dataset, rng: np.random.Generator) -> FitResult:
        """Return a network that is not calibrated, since it has no quantiles."""
        context = self._create_context(dataset, None, rng)
        networks = self._train_networks(self._list_gates(context)[0], context)
        centre, unit, _ = standardize(dataset.y)
        head = rescale_head(networks.final.head, centre, unit)
        return FitResult(
            Parameters(networks.final.gate, head, dataset.target_names), [], networks.luts
        )

    def _train_candidates(self, context: TrainingContext, dataset: Dataset) -> list[Candidate]:
        """Train and calibrate each gate that may be the best."""

        def train(gate: str) -> Candidate:
            networks = self._train_networks(gate, context)
            return calibrate_networks(networks, context, dataset)

        if len(gates := self._list_gates(context)) == 1:
            return [train(gates[0])]
        search = prepare_trial(context, self.request)
        trial = search.run_trial()
        if _is_beyond_table_precision(trial.network, context, dataset):
            return [train("scores")]
        networks = self._train_networks("tables", context)
        tables = calibrate_networks(networks, context, dataset)
        may_win = trial.score < MAX_TRIAL_SCORE_RATIO * search.score_networks(networks)
        return [tables, train("scores")] if may_win or tables.has_unreachable_tail else [tables]

    def _list_gates(self, context: TrainingContext) -> list[str]:
        """Return the gates to train and compare."""
        if self.gate != "auto":
            return [self.gate]
        rows, request = context.training_set, self.request
        if request.neuron_count or request.keep or rows.u.shape[2] > 1:
            return ["scores"]
        largest = find_largest_network(context, request)
        if largest is None:
            return ["tables"]
        if len(rows) < MIN_AUTO_TABLE_ROWS or (context.has_rare_values and largest.keep > 1):
            return ["scores"]
        return (
            ["scores", "tables"] if largest.neuron_count >= MIN_AUTO_SCORE_NEURONS else ["tables"]
        )

    def _train_networks(self, gate: str, context: TrainingContext) -> TrainedNetworks:
        return (self.trainer or GATE_TRAINERS[gate])(context, self.request)

    def _create_context(
        self, dataset: Dataset, transform: TargetTransform | None, rng: np.random.Generator
    ) -> TrainingContext:
        if transform:
            draw_count = DITHER_DRAW_COUNT if len(dataset) < MAX_REDRAWN_ROWS else 1
            strata = (np.arange(draw_count) + rng.random((len(dataset), 1))) / draw_count
            u = transform.dither(dataset.y, rng.permuted(strata, axis=1))[:, :, None]
        else:
            u = standardize(dataset.y)[2][:, None]

        column_count = len(dataset.columns)
        context = TrainingContext(
            TrainingSet(dataset.X, u, dataset.weights),
            dataset.make_folds(),
            *fit_encodings(dataset.columns, dataset.X, np.ones(column_count, np.bool_)),
            effort=self.effort,
            job_count=self.job_count or numba.config.NUMBA_NUM_THREADS,  # type: ignore[attr-defined]
            rng=rng,
            dependence=dataset.dependence,
            transform=transform,
            selection_loss=create_selection_loss(transform, dataset),
            teacher=self.teacher,
            level_count=self.request.level_count,
        )
        is_small = MIN_SCREENED_ROWS <= len(dataset) < MAX_SCREENED_ROWS_PER_COLUMN * column_count
        # Screening would drop an input that predicts only rare values, or whose use only a teacher
        # with more rows could learn.
        can_screen = transform and not context.has_rare_values and not self.teacher
        if can_screen and column_count > 1 and is_small:
            return context.restrict_columns(select_columns(context))
        return context


def _is_beyond_table_precision(
    network: Parameters, context: TrainingContext, dataset: Dataset
) -> bool:
    """Return whether the first fold's `network` has less loss than tables could reach."""
    assert context.transform is not None
    rows = dataset[context.folds[0]][:MAX_FOLD_ROWS]
    y = np.clip(rows.y[:, 0], context.transform.low, context.transform.high)
    loss = compute_target_loss(Calibration(context.transform).apply(network), rows, context)
    return loss <= MIN_TABLE_LOSS * float(np.abs(y - np.median(y)).mean())
