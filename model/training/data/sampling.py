"""The random numbers of a fit."""

import numpy as np
from sklearn.utils import check_random_state

from ....utils.arrays import Floats, Ints
from ....utils.errors import InputError

type RandomState = int | np.random.RandomState | None


def create_generator(random_state: RandomState) -> np.random.Generator:
    """Return the generator of one fit, from a seed as scikit-learn takes it."""
    try:
        return np.random.default_rng(int(check_random_state(random_state).randint(2**31)))
    except ValueError as error:
        raise InputError(f"random_state must be a valid seed, got {random_state!r}") from error


def sample_indices(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Return `count` shuffled indices, by systematic sampling in proportion to `weights`."""
    cumulative = np.cumsum(weights)
    boundaries = np.floor(cumulative / cumulative[-1] * count + rng.random()).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(len(weights)), np.diff(boundaries, prepend=0)))
