"""`fractile demo tracking`: how fast each loss recovers after the class labels swap."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from ...utils.progress import log, track_progress
from ..figures import create_figure, save_figure
from .experiment import (
    SAMPLES_AFTER_SWITCH,
    SAMPLES_BEFORE_SWITCH,
    WINDOW_LENGTH,
    measure_error_rates,
)

_LEARNING_RATES = 2.0 ** np.arange(-3, 8)
_TUNING_SEEDS = range(10)
_SEEDS = range(10, 110)  # disjoint from the tuning seeds
_NOISE_STDS = {"classes that overlap": 0.6, "classes well apart": 0.3}
_LOSSES = {"partial likelihood": "partial_likelihood", "squared error": "squared_error"}
_RECOVERED_ERROR_RATE = 0.25  # halfway between guessing and no errors
# The end of each window, in samples since the switch.
_WINDOW_ENDS = WINDOW_LENGTH + np.arange(
    -SAMPLES_BEFORE_SWITCH, SAMPLES_AFTER_SWITCH, WINDOW_LENGTH
)
_IS_AFTER_SWITCH = _WINDOW_ENDS > 0


def run(output_directory: Path) -> None:
    """Write tracking.png and tracking.json to `output_directory`."""
    plot, panels = create_figure(len(_NOISE_STDS), sharey=True)
    results = {}
    for panel, (name, noise_std) in zip(panels, _NOISE_STDS.items(), strict=True):
        log.info("%s:", name.capitalize())
        results[name] = {label: _evaluate_loss(panel, label, noise_std) for label in _LOSSES}
        panel.set(title=name.capitalize(), xlabel="samples since the switch", xlim=(-300, 1500))
        panel.legend()
    panels[0].set(ylabel=f"error rate: mean and 10% to 90% of {len(_SEEDS)} seeds")
    data = {"samples": _WINDOW_ENDS, "steps": _LEARNING_RATES, "sources": results}
    save_figure(plot, output_directory, "tracking", data)


def _evaluate_loss(panel: Axes, label: str, noise_std: float) -> dict[str, object]:
    """Tune the learning rate of one loss, plot its error rate, and return its statistics."""
    loss = _LOSSES[label]
    tuning_error_rates = [
        measure_error_rates(loss, rate, noise_std, _TUNING_SEEDS)[:, _IS_AFTER_SWITCH].mean()
        for rate in track_progress(_LEARNING_RATES, "Learning rates")
    ]
    learning_rate = _LEARNING_RATES[np.argmin(tuning_error_rates)]
    error_rates = measure_error_rates(loss, learning_rate, noise_std, _SEEDS)
    rates_after_switch = error_rates[:, _IS_AFTER_SWITCH]
    error_count = rates_after_switch.sum(axis=1).mean() * WINDOW_LENGTH
    recovery_times = np.where(
        rates_after_switch < _RECOVERED_ERROR_RATE,
        _WINDOW_ENDS[_IS_AFTER_SWITCH],
        SAMPLES_AFTER_SWITCH,
    ).min(axis=1)
    log.info(
        "  %-18s learning rate %g: %.0f errors after the switch; recovers in %.0f samples, "
        "%.0f at worst",
        label,
        learning_rate,
        error_count,
        np.median(recovery_times),
        recovery_times.max(),
    )
    mean_error_rates = error_rates.mean(axis=0)
    panel.plot(_WINDOW_ENDS, mean_error_rates, label=f"{label}, learning rate {learning_rate:g}")
    lower, upper = np.quantile(error_rates, [0.1, 0.9], axis=0)
    panel.fill_between(_WINDOW_ENDS, lower, upper, alpha=0.2)
    return {
        "step": learning_rate,
        "errors_after_the_switch": error_count,
        "median_samples_to_recover": np.median(recovery_times),
        "most_samples_to_recover": recovery_times.max(),
        "error_rate": mean_error_rates,
        "tuning": tuning_error_rates,
    }
