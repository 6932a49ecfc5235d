"""A user's model gives the same predictions on training's rows as on the user's own."""

import pickle
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Perceptron
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fractile.model.training.data.dataset import build_dataset
from fractile.model.training.data.user_teacher import UserTeacher
from fractile.utils.errors import InputError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "air flow": RNG.normal(size=200),
        "site": pd.Categorical(RNG.choice(["west", "east"], 200), ["west", "east"]),
        "load": RNG.normal(size=200),
        "gear": pd.Categorical(RNG.choice([2, 10, 3], 200)),
    }
)
NUMERIC = FRAME[["air flow", "load"]]
Y = NUMERIC.to_numpy() @ [1, -2] + (FRAME["site"] == "west") + FRAME["gear"].astype(int)
LABELS = np.array([10, 2, 3])[np.digitize(NUMERIC["load"], [-0.5, 0.5])]


def evaluate_teacher(model, X, classes=None):
    """Return the teacher's outputs on training's form of `X`, in the row order of `X`."""
    dataset = build_dataset(X, Y)
    teacher, rows = UserTeacher(model, X, dataset), dataset.sort_columns().X
    rows = rows[np.argsort(dataset.source_indices)]
    return teacher.predict_probabilities(rows, classes) if classes else teacher.predict_values(rows)


def fit_pipeline(X):
    encoder = make_column_transformer((OneHotEncoder(), [1, 3]), remainder="passthrough")
    return make_pipeline(encoder, LinearRegression()).fit(X, Y)


def write_onnx(directory, model, X, **options):
    path = directory / "teacher.onnx"
    path.write_bytes(to_onnx(model, X, **options).SerializeToString())
    return path


@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize(
    "fit", [fit_pipeline, lambda X: lightgbm.LGBMRegressor(n_jobs=1, verbose=-1).fit(X, Y)]
)
def test_columns_are_matched_by_name_and_categories_by_label(fit, is_text):
    model, X = fit(FRAME), FRAME[FRAME.columns[::-1]]
    if is_text:  # as a file is read
        X = {name: X[name].to_numpy(float if name in NUMERIC else str) for name in X}
    np.testing.assert_allclose(evaluate_teacher(model, X), model.predict(FRAME))


@pytest.mark.parametrize("model", [LinearRegression(), lightgbm.LGBMRegressor(verbose=-1)])
def test_columns_without_names_are_matched_by_position(model):
    matrix = NUMERIC.to_numpy()
    for fitted_on, X in ((matrix, NUMERIC), (NUMERIC, matrix)):
        expected = model.fit(fitted_on, Y).predict(fitted_on)
        np.testing.assert_allclose(evaluate_teacher(model, X), expected)


def test_valid_bits_are_not_inputs_of_the_teacher():
    model, X = LinearRegression().fit(NUMERIC, Y), NUMERIC.assign(**{"valid(load)": "1"})
    np.testing.assert_allclose(evaluate_teacher(model, X), model.predict(NUMERIC))


def test_onnx_inputs_are_matched_by_name(tmp_path):
    frame = FRAME.astype({"site": object, "gear": np.int64}).rename(
        columns={"air flow": "air_flow"}
    )
    model = fit_pipeline(frame)
    path = write_onnx(tmp_path, model, frame.astype({"air_flow": "f4", "load": "f4"}))
    actual = evaluate_teacher(path, FRAME[FRAME.columns[::-1]])
    np.testing.assert_allclose(actual, model.predict(frame), atol=1e-4)
    with pytest.raises(InputError, match=r"lacks its input\(s\) 'site', 'gear'"):
        evaluate_teacher(path, NUMERIC)


@pytest.mark.parametrize("form", ["estimator", "onnx map", "onnx tensor"])
def test_probabilities_are_in_the_given_class_order(form, tmp_path):
    matrix = NUMERIC.to_numpy(np.float32)
    teacher = model = LogisticRegression().fit(matrix, LABELS)
    if form != "estimator":
        teacher = write_onnx(tmp_path, model, matrix, options={"zipmap": form == "onnx map"})
    actual = evaluate_teacher(teacher, NUMERIC, ["10", "2", "3"])
    np.testing.assert_allclose(actual, model.predict_proba(matrix)[:, [2, 0, 1]], atol=1e-5)
    with pytest.raises(InputError, match="classes"):
        evaluate_teacher(teacher, NUMERIC, ["2", "3"])
    with pytest.raises(InputError, match="is a classifier"):
        evaluate_teacher(teacher, NUMERIC)


def test_classifier_without_probabilities_gives_its_class():
    model, classes = Perceptron().fit(NUMERIC, LABELS), [3, 10, 2]
    actual = evaluate_teacher(model, NUMERIC, classes)
    np.testing.assert_array_equal(actual @ classes, model.predict(NUMERIC))


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        (
            LinearRegression().fit(NUMERIC.rename(columns={"load": "torque"}), Y),
            r"lacks its input\(s\) 'torque', and it does not take the column\(s\) 'load'",
        ),
        (LinearRegression().fit(np.ones((200, 3)), Y), r"takes 3 input.*'air flow', 'load'"),
        (LinearRegression().fit(NUMERIC, NUMERIC), "1 value a row, got 2"),
        (LinearRegression(), "not fitted"),
        (3, "`predict` method.*got int"),
        ("absent.onnx", r"cannot read the teacher absent\.onnx"),
        (__file__, "not a valid ONNX model"),
    ],
)
def test_invalid_teacher_is_refused(teacher, message):
    with pytest.raises(InputError, match=message):
        evaluate_teacher(teacher, NUMERIC)


@pytest.mark.parametrize(("name", "protocol"), [("model.pkl", 0), ("model.onnx", 5)])
def test_pickle_is_refused_by_its_name_or_content(name, protocol, tmp_path):
    path = tmp_path / name
    path.write_bytes(pickle.dumps(LinearRegression().fit(NUMERIC, Y), protocol))
    with pytest.raises(InputError, match=f"{name} is a pickle"):
        evaluate_teacher(path, NUMERIC)


def test_absent_onnxruntime_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="pip install onnxruntime"):
        evaluate_teacher(__file__, NUMERIC)
