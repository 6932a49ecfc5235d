import os

import pytest

from fractile.utils.atomic import check_output_path, replace_file_atomically
from fractile.utils.errors import InputError


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_failed_write_keeps_earlier_file_and_removes_temporary_one(tmp_path, failure):
    path = tmp_path / "model.npz"
    path.write_text("earlier")
    with pytest.raises(type(failure)), replace_file_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise failure
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_write_follows_symlink_and_keeps_mode(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.write_text("earlier")
    path.chmod(0o600)
    link.symlink_to(path)
    with replace_file_atomically(link) as temporary_path:
        temporary_path.write_text("later")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("later", 0o600)


def test_only_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(InputError, match="not a file"), replace_file_atomically(path):
            pass


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_check_output_rejects_link_to_input(tmp_path, link):
    (tmp_path / "data.csv").write_text("x")
    link(tmp_path / "data.csv", tmp_path / "other")
    with pytest.raises(InputError, match="would overwrite the input"):
        check_output_path(tmp_path / "other", None, tmp_path / "data.csv")
