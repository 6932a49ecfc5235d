"""Error messages and exit statuses of the commands."""

import errno
import os

import pytest

FIT = "fit data.csv --target winding_c"


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("fly", "invalid choice"),
        ("fit data.csv -o m", "--target"),
        ("fit absent.csv --target y -o m", "absent.csv"),
        ("fit data.csv --target torque -o m", "no column 'torque'"),
        ("fit bad.csv --target winding_c -o model.npz", "row 301, column 'speed_rpm': 'fast'"),
        (f"{FIT} -o m --ignore torque", "no column 'torque'"),
        (f"{FIT} -o m --neurons 0", "--neurons"),
        (f"{FIT} -o m --neurons 1000000000", "neurons"),
        (f"{FIT} -o ./data.csv", "would overwrite the input"),
        (f"{FIT} -o .", "not a file"),
        ("quantize model.npz --data data.csv -o model.npz", "would overwrite the input"),
        ("quantize model.npz --data data.csv -o f --bits 99", "99"),
        ("quantize model.npz --data data.csv -o f --level-range 0.9,0.1", "increasing"),
        ("predict data.csv model.npz", "'data.csv' is not a Fractile file"),
        ("predict model.npz fixed.npz", "fixed.npz"),
        ("predict fixed.npz bad.csv", "row 301, column 'speed_rpm'"),
        ("predict fixed.npz data.csv --quantiles 0.5,95", "95"),
        ("predict fixed.npz data.csv --quantiles nan", "nan"),
        ("predict fixed.npz data.csv --quantiles half", "half"),
        ("predict fixed.npz data.csv -o data.csv", "would overwrite the input"),
        ("predict model.npz data.csv --on sim", "float model"),
        ("generate model.npz -o out", "float model"),
        ("generate fixed.npz -o out --board icebraker", "icebraker"),
        ("generate fixed.npz -o out --rate 0", "--rate"),
        ("generate fixed.npz -o .", "model.npz"),
        ("verify .", "core.v"),
        ("verify . --queries 0", "--queries"),
        ("run data.csv", "--target"),
        ("run --target winding_c", "DATA"),
        ("run --board icebraker", "icebraker"),
        ("run -o data.csv", "data.csv"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_no_file_change(run_cli, work_directory, line, cause):
    (work_directory / "bad.csv").write_text(
        (work_directory / "data.csv").read_text() + "5,fast,20,40\n"
    )
    before = read_files(work_directory)
    status, stdout, stderr = run_cli(line and line + " --quiet")
    assert (status, stdout) == (2, "")
    assert stderr.count("\n") == 1
    assert cause in stderr
    assert read_files(work_directory) == before


def test_unreachable_rate_exits_1(run_cli):
    status, _, stderr = run_cli("generate fixed.npz -o out --board icebreaker --rate 50G -q")
    assert (status, stderr.count("\n")) == (1, 1)


def test_full_disk_preserves_previous_model(run_cli, work_directory, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = read_files(work_directory)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    result = run_cli("quantize model.npz --data data.csv --bits 6 -o fixed.npz -q")
    assert result == (2, "", "fractile: No space left on device\n")
    assert read_files(work_directory) == before
