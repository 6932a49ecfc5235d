"""The pinball loss and the coverage of predicted quantiles."""

import numpy as np
import pytest
from scipy.special import logit

from fractile.model.metrics import FINE_LEVELS, compute_coverage, compute_pinball_loss


def test_pinball_matches_a_worked_example():
    quantiles, levels = np.array([[0.0, 3.0], [1.0, 1.0]]), np.array([0.1, 0.8])
    assert compute_pinball_loss(np.ones(2), quantiles, levels) == pytest.approx((0.1 + 0.4) / 4)
    assert compute_pinball_loss(
        np.ones(2), quantiles, levels, np.array([1.0, 0.0])
    ) == pytest.approx(0.25)


@pytest.mark.parametrize("step", [1e-9, 0.5, 2.0])
@pytest.mark.parametrize("nominal", [0.5, 0.9])
def test_true_quantiles_have_nominal_coverage_with_or_without_ties(step, nominal):
    rng = np.random.default_rng(0)
    centre, noise = rng.uniform(0, 10, (2, 40_000))[0], rng.logistic(0, 0.5, 40_000)
    quantiles = np.round((centre[:, None] + 0.5 * logit(FINE_LEVELS)) / step)
    actual = compute_coverage(np.round((centre + noise) / step), quantiles, nominal)
    assert actual == pytest.approx(nominal, abs=0.015 if step > 1 else 0.01)
