"""Small monitors that together have every optional part."""

from dataclasses import replace
from functools import cache

import pytest

from fractile.model import quantize
from fractile.model.monitor.fixed import build_monitor
from fractile.model.monitor.profiles import get_profile


@pytest.fixture(scope="session")
def get_monitor(make_network):
    """A function that returns the monitor named "plain", "lagged", "fast" or "static"."""

    def quantize_network(names, bits, extras=(), **settings):
        network, X, y = make_network(2, len(names), 2, 1, extras)
        columns = zip(network.gate.columns, names, strict=True)
        gate = replace(network.gate, columns=tuple(replace(c, name=name) for c, name in columns))
        network = replace(network, gate=gate)
        network = replace(network, series=replace(get_profile(network), **settings))
        return quantize(network, X, y, bits=bits)

    @cache
    def get_monitor(name):
        if name == "lagged":
            settings = {"location_shift": 3, "clips_location": False, "scale_shift": 4}
            model = quantize_network(["a", "a[-2]", "y[-1]"], 6, **settings)
            return build_monitor(model, [0.01, 0.3, 0.5, 0.99], persistence=3)
        if name == "fast":
            model = quantize_network(["a"], 12, location_shift=1, clips_location=False)
            return build_monitor(model, [0.6, 0.99])
        model = quantize_network(["a", "b"], 6, ["categories", "lattice"])
        return build_monitor(model, [0.001, 0.999], static=name == "static")

    return get_monitor
