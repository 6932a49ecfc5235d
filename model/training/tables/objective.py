"""The interface between table boosting and the loss that it minimizes."""

from abc import ABC, abstractmethod

import numpy as np

from ....utils.arrays import Floats
from ....utils.jit import jit_fastmath
from ..data.encoding import Singles

MAX_STEPS_PER_REFRESH = 6  # between exact gradients; first-order updates serve in between
MAX_BIAS_STEP = 0.7
# In nats. Where a rare class or neuron is frequent, a plain Newton step on its score diverges.
MAX_SCORE_STEP = np.float32(3)


class Objective(ABC):
    """A loss over rows, as a function of several outputs for each row.

    Attributes:
        initial_biases: The start of each output.
        units: The finest step of each output.
        output_luts: The area that each output costs beside its tables, once it varies.
        has_linear_terms: Whether each output may have linear terms.
        max_steps_per_refresh: The boosting steps between two calls of `compute_derivatives`.
    """

    initial_biases: Floats
    units: Floats
    output_luts: Floats
    has_linear_terms: tuple[bool, ...]
    max_steps_per_refresh = MAX_STEPS_PER_REFRESH

    @abstractmethod
    def compute_derivatives(self, outputs: Singles) -> Singles:
        """Return the negative gradient and a positive Hessian, shape (outputs, 2, rows)."""


def take_bias_step(outputs: Singles, derivatives: Singles) -> Floats:
    """Apply a Newton step on each output's bias to both arrays, and return the steps."""
    gradients, hessians = derivatives.sum(axis=2).astype(np.float64).T
    steps = (gradients / (hessians + 1e-12)).clip(-MAX_BIAS_STEP, MAX_BIAS_STEP)
    outputs += steps.astype(np.float32)[:, None]
    derivatives[:, 0] -= steps.astype(np.float32)[:, None] * derivatives[:, 1]
    return np.asarray(steps)


@jit_fastmath
def bound_score_step[T: (np.float32, Singles)](gradient: T, hessian: T) -> T:
    """Return `hessian`, raised where the Newton step would exceed `MAX_SCORE_STEP`."""
    return np.maximum(hessian, np.abs(gradient) / MAX_SCORE_STEP)
