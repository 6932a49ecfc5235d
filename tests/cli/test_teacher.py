"""`--teacher` with an ONNX file."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.linear_model import LinearRegression


@pytest.mark.slow
def test_fit_distils_an_onnx_file_and_refuses_other_inputs(run_cli, work_directory):
    X = pd.read_csv("data.csv")
    y, matrix = X.pop("winding_c"), X.to_numpy(np.float32)
    graph = to_onnx(LinearRegression().fit(matrix, y), matrix)
    (work_directory / "teacher.onnx").write_bytes(graph.SerializeToString())
    command = "fit data.csv --target winding_c --neurons 1 --teacher teacher.onnx -o student.npz"

    result = run_cli(command)
    assert result.status == 0, result.stderr
    assert "agreement with the teacher on the training rows: R² 0.9" in result.stdout

    result = run_cli(f"{command} --ignore {X.columns[0]}")
    assert result.status == 2
    assert f"takes {X.shape[1]} input(s)" in result.stderr
    assert repr(X.columns[1]) in result.stderr
