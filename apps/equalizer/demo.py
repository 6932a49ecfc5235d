"""`fractile demo equalizer`: error rates against the Bayes equalizer, with and without drift."""

from pathlib import Path
from typing import TypedDict

import numpy as np

from ...utils.progress import log, track_progress
from ..figures import create_figure, save_figure
from .baselines import build_bayes_equalizer, compute_linear_error_rate
from .channel import CHANNELS, Channel
from .drift import BLOCK_LENGTH, DriftingChannel, find_drift_endpoint
from .equalizer import Equalizer
from .error_counting import count_errors

_TRAINING_SYMBOL_COUNT = 5000
_NEURON_COUNT = 64  # one per state of the channel, with four taps
_SNRS_DB = (8, 11, 14, 16, 18)
_LINE_STYLES = {"Bayes": "k-", "fixed point": "o", "squared error": "x", "best linear": "--"}

_DRIFT_DIRECTION = (1, 0, -1)
_DRIFT_ERROR_RATE = 0.11  # of the fixed equalizer, at the end of the drift
_DRIFT_BLOCK_COUNT, _HOLD_BLOCK_COUNT = 200, 100
_DRIFT_POINT_COUNT = 10
_DRIFT_STYLES = {"Bayes": "k-", "Bayes − 1 dB": "k--"}
_DRIFT_SEED = 1000  # not that of the training symbols


class _Measurement(TypedDict):
    """The results at one signal-to-noise ratio, by the name of the equalizer."""

    snr_db: float
    symbols: dict[str, int]
    errors: dict[str, int]
    error_rate: dict[str, float]


def run(output_directory: Path) -> None:
    """Write errors.png and drift.png, each with its JSON, to `output_directory`."""
    _plot_error_rates(output_directory)
    _plot_drift(output_directory)


def _plot_error_rates(output_directory: Path) -> None:
    plot, panels = create_figure(len(CHANNELS), sharey=True)
    results = {}
    for panel, (name, channel) in zip(panels, CHANNELS.items(), strict=True):
        log.info("The %s channel", name)
        measurements = results[name] = [
            _measure_error_rates(channel.with_snr(snr_db))
            for snr_db in track_progress(_SNRS_DB, "Measuring")
        ]
        for label, style in _LINE_STYLES.items():
            error_rates = [measurement["error_rate"][label] for measurement in measurements]
            panel.semilogy(_SNRS_DB, error_rates, style, label=label)
        panel.set(title=f"The {name} channel", xlabel="SNR, dB", ylabel="error rate")
        last_rates = measurements[-1]["error_rate"]
        summary = ", ".join(f"{label} {rate:.2g}" for label, rate in last_rates.items())
        log.info("  at %d dB: %s", _SNRS_DB[-1], summary)
    panels[0].legend()
    save_figure(plot, output_directory, "errors", results)


def _measure_error_rates(channel: Channel) -> _Measurement:
    received, symbols = channel.send(_TRAINING_SYMBOL_COUNT)
    squared_error = Equalizer.fit(
        received, symbols, n_neurons=_NEURON_COUNT, keep=None, loss="squared_error", blend=False
    )
    fixed_point = Equalizer.fit(received, symbols, n_neurons=_NEURON_COUNT).quantize(received)
    # The squared-error equalizer is measured separately, because it needs far fewer symbols.
    groups = [
        {"Bayes": build_bayes_equalizer(channel), "fixed point": fixed_point},
        {"squared error": squared_error},
    ]
    error_counts: dict[str, int] = {}
    symbol_counts: dict[str, int] = {}
    for group in groups:
        group_errors, symbol_count = count_errors(list(group.values()), channel)
        error_counts.update(zip(group, group_errors, strict=True))
        symbol_counts.update(dict.fromkeys(group, symbol_count))
    error_rates = {name: error_counts[name] / symbol_counts[name] for name in error_counts}
    error_rates["best linear"] = compute_linear_error_rate(channel)
    return {
        "snr_db": channel.snr_db,
        "symbols": symbol_counts,
        "errors": error_counts,
        "error_rate": error_rates,
    }


def _plot_drift(output_directory: Path) -> None:
    channel = CHANNELS["nonlinear"]
    title = f"The nonlinear channel at {channel.snr_db:g} dB, drifting"
    log.info("%s", title)
    error_rates = _measure_drift(channel)
    symbol_counts = np.linspace(0, 1, _DRIFT_POINT_COUNT + 1)[1:]
    symbol_counts *= (_DRIFT_BLOCK_COUNT + _HOLD_BLOCK_COUNT) * BLOCK_LENGTH
    plot, (panel,) = create_figure()
    for label, rates in error_rates.items():
        panel.semilogy(symbol_counts / 1000, rates, _DRIFT_STYLES.get(label, "o-"), label=label)
    panel.set(title=title, xlabel="thousands of symbols", ylabel="error rate")
    panel.legend()
    summary = ", ".join(f"{label} {rates[-1]:.2g}" for label, rates in error_rates.items())
    log.info("  at the end: %s", summary)
    results = {"symbols": symbol_counts, "error_rate": error_rates}
    save_figure(plot, output_directory, "drift", results)


def _measure_drift(start: Channel) -> dict[str, list[float]]:
    """Return each equalizer's error rate in consecutive parts of a drift from `start`."""
    received, symbols = start.send(_TRAINING_SYMBOL_COUNT)
    trained = Equalizer.fit(received, symbols, n_neurons=_NEURON_COUNT)
    fixed, adaptive = trained.quantize(received), trained.quantize(received, adaptive=True)
    end = find_drift_endpoint(fixed, start, _DRIFT_DIRECTION, _DRIFT_ERROR_RATE)
    channel = DriftingChannel.from_endpoints(start, end, _DRIFT_BLOCK_COUNT, _HOLD_BLOCK_COUNT)
    errors = channel.compare_equalizers(fixed, adaptive, _DRIFT_SEED)
    return {
        label: [float(part.mean()) for part in np.array_split(is_error, _DRIFT_POINT_COUNT)]
        for label, is_error in errors.items()
    }
