"""Runs external tools: Yosys, nextpnr, simulators, compilers and device programmers."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import platformdirs

from . import progress
from .cache import get_fallback_cache_directory, is_writable_directory
from .errors import CheckError, InputError

_ERROR_LINE = re.compile("error|^%Warning", re.IGNORECASE)  # Verilator's warnings are errors
_YOWASP_CACHE_MISS = "Preparing to run"  # what a YoWASP tool prints before it compiles itself


class ToolError(CheckError):
    """A tool exited with a non-zero status. `output` is its standard output and error."""

    def __init__(self, tool: str, output: str) -> None:
        lines = output.strip().splitlines() or ["it printed nothing"]
        cause = next((line for line in lines if _ERROR_LINE.search(line)), lines[-1])
        super().__init__(f"{tool} failed: {cause.strip()}")
        self.output = output


class _ReadOnlyCacheMissError(Exception):
    """A YoWASP tool is about to compile itself, and could not store the result."""


def find_tool(name: str) -> str:
    """Return a program's path, searching Fractile's environment first and then the PATH.

    Raises `InputError` if the program is not installed.
    """
    directories = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    path = shutil.which(name, path=os.pathsep.join(directories))
    if path is None:
        raise InputError(f"the program {name} is needed for this, and is not on the PATH")
    return path


def select_fpga_tool(name: str) -> str:
    """Return the program for the tool `name`: by default its WebAssembly build, from YoWASP.

    As in Amaranth, an environment variable selects an installed one: YOSYS for "yosys",
    NEXTPNR_ECP5 for "nextpnr-ecp5", and so on. Raises `InputError` if that is not a program.
    """
    variable = name.upper().replace("-", "_")
    if not (program := os.environ.get(variable)):
        return f"yowasp-{name}"
    try:
        return os.path.abspath(find_tool(program))  # the tool runs in another directory
    except InputError:
        raise InputError(f"{variable} must name a program, got {program!r}") from None


def run_tool(
    command: Sequence[str],
    cwd: str | Path,
    log_path: str | Path | None = None,
    on_line: Callable[[str], object] | None = None,
) -> str:
    """Run `command` in `cwd` and return its output. An exception or interrupt kills the tool.

    The output is also written to the file `log_path`, relative to `cwd`, and passed line by line
    to `on_line`. YoWASP's tools have a private /tmp, so give them paths relative to `cwd`.

    Raises `ToolError` if the tool fails, and `InputError` if it is not installed.
    """
    default_cache = platformdirs.user_cache_dir("YoWASP", appauthor=False)
    is_cache_writable = is_writable_directory(
        Path(os.environ.get("YOWASP_CACHE_DIR", default_cache))
    )
    try:
        # A read-only cache is tried first, since an image may have been built with a full one.
        return _run_process(command, cwd, log_path, on_line, None, is_cache_writable)
    except _ReadOnlyCacheMissError:
        fallback = get_fallback_cache_directory() / "YoWASP"
        environment = {**os.environ, "YOWASP_CACHE_DIR": str(fallback)}
        return _run_process(command, cwd, log_path, on_line, environment, is_cache_writable=True)


def _run_process(
    command: Sequence[str],
    cwd: str | Path,
    log_path: str | Path | None,
    on_line: Callable[[str], object] | None,
    environment: Mapping[str, str] | None,
    is_cache_writable: bool,
) -> str:
    lines = []
    log_file_path = Path(cwd, log_path) if log_path else os.devnull
    with (
        open(log_file_path, "w", encoding="utf-8", buffering=1) as log_file,
        subprocess.Popen(
            [find_tool(command[0]), *command[1:]],
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                lines.append(line)
                log_file.write(line)
                if line.startswith(_YOWASP_CACHE_MISS):
                    if not is_cache_writable:
                        raise _ReadOnlyCacheMissError
                    progress.log.info(
                        "Compiling %s for this machine: once, 1 to 3 minutes", command[0]
                    )
                if on_line:
                    on_line(line)
        except BaseException:
            process.kill()
            raise
    output = "".join(lines)
    if process.returncode:
        raise ToolError(command[0], output)
    return output


def run_yosys(script: str, cwd: str | Path, log_path: str | None = None) -> str:
    """Run a Yosys script in `cwd`, with paths relative to it, and return its output."""
    with tempfile.TemporaryDirectory(dir=cwd) as script_directory:
        path = Path(script_directory, "script.ys")
        path.write_text(script + "\n", encoding="utf-8")
        command = [select_fpga_tool("yosys"), "-s", f"{path.parent.name}/{path.name}"]
        return run_tool(command, cwd, log_path)
