"""A simulated test rig whose resistance has a known distribution, for evaluating controllers."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import beta

from ...utils.arrays import Floats
from ..validation import check_integer

_NOISE_DISTRIBUTION = beta(2.5, 12)  # right-skewed: the mechanism occasionally binds
_MIN_TEMPERATURE = -10  # °C
_MAX_TEMPERATURE = 50


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs of the rig. Cold oil and a heavy load increase the resistance and its variance."""

    temperature: Floats  # °C
    load: Floats  # as a fraction of the rated load
    noise: Floats  # the unobserved part of the resistance, in [0, 1]

    @staticmethod
    def draw(count: int, seed: int) -> Runs:
        """Return `count` independent random runs."""
        check_integer("count", count, 0)
        rng = np.random.default_rng(seed)
        return Runs(
            temperature=rng.uniform(_MIN_TEMPERATURE, _MAX_TEMPERATURE, count),
            load=rng.random(count),
            noise=_NOISE_DISTRIBUTION.rvs(count, random_state=rng),
        )

    @property
    def conditions(self) -> dict[str, Floats]:
        """The columns that a controller can observe."""
        return {"temperature": self.temperature, "load": self.load}

    @property
    def resistance(self) -> Floats:
        """The actual resistance of each run."""
        return self._compute_resistance(self.noise)

    @property
    def mean_resistance(self) -> Floats:
        """The true conditional mean of each run's resistance."""
        return self._compute_resistance(_NOISE_DISTRIBUTION.mean())

    def compute_quantiles(self, levels: Floats) -> Floats:
        """Return the true conditional quantiles of the resistance, of shape (runs, levels)."""
        return self._compute_resistance(_NOISE_DISTRIBUTION.ppf(levels)[:, None]).T

    def _compute_resistance(self, noise: Floats) -> Floats:
        viscosity = np.exp(-(self.temperature - _MIN_TEMPERATURE) / 25)
        minimum = 0.04 + 0.18 * viscosity + 0.2 * self.load * (1 + 0.5 * viscosity)
        spread = 0.12 + 0.15 * viscosity + 0.2 * self.load**2
        return minimum + spread * noise
