"""Installation from a wheel and a git URL, reusing this environment's dependencies."""

import re
import shutil
import site
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGE_DIRECTORIES = list(PROJECT["tool"]["setuptools"]["package-dir"].values())
OFFLINE_OPTIONS = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def run_command(*command, cwd):
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def list_source_files(root):
    paths = (path for directory in PACKAGE_DIRECTORIES for path in (root / directory).rglob("*"))
    return {p.relative_to(root) for p in paths if p.is_file() and "__pycache__" not in p.parts}


@pytest.fixture
def clone(tmp_path):
    clone = tmp_path / "clone"
    for path in [*list_source_files(ROOT), "pyproject.toml", "README.md", "LICENSE"]:
        (clone / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, clone / path)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run_command("git", *step, cwd=clone)
    return clone


def install_package(directory, package):
    """A new environment with `package`; returns the directory that `fractile` is installed in."""
    venv.create(directory)
    python = directory / "bin" / "python"
    (packages,) = directory.glob("lib/*/site-packages")
    # A directory named in a .pth file has its own .pth files ignored, and with them the checkout.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    run_command(
        python,
        "-m",
        "pip",
        "install",
        "--ignore-installed",
        "--no-compile",
        *OFFLINE_OPTIONS,
        package,
        cwd=directory,
    )
    return packages / "fractile"


@pytest.mark.slow
def test_wheel_and_git_url_install_every_file_and_run(clone, tmp_path, monkeypatch):
    run_command(sys.executable, "-m", "pip", "wheel", *OFFLINE_OPTIONS, clone, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    expected = {path: (clone / path).read_bytes() for path in list_source_files(clone)}
    for name, package in {"wheel": wheel, "git": f"git+{clone.as_uri()}"}.items():
        installed = install_package(tmp_path / name, package)
        assert {
            path: (installed / path).read_bytes() for path in list_source_files(installed)
        } == expected

    # The two installs are the same bytes, so running one of them is enough.
    shutil.rmtree(clone)
    work_directory, scripts = tmp_path / "my work é", tmp_path / "git" / "bin"
    work_directory.mkdir()
    (work_directory / "model.py").write_text("raise SystemExit('this is a file of the user')")
    module_repr = run_command(
        scripts / "python", "-c", "import fractile.model as m; print(m)", cwd=work_directory
    )
    assert str(installed) in module_repr
    monkeypatch.setenv("NUMBA_OPT", "0")  # a new install has no compiled loops yet
    small_options = ["--method=lvq", "--neurons=2", "--bits=6", "--rate=1M", "--queries=50"]
    run_command(scripts / "fractile", "run", *small_options, cwd=work_directory)
    assert (work_directory / "fractile-out" / "report.html").is_file()


def test_every_package_is_marked_as_typed():
    assert all((ROOT / directory / "py.typed").is_file() for directory in PACKAGE_DIRECTORIES)


def test_every_dependency_is_pinned():
    project, lines = PROJECT["project"], (ROOT / "requirements.txt").read_text().splitlines()
    requirements = [*project["dependencies"], *project["optional-dependencies"]["test"]]
    pinned = {line.split("==")[0] for line in lines}
    assert {re.match(r"[\w-]+", requirement)[0] for requirement in requirements} <= pinned
