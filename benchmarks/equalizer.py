"""Measures the fixed-point equalizer's SNR gap to the Bayes equalizer, or its routed clock.

    python benchmarks/equalizer.py [--seeds 10] [--adaptive [--random N]] [--route DIR [--rate R]]

At each operating point, all equalizers decide the same symbols, so most of the sampling noise in
the ratio of their error counts cancels. The slope of the Bayes curve converts that ratio to dB.
With --adaptive, the channel drifts until the fixed equalizer errs on 10% of the symbols.
"""

import argparse

import numpy as np

from fractile.apps.equalizer import Equalizer
from fractile.apps.equalizer.baselines import build_bayes_equalizer
from fractile.apps.equalizer.channel import CHANNELS
from fractile.apps.equalizer.drift import BLOCK_LENGTH, DriftingChannel, find_drift_endpoint
from fractile.apps.equalizer.error_counting import count_errors
from fractile.apps.equalizer.hardware import generate
from fractile.flow.stream_modules import format_module_reports
from fractile.utils.errors import InputError

TRAINING_SYMBOL_COUNT = 5000
NEURON_COUNT = 64
BAYES_ERROR_RATES = (1e-3, 1e-4)
MIN_BAYES_ERRORS = 300  # for each point of the Bayes curve
START_SNR_DB = 12.0  # below every operating point

DRIFT_DIRECTIONS = ((1, 0, -1), (-1, 0, 1), (-1, 0.8, -1), (1, -0.4, 0), (0, -0.4, 1))
DRIFT_ERROR_RATE = 0.11  # leaves 10% or more after the sampling error of the search
DRIFT_BLOCK_COUNT = 100  # as many again follow at the final taps


def measure_log_bayes_error_rate(channel):
    bayes = build_bayes_equalizer(channel)
    (error_count,), symbol_count = count_errors([bayes], channel, MIN_BAYES_ERRORS)
    return np.log(error_count / symbol_count)


def find_operating_point(channel, error_rate):
    """Return the SNR at which Bayes has `error_rate`, and the decrease of its logarithm per dB."""
    snr_db, previous_log_rate = START_SNR_DB, 0.0
    log_rate = measure_log_bayes_error_rate(channel.with_snr(snr_db))
    while log_rate > np.log(error_rate):
        snr_db += 1
        previous_log_rate = log_rate
        log_rate = measure_log_bayes_error_rate(channel.with_snr(snr_db))
    slope = previous_log_rate - log_rate
    return snr_db - (np.log(error_rate) - log_rate) / slope, slope


def train_equalizers(channel, seed, adaptive_flags=(False,)):
    """Return one fixed-point form of the same fit for each of `adaptive_flags`."""
    received, symbols = channel.send(TRAINING_SYMBOL_COUNT, seed)
    equalizer = Equalizer.fit(received, symbols, n_neurons=NEURON_COUNT)
    return [equalizer.quantize(received, adaptive=flag) for flag in adaptive_flags]


def route_equalizer(output_directory, adaptive, rate):
    channel = CHANNELS["nonlinear"].with_snr(17)
    received, _ = channel.send(500, seed=99)
    (equalizer,) = train_equalizers(channel, 0, [adaptive])
    reports = generate(equalizer, received, output_directory, rate=rate, route=True)
    print(format_module_reports(reports))


def measure_drift(start, equalizers, direction):
    """Return the final taps, the fixed error rate there, the Bayes error rate, and the gaps.

    The gaps are in dB, from own decisions and with labels, over the drift and the symbols after it.
    """
    end = find_drift_endpoint(equalizers[0][0], start, direction, DRIFT_ERROR_RATE)
    channel = DriftingChannel.from_endpoints(start, end, DRIFT_BLOCK_COUNT, DRIFT_BLOCK_COUNT)
    runs = [channel.compare_equalizers(*pair, 1000 + seed) for seed, pair in enumerate(equalizers)]
    fixed_rate = np.mean([run["fixed"][DRIFT_BLOCK_COUNT * BLOCK_LENGTH :] for run in runs])
    log_rates = {name: np.log(np.mean([run[name] for run in runs])) for name in runs[0]}
    slope = log_rates["Bayes − 1 dB"] - log_rates["Bayes"]
    gaps = [
        (log_rates[f"adaptive, {source}"] - log_rates["Bayes"]) / slope
        for source in ("own decisions", "labels")
    ]
    return end.impulse_response, fixed_rate, np.exp(log_rates["Bayes"]), gaps


def print_drift_gaps(seed_count, directions):
    print("| Channel | Final taps | Fixed | Bayes | Gap, own decisions | Gap, labels |")
    print("|---" * 6 + "|")
    for name, start in CHANNELS.items():
        equalizers = [train_equalizers(start, seed, [False, True]) for seed in range(seed_count)]
        for direction in directions:
            try:
                taps, fixed_rate, bayes_rate, gaps = measure_drift(start, equalizers, direction)
            except InputError:  # the fixed equalizer stays below DRIFT_ERROR_RATE
                continue
            cells = [name, ", ".join(f"{tap:.2f}" for tap in taps), f"{fixed_rate:.1%}"]
            cells += [f"{bayes_rate:.2%}", *(f"{gap:.2f} dB" for gap in gaps)]
            print(f"| {' | '.join(cells)} |", flush=True)


def print_gaps(seed_count, min_errors):
    print("| Channel | Bayes error rate | SNR, dB | Mean gap, dB | Worst seed |")
    print("|---" * 5 + "|")
    for name, base_channel in CHANNELS.items():
        for error_rate in BAYES_ERROR_RATES:
            snr_db, slope = find_operating_point(base_channel, error_rate)
            channel = base_channel.with_snr(snr_db)
            equalizers = [train_equalizers(channel, seed)[0] for seed in range(seed_count)]
            bayes = build_bayes_equalizer(channel)
            error_counts, _ = count_errors([bayes, *equalizers], channel, min_errors)
            gaps = np.log(error_counts[1:] / error_counts[0]) / slope
            cells = f"{name} | {error_rate:g} | {snr_db:.1f} | {gaps.mean():.2f} | {gaps.max():.2f}"
            print(f"| {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--errors", type=int, default=400, help="minimum errors per measurement")
    parser.add_argument("--route", metavar="DIR", help="only route one equalizer for ulx3s-85f")
    parser.add_argument("--adaptive", action="store_true", help="measure the adaptive equalizer")
    parser.add_argument("--random", type=int, metavar="N", help="drift in N random directions")
    parser.add_argument("--rate", type=float, help="the symbols a second to route for")
    args = parser.parse_args()
    if args.route:
        route_equalizer(args.route, args.adaptive, args.rate)
    elif args.adaptive:
        random_directions = np.random.default_rng(0).normal(size=(args.random or 0, 3))
        print_drift_gaps(args.seeds, random_directions if args.random else DRIFT_DIRECTIONS)
    else:
        print_gaps(args.seeds, args.errors)


if __name__ == "__main__":
    main()
