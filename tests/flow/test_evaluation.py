"""`evaluate`, against scores that are computed directly from predictions."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, log_loss

from fractile import flow
from fractile.flow.evaluation import score_data
from fractile.flow.evaluation_statistics import BlockSums, RowSample
from fractile.model.metrics import LEVELS, compute_pinball_loss
from fractile.model.table import Source
from fractile.model.table.example import make_example_table
from fractile.utils.errors import InputError

TEST_TABLE = make_example_table(2000, seed=1)


def to_frame(table):
    return pd.DataFrame({**table.X, table.target: table.y})


@pytest.mark.parametrize("model_name", ["motor_network", "motor_model"])
def test_quantile_scores_match_predictions(request, model_name):
    model, y = request.getfixturevalue(model_name), TEST_TABLE.y
    result = json.loads(flow.evaluate(model, TEST_TABLE).to_json())
    quantiles = model.predict(TEST_TABLE.X, LEVELS)
    assert result["rows"] == 2000
    assert result["loss"] == pytest.approx(compute_pinball_loss(y, quantiles))
    is_covered = (quantiles[:, 0] <= y) & (y <= quantiles[:, -1])
    assert result["coverage"] == pytest.approx(is_covered.mean())
    for level in (0.001, 0.5, 0.95, 0.999):
        expected = np.mean(y > model.predict(TEST_TABLE.X, [level])[:, 0])
        assert result["exceedance"][str(level)] == pytest.approx(expected)
    for segment in result["segments"]:
        expected = is_covered[segment["first_row"] - 1 : segment["last_row"]].mean()
        assert segment["hit_rate"] == pytest.approx(expected)
    baselines = result["baselines"]
    assert baselines["model"] < baselines["linear"] < baselines["unconditional"]
    expected = compute_pinball_loss(y, np.quantile(y, LEVELS))
    assert baselines["unconditional"] == pytest.approx(expected, rel=0.01)


def test_file_in_several_batches_gives_same_scores_as_frame(motor_model, tmp_path):
    frame = to_frame(make_example_table(20_000, seed=2))
    frame.loc[[5, 19_000], "current_a"] = np.nan, 1e6
    frame.to_csv(path := tmp_path / "test.csv", index=False)
    from_file = flow.evaluate(motor_model, Source(path, missing="drop"))
    from_frame = flow.evaluate(motor_model, frame.dropna())
    assert (from_file.rows, from_file.dropped_rows) == (19_999, 1)
    assert from_file.loss == pytest.approx(from_frame.loss)
    assert from_file.exceedance == from_frame.exceedance
    assert from_file.flags == from_frame.flags
    assert from_file.flags["out_of_range"] >= 1
    with pytest.raises(InputError, match=r"row 6, column 'current_a'.*--missing"):
        flow.evaluate(motor_model, path)


def test_drift_shows_along_the_file(motor_model):
    drifted = replace(TEST_TABLE, y=TEST_TABLE.y + 200 * (np.arange(2000) >= 1400))
    evaluation = flow.evaluate(motor_model, drifted)
    assert evaluation.segments[0].hit_rate > 0.8
    assert evaluation.segments[-1].hit_rate == 0
    assert evaluation.levels[-1].verdict == "too low"


def test_training_rows_are_recognized(motor_model, motor_table):
    mixed = pd.concat([to_frame(motor_table)[:7], to_frame(TEST_TABLE)[:293]])
    for data, training, expected in [
        (motor_table, None, "Probably trained on these rows"),
        (mixed, None, "Not the training table"),
        (motor_table, motor_table, "Trained on these rows"),
        (mixed, motor_table, "7 equal a training row"),
        (TEST_TABLE, motor_table, "Not trained on these rows"),
    ]:
        assert expected in str(flow.evaluate(motor_model, data, training=training))


def test_baselines_are_fitted_to_training_rows_if_given(motor_model, motor_table):
    shifted = replace(TEST_TABLE, y=TEST_TABLE.y + 100)
    baselines = flow.evaluate(motor_model, shifted, training=motor_table).baselines
    quantiles = np.quantile(motor_table.y, LEVELS, method="inverted_cdf")
    assert baselines.unconditional == pytest.approx(compute_pinball_loss(shifted.y, quantiles))


def test_one_row_is_scored_without_baselines(motor_model):
    evaluation = flow.evaluate(motor_model, to_frame(TEST_TABLE)[:1])
    assert (evaluation.rows, evaluation.baselines) == (1, None)
    assert "nan" not in (evaluation.to_json() + str(evaluation)).lower()
    with pytest.raises(InputError, match="no complete row"):
        flow.evaluate(motor_model, to_frame(TEST_TABLE)[:0])


def test_stride_scores_evenly_spaced_rows(motor_model):
    strided = score_data(motor_model, TEST_TABLE, stride=7).evaluation
    assert strided.loss == pytest.approx(flow.evaluate(motor_model, to_frame(TEST_TABLE)[::7]).loss)


def test_only_levels_in_the_core_range_are_scored(motor_network, motor_table):
    options = flow.QuantizeOptions(bits=10, level_range=(0.25, 0.99))
    evaluation = flow.evaluate(flow.quantize(motor_network, motor_table, options), TEST_TABLE)
    assert (min(evaluation.exceedance), max(evaluation.exceedance)) == (0.25, 0.99)
    assert evaluation.coverage_levels == (0.25, 0.95)


def test_class_scores_match_scikit_learn():
    frame = to_frame(make_example_table(600))
    frame["state"] = np.array(["cool", "hot", "warm"])[
        np.digitize(frame.pop("winding_c"), [35, 50])
    ]
    training, test = frame[:300], frame[300:]
    network = flow.fit(training, "state", flow.FitOptions(classes=True, neurons=3))
    for model in (network, flow.quantize(network, training, flow.QuantizeOptions(bits=10))):
        X = test.drop(columns="state")
        evaluation, predicted = flow.evaluate(model, test), model.predict(X)
        probabilities = model.predict_proba(X)[np.arange(300), pd.factorize(test.state, True)[0]]
        assert evaluation.accuracy == pytest.approx(np.mean(predicted == test.state))
        assert evaluation.log_loss == pytest.approx(-np.log(probabilities).mean())
        assert json.loads(evaluation.to_json())["confusion"] == (
            confusion_matrix(test.state, predicted).tolist()
        )
    frequencies = test.state.value_counts(normalize=True).sort_index().to_numpy()
    expected = log_loss(test.state, np.tile(frequencies, (300, 1)))
    assert evaluation.baseline_log_loss == pytest.approx(expected)


def test_interval_is_binomial_and_widens_for_clustered_rows():
    rows = np.arange(3200)
    sums = BlockSums(3)
    for part in np.array_split(np.column_stack([rows % 10 == 0, rows < 320, rows < 0]), 7):
        sums.add_rows(part.astype(float))
    assert sums.compute_interval(0) == pytest.approx(binomtest(320, 3200).proportion_ci())
    assert np.ptp(sums.compute_interval(1)) > 5 * np.ptp(sums.compute_interval(0))
    assert sums.compute_interval(2) == pytest.approx(binomtest(0, 3200).proportion_ci())


def test_sample_is_bounded_and_uniform():
    sample = RowSample(1, 1000)
    for part in np.array_split(np.linspace(0, 1, 50_000)[:, None], 9):
        sample.add_rows(part)
    assert len(np.unique(sample.rows)) == 1000
    assert sample.rows.mean() == pytest.approx(0.5, abs=0.03)
