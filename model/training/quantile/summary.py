"""The report of a fit: its held-out loss beside two baselines, and its coverage."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....utils.arrays import Bools
from ...floating.quantile_model import FloatModel
from ...metrics import FINE_LEVELS, compute_coverage, compute_pinball_loss, has_enough_tail_samples
from ...parameters import Gate, Parameters
from ..area import Resize, estimate_novelty_luts
from ..data.dataset import Dataset
from ..data.dependence import Dependence
from .baselines import predict_linear_quantiles, predict_unconditional_quantiles
from .target_range import compute_target_range
from .teacher_transfer import TeacherAgreement

ALARM_LEVELS = (0.9, 0.95, 0.99, 0.999, 0.9999)


@dataclass(frozen=True)
class Summary:
    """Losses are mean pinball losses over the levels 0.05 … 0.95, in the target's units.

    Losses and coverages are NaN if no row was held out.
    """

    method: str
    neurons: int
    keep: int
    rows: int
    held_out: int  # the rows on which the losses are measured
    loss: float
    linear_loss: float
    unconditional_loss: float
    coverage_50: float
    coverage_90: float
    unsupported: tuple[float, ...]  # upper levels p with too few rows beyond p and below 1 − p
    dependence: Dependence
    outlier_count: int  # rows whose stray target values count in no loss
    table_count: int  # the lookup tables in front of the neurons
    estimated_luts: int  # training's rough estimate, at one row a clock and without the link
    teacher_agreement: TeacherAgreement | None = None

    def __str__(self) -> str:
        size = f"{self.neurons} neuron{'s' * (self.neurons > 1)}, {self.keep} kept"
        if self.table_count:
            size = f"{self.table_count:,} lookup tables, {size}"
        lines = [f"{self.method}: {size}, {self.rows:,} rows"]
        if self.dependence.kind != "independent":
            lines.append(str(self.dependence))
        if self.outlier_count:
            lines.append(f"{self.outlier_count} stray target value(s) are left out of the loss")
        if self.held_out:
            last = "the last " if self.dependence.kind == "serial" else ""
            lines += [
                f"pinball loss on {last}{self.held_out:,} held-out rows: {self.loss:.4g} "
                f"(linear {self.linear_loss:.4g}, unconditional {self.unconditional_loss:.4g})",
                f"the 50% interval covers {self.coverage_50:.1%} of the held-out rows, "
                f"and the 90% interval {self.coverage_90:.1%}",
            ]
        else:
            lines.append("no held-out loss: it needs more rows, and a target of one column")
        if self.teacher_agreement:
            lines.append(str(self.teacher_agreement))
        if self.unsupported:
            level = self.unsupported[0]
            lines.append(
                f"too few rows to support the levels from {level:g} up and from {1 - level:g} down"
            )
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class FoldResult:
    """A network that was trained on `training_set` alone, and rows to validate it on."""

    training_set: Dataset
    validation_set: Dataset
    network: Parameters


class FitResult(NamedTuple):
    """What a method returns."""

    network: Parameters
    folds: list[FoldResult]
    luts: float  # the estimated area, without the novelty detector
    leakage_factor: float = 1.0  # the error on new rows ÷ that on the folds, which a teacher saw
    resize: Resize[FitResult] | None = None


def summarize_fit(method: str, gate: Gate, dataset: Dataset, result: FitResult) -> Summary:
    """Return the summary of a fit to `dataset`. `gate` is the final one, with its detector."""
    low, high = compute_target_range(dataset.y[:, 0])

    def is_inlier(rows: Dataset) -> Bools:
        return (rows.y[:, 0] >= low) & (rows.y[:, 0] <= high)

    folds = [
        replace(fold, validation_set=fold.validation_set[is_inlier(fold.validation_set)])
        for fold in result.folds
        if len(dataset.target_names) == 1 and is_inlier(fold.validation_set).any()
    ]
    # The last block of a series is the best guide to the loss, but too short to measure coverage.
    loss_folds = slice(1 if dataset.dependence.kind == "serial" else None)
    losses, coverages = np.full(3, np.nan), np.full(2, np.nan)
    if folds:
        weights = [fold.validation_set.weights.sum() for fold in folds]
        fold_losses, fold_coverages = zip(*map(_score_fold, folds), strict=True)
        losses = np.average(fold_losses[loss_folds], axis=0, weights=weights[loss_folds])
        coverages = np.average(fold_coverages, axis=0, weights=weights)
    sample_size = round(dataset.effective_count)
    return Summary(
        method=method,
        neurons=gate.neuron_count,
        keep=gate.keep,
        rows=dataset.weighted_count,
        held_out=sum(fold.validation_set.weighted_count for fold in folds[loss_folds]),
        loss=float(losses[0] * result.leakage_factor),
        linear_loss=float(losses[1]),
        unconditional_loss=float(losses[2]),
        coverage_50=float(coverages[0]),
        coverage_90=float(coverages[1]),
        unsupported=tuple(
            level for level in ALARM_LEVELS if not has_enough_tail_samples(sample_size, level)
        ),
        dependence=dataset.dependence,
        outlier_count=int(np.count_nonzero(~is_inlier(dataset))),
        table_count=len(gate.tables.entries) if gate.tables else 0,
        estimated_luts=round(result.luts + estimate_novelty_luts(gate.novelty)),
    )


def _score_fold(fold: FoldResult) -> tuple[list[float], list[float]]:
    """Return the network's, the linear and the unconditional loss, and the two coverages."""
    rows = fold.validation_set
    y, fine_quantiles = (
        rows.y[:, 0],
        FloatModel(fold.network).compute_quantiles(rows.X, FINE_LEVELS),
    )
    predictions = (
        fine_quantiles[:, 1::2],
        predict_linear_quantiles(fold.training_set, rows.X),
        predict_unconditional_quantiles(fold.training_set),
    )
    losses = [compute_pinball_loss(y, quantiles, weights=rows.weights) for quantiles in predictions]
    return losses, [
        compute_coverage(y, fine_quantiles, share, rows.weights) for share in (0.5, 0.9)
    ]
