"""`fractile demo control`: the reaching time under each estimate of the resistance."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
from matplotlib.axes import Axes

from ...utils.arrays import Floats
from ...utils.progress import log
from ..figures import create_figure, save_figure
from .controller import (
    CANDIDATE_LEVELS,
    Controller,
    compute_bayes_level,
    compute_mean_reaching_times,
)
from .plant import Move
from .rig import Runs

_TRAINING_RUN_COUNT = 20_000
_TEST_RUN_COUNT = 50_000
_TYPICAL_RESISTANCE = 0.3  # for the plots of single runs
_ESTIMATE_ERRORS = np.linspace(-0.1, 0.1, 201)  # for the plot of the costs
_TRAJECTORY_ERRORS = {"known w": 0.0, "too low: slides": -0.2, "too high: overshoots": 0.2}
_TRAJECTORY_DECIMATION = 50  # time steps per plotted point
_Z_SCORE_95 = 1.96


class _Estimate(NamedTuple):
    values: Floats  # for each test run
    level: float | None = None


class _ConfidenceInterval(TypedDict):
    mean: float
    margin_95: float


class _Result(TypedDict):
    level: float | None
    time: _ConfidenceInterval
    time_lost: _ConfidenceInterval


def run(output_directory: Path) -> None:
    """Write resistance.npz, and the figures costs, trajectories and times."""
    move = Move()
    training_runs, test_runs = Runs.draw(_TRAINING_RUN_COUNT, 0), Runs.draw(_TEST_RUN_COUNT, 1)
    log.info("Training on %s runs", f"{_TRAINING_RUN_COUNT:,}")
    controller = Controller.train(
        training_runs.conditions, training_runs.resistance, move, ordered=False
    )
    controller.model.save(output_directory / "resistance.npz")
    bayes_level = compute_bayes_level(*_plot_costs(output_directory, move))
    _plot_trajectories(output_directory, move)
    _plot_times(output_directory, move, controller, bayes_level, training_runs, test_runs)


def _plot_costs(output_directory: Path, move: Move) -> tuple[float, float]:
    """Plot the time lost per estimation error. Return the slopes for sliding and for overshoot."""
    resistance, errors = _TYPICAL_RESISTANCE, _ESTIMATE_ERRORS
    optimal_time = move.compute_reaching_time(resistance, resistance)
    time_lost = move.compute_reaching_time(resistance, resistance + errors) - optimal_time
    plot, panels = create_figure(2)
    slopes = {}
    masks = {"sliding": errors <= 0, "overshoot": errors >= 0}
    for panel, (name, mask) in zip(panels, masks.items(), strict=True):
        magnitudes = np.abs(errors[mask])
        slope = slopes[name] = float(magnitudes @ time_lost[mask] / (magnitudes @ magnitudes))
        panel.plot(errors[mask], time_lost[mask], label=f"stopping within {move.tolerance:g}")
        panel.plot(errors[mask], slope * magnitudes, "--", label=f"linear: {slope:.2f} × the error")
        panel.set(title=f"The cost of {name}", xlabel="estimate − w", ylabel="time lost")
        panel.legend()
    data = {"resistance": resistance, "error": errors, "time_lost": time_lost, "slopes": slopes}
    save_figure(plot, output_directory, "costs", asdict(move) | data)
    return slopes["sliding"], slopes["overshoot"]


def _plot_trajectories(output_directory: Path, move: Move) -> None:
    resistance = _TYPICAL_RESISTANCE
    plot, (phase_panel, arrival_panel) = create_figure(2)
    trajectories = {}
    for name, error in _TRAJECTORY_ERRORS.items():
        states = move.simulate_trajectory(resistance, resistance + error)
        time, position, velocity = np.vstack([states[::_TRAJECTORY_DECIMATION], states[-1]]).T
        phase_panel.plot(position, velocity, label=name)
        label = f"arrives at {time[-1]:.2f}"
        arrival_panel.plot(time, position, label=label, marker="o", markevery=[-1])
        trajectories[name] = {
            "estimate": resistance + error,
            "time": time,
            "position": position,
            "velocity": velocity,
        }
    phase_panel.set(title=f"Trajectories at w = {resistance}", xlabel="position", ylabel="velocity")
    phase_panel.legend()
    arrival_panel.set(title="Arrival", xlabel="time", ylabel="position")
    arrival_panel.set(xlim=1.5, ylim=(-0.15, 0.08))
    arrival_panel.legend()
    data = {"resistance": resistance, "runs": trajectories}
    save_figure(plot, output_directory, "trajectories", asdict(move) | data)


def _plot_times(
    output_directory: Path,
    move: Move,
    controller: Controller,
    bayes_level: float,
    training_runs: Runs,
    test_runs: Runs,
) -> None:
    levels, resistance, conditions = CANDIDATE_LEVELS, test_runs.resistance, test_runs.conditions
    true_quantiles = test_runs.compute_quantiles(levels)
    model_quantiles = controller.model.predict(conditions, levels)
    marginal_quantiles = np.quantile(training_runs.resistance, levels)[None]
    true_times = compute_mean_reaching_times(move, resistance, true_quantiles)
    model_times = compute_mean_reaching_times(move, resistance, model_quantiles)
    marginal_times = compute_mean_reaching_times(move, training_runs.resistance, marginal_quantiles)
    true_index, marginal_index = true_times.argmin(), marginal_times.argmin()
    bayes_controller = replace(controller, level=bayes_level)
    estimates = {
        "known w": _Estimate(resistance),
        "true conditional quantile": _Estimate(true_quantiles[:, true_index], levels[true_index]),
        "conditional quantile": _Estimate(controller.estimate(conditions), controller.level),
        "conditional quantile, eq. 12": _Estimate(
            bayes_controller.estimate(conditions), bayes_level
        ),
        "unconditional quantile": _Estimate(
            marginal_quantiles[:, marginal_index], levels[marginal_index]
        ),
        "conditional mean": _Estimate(test_runs.mean_resistance),
    }
    results = _evaluate_estimates(move, resistance, estimates)
    optimal_time = results["known w"]["time"]["mean"]
    time_lost_by_level = {
        "conditional quantile": model_times - optimal_time,
        "true conditional quantile": true_times - optimal_time,
    }

    plot, (bar_panel, level_panel) = create_figure(2)
    _draw_time_lost_bars(bar_panel, results)
    for name, time_lost in time_lost_by_level.items():
        level_panel.loglog(levels, time_lost, label=name)
    level_panel.axvline(controller.level, color="grey", label="the level selected in training")
    level_panel.axvline(bayes_level, color="grey", linestyle=":", label="eq. 12")
    level_panel.set(title="Time lost at each level", xlabel="level p")
    level_panel.legend()
    data = {
        "training_runs": len(training_runs.load),
        "test_runs": len(resistance),
        "neurons": controller.model.neuron_count,
        "estimates": results,
        "levels": levels,
        "time_lost_by_level": time_lost_by_level,
    }
    save_figure(plot, output_directory, "times", asdict(move) | data)


def _evaluate_estimates(
    move: Move, resistance: Floats, estimates: dict[str, _Estimate]
) -> dict[str, _Result]:
    """Log and return each estimate's reaching time, and its time lost against the known w."""
    optimal_times = move.compute_reaching_time(resistance, resistance)
    results = {}
    log.info("Mean reaching time and time lost on %s test runs, ± 95%%:", f"{len(resistance):,}")
    for name, estimate in estimates.items():
        times = move.compute_reaching_time(resistance, estimate.values)
        time = _compute_confidence_interval(times)
        time_lost = _compute_confidence_interval(times - optimal_times)
        results[name] = _Result(level=estimate.level, time=time, time_lost=time_lost)
        log.info("  %-29s %.4f ± %.4f   %.4f ± %.4f", name, *time.values(), *time_lost.values())
    return results


def _draw_time_lost_bars(panel: Axes, results: dict[str, _Result]) -> None:
    means = [result["time_lost"]["mean"] for result in results.values()]
    margins = [result["time_lost"]["margin_95"] for result in results.values()]
    panel.bar_label(panel.barh(list(results), means, xerr=margins), fmt="%.4f", padding=3)
    panel.set(title="Time lost against the known w", xlabel="mean, with its 95% interval")
    panel.margins(x=0.25)
    panel.invert_yaxis()


def _compute_confidence_interval(values: Floats) -> _ConfidenceInterval:
    margin = _Z_SCORE_95 * values.std(ddof=1) / np.sqrt(len(values))
    return {"mean": values.mean(), "margin_95": margin}
