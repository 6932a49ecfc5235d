"""Replaces the files of an output directory atomically, and never overwrites the user's files."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ..utils.atomic import replace_file_atomically
from ..utils.cache import is_writable_directory
from ..utils.errors import InputError

MANIFEST = ".fractile.json"  # lists the files that Fractile wrote, as `_ManifestEntry` pairs


class _ManifestEntry(NamedTuple):
    name: str
    sha256: str


@contextmanager
def stage_output(output_directory: Path) -> Iterator[Path]:
    """Yield an empty staging directory, whose files replace the earlier output on success.

    If the block raises an exception, the files in `output_directory` do not change.

    Raises:
        InputError: If a file that Fractile did not write, or that was edited, would be lost.
    """
    check_replaceable(output_directory, [])
    output_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".fractile-", dir=output_directory) as work_directory:
        staging_directory = Path(work_directory, "new")
        backup_directory = Path(work_directory, "old")
        staging_directory.mkdir()
        backup_directory.mkdir()
        yield staging_directory
        _publish_files(staging_directory, output_directory, backup_directory)


def check_replaceable(output_directory: Path, new_names: Iterable[str]) -> None:
    """Raise `InputError` if replacing the earlier output by `new_names` would lose a file."""
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"cannot write into {str(output_directory)!r}: it is not a directory")
    if not is_writable_directory(output_directory.absolute()):
        raise InputError(f"cannot create or write into {str(output_directory)!r}")
    manifest = _read_manifest(output_directory)
    for name in sorted({*new_names, *(entry.name for entry in manifest)}):
        path = output_directory / name
        if path.is_symlink() or (path.exists() and _compute_entry(path) not in manifest):
            raise InputError(
                f"{str(path)!r} was edited or not written by Fractile, and would be lost: "
                "move it, or choose another directory"
            )


def _publish_files(staging_directory: Path, output_directory: Path, backup_directory: Path) -> None:
    """Move the earlier output to `backup_directory` and the staged files in, or roll back."""
    old_entries = _read_manifest(output_directory)
    new_entries = {_compute_entry(path) for path in staging_directory.iterdir() if path.is_file()}
    old_names = {entry.name for entry in old_entries if (output_directory / entry.name).exists()}
    new_names = {entry.name for entry in new_entries}
    check_replaceable(output_directory, new_names)

    # Reports and bitstreams are removed first and added last, so none is ever beside another core.
    moves = [
        (output_directory / name, backup_directory / name)
        for name in sorted(old_names, key=_is_build_result, reverse=True)
    ]
    moves += [
        (staging_directory / name, output_directory / name)
        for name in sorted(new_names, key=_is_build_result)
    ]
    # If the process is killed between moves, the next run must recognize both sets of files.
    _write_manifest(output_directory, old_entries | new_entries)
    started_moves = []
    try:
        for source, destination in moves:
            started_moves.append((source, destination))
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(started_moves):
            if not source.exists():
                destination.rename(source)
        _write_manifest(output_directory, old_entries)
        raise
    _write_manifest(output_directory, new_entries)


def _is_build_result(name: str) -> bool:
    return name.startswith(("report.", "top."))


def _compute_entry(path: Path) -> _ManifestEntry:
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
    return _ManifestEntry(path.name, sha256)


def _read_manifest(output_directory: Path) -> set[_ManifestEntry]:
    path = output_directory / MANIFEST
    if not path.exists():
        return set()
    try:
        pairs = json.loads(path.read_bytes())
        return {_ManifestEntry(Path(name).name, str(sha256)) for name, sha256 in pairs}
    except (ValueError, TypeError) as error:
        raise InputError(f"{str(path)!r} is damaged: choose another directory") from error


def _write_manifest(output_directory: Path, entries: set[_ManifestEntry]) -> None:
    with replace_file_atomically(output_directory / MANIFEST) as temporary_path:
        temporary_path.write_text(json.dumps(sorted(entries)) + "\n", encoding="utf-8")
