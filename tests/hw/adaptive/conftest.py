"""Small adaptive classifiers with random parameters, which together have every optional part."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.adaptive.fixed import build_adaptive
from fractile.model.missing import format_valid_bit_name
from fractile.model.parameters import ClassHead, ClassParameters, Column, SubclassStatistics


@pytest.fixture(scope="session")
def get_adaptive(make_network):
    """A function that returns the model named "dense", "banked" or "class_only"."""

    def quantize_classifier(input_count, neuron_count, keep, class_count, extras=()):
        network, X, _ = make_network(1, input_count, neuron_count, keep, extras)
        gate, rng = network.gate, np.random.default_rng(0)
        if "missing" in extras:
            valid_bit = Column(format_valid_bit_name("x1"), 0, 1)
            columns = gate.columns[0], replace(gate.columns[1], fill=0.25), valid_bit
            gate, X[:, 2] = replace(gate, columns=columns), X[:, 2] > 0
        means, decided_means = gate.weights / 4 + rng.normal(0, 0.1, (2, *gate.weights.shape))
        covariance = (np.eye(len(gate.offset)) + 0.3) / 5
        subclasses = SubclassStatistics(np.ones(neuron_count), means, decided_means, covariance)
        head = ClassHead(tuple("abc"[:class_count]), np.arange(keep) % class_count)
        return quantize(ClassParameters(gate, head, ("y",), subclasses=subclasses), X, bits=6)

    @cache
    def get_adaptive(name):
        if name == "dense":
            return build_adaptive(quantize_classifier(2, 5, 5, 3, ["categories", "novelty"]), 4)
        if name == "banked":
            return build_adaptive(quantize_classifier(3, 11, 2, 2, ["missing"]), 8)
        return build_adaptive(quantize_classifier(1, 2, 2, 2).with_class_only(), 2)

    return get_adaptive
