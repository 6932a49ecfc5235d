"""Atomic replacement of an output directory."""

from pathlib import Path

import pytest

from fractile.flow.output_directory import MANIFEST, check_replaceable, stage_output
from fractile.utils.errors import InputError

FIRST = {"core.v": "first", "report.json": "first", "top.bit": "first"}
SECOND = {"core.v": "second", "report.json": "second"}


def write_output(directory, files):
    with stage_output(directory) as staging_directory:
        for name, text in files.items():
            (staging_directory / name).write_text(text)


def read_output(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.name != MANIFEST}


def test_staging_removes_old_output_and_keeps_user_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_output(tmp_path, FIRST)
    write_output(tmp_path, SECOND)
    assert read_output(tmp_path) == {**SECOND, "notes.txt": "mine"}


def test_failed_build_changes_nothing(tmp_path):
    write_output(tmp_path, FIRST)
    with pytest.raises(KeyboardInterrupt), stage_output(tmp_path) as staging_directory:
        (staging_directory / "core.v").write_text("half")
        raise KeyboardInterrupt
    assert read_output(tmp_path) == FIRST


@pytest.mark.parametrize("move_index", range(5))
def test_interrupt_between_moves_rolls_back(tmp_path, monkeypatch, move_index):
    write_output(tmp_path, FIRST)
    rename, moved = Path.rename, []

    def rename_then_interrupt(source, target):
        rename(source, target)
        moved.append(target)
        assert len({path.read_text() for path in tmp_path.glob("[!.]*")}) <= 1  # never a mixture
        if len(moved) == move_index + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", rename_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_output(tmp_path, SECOND)
    assert read_output(tmp_path) == FIRST
    monkeypatch.undo()
    write_output(tmp_path, SECOND)
    assert read_output(tmp_path) == SECOND


@pytest.mark.parametrize("previous_files", [{}, FIRST])
def test_staging_refuses_to_overwrite_user_file(tmp_path, previous_files):
    write_output(tmp_path, previous_files)
    (tmp_path / "core.v").write_text("mine")
    with pytest.raises(InputError, match=r"core\.v"):
        write_output(tmp_path, SECOND)
    assert read_output(tmp_path) == {**previous_files, "core.v": "mine"}


def test_staging_rejects_file_path(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="not a directory"):
        write_output(tmp_path / "file", FIRST)


def test_directory_below_a_file_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot create or write"):
        check_replaceable(tmp_path / "file" / "out", [])
