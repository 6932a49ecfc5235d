"""The signal-to-noise ratios."""

import numpy as np
import pytest

from fractile.apps.codec.quality import compute_segmental_snr, compute_snr


@pytest.mark.parametrize("compute_ratio", [compute_snr, compute_segmental_snr])
def test_error_of_int16_samples_does_not_wrap(compute_ratio):
    original = np.full(320, 32_000, np.int16)
    assert compute_ratio(original, -original) == pytest.approx(-6.02, abs=0.01)
