"""`fractile demo codec`: quality against bit rate, and statistics of the paper's codes."""

from pathlib import Path

import numpy as np

from ...utils.arrays import Ints
from ...utils.errors import InputError
from ...utils.progress import log
from ..figures import create_figure, save_figure
from . import audio, quality
from .codec import SUPPORTED_BITS, Codec
from .synthetic_speech import SPEECH_SAMPLE_RATE, synthesize_speech
from .training import train_adaptive_codec, train_paper_codec

_SYNTHETIC_SECONDS = 30
_MIN_SAMPLES = 8000  # leaves enough for training and for a test set of several frames
_MAX_SAMPLES = 320_000  # bounds the run time
_HISTOGRAM_BITS = 3
_CORRELATION_LAGS = np.arange(1, 21)


def run(output_directory: Path, wav_path: Path | None = None) -> None:
    """Train on two thirds of `wav_path` or of synthetic speech, and plot results on the rest.

    Raises `InputError` if the recording is unreadable, too short, or silent in its last third.
    """
    if wav_path is None:
        signal, sample_rate = synthesize_speech(_SYNTHETIC_SECONDS), SPEECH_SAMPLE_RATE
    else:
        signal, sample_rate = audio.read_first_channel(wav_path, _MAX_SAMPLES)
    if len(signal) < _MIN_SAMPLES:
        raise InputError(f"the demo needs {_MIN_SAMPLES} samples or more, got {len(signal)}")
    training_signal, test_signal = np.split(signal, [len(signal) * 2 // 3])
    if np.ptp(test_signal) == 0:
        raise InputError("the demo tests on the last third of the recording, which is silent")
    log.info(
        "Training on %s samples, and testing on the next %s",
        f"{len(training_signal):,}",
        f"{len(test_signal):,}",
    )
    codecs = {
        "default": train_adaptive_codec([training_signal], sample_rate),
        "one neuron": train_adaptive_codec([training_signal], sample_rate, neurons=1),
        "the paper's scheme": train_paper_codec([training_signal], sample_rate),
    }
    _plot_quality(output_directory, codecs, test_signal)
    codes = codecs["the paper's scheme"].stream(_HISTOGRAM_BITS).encode(test_signal)
    _plot_code_statistics(output_directory, test_signal, codes)


def _plot_quality(output_directory: Path, codecs: dict[str, Codec], signal: Ints) -> None:
    plot, panels = create_figure(2, sharey=True)
    snrs_db = {}
    for name, codec in codecs.items():
        decoded_signals = [
            codec.stream(bits).decode(codec.stream(bits).encode(signal)) for bits in SUPPORTED_BITS
        ]
        overall = [quality.compute_snr(signal, decoded) for decoded in decoded_signals]
        segmental = [quality.compute_segmental_snr(signal, decoded) for decoded in decoded_signals]
        snrs_db[name] = {"whole": overall, "segmental": segmental}
        panels[0].plot(SUPPORTED_BITS, overall, "o-", label=name)
        panels[1].plot(SUPPORTED_BITS, segmental, "o-", label=name)
        log.info("  %-20s %s dB", name, "  ".join(f"{snr:.1f}" for snr in overall))
    for panel, title in zip(panels, ("Overall SNR", "Segmental SNR"), strict=True):
        panel.set(title=title, xlabel="bits per sample", ylabel="SNR, dB", xticks=SUPPORTED_BITS)
    panels[0].legend()
    save_figure(plot, output_directory, "snr", {"bits": SUPPORTED_BITS, "snr_db": snrs_db})


def _plot_code_statistics(output_directory: Path, signal: Ints, codes: Ints) -> None:
    plot, (histogram_panel, correlation_panel) = create_figure(2)
    frequencies = np.bincount(codes, minlength=1 << _HISTOGRAM_BITS) / len(codes)
    histogram_panel.bar(range(len(frequencies)), frequencies)
    histogram_panel.axhline(1 / len(frequencies), color="grey", linestyle="--", label="uniform")
    histogram_panel.set(title="Codes of the paper's scheme", xlabel="code", ylabel="frequency")
    histogram_panel.legend()

    correlations = {
        "samples": _compute_autocorrelation(signal),
        "codes": _compute_autocorrelation(codes),
    }
    for name, correlation in correlations.items():
        correlation_panel.plot(_CORRELATION_LAGS, correlation, "o-", markersize=3, label=name)
    correlation_panel.set(title="Autocorrelation", xlabel="lag", xticks=_CORRELATION_LAGS[1::2])
    correlation_panel.legend()
    data = {"shares": frequencies, "lags": _CORRELATION_LAGS, "correlation": correlations}
    save_figure(plot, output_directory, "codes", data)


def _compute_autocorrelation(series: Ints) -> list[float]:
    centered = series - series.mean()
    energy = max(float(centered @ centered), 1)
    return [float(centered[lag:] @ centered[:-lag]) / energy for lag in _CORRELATION_LAGS]
