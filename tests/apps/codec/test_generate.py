"""The encoder and the decoder in Verilog."""

import json

import pytest

from fractile.apps.codec.hardware.generation import generate_hardware
from fractile.utils.errors import InputError


@pytest.mark.slow
def test_hardware_is_bit_exact_and_runs_in_real_time(adaptive_codec, tmp_path):
    generate_hardware(adaptive_codec, 5, tmp_path, sample_count=600)
    report = json.loads((tmp_path / "report.json").read_text())
    for name in ("encoder", "decoder"):
        assert f"module fractile_{name} (" in (tmp_path / f"{name}.v").read_text()
        assert report[name]["matched"] == 600
        assert report[name]["least_clock_mhz"] <= report[name]["planned_clock_mhz"]


def test_generate_rejects_paper_scheme(paper_codec, tmp_path):
    with pytest.raises(InputError, match="software only"):
        generate_hardware(paper_codec, 4, tmp_path)
