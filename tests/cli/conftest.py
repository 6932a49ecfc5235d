"""A directory with a small table and its models, and a runner for commands in this process."""

import shlex
import shutil
from contextlib import redirect_stdout
from typing import NamedTuple

import pytest

from fractile.cli.main import main


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    data, model, fixed = (str(directory / name) for name in ("data.csv", "model.npz", "fixed.npz"))
    with open(data, "w") as file, redirect_stdout(file):
        assert main(["example", "--rows", "300"]) == 0
    assert main(["fit", data, "--target", "winding_c", "--neurons", "4", "-o", model]) == 0
    assert main(["quantize", model, "--data", data, "--bits", "10", "-o", fixed]) == 0
    return directory


@pytest.fixture
def work_directory(model_directory, tmp_path, monkeypatch):
    """The current directory, with its own copies of data.csv, model.npz and fixed.npz."""
    shutil.copytree(model_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run_cli(work_directory, capsys):
    """Returns a function that runs `fractile` with the given arguments."""

    def run_cli(arguments):
        capsys.readouterr()
        return CommandResult(main(shlex.split(arguments)), *capsys.readouterr())

    return run_cli
