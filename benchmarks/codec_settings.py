"""Optimizes the codec's `Settings` at one bit rate with CMA-ES, starting from the current ones.

The score is the SNR minus a penalty for slow recovery from bit errors. Pass training recordings at
8 kHz only. Each generation prints its settings, for apps/codec/adaptive/settings.py.
"""

import argparse
from dataclasses import astuple, replace
from typing import NamedTuple

import cma
import numpy as np

from fractile.apps.codec import audio, quality
from fractile.apps.codec.adaptive.parameters import Coder
from fractile.apps.codec.adaptive.settings import SETTINGS_BY_BITS, Settings
from fractile.apps.codec.adaptive.stream import AdaptiveStream
from fractile.apps.codec.adaptive.training import build_baseline_network, compute_mean_cepstrum

SAMPLES_PER_MS = 8
BLOCKS_PER_GENERATION = 14
RECOVERY_WINDOW_LENGTH = 4000  # samples
FLIP_COUNT = 160
MIN_TIME_CONSTANT = 1.01  # samples
MAX_TIME_CONSTANT = 400  # with a longer one, a bit error would persist for half a second
SEGMENTAL_SNR_WEIGHT = 0.75  # it is closer to perceived quality than the overall SNR
SLOW_RECOVERY_PENALTY_DB = 7.2  # if every recovery took 120 ms; none up to 60 ms
VERY_SLOW_RECOVERY_PENALTY_DB = 9.0  # per 100 ms from 200 to 500 ms
INITIAL_STEP_SIZE = 0.15  # the search variables are the logarithms of factors on the settings
REGULARIZATION = 1e-2
SEARCH_OPTIONS = {"seed": 1, "verbose": -9, "popsize": 14, "CMA_diagonal": True}


class Evaluation(NamedTuple):
    score: float
    snr_db: float
    segmental_snr_db: float
    fraction_recovered_in_100_ms: float
    max_recovery_ms: float


def scale_settings(settings, log_factors):
    """Return `settings` times exp(`log_factors`), with the time constants within their limits."""
    scaled = Settings(*(np.array(astuple(settings)) * np.exp(log_factors)).tolist())
    time_constants = {
        name: min(max(value, MIN_TIME_CONSTANT), MAX_TIME_CONSTANT)
        for name, value in vars(scaled).items()
        if name.endswith("_time")
    }
    return replace(scaled, **time_constants)


def evaluate_settings(settings, bits, blocks, mean_cepstrum):
    network = build_baseline_network(settings.compute_reconstruction_levels(bits))
    coder = Coder(settings.build_adaptation(bits, mean_cepstrum), network)

    def decode(codes):
        return AdaptiveStream(coder).decode(codes)

    signal = blocks.ravel()
    codes = AdaptiveStream(coder).encode(signal)
    pairs = list(zip(blocks, decode(codes).reshape(blocks.shape), strict=True))
    snr = np.mean([quality.compute_snr(*pair) for pair in pairs])
    segmental_snr = np.mean([quality.compute_segmental_snr(*pair) for pair in pairs])
    recovery_times = quality.measure_recovery_times(
        signal, codes, bits, decode, FLIP_COUNT, RECOVERY_WINDOW_LENGTH
    )
    recovery_ms = recovery_times / SAMPLES_PER_MS
    penalty = SLOW_RECOVERY_PENALTY_DB * np.clip((recovery_ms - 60) / 60, 0, 1).mean()
    penalty += VERY_SLOW_RECOVERY_PENALTY_DB * np.clip((recovery_ms - 200) / 100, 0, 3).mean()
    score = (1 - SEGMENTAL_SNR_WEIGHT) * snr + SEGMENTAL_SNR_WEIGHT * segmental_snr - penalty
    return Evaluation(score, snr, segmental_snr, (recovery_ms <= 100).mean(), recovery_ms.max())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bits", type=int, choices=SETTINGS_BY_BITS)
    parser.add_argument("recordings", metavar="WAV", nargs="+")
    parser.add_argument("--rounds", type=int, default=40, help="the number of generations")
    args = parser.parse_args()
    all_blocks = np.array(
        [
            block
            for block in audio.read_channel_blocks(args.recordings)
            if len(block) == audio.BLOCK_LENGTH
        ]
    )
    mean_cepstrum = compute_mean_cepstrum(all_blocks.ravel())
    initial = SETTINGS_BY_BITS[args.bits]
    origin = np.zeros(len(astuple(initial)))
    search = cma.CMAEvolutionStrategy(origin, INITIAL_STEP_SIZE, dict(SEARCH_OPTIONS))
    rng = np.random.default_rng(0)
    for _ in range(args.rounds):
        blocks = rng.choice(all_blocks, BLOCKS_PER_GENERATION, replace=False)
        candidates = search.ask()
        evaluations = [
            evaluate_settings(scale_settings(initial, candidate), args.bits, blocks, mean_cepstrum)
            for candidate in candidates
        ]
        losses = [
            REGULARIZATION * candidate @ candidate - evaluation.score
            for candidate, evaluation in zip(candidates, evaluations, strict=True)
        ]
        search.tell(candidates, losses)
        values = [f"{value:.3g}" for value in astuple(scale_settings(initial, search.mean))]
        print(np.median(evaluations, axis=0).round(2), *values, flush=True)


if __name__ == "__main__":
    main()
