"""A table with a known distribution, and one fit to it that several tests share."""

import numpy as np
import pytest
from scipy.stats import norm

from fractile.model import QuantileNetwork
from fractile.model.metrics import LEVELS, compute_pinball_loss


class Wave:
    """y = sin 2x₀ + x₁/2, plus normal noise that grows with x₁."""

    @staticmethod
    def get_distribution(X):
        return norm(np.sin(2 * X[:, :1]) + X[:, 1:2] / 2, 0.3 * np.exp(X[:, 1:2] / 3))

    def generate_rows(self, row_count, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-2, 2, (row_count, 2))
        return X, self.get_distribution(X).rvs(random_state=rng)[:, 0]

    def compute_loss_ratio(self, predict):
        """Return the loss of `predict(X, levels)` on new rows ÷ that of the true quantiles."""
        X, y = self.generate_rows(3000, seed=99)
        return compute_pinball_loss(y, predict(X, LEVELS)) / compute_pinball_loss(
            y, self.get_distribution(X).ppf(LEVELS)
        )


@pytest.fixture(scope="session")
def wave():
    return Wave()


@pytest.fixture(scope="session")
def make_small_estimator():
    """Return a factory of estimators that train in a fraction of a second."""

    def make(**options):
        defaults = {"n_neurons": 8, "effort": 0.1, "curves": False, "n_jobs": 1}
        return QuantileNetwork(**(defaults if "method" not in options else {}) | options)

    return make


@pytest.fixture(scope="session")
def default_estimator(wave):
    """The default fit to 20,000 rows of the wave."""
    return QuantileNetwork().fit(*wave.generate_rows(20_000))


@pytest.fixture(autouse=True)
def enable_array_api_checks(request, monkeypatch):
    """scikit-learn skips its array API checks unless this variable is set."""
    if "check_array_api" in request.node.name:
        monkeypatch.setenv("SCIPY_ARRAY_API", "1")
