"""Repeated options, dependence options, series formats and warnings, through the commands."""

import logging

import numpy as np
import pandas as pd
import pytest

from fractile.cli.parser import build_parser
from fractile.flow import pipeline
from fractile.model import PosteriorNetwork, QuantileNetwork, load
from fractile.model.fixed import FixedModel
from fractile.utils.errors import InputError


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("fit d --target a --target b -o m", "--target"),
        ("fit d --target a -o m --output n", "--output"),
        ("fit d --target a -o m --seed 0 --seed=1", "--seed"),  # the first is the default
        ("fit d --target a -o m --ordered --no-ordered", "--no-ordered"),
        ("run --board icebreaker --board generic", "--board"),
        ("run --bits 8 --bits 9", "--bits"),
        ("run --bits exp=8,exp=9", "'exp'"),
        ("predict m d --quantiles 0.1 --quantiles 0.9", "--quantiles"),
        ("codec encode w --codec a --codec b -o c", "--codec"),
    ],
)
def test_option_with_two_values_is_rejected(arguments, option):
    with pytest.raises(InputError, match=f"{option}.*given twice"):
        build_parser().parse_args(arguments.split())


def test_equal_values_and_list_options_may_repeat():
    parser = build_parser()
    args = parser.parse_args(["run", "--rate=5M", "--rate=5e6", "--ignore=a", "--ignore=b"])
    assert (args.rate, args.ignore) == (5e6, ["a", "b"])
    assert parser.parse_args(["run", "--rate=1"]).rate == 1


class FitCalledError(Exception):
    pass


@pytest.mark.parametrize("kind", ["", "--classes"])
@pytest.mark.parametrize("command", ["fit", "run"])
@pytest.mark.parametrize(
    ("options", "expected_ordered"),
    [
        ("", None),
        ("--ordered", True),
        ("--no-ordered", False),
        ("--lags 1", True),
        ("--lags 1 --no-ordered", False),
        ("--group unit", None),
        ("--group unit --lags 1", None),
    ],
)
def test_dependence_options_reach_estimator(
    run_cli, monkeypatch, kind, command, options, expected_ordered
):
    def capture_fit(self, X, y, target_name, groups=None):
        raise FitCalledError(self.ordered, list(X), groups)

    estimator_class = PosteriorNetwork if kind else QuantileNetwork
    monkeypatch.setattr(estimator_class, "fit_resizable", capture_fit)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"unit": list("abcd") * 5, "x": rng.random(20), "y": [0, 1] * 10})
    table.to_csv("units.csv", index=False)
    with pytest.raises(FitCalledError) as call:
        run_cli(f"{command} units.csv --target y -o out {kind} {options}")
    ordered, input_names, groups = call.value.args
    assert ordered is expected_ordered
    if "--group" in options:
        assert "unit" not in input_names and list(groups[-4:]) == list("abcd")
    else:
        assert "unit" in input_names and groups is None


def test_ordered_with_group_is_rejected(run_cli):
    status, _, stderr = run_cli("fit data.csv --target winding_c --ordered --group speed_rpm -o m")
    assert status == 2 and "exclude each other" in stderr


@pytest.fixture
def series_file(work_directory):
    noise = np.random.default_rng(0).normal(0, 1, 200)
    values = np.round(32 * (60 + 20 * np.sin(np.arange(200) * 0.7) + noise)) / 32
    pd.DataFrame({"value": values}).to_csv("series.csv", index=False)
    return "series.csv"


@pytest.mark.slow
def test_series_format_applies_to_its_lags(run_cli, series_file):
    assert run_cli(f"fit {series_file} --target value --lags 4 --neurons 2 -o m.npz").status == 0
    result = run_cli(f"quantize m.npz --data {series_file} --bits 8 --format value=u12,1/32 -o f")
    assert result.status == 0, result.stderr
    fields = [*load("f").query_fields[:4], load("f").answer_fields[0]]
    assert {(field.bits, field.signed, field.scale) for field in fields} == {(12, False, 1 / 32)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--format value=u8,1/32", "'value"),
        ("--format value[-2]=s6", "'value[-2]'"),
        ("--format valeu=u12", "'valeu'"),
        ("--classes --cdf", "--cdf"),
    ],
)
def test_run_rejects_options_before_fitting(run_cli, monkeypatch, series_file, options, message):
    monkeypatch.delattr(pipeline, "FixedModelTrainer")
    status, _, stderr = run_cli(f"run {series_file} --target value --lags 4 {options}")
    assert status == 2 and message in stderr


def test_run_rejects_class_format_before_fitting(run_cli, monkeypatch):
    monkeypatch.delattr(pipeline, "FixedModelTrainer")
    pd.DataFrame({"x": [0.3, 0.1, 0.4, 0.2], "y": [0, 1, 0, 1]}).to_csv("classes.csv", index=False)
    status, _, stderr = run_cli("run classes.csv --target y --classes --format y=u1")
    assert status == 2 and "class labels" in stderr


@pytest.mark.parametrize("quiet", ["", "-q"])
def test_repeated_model_warning_is_printed_once(run_cli, monkeypatch, quiet):
    answer = FixedModel.answer

    def warn_twice(*args):
        for _ in range(2):  # as for each batch of a long table, or each candidate of `run`
            logging.getLogger("fractile.model").warning("The level %g has too few rows", 0.95)
        return answer(*args)

    monkeypatch.setattr(FixedModel, "answer", warn_twice)
    for _ in range(2):  # a later command in the same process warns again
        stderr = run_cli(f"predict fixed.npz data.csv {quiet}").stderr
        assert stderr.count("The level 0.95 has too few rows") == 1
