"""What a user's teacher changes in distillation: the labels, the calibration and the summary.

The teacher gives each generated row its mean. The shape about that mean comes from the built-in
ensemble, whose errors were measured on rows that it had not seen.
"""

from typing import NamedTuple

import numpy as np

from ....utils.arrays import Floats
from ....utils.progress import log
from ...floating.quantile_model import FloatModel
from ...parameters import Parameters
from ..data.dataset import Dataset
from .context import OutOfFoldMedians, TeacherFunction, TrainedNetworks, TrainingContext
from .stacking import LEVEL_WEIGHTS
from .target import TargetTransform

MEDIAN_LEVEL = np.array([0.5])
ERROR_CLIP_LEVEL = 0.99  # so that a few outliers do not decide a ratio of variances
LUTS_PER_FREE_PARAMETER = 8  # the least measured, with teachers that memorise their rows
MAX_COMPARED_ROWS = 50_000


class TeacherAgreement(NamedTuple):
    """How a network's medians compare with its teacher's predictions, on the training rows."""

    r_squared: float  # the share of the variance of the predictions that the medians reproduce
    rms_difference: float  # in the target's units

    def __str__(self) -> str:
        return (
            f"agreement with the teacher on the training rows: R² {self.r_squared:.4f}, "
            f"RMS difference {self.rms_difference:.4g}"
        )


def shift_quantiles(quantiles: Floats, means: Floats, transform: TargetTransform) -> Floats:
    """Return `quantiles` of u at `TEACHER_LEVELS`, each row moved to its mean of y in `means`."""
    ends = [transform.unwarp(quantiles) @ LEVEL_WEIGHTS, means]
    # At a point mass, `dither` gives the middle of its interval of u.
    origins, destinations = transform.dither(np.array(ends), np.array(0.5))
    return np.asarray(quantiles + (destinations - origins)[:, None])


def estimate_leakage_factor(
    networks: TrainedNetworks, context: TrainingContext, reference: OutOfFoldMedians
) -> float:
    """Return the error on new rows ÷ that of the fold networks on their held-out rows.

    The teacher has seen the held-out rows, and passes part of their noise on, so that error is a
    lower bound. The upper bound treats each difference from the `reference`, which has not seen
    them, as independent error. No rows can tell where between the bounds the truth lies. The result
    is their mean, or less if the network is too small to hold that much noise.
    """
    rows, parts = context.training_set, []
    for network, indices, medians in zip(networks.fold_networks, *reference, strict=False):
        u, students = rows.u[indices, 0, 0], _predict_medians(network, rows.X[indices])
        parts.append([u - students, u - medians, students - medians])
    errors = np.abs(np.hstack(parts))
    errors = np.minimum(errors, np.quantile(errors, ERROR_CLIP_LEVEL, axis=1, keepdims=True))
    observed, *independent = np.sqrt(np.mean(errors**2, axis=1)) + 1e-12
    sample_size = len(rows) / context.dependence.design_effect
    max_factor = 1 + networks.luts / LUTS_PER_FREE_PARAMETER / sample_size
    return float(np.clip((1 + np.hypot(*independent) / observed) / 2, 1, max_factor))


def check_teacher(teacher: TeacherFunction, dataset: Dataset) -> None:
    """Evaluate `teacher` before any training, and warn if a constant predicts the target better."""
    rows = dataset[:MAX_COMPARED_ROWS]
    y = rows.y[:, 0]
    teacher_error, constant_error = np.mean((y - teacher(rows.X)) ** 2) ** 0.5, y.std()
    if teacher_error > constant_error > 0:
        log.warning(
            "The teacher's RMS error on the training rows is %.4g, and a constant's is %.4g: check "
            "the order of its inputs, and the units of its output",
            teacher_error,
            constant_error,
        )


def measure_agreement(
    network: Parameters, teacher: TeacherFunction, dataset: Dataset
) -> TeacherAgreement:
    """Return how closely `network`, which predicts y, follows `teacher`."""
    X = dataset.X[:MAX_COMPARED_ROWS]
    values = teacher(X)
    mean_square = float(np.mean((_predict_medians(network, X) - values) ** 2))
    r_squared = 1 - mean_square / values.var() if np.ptp(values) else np.nan
    return TeacherAgreement(float(r_squared), mean_square**0.5)


def _predict_medians(network: Parameters, X: Floats) -> Floats:
    return FloatModel(network).compute_quantiles(X, MEDIAN_LEVEL)[:, 0]
