"""Online learning on a source whose two labels swap halfway through."""

from collections.abc import Iterable

import numpy as np

from ...model import PosteriorNetwork
from ...utils.arrays import Bools, Floats

SAMPLES_BEFORE_SWITCH = 4000
SAMPLES_AFTER_SWITCH = 4000
WINDOW_LENGTH = 50  # samples per measured error rate
_SUBCLASS_COUNT = 4  # per class


def generate_samples(noise_std: float, seed: int) -> tuple[Floats, Bools]:
    """Return points in four clusters at (±1, ±1), and labels in an XOR pattern that swaps once."""
    rng = np.random.default_rng(seed)
    centers = rng.choice([-1, 1], (SAMPLES_BEFORE_SWITCH + SAMPLES_AFTER_SWITCH, 2))
    is_swapped = np.arange(len(centers)) >= SAMPLES_BEFORE_SWITCH
    labels = (centers.prod(axis=1) > 0) ^ is_swapped
    return centers + rng.normal(0, noise_std, centers.shape), labels


def measure_error_rates(
    loss: str, learning_rate: float, noise_std: float, seeds: Iterable[int]
) -> Floats:
    """Return the error rates of `PosteriorNetwork.partial_fit`, of shape (seeds, windows).

    Each sample is classified before the network learns from it.
    """
    error_rates = []
    for seed in seeds:
        X, y = generate_samples(noise_std, seed)
        network = PosteriorNetwork(
            _SUBCLASS_COUNT, seed, loss=loss, learning_rate=learning_rate, ordered=False
        )
        is_error = network.partial_fit(X, y).prequential_.argmax(axis=1) != y
        error_rates.append(is_error.reshape(-1, WINDOW_LENGTH).mean(axis=1))
    return np.array(error_rates)
