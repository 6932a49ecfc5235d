"""Atomic file writes: a write either completes, or leaves the earlier file unchanged."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .errors import InputError

PathLike = str | os.PathLike[str]


def check_output_path(path: PathLike, *input_paths: PathLike | None) -> None:
    """Raise `InputError` if `path` is not a regular file, or is the same file as an input."""
    if not os.path.exists(path):
        return
    if not os.path.isfile(path):
        raise InputError(f"cannot write {str(path)!r}: it is a directory or a device, not a file")
    for source in input_paths:
        if source is not None and os.path.exists(source) and os.path.samefile(path, source):
            raise InputError(f"the output {str(path)!r} would overwrite the input {str(source)!r}")


@contextmanager
def replace_file_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which replaces `path` on success."""
    check_output_path(path)
    destination = Path(path).resolve()  # follows a symbolic link, as `open` does
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".fractile-", dir=destination.parent) as directory:
        temporary_path = Path(directory, destination.name)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        if destination.exists():
            shutil.copymode(destination, temporary_path)
        temporary_path.replace(destination)
