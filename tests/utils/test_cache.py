"""Read-only installations. A regular file blocks a directory even for root, unlike a mode."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fractile.utils

CACHE_VARIABLES = (
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME"),
    *("MPLCONFIGDIR", "NUMBA_CACHE_DIR", "YOWASP_CACHE_DIR"),
)
PRINT_FALLBACK = "from utils.cache import get_fallback_cache_directory as get; print(get())"


@pytest.fixture
def run_read_only(tmp_path):
    """Return a function that runs Python with a read-only copy of `utils` and home directory."""
    package = tmp_path / "site" / "utils"
    source = Path(fractile.utils.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    environment = {name: value for name, value in os.environ.items() if name not in CACHE_VARIABLES}
    environment |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp")}

    def run_python(script):
        command = [sys.executable, "-c", script]
        process = subprocess.run(
            command, cwd=package.parent, env=environment, capture_output=True, text=True
        )
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout.strip()

    return run_python


@pytest.fixture
def fallback_directory(tmp_path):
    return tmp_path / "tmp" / f"fractile-cache-{os.getuid()}"


@pytest.mark.slow
def test_numba_caches_in_private_directory(run_read_only, fallback_directory):
    assert (
        run_read_only("from utils.vector_math import compute_negative_exp as f; print(f(0.0))")
        == "1.0"
    )
    assert list(fallback_directory.rglob("*.nbc"))
    assert fallback_directory.stat().st_mode & 0o777 == 0o700


def test_wasmtime_cache_opens_in_subprocess(run_read_only):
    # This is the statement with which Amaranth's built-in Yosys starts.
    child = "import wasmtime; wasmtime.Config().cache = True"
    run_read_only(
        f"import subprocess, sys, utils; subprocess.check_call([sys.executable, '-c', {child!r}])"
    )


def test_matplotlib_starts_without_warning(run_read_only, fallback_directory):
    output = run_read_only("import utils, matplotlib; print(matplotlib.get_cachedir())")
    assert Path(output).parent == fallback_directory


@pytest.mark.slow
def test_yowasp_tool_compiles_into_fallback_directory(run_read_only, fallback_directory):
    script = "from utils.tools import run_tool; print(run_tool(['yowasp-icepll', '-o', '48'], '.'))"
    assert "F_PLLOUT" in run_read_only(script)
    assert list(fallback_directory.glob("YoWASP/*/icepll.wasm/*"))


def test_fallback_directory_open_to_other_users_is_not_used(run_read_only, fallback_directory):
    fallback_directory.mkdir()
    fallback_directory.chmod(0o777)
    assert Path(run_read_only(PRINT_FALLBACK)) != fallback_directory
    assert list(fallback_directory.parent.iterdir()) == [fallback_directory]


def test_fallback_directory_is_not_a_symlink(run_read_only, fallback_directory, tmp_path):
    (tmp_path / "elsewhere").mkdir(mode=0o700)
    fallback_directory.symlink_to(tmp_path / "elsewhere")
    assert Path(run_read_only(PRINT_FALLBACK)) != fallback_directory
