"""Cache directories for a read-only installation or home directory, as in a container."""

import atexit
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


def redirect_unwritable_caches() -> None:
    """Point the environment at the fallback directory wherever a default cache is not writable.

    Wasmtime (which runs Amaranth's Yosys) fails without a writable cache, and Matplotlib warns
    and rebuilds its font list in every process. Subprocesses inherit the variables. With a
    writable home directory, nothing changes.
    """
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    matplotlib_directories = (cache_home / "matplotlib", config_home / "matplotlib")
    with suppress(OSError):  # without a temporary directory, only the external tools fail
        if not is_writable_directory(cache_home / "wasmtime"):
            # A read-only YoWASP cache is still worth reading: see `tools.py`.
            os.environ.setdefault("YOWASP_CACHE_DIR", str(cache_home / "YoWASP"))
            os.environ["XDG_CACHE_HOME"] = str(get_fallback_cache_directory())
        if not all(map(is_writable_directory, matplotlib_directories)):
            fallback = get_fallback_cache_directory() / "matplotlib"
            os.environ.setdefault("MPLCONFIGDIR", str(fallback))


def is_writable_directory(path: Path) -> bool:
    """Return whether `path` is a writable directory, or could be created as one."""
    if str(path).startswith("~"):  # the user has no home directory
        return False
    path = path.absolute()
    existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
    return os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)


@cache
def get_fallback_cache_directory() -> Path:
    """Return a directory under the temporary directory that only the current user can access.

    Caches hold machine code, so a directory that another user could write to is never used. If the
    usual name is taken by such a directory, the result is a new one that is deleted at exit.

    Raises `OSError` if there is no writable temporary directory.
    """
    if hasattr(os, "getuid"):
        path = Path(tempfile.gettempdir(), f"fractile-cache-{os.getuid()}")
        if _create_private_directory(path):
            return path
    path = Path(tempfile.mkdtemp(prefix="fractile-cache-"))
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def _create_private_directory(path: Path) -> bool:
    """Create `path` if it is missing, and return whether it is a directory private to the user."""
    try:
        path.mkdir(mode=stat.S_IRWXU, exist_ok=True)
        status = path.lstat()  # a symbolic link is not followed
    except OSError:
        return False
    return (
        stat.S_ISDIR(status.st_mode)
        and status.st_uid == os.getuid()
        and stat.S_IMODE(status.st_mode) == stat.S_IRWXU
    )
