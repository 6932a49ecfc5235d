"""Decision-directed tracking."""

import numpy as np
import pytest

from fractile.apps.equalizer import Channel, Equalizer, Tracker


@pytest.mark.slow
def test_tracker_follows_drift_independently_of_block_length():
    received, symbols = Channel(18).send(45_000)
    received[5000:] += np.linspace(0, 0.5, 40_000)
    training_data = received[:5000], symbols[:5000]
    static_equalizer = Equalizer.fit(*training_data, n_neurons=64)

    decisions = Tracker(static_equalizer, *training_data)(received[5000:])
    expected = symbols[-5001:-1]
    assert np.mean(decisions[-5000:] != expected) < 0.005
    assert np.mean(static_equalizer.predict(received)[-5000:] != expected) > 0.03

    tracker = Tracker(static_equalizer, *training_data)
    blocks = [tracker(block) for block in np.split(received[5000:8000], [1, 100, 1001])]
    np.testing.assert_array_equal(np.concatenate(blocks), decisions[:3000])
