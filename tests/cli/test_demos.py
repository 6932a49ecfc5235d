"""`fractile demo`, with settings reduced to run in seconds. The control demo is tested apart."""

import json

import numpy as np
import pytest
import soundfile

from fractile.apps.codec.synthetic_speech import SPEECH_SAMPLE_RATE, synthesize_speech
from fractile.apps.equalizer import demo as equalizer
from fractile.apps.tracking import demo as tracking


def read_plot_data(work_directory, name):
    assert (work_directory / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    return json.loads((work_directory / "out" / f"{name}.json").read_text())


@pytest.mark.slow
def test_codec_demo_accepts_recording(run_cli, work_directory):
    soundfile.write("me.wav", synthesize_speech(3).astype(np.int16), SPEECH_SAMPLE_RATE)
    assert run_cli("demo codec me.wav -o out").status == 0
    ratios = read_plot_data(work_directory, "snr")["snr_db"]
    assert min(ratios["default"]["whole"]) > max(ratios["the paper's scheme"]["whole"][:2])
    correlation = read_plot_data(work_directory, "codes")["correlation"]
    assert abs(correlation["codes"][0]) < correlation["samples"][0]
    soundfile.write("short.wav", synthesize_speech(0.5).astype(np.int16), SPEECH_SAMPLE_RATE)
    assert "8000 samples or more" in run_cli("demo codec short.wav -o out").stderr


@pytest.mark.slow
def test_equalizer_demo_is_near_bayes_with_and_without_drift(run_cli, work_directory, monkeypatch):
    monkeypatch.setattr(equalizer, "_SNRS_DB", (12,))
    monkeypatch.setattr(equalizer, "_DRIFT_BLOCK_COUNT", 60)
    monkeypatch.setattr(equalizer, "_HOLD_BLOCK_COUNT", 20)
    assert run_cli("demo equalizer -o out").status == 0
    for (point,) in read_plot_data(work_directory, "errors").values():
        rates = point["error_rate"]
        assert min(point["errors"].values()) >= 100
        assert rates["fixed point"] < 1.15 * rates["Bayes"] < rates["best linear"]
    rates = read_plot_data(work_directory, "drift")["error_rate"]
    assert rates["fixed"][-1] > 0.09
    for source in "labels", "own decisions":
        assert np.mean(rates[f"adaptive, {source}"]) < np.mean(rates["Bayes − 1 dB"])


@pytest.mark.slow
def test_tracking_demo_tunes_step_size_per_cost(run_cli, work_directory, monkeypatch):
    monkeypatch.setattr(tracking, "_TUNING_SEEDS", range(2))
    monkeypatch.setattr(tracking, "_SEEDS", range(2, 6))
    assert run_cli("demo tracking -o out").status == 0
    results = read_plot_data(work_directory, "tracking")
    for costs in results["sources"].values():
        for cost in costs.values():
            assert cost["step"] == results["steps"][np.argmin(cost["tuning"])]
        partial_likelihood, squared = (cost["errors_after_the_switch"] for cost in costs.values())
        assert partial_likelihood < squared
