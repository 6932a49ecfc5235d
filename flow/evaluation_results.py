"""The results of `evaluate`, as values, as text and as JSON."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from ..model.parameters import Label
from .evaluation_statistics import CONFIDENCE

_SUMMARY_LEVELS = (0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999)


@dataclass(frozen=True)
class Segment:
    """Consecutive rows, counted from 1 among the scored rows.

    `hit_rate` is the coverage of the central interval, or a classifier's accuracy.
    """

    first_row: int
    last_row: int
    loss: float
    hit_rate: float


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What the scores of all models have in common. `print` gives a summary.

    Attributes:
        rows: The number of scored rows.
        dropped_rows: The number of rows left out for missing values.
        training_rows: How many scored rows equal a training row. None without the training data.
        is_training_table: Whether the scored rows are those of the fit. None if that is unknown.
        flags: The number of rows that raised each flag, by its name in lower case.
        segments: The scores along the file.
    """

    target: str
    rows: int
    dropped_rows: int
    training_rows: int | None
    is_training_table: bool | None
    flags: dict[str, int]
    segments: tuple[Segment, ...]

    def describe_origin(self) -> str:
        """Return a sentence that says whether the model was trained on the scored rows."""
        if self.is_training_table:
            certainty = "Probably trained" if self.training_rows is None else "Trained"
            return f"{certainty} on these rows, so the result is optimistic."
        if self.training_rows:
            return f"Test rows, of which {self.training_rows:,} equal a training row."
        if self.training_rows == 0:
            return "Not trained on these rows."
        if self.is_training_table is None:
            return "The model does not record whether it was trained on these rows."
        return "Not the training table; whether the two share rows was not checked."

    def describe_flags(self) -> str:
        """Return the number of rows with each flag."""
        return ", ".join(
            f"{count:,} {name.replace('_', ' ')}" for name, count in self.flags.items()
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        return asdict(self)

    def to_json(self) -> str:
        """Return the output of `fractile evaluate --json`."""
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        dropped = (
            f", and {self.dropped_rows:,} incomplete ones dropped" if self.dropped_rows else ""
        )
        hit_rates = " ".join(f"{segment.hit_rate:.0%}" for segment in self.segments)
        return "\n".join(
            [
                f"{self.target}: {self.rows:,} rows scored{dropped}. {self.describe_origin()}",
                *self._format_scores(f"along the file: {hit_rates}"),
                f"flagged rows: {self.describe_flags()}",
            ]
        )

    def _format_scores(self, segments_line: str) -> list[str]:
        raise NotImplementedError


@dataclass(frozen=True)
class Baselines:
    """The losses of the model and of two baselines, all on the same random `rows` scored rows.

    `method` says which rows the baselines were fitted to.
    """

    rows: int
    model: float
    linear: float
    unconditional: float
    method: str


@dataclass(frozen=True)
class LevelScore:
    """The fractions of rows strictly above and below one quantile, with confidence intervals."""

    level: float
    above: float
    above_interval: tuple[float, float]
    below: float
    below_interval: tuple[float, float]

    @property
    def tail(self) -> tuple[str, float, float, tuple[float, float]]:
        """The nearer tail: its side, the expected and observed fractions, and the interval."""
        if self.level < 0.5:
            return "below", self.level, self.below, self.below_interval
        return "above", 1 - self.level, self.above, self.above_interval

    @property
    def verdict(self) -> str:
        """Whether the quantile is significantly "too low" or "too high", allowing for ties."""
        if self.above_interval[0] > 1 - self.level:
            return "too low"
        return "too high" if self.below_interval[0] > self.level else ""


@dataclass(frozen=True, kw_only=True)
class QuantileEvaluation(Evaluation):
    """The scores of a quantile model.

    Attributes:
        loss: The mean pinball loss over `loss_levels`: 0.05, 0.10 … 0.95, if the model takes them.
        baselines: None if there are too few rows to fit them.
        coverage: The fraction of rows within the quantiles at `coverage_levels`, ends included.
        levels: The calibration of each level, out to 0.001 and 0.999.
    """

    loss: float
    loss_levels: tuple[float, ...]
    baselines: Baselines | None
    coverage: float
    coverage_levels: tuple[float, float]
    levels: tuple[LevelScore, ...]

    @property
    def exceedance(self) -> dict[float, float]:
        """The fraction of rows above the quantile, by level."""
        return {score.level: score.above for score in self.levels}

    @property
    def nominal_coverage(self) -> float:
        """The coverage of a calibrated model."""
        return self.coverage_levels[1] - self.coverage_levels[0]

    def list_summary_levels(self) -> list[LevelScore]:
        """Return the levels that a summary shows: all but most of those of the loss."""
        return [
            score
            for score in self.levels
            if score.level in _SUMMARY_LEVELS or score.level not in self.loss_levels
        ] or list(self.levels)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"exceedance": self.exceedance}

    def _format_scores(self, segments_line: str) -> list[str]:
        first, last = self.loss_levels[0], self.loss_levels[-1]
        lines = [f"pinball loss over the levels {first:g} to {last:g}: {self.loss:.4g}"]
        if baselines := self.baselines:
            sample = f"; on {baselines.rows:,} rows, where the model has {baselines.model:.4g}"
            lines.append(
                f"baselines: linear {baselines.linear:.4g}, "
                f"unconditional {baselines.unconditional:.4g} "
                f"({baselines.method}{sample if baselines.rows < self.rows else ''})"
            )
        lines.append(f"  level  rows   expected  observed  {CONFIDENCE:.0%} confidence interval")
        for score in self.list_summary_levels():
            side, expected, observed, (low, high) = score.tail
            line = f"{score.level:7g}  {side}  {expected:8.2%}  {observed:8.2%}  "
            verdict = f"  the quantile is {score.verdict}" if score.verdict else ""
            lines.append(f"{line}{low:6.2%} to {high:6.2%}{verdict}")
        nominal = f"{100 * self.nominal_coverage:.4g}%"
        return [*lines, f"the {nominal} interval covers {self.coverage:.1%}; {segments_line}"]


@dataclass(frozen=True, kw_only=True)
class ClassEvaluation(Evaluation):
    """The scores of a classifier.

    Attributes:
        baseline_accuracy, baseline_log_loss: The best that any constant answer scores on the rows.
        confusion: `confusion[i][j]` counts the rows of class i that were predicted as class j, in
            the order of `labels`.
    """

    accuracy: float
    accuracy_interval: tuple[float, float]
    log_loss: float
    baseline_accuracy: float
    baseline_log_loss: float
    labels: tuple[Label, ...]
    confusion: list[list[int]]

    def _format_scores(self, segments_line: str) -> list[str]:
        low, high = self.accuracy_interval
        names = list(map(str, self.labels))
        table = [["", *names]]
        table += [[name, *map(str, row)] for name, row in zip(names, self.confusion, strict=True)]
        widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
        return [
            f"accuracy {self.accuracy:.2%} ({CONFIDENCE:.0%} confidence interval {low:.2%} to "
            f"{high:.2%}); {segments_line}",
            f"log loss {self.log_loss:.4g}",
            f"the best constant answer has the accuracy {self.baseline_accuracy:.2%} and the log "
            f"loss {self.baseline_log_loss:.4g}",
            "confusion matrix, with a row for each true class:",
            *("".join(map(str.rjust, row, widths, strict=True)) for row in table),
        ]
