"""The loss by which networks that predict u are compared."""

from dataclasses import dataclass, replace

import numpy as np

from ....utils.arrays import Floats
from ...floating.quantile_model import FloatModel
from ...metrics import LEVELS, compute_pinball_loss
from ...parameters import Parameters
from ..data.dataset import Dataset
from .target import TargetTransform
from .trainer import TrainingSet

SELECTION_LEVELS = LEVELS[::2]  # every other level ranks networks as well, in half the time
TAIL_SELECTION_LEVELS = np.array([0.005, 0.02, 0.98, 0.995])
MAX_SCORED_DRAWS = 4
MIN_LOSS_SHARE = 0.02  # of the dither's loss, whose sampling error could exceed the remainder


@dataclass(frozen=True, eq=False)
class SelectionLoss:
    """The pinball loss in u at `levels`, summed over the targets, less that of the dither.

    Even an exact network has the loss of the dither, which y does not contain. Left in, it would
    understate what a larger network gains on counts and ratings.

    The loss is the least over `width_factors`, which stand in for a later calibration.
    """

    levels: Floats
    dither_loss: float = 0.0
    width_factors: tuple[float, ...] = (1.0,)

    def __call__(self, network: Parameters, rows: TrainingSet) -> float:
        head, total = network.head, 0.0
        for target_index in range(rows.u.shape[2]):
            target = slice(target_index, target_index + 1)
            marginal = replace(
                head,
                location=head.location[:, target],
                slopes=head.slopes[:, target],
                width=head.width[:, target],
            )
            model = FloatModel(Parameters(network.gate, marginal, ("u",)))
            quantiles = model.compute_quantiles(rows.X, self.levels)
            draws = rows.u[:, :MAX_SCORED_DRAWS, target_index].T
            centres = np.median(quantiles, axis=1, keepdims=True)
            losses = [
                [compute_pinball_loss(u, widened, self.levels, rows.weights) for u in draws]
                for widened in (centres + f * (quantiles - centres) for f in self.width_factors)
            ]
            total += float(np.mean(losses, axis=1).min())
        return max(total - self.dither_loss, MIN_LOSS_SHARE * self.dither_loss) + 1e-12


def create_selection_loss(transform: TargetTransform | None, dataset: Dataset) -> SelectionLoss:
    """Return the loss for the target of `dataset`. `transform` is None for several targets."""
    if not transform:
        return SelectionLoss(SELECTION_LEVELS)
    levels = SELECTION_LEVELS
    if transform.has_rare_values:
        levels = np.append(levels, TAIL_SELECTION_LEVELS)
    lengths = np.ptp(transform.dither(dataset.y, np.array([0.0, 1.0])), axis=1)
    uniform_loss = np.mean(levels * (1 - levels)) / 2  # of a uniform variable of length 1
    return SelectionLoss(levels, float(uniform_loss * np.average(lengths, weights=dataset.weights)))
