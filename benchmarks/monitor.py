"""Measures the monitor's calibration, loss, detection and speed on recorded series.

    python benchmarks/monitor.py DIRECTORY [--models CACHE] [--lags NAME=N ...] [--synthesize]

DIRECTORY has one subdirectory for each series, with train.csv and the test.csv that follows it.
The target is the last column. Models are fitted and quantized on train.csv with the defaults.
"""

import argparse
import logging
import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter

from fractile import flow
from fractile.model import load
from fractile.model.metrics import LEVELS, compute_pinball_loss
from fractile.model.monitor.fixed import DEFAULT_LEVELS, build_monitor

STEP_COUNT = 200
STEP_DEADLINE = 3  # samples
RAMP_COUNT = 20
RAMP_LENGTHS = (100, 2000)
SPEED_ROW_COUNT = 300_000
STATIONARY_ROW_COUNT, STATIONARY_TRAINING_ROWS = 205_000, 5000
CLOCK_HZ = 200e6


def read_columns(path):
    table = np.genfromtxt(path, delimiter=",", names=True)
    return {name: table[name] for name in table.dtype.names}


def get_model(directory, target, lags, cache_directory):
    path = cache_directory / f"{directory.name}.fixed.npz"
    if not path.exists():
        network = flow.fit(directory / "train.csv", target, reading=flow.ReadOptions(lags=lags))
        flow.quantize(network, directory / "train.csv", output=path)
    return load(path)


def run_monitor(model, series, levels, static=False):
    """Return the targets, the limits and the drift of the rows after the warm-up."""
    options = flow.MonitorOptions(quantiles=levels, static=static)
    *limits, _, drift = flow.monitor(model, series, options).columns.values()
    is_ready = ~np.isnan(limits[0])
    return series[model.target][is_ready], np.column_stack(limits)[is_ready], drift[is_ready]


def measure_miss_rate(model, series, levels, static):
    y, limits, _ = run_monitor(model, series, levels, static)
    return np.mean((y < limits[:, 0]) | (y > limits[:, 1]))


def measure_loss(model, series, static):
    y, limits, _ = run_monitor(model, series, LEVELS, static)
    return compute_pinball_loss(y, limits)


def run_faults(model, series, starts, make_fault, field_name):
    """Return the output `field_name` under each fault, which is added from each of `starts`."""
    monitor = build_monitor(model)
    queries, _ = monitor.encode_samples(series)
    state, position, outputs = monitor.create_state(), 0, []
    for start in starts:
        monitor.step(state, queries[position:start])
        position, fault = start, make_fault(start)
        samples = {name: values[start : start + len(fault)] for name, values in series.items()}
        samples[model.target] = samples[model.target] + fault
        answers = monitor.step(deepcopy(state), monitor.encode_samples(samples)[0])
        outputs.append(monitor.get_column(answers, field_name))
    return outputs


def measure_step_detection(model, series, use_median_width):
    """Return the share of steps, as large as the band is wide, that raise the alarm in time."""
    _, limits, _ = run_monitor(model, series, None)
    row_count, rng = len(series[model.target]), np.random.default_rng(0)
    widths = np.pad(np.ptp(limits, axis=1), (row_count - len(limits), 0))
    if use_median_width:
        widths[:] = np.median(widths)

    def make_step(start):
        return np.full(STEP_DEADLINE, rng.choice([-1, 1]) * widths[start])

    starts = np.linspace(100, row_count - STEP_DEADLINE, STEP_COUNT, dtype=int)
    return np.mean([each.any() for each in run_faults(model, series, starts, make_step, "alarm")])


def measure_ramp_detection(model, series, training_range, length):
    """Return the share of ramps, ending at twice the training range, that end with drift."""
    rng = np.random.default_rng(0)

    def make_ramp(_):
        return rng.choice([-1, 1]) * np.linspace(0, 2 * training_range, length)

    starts = np.linspace(100, len(series[model.target]) - length, RAMP_COUNT, dtype=int)
    return np.mean([each[-2] for each in run_faults(model, series, starts, make_ramp, "drift")])


