"""The public names of `fractile.flow`, on data and models in memory."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fractile import flow
from fractile.flow import pipeline
from fractile.utils.errors import InputError


def test_import_loads_no_numerical_library():
    code = (
        "import sys, fractile.flow; sys.exit('numpy' in sys.modules or 'argparse' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", flow.__all__)
def test_public_name_is_documented(name):
    assert getattr(flow, name).__doc__


def test_predict_matches_model_and_csv(motor_network, motor_model, motor_table, tmp_path):
    frame = pd.DataFrame(motor_table.X)
    options = flow.PredictOptions(quantiles=[0.1, 0.9], flags=True)
    for model in (motor_network, motor_model):
        predicted = pd.DataFrame(flow.predict(model, frame, options).columns)
        expected = model.predict(frame, [0.1, 0.9])
        np.testing.assert_array_equal(predicted[["q0.1", "q0.9"]], expected)
        flow.write_predictions(model, frame, tmp_path / "out.csv", options)
        written = pd.read_csv(tmp_path / "out.csv")
        pd.testing.assert_frame_equal(written, predicted, check_exact=True)


def test_predict_builds_lags_from_columns():
    series = {"v": np.sin(np.arange(200) * 0.7) + np.random.default_rng(0).normal(0, 0.01, 200)}
    options = flow.FitOptions(method="lvq", neurons=8)
    network = flow.fit(series, "v", options, reading=flow.ReadOptions(lags=2))
    predictions = flow.predict(network, series)
    expected = network.predict({"v[-1]": series["v"][1:-1], "v[-2]": series["v"][:-2]})
    assert predictions.skipped_row_count == 2
    np.testing.assert_allclose(predictions.columns["q0.5"], expected, atol=1e-9)


def test_generate_rejects_float_model(motor_network, tmp_path):
    with pytest.raises(InputError, match="float model"):
        flow.generate(motor_network, tmp_path)


def test_run_rejects_unbuildable_bitstream_before_fitting(monkeypatch, tmp_path):
    monkeypatch.delattr(pipeline, "FixedModelTrainer")
    with pytest.raises(InputError, match="no bitstream"):
        flow.run(
            None, None, tmp_path, generating=flow.GenerateOptions(board="generic"), program=True
        )
