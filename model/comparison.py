"""The error of a fixed-point model against the float network from which it was quantized."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..utils.arrays import Floats, Ints


@dataclass(frozen=True)
class TailComparison:
    """Float against fixed point at the tail levels, which the loss hardly reflects.

    Attributes:
        levels: The levels compared.
        rms_error, max_error: The difference between the quantiles, in the target's units.
        violating_fraction: The rows that leave their `TailBands` without raising `SATURATED`.
        saturated_fraction: The rows that raise `SATURATED` at one of the levels.
    """

    levels: tuple[float, ...]
    rms_error: float
    max_error: float
    violating_fraction: float
    saturated_fraction: float

    def __str__(self) -> str:
        return (
            f"At the levels {', '.join(f'{level:g}' for level in self.levels)}: "
            f"{self.rms_error:.3g} rms, {self.max_error:.3g} at most; "
            f"{self.violating_fraction:.1%} of rows outside the tolerance, "
            f"{self.saturated_fraction:.1%} saturated"
        )


@dataclass(frozen=True)
class Comparison:
    """Float against fixed point, on a set of rows.

    Attributes:
        float_loss, fixed_loss: The mean pinball loss or log loss; NaN without targets.
        rms_error, max_error: The difference between the two models' predictions, in the target's
            units or as a probability.
        flagged_row_count: The number of rows for which the fixed-point model raises a flag.
        row_count: The number of rows compared.
        tails: The comparison at the tail levels, if the model has any.
    """

    float_loss: float
    fixed_loss: float
    rms_error: float
    max_error: float
    flagged_row_count: int
    row_count: int
    tails: TailComparison | None = None

    @classmethod
    def from_errors(cls, errors: Floats, flags: Ints, float_loss: float, fixed_loss: float) -> Self:
        """Summarize the prediction `errors`, shape (rows, outputs), and the `flags` of each row."""
        return cls(
            float_loss=float_loss,
            fixed_loss=fixed_loss,
            rms_error=float(np.sqrt(np.mean(errors**2))),
            max_error=float(np.abs(errors).max()),
            flagged_row_count=int(np.count_nonzero(flags)),
            row_count=len(errors),
        )

    def __str__(self) -> str:
        lines = []
        if not np.isnan(self.float_loss):
            change = f" ({self.fixed_loss / self.float_loss - 1:+.2%})" if self.float_loss else ""
            lines.append(
                f"Loss on {self.row_count:,} rows: {self.float_loss:.5g} in floating point, "
                f"{self.fixed_loss:.5g} in fixed point{change}"
            )
        lines.append(
            f"Float to fixed error: {self.rms_error:.3g} rms, {self.max_error:.3g} at most; "
            f"{self.flagged_row_count:,} rows flagged"
        )
        if self.tails:
            lines.append(str(self.tails))
        return "\n".join(lines)


def compute_log_loss(classes: Ints, probabilities: Floats) -> float:
    """Return the mean of −ln P(true class), for `probabilities` of shape (rows, classes)."""
    return float(-np.log(probabilities[np.arange(len(classes)), classes]).mean())
