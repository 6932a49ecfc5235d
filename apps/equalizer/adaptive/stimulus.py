"""The queries that verify an adaptive equalizer's hardware."""

import numpy as np

from ....hw.export.vectors import generate_random_codes
from ....sim.stimulus.learning import append_random_controls
from ....utils.arrays import Floats, Ints
from .fixed import AdaptiveEqualizer

_RANDOM_QUERIES_PER_PATTERN = 50
_RUN_TIME_CONSTANTS = 10  # moves a prototype across the range of z, to within its last step


def generate_test_queries(
    model: AdaptiveEqualizer, samples: Floats, random: np.random.Generator
) -> Ints:
    """Return query codes: `samples`, then runs of each extreme code, and then random codes."""
    sample_format, *control_fields = model.query_fields
    codes = sample_format.encode(samples)[:, None]
    parts = [append_random_controls(control_fields, codes, random)]
    for code in sample_format.high, sample_format.low:  # with a constant label, so one pattern
        parts.append(np.tile([code, 0, 1, 1], (_RUN_TIME_CONSTANTS << model.step_shift, 1)))
        parts.append(parts[0])
    count = _RANDOM_QUERIES_PER_PATTERN * model.pattern_count
    parts.append(generate_random_codes(model.query_fields, count, random))
    return np.vstack(parts)
