"""The trial of an adaptive classifier on labeled rows."""

import numpy as np

from fractile.flow.adaptation import log_learning_trial
from fractile.model import PosteriorNetwork, quantize
from fractile.model.adaptive.fixed import build_adaptive
from fractile.model.table import Table


def test_trial_warns_only_of_the_harmful_way_to_learn(caplog):
    # The widest gap is within each class, so without labels the prototypes settle on either side.
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500)
    X = {"x": 1.5 * y + rng.normal(size=500), "side": rng.choice([-1.0, 1.0], 500)}
    network = PosteriorNetwork(n_subclasses=1, novelty=False, ordered=False).fit(X, y)
    model = build_adaptive(quantize(network, X, bits=8))
    log_learning_trial(model, Table(X, y, model.target))
    (warning,) = (record for record in caplog.records if record.levelname == "WARNING")
    assert "from its own decisions" in warning.getMessage()
