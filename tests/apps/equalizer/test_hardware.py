"""The equalizer in Verilog."""

import json

import pytest

from fractile.apps.equalizer import Channel, Equalizer, hardware
from fractile.utils.errors import CheckError, InputError


@pytest.fixture(scope="module")
def equalizer_and_samples():
    received, symbols = Channel(20, (0.9, 0.3), pam=4).send(1000)
    received += 0.4  # the code of the value 0 is then not 0, which tests the reset value
    equalizer = Equalizer.fit(received, symbols, taps=3, delay=0, n_neurons=4)
    return equalizer.quantize(received, bits=8), received


@pytest.mark.slow
def test_hardware_is_bit_exact_at_one_symbol_per_cycle(equalizer_and_samples, tmp_path):
    hardware.generate(*equalizer_and_samples, tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())["equalizer"]
    assert (report["cycles"], report["matched"]) == (1, 500)
    assert "module fractile_equalizer (" in (tmp_path / "equalizer.v").read_text()


@pytest.mark.slow
def test_fixed_equalizer_generates_its_adaptive_form(equalizer_and_samples, tmp_path):
    equalizer, received = equalizer_and_samples
    report = hardware.generate(equalizer, received[:100], tmp_path, adaptive=True)["equalizer"]
    assert report["matched"] > 100
    assert (report["planned_clock_mhz"], report["cycles"]) == (100, 1)
    assert "input wire [13:0] query_data" in (tmp_path / "equalizer.v").read_text()


@pytest.mark.slow
def test_mismatch_raises_and_writes_nothing(equalizer_and_samples, tmp_path, monkeypatch):
    compute_tap_values = hardware.compute_tap_values

    def compute_swapped_tap_values(received, tap_count):
        return compute_tap_values(received, tap_count)[:, [0, 2, 1]]

    monkeypatch.setattr(hardware, "compute_tap_values", compute_swapped_tap_values)
    with pytest.raises(CheckError, match="mismatch in the equalizer"):
        hardware.generate(*equalizer_and_samples, tmp_path)
    assert not list(tmp_path.iterdir())


def test_generate_rejects_floating_point_equalizer(tmp_path):
    received, symbols = Channel(15).send(50)
    with pytest.raises(InputError, match="one fixed-point format"):
        hardware.generate(Equalizer.fit(received, symbols), received, tmp_path)
