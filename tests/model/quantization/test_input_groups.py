"""A wide table is quantized in a bounded number of steps, with short words for idle inputs."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.model import quantize
from fractile.model.quantization import input_groups
from fractile.model.quantization.gate import ScoreGateQuantizer


@pytest.mark.slow
def test_search_steps_do_not_grow_with_the_inputs(make_network, monkeypatch):
    build_gate, steps = ScoreGateQuantizer.build_gate, []

    def count_step(quantizer, word_lengths):
        steps.append(word_lengths)
        return build_gate(quantizer, word_lengths)

    monkeypatch.setattr(ScoreGateQuantizer, "build_gate", count_step)
    monkeypatch.setattr(input_groups, "MAX_INPUT_GROUPS", 4)
    parameters, X, _ = make_network(0, 24, 1, 1)
    is_used = np.arange(24) % 4 == 0
    head = replace(parameters.head, slopes=parameters.head.slopes * is_used)
    model = quantize(replace(parameters, head=head), X, tolerance=0.002)

    assert len(steps) < 4 * 24  # a search for each input takes over four steps
    bits = np.array([field.bits for field in model.gate.fields])
    assert (bits[~is_used] == 3).all()
    assert np.median(bits[is_used]) >= 6
    assert model.compare(X).rms_error < 0.1 * parameters.head.width.min()
