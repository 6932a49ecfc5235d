"""The integer monitor: calibration, alarms, drift, saturation and its state."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.model import QuantileNetwork, load
from fractile.model.formats import Field
from fractile.model.metrics import LEVELS, compute_pinball_loss
from fractile.model.monitor.fixed import build_monitor
from fractile.utils.errors import InputError


def run_monitor(model, series, *arguments, **options):
    """Return the limits, the alarm and the drift of each row."""
    monitor = build_monitor(model, *arguments, **options)
    answers = monitor.evaluate(monitor.encode_samples(series)[0])
    alarm, drift = (monitor.get_column(answers, name) == 1 for name in ("alarm", "drift"))
    return monitor.decode_limits(answers), alarm, drift


@pytest.mark.parametrize(("level", "low", "high"), [(0.001, 0.001, 0.0035), (0.05, 0.09, 0.11)])
def test_band_stays_calibrated_as_level_and_noise_drift(make_model, series, level, low, high):
    progress = np.linspace(0, 1, len(series["y"]))
    series["y"] += 2 * progress + 2 * progress * (series["y"] - series["x"])
    limits, alarm, _ = run_monitor(make_model(), series, [level, 1 - level])
    is_outside = (series["y"] < limits[:, 0]) | (series["y"] > limits[:, 1])
    np.testing.assert_array_equal(alarm, is_outside)
    assert low < alarm.mean() < high
    assert run_monitor(make_model(), series, [level, 1 - level], static=True)[1].mean() > 0.5


def test_alarm_agrees_with_the_limits_whatever_the_digits_of_their_step(make_model, series):
    model = make_model()
    value = replace(model.head.value, scale=round(model.head.value.scale, 4))
    model = replace(model, head=replace(model.head, value=value))
    limits, alarm, _ = run_monitor(model, series, [0.05, 0.95])
    np.testing.assert_array_equal(
        alarm, (series["y"] < limits[:, 0]) | (series["y"] > limits[:, 1])
    )


def test_stationary_series_has_no_drift_and_little_extra_loss(make_model, series):
    model = make_model()
    static, _, _ = run_monitor(model, series, LEVELS, static=True)
    np.testing.assert_array_equal(static, model.predict(series, LEVELS))
    limits, _, drift = run_monitor(model, series, LEVELS)
    np.testing.assert_array_equal(limits[0], static[0])
    losses = [compute_pinball_loss(series["y"], each) for each in (static, limits)]
    assert losses[1] < 1.02 * losses[0]
    assert not drift.any()


def test_alarm_needs_consecutive_samples(make_model, series):
    series["y"][[100, 101, 200, 201, 202, 203]] += 3
    _, alarm, _ = run_monitor(make_model(), series, persistence=3)
    assert np.flatnonzero(alarm).tolist() == [202, 203]


def test_limits_do_not_depend_on_their_own_target(make_model, series):
    model = make_model("y[-1]", 0.5)
    before, _, _ = run_monitor(model, series)
    series["y"][100] += 1
    after, _, _ = run_monitor(model, series)
    np.testing.assert_array_equal(after[:101], before[:101])
    assert np.isnan(after[0]).all() and (after[101] > before[101]).all()


@pytest.mark.parametrize("input_name", ["x", "y[-1]"])
def test_slow_ramp_raises_drift_even_if_a_lag_follows_it(make_model, series, input_name):
    if input_name != "x":
        series["y"] = 0.1 * (series["y"] - series["x"])
    series["y"][10_000:] += np.linspace(0, 2.1, 10_000)
    _, _, drift = run_monitor(make_model(input_name), series)
    assert not drift[:10_000].any() and drift[-1]


def test_batches_and_a_stored_copy_give_the_same_answers(make_model, series, tmp_path):
    monitor = build_monitor(make_model("y[-3]", 0.5), persistence=2)
    monitor.save(tmp_path / "monitor.npz")
    stored, (queries, _) = load(tmp_path / "monitor.npz"), monitor.encode_samples(series)
    state = stored.create_state()
    batches = [stored.step(state, batch) for batch in np.split(queries, [0, 1, 2, 5, 5, 900])]
    np.testing.assert_array_equal(np.vstack(batches), monitor.evaluate(queries))
    assert build_monitor(stored).tracker == monitor.tracker


@pytest.mark.parametrize("run_length", [1, 3, 2000])
def test_extreme_targets_neither_wrap_nor_cross(make_model, series, run_length):
    monitor = build_monitor(make_model(), [0.001, 0.4, 0.5, 0.999])
    signs = np.random.default_rng(0).choice([-1, 1], 20_000 // run_length + 1).repeat(run_length)
    queries, flags = monitor.encode_samples(series | {"y": 1e9 * signs[:20_000]})
    assert flags.all()
    state, tracker, field = monitor.create_state(), monitor.tracker, monitor.limit_fields[0]
    parts = (tracker.location, tracker.scale, *tracker.offsets)
    low, high = np.array([part.accumulator_range for part in parts]).T
    for batch in np.split(queries, 100):
        limits = monitor.step(state, batch)[:, :4]
        assert field.low <= limits.min() and limits.max() <= field.high
        assert (np.diff(limits) >= 0).all()
        registers = np.vstack(state.tracker[:3])[:, 0]
        assert ((low <= registers) & (registers <= high)).all()


def test_lags_in_the_users_format_need_no_conversion(make_model):
    model = make_model("y[-2]", formats={"y": Field("y", 12, True, 1 / 256)})
    delay_line = build_monitor(model).delay_line
    (tap,), (field,) = delay_line.taps, delay_line.fields
    assert (tap.lag, tap.multiplier, tap.addend, tap.shift) == (2, 1, 0, 0)
    assert (field.bits, field.scale, field.offset) == (14, 1 / 256, 0)


def test_converted_lag_is_within_the_resolution_of_both_formats(make_model, series):
    model = make_model("y[-1]")
    monitor, (field,) = build_monitor(model), model.gate.fields
    inputs = monitor.delay_line.compute_inputs(monitor.encode_samples(series)[0], (field,))
    errors = field.decode(inputs[:, 0]) - series["y"][:-1].clip(-2, 2)
    assert np.abs(errors).max() <= 0.625 * field.scale + monitor.query_fields[-1].scale


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": [0.9]}, "two or more levels"),
        ({"levels": [0.1, 0.1]}, "levels must differ"),
        ({"persistence": 0}, "persistence must be an integer in"),
    ],
)
def test_invalid_settings_are_rejected(make_model, options, message):
    with pytest.raises(InputError, match=message):
        build_monitor(make_model(), **options)


@pytest.mark.slow
def test_fit_selects_a_fast_step_only_for_correlated_residuals(series):
    X, y = {"x": series["x"][:600]}, series["y"][:600]
    walk = np.random.default_rng(1).normal(0, 0.2, len(y)).cumsum()

    def fit_profile(targets, ordered):
        network = QuantileNetwork(n_neurons=1, effort=0.2, novelty=False, ordered=ordered)
        return network.fit(X, targets).parameters_.series

    assert fit_profile(y, ordered=False) is None
    stationary, wandering = fit_profile(y, ordered=True), fit_profile(y + walk, ordered=True)
    assert stationary.location_shift >= 5 and wandering.location_shift <= 2
    assert wandering.max_location > 2 * stationary.max_location
