"""Missing readings, from the file to the core."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from fractile import flow
from fractile.flow.data import read_retraining_table, read_training_table
from fractile.model import QuantileNetwork, load
from fractile.model.table import Source, read_table
from fractile.utils.errors import InputError

LEVELS = [0.05, 0.95]
GAPS = (
    "a,mode,y\n1,on,1\n-200.0,off,2\n3,?,3\n,on,4\n5,off,\n,,\n7,on,7\n8,off,8\nNA,on,9\n9,on,3\n"
)


def make_frame(row_count, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-2, 2, (2, row_count))
    return pd.DataFrame({"a": a, "b": b, "y": a + 2 * b + rng.normal(0, 0.3, row_count)})


@pytest.fixture
def gaps_path(tmp_path):
    (tmp_path / "gaps.csv").write_text(GAPS)
    return tmp_path / "gaps.csv"


@pytest.fixture(scope="module")
def frame():
    frame = make_frame(2000, 0)
    frame.loc[:4, "a"] = np.nan  # far too few rows to learn from
    return frame


@pytest.fixture(scope="module")
def network(frame):
    reading = flow.ReadOptions(missing="learn")
    with pytest.MonkeyPatch.context() as patch:  # calibration is tested, so use the full effort
        patch.setattr("fractile.flow.fitting.QuantileNetwork", QuantileNetwork)
        return flow.fit(frame, "y", flow.FitOptions(neurons=4), reading=reading)


@pytest.fixture(scope="module")
def fixed_model(network, frame):
    return flow.quantize(network, frame, flow.QuantizeOptions(bits=10))


def test_refusal_names_the_option(gaps_path, frame):
    with pytest.raises(InputError, match=r"row 4, column 'a'.*--missing"):
        read_table(gaps_path, "y")
    gaps_path.write_text("a,y\n1,1\n-200.0,2\n")
    with pytest.raises(InputError, match=r"row 2, column 'a': '-200.0' marks .*--missing"):
        read_table(Source(gaps_path, na_values=[-200]), "y")
    with pytest.raises(InputError, match=r"row 1, column 'a'.*--missing"):
        flow.fit(frame, "y")


def test_drop_leaves_out_and_counts_incomplete_rows(gaps_path, caplog):
    table = read_table(Source(gaps_path, na_values=["-200", "?"], missing="drop"), "y")
    assert (list(table.X["a"]), list(table.y)) == ([1, 7, 8, 9], [1, 7, 8, 3])
    assert "Dropped 6 of 10 rows" in caplog.text


@pytest.mark.parametrize("lags", [0, 1])
def test_learn_gives_same_table_from_file_and_frame(gaps_path, lags):
    markers, reading = ["-200", "?"], flow.ReadOptions(missing="learn", lags=lags)
    from_file = read_training_table(Source(gaps_path, na_values=markers), "y", reading, False)
    from_frame = read_training_table(pd.read_csv(gaps_path, na_values=markers), "y", reading, False)
    for table in (from_file, from_frame):
        assert "".join(table.X["valid(a)"]) == "10101101"[lags:]
        assert table.X["valid(mode)"][2 - lags] == "0"
        assert list(table.X["a"]) == [1, 7, 3, 7, 7, 8, 7, 9][lags:]
        assert table.fills["mode"] == "on"
    assert list(from_file.X) == list(from_frame.X)
    for name, cells in from_file.X.items():
        assert list(cells) == list(from_frame.X[name])


def test_missing_policy_does_not_excuse_invalid_cells(gaps_path):
    for cell in ("inf", "oops"):
        gaps_path.write_text(f"a,y\n1,1\n,2\n{cell},3\n4,4\n5,5\n")
        with pytest.raises(InputError, match=f"row 3, column 'a': '{cell}'"):
            read_table(Source(gaps_path, missing="drop"), "y")


@pytest.mark.parametrize("rows", [["2,900,20", "3,,20", ",,", "4,900,20"], ["3,,20"]])
def test_predict_keeps_dropped_rows_aligned(motor_model, tmp_path, rows):
    path, output = tmp_path / "rows.csv", tmp_path / "out.csv"
    path.write_text("\n".join(["current_a,speed_rpm,ambient_c", *rows]))
    options = flow.PredictOptions(quantiles=[0.5], flags=True)
    flow.write_predictions(motor_model, Source(path, missing="drop"), output, options)
    inputs, predictions = pd.read_csv(path), pd.read_csv(output)
    is_complete = inputs.notna().all(axis=1)
    assert list(predictions.notna().any(axis=1)) == list(is_complete)
    assert list(predictions["q0.5"].dropna()) == list(motor_model.predict(inputs[is_complete]))


@pytest.mark.slow
@pytest.mark.parametrize("model_name", ["network", "fixed_model"])
def test_answer_without_an_input_is_calibrated_and_wider(request, model_name):
    model, test = request.getfixturevalue(model_name), make_frame(4000, 1)
    widths = []
    for inputs in (test[["a", "b"]], test[["a", "b"]].assign(a=np.nan)):
        low, high = model.predict(inputs, LEVELS).T
        assert np.mean((low <= test.y) & (test.y <= high)) == pytest.approx(0.9, abs=0.04)
        widths.append(np.mean(high - low))
    assert widths == pytest.approx([0.99, 3.75], rel=0.15)  # those of the true distributions


@pytest.mark.slow
def test_every_form_of_missing_input_gives_same_answer(network, fixed_model, tmp_path):
    (path := tmp_path / "rows.csv").write_text("b,a\n1,\n1,0.5\n")
    network.save(tmp_path / "model.npz")
    for model in (network, load(tmp_path / "model.npz"), fixed_model):
        expected = flow.predict(model, path).columns["q0.95"]
        for X in (
            np.array([[np.nan, 1], [0.5, 1]]),
            {"a": [None, 0.5], "b": [1, 1]},
            {"a": np.ma.array([9, 0.5], mask=[True, False]), "b": [1, 1]},
            pd.DataFrame({"b": [1, 1], "a": [9, 0.5], "valid(a)": [0, 1]}),
        ):
            np.testing.assert_allclose(model.predict(X, [0.95])[:, 0], expected, rtol=1e-12)
        with pytest.raises(InputError, match="row 1, column 'b'"):
            model.predict({"a": [1], "b": [np.nan]})


@pytest.mark.slow
def test_retraining_table_has_rows_for_the_valid_bit(fixed_model):
    table = read_retraining_table(make_frame(400, 2), fixed_model)
    assert np.count_nonzero(table.X["valid(a)"] == "0") == 120


@pytest.mark.slow
def test_core_ignores_the_value_while_its_valid_bit_is_low(fixed_model, frame, tmp_path):
    value_field, _, bit_field = fixed_model.query_fields[:3]
    assert (bit_field.label, bit_field.bits) == ("valid(a)", 1)
    queries = fixed_model.encode({"a": [np.nan] * 3, "b": [1] * 3}, 0.9)
    queries[1:, 0] = value_field.low, value_field.high
    assert len(np.unique(fixed_model.evaluate(queries), axis=0)) == 1
    flow.generate(fixed_model, tmp_path, flow.GenerateOptions(rate=1e6))
    flow.verify(tmp_path, flow.VerifyOptions(queries=100), data=frame[:20])

    initializers = (
        ", ".join(f".{field.name} = {code}" for field, code in pairs)
        for pairs in (zip(fixed_model.query_fields, query, strict=True) for query in queries)
    )
    calls = "".join(
        f"fractile_evaluate(&(fractile_query){{{fields}}}, &answer);"
        'printf("%ld\\n", (long)answer.value);'
        for fields in initializers
    )
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "model.c"\n'
        f"int main(void) {{ fractile_answer answer; {calls} }}"
    )
    subprocess.run(["gcc", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    values = subprocess.check_output(tmp_path / "main").split()
    assert list(map(int, values)) == list(fixed_model.evaluate(queries)[:, 0])
    assert "valid(name)" in (tmp_path / "datasheet.md").read_text()
