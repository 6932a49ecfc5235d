"""Random stream traffic: idle gaps, back-pressure and packet boundaries."""

from typing import NamedTuple

import numpy as np

from ...utils.arrays import Bools, Ints

# Most transfers run at full rate, which is the quickest to simulate and shows the interval.
FULL_RATE_SHARE = 5 / 8
SHORT_PAUSE_PROBABILITY = 0.5
# Pauses that drain the core are limited to this share, and to a quarter of the simulated time.
MAX_DRAIN_PROBABILITY = 0.05
LAST_PROBABILITY = 0.3
# Added to the stall that must fill the core's queue, for the registers around that queue.
QUEUE_MARGIN_CYCLES = 16


class Traffic(NamedTuple):
    """The timing of a run. Each array has one entry per transfer."""

    gaps: Ints  # idle cycles before the query
    stalls: Ints  # cycles of back-pressure on the answer
    is_last: Bools
    full_rate_count: int  # the first transfers, which have no gaps and no stalls


def generate_traffic(
    transfer_count: int, latency: int, interval: int, random: np.random.Generator
) -> Traffic:
    """Return traffic in four phases: full rate, stalls, stalls with gaps, and gaps.

    `latency` and `interval` are the core's, in clock cycles.
    """
    full_rate_count = min(transfer_count, max(2, int(transfer_count * FULL_RATE_SHARE)))
    # Negative at full rate, and then 0, 1 and 2.
    phases = (np.arange(transfer_count) - full_rate_count) * 3
    phases //= max(1, transfer_count - full_rate_count)
    has_stalls, has_gaps = (phases == 0) | (phases == 1), phases >= 1
    stalls = np.where(has_stalls, _draw_pauses(transfer_count, latency, interval, random), 0)
    gaps = np.where(has_gaps, _draw_pauses(transfer_count, latency, interval, random), 0)
    if full_rate_count < transfer_count:
        # One stall fills the core's queue, which holds the answers of up to two latencies.
        stalls[full_rate_count] = 2 * (latency + interval) + QUEUE_MARGIN_CYCLES
    is_last = random.random(transfer_count) < LAST_PROBABILITY
    is_last[1:3] = [True, False][: transfer_count - 1]  # even a short run has both values
    return Traffic(gaps, stalls, is_last, full_rate_count)


def _draw_pauses(count: int, latency: int, interval: int, random: np.random.Generator) -> Ints:
    """Return pauses in cycles: mostly 0 or about `interval`, and a few that drain the core."""
    lengths = random.integers(1, 2 * interval + 2, count)
    pauses = np.where(random.random(count) < SHORT_PAUSE_PROBABILITY, lengths, 0)
    drains = random.random(count) < min(MAX_DRAIN_PROBABILITY, interval / (4 * latency))
    return np.where(drains, pauses + latency + interval, pauses)