def measure_speed(model, series):
    long_series = {name: np.resize(values, SPEED_ROW_COUNT) for name, values in series.items()}
    start = time.process_time()
    flow.monitor(model, long_series)
    return SPEED_ROW_COUNT / (time.process_time() - start)


def measure_false_drift(lags):
    """Return the share of rows with drift, on a generated stationary series with skewed noise."""
    rng = np.random.default_rng(lags)
    load, noise = lfilter([1], [1, -0.9], rng.normal(size=(2, STATIONARY_ROW_COUNT)))
    series = {"load": load, "y": np.tanh(load / 3) + 0.03 * noise + rng.gamma(2, 0.05, len(load))}
    train = {name: values[:STATIONARY_TRAINING_ROWS] for name, values in series.items()}
    network = flow.fit(
        train, "y", flow.FitOptions(ordered=True), reading=flow.ReadOptions(lags=lags)
    )
    later = {name: values[STATIONARY_TRAINING_ROWS:] for name, values in series.items()}
    return run_monitor(flow.quantize(network, train), later, None)[2].mean()


def print_area(model):
    """Print Yosys's ECP5 LUTs for the core of both limits, and for its monitor."""
    options = flow.GenerateOptions(
        board="generic", family="ecp5", clock=CLOCK_HZ, synthesize=True, quantiles=DEFAULT_LEVELS
    )
    with TemporaryDirectory() as directory:
        plain = flow.generate(model, directory, options)
        monitor = flow.generate(model, directory, replace(options, monitor=True))
    print(f"  LUTs: {plain.luts:,} for the limits, {monitor.luts - plain.luts:+,} for the monitor")
    print(f"  of which, estimated: {monitor.by_stage.get('history', 0)} for the delay line")
    print(f"  latency: {plain.latency_cycles} and {monitor.latency_cycles} cycles", flush=True)


def print_results(directory, lags, cache_directory, synthesize):
    train, test = (read_columns(directory / name) for name in ("train.csv", "test.csv"))
    target = list(train)[-1]
    model = get_model(directory, target, lags, cache_directory)
    print(directory.name)
    if profile := model.source.series:
        print(f"  steps: location 2^-{profile.location_shift}, scale 2^-{profile.scale_shift}")
    for levels in ((0.001, 0.999), (0.05, 0.95)):
        static, tracked = (measure_miss_rate(model, test, levels, each) for each in (True, False))
        print(f"  outside {levels}: {static:.2%} static, {tracked:.2%} tracked")
    static, tracked = (measure_loss(model, test, each) for each in (True, False))
    print(f"  loss: {static:.4g} static, {tracked:.4g} tracked")
    local, median = (measure_step_detection(model, test, each) for each in (False, True))
    print(f"  steps detected: {local:.1%} of the current width, {median:.1%} of the median width")
    for length in RAMP_LENGTHS:
        share = measure_ramp_detection(model, test, np.ptp(train[target]), length)
        print(f"  ramps of {length} rows detected: {share:.0%}")
    print(f"  rows with drift: {run_monitor(model, test, None)[2].mean():.2%}")
    print(f"  rows a second: {measure_speed(model, test):,.0f}", flush=True)
    if synthesize:
        print_area(model)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--models", type=Path, help="a directory that caches the fitted models")
    parser.add_argument("--lags", nargs="*", default=["machine=4"], metavar="NAME=N")
    parser.add_argument("--synthesize", action="store_true", help="also count the LUTs")
    args = parser.parse_args()
    lags_by_name = dict(item.split("=") for item in args.lags)
    logging.getLogger("fractile").setLevel(logging.ERROR)
    with TemporaryDirectory() as temporary_directory:
        for path in sorted(args.directory.glob("*/train.csv")):
            lags = int(lags_by_name.get(path.parent.name, 0))
            cache_directory = args.models or Path(temporary_directory)
            print_results(path.parent, lags, cache_directory, args.synthesize)
    for lags in (0, 2):
        print(f"stationary, {lags} lags: drift on {measure_false_drift(lags):.4%} of the rows")


if __name__ == "__main__":
    main()
