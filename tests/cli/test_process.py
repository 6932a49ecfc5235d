"""Behaviour that needs a separate process: imports, signals and pipes."""

import signal
import subprocess
import sys

import pytest

FRACTILE = [sys.executable, "-m", "fractile.cli"]


@pytest.mark.parametrize(
    ("line", "forbidden"),
    [
        ("--help", {"numpy", "pyarrow", "amaranth"}),
        ("predict model.npz data.csv", {"sklearn", "amaranth", "matplotlib", "pandas"}),
        ("predict fixed.npz data.csv", {"sklearn", "amaranth", "matplotlib", "pandas"}),
    ],
)
@pytest.mark.slow
def test_command_avoids_slow_imports(work_directory, line, forbidden):
    command = [sys.executable, "-X", "importtime", *FRACTILE[1:], *line.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & forbidden


@pytest.fixture
def predict_process(work_directory):
    """A `predict` that has started to write, and whose output exceeds the pipe's buffer."""
    (work_directory / "many.csv").write_text(
        "current_a,speed_rpm,ambient_c\n" + "9,1500,25\n" * 100_000
    )
    with subprocess.Popen(
        [*FRACTILE, "predict", "fixed.npz", "many.csv"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A background job's children inherit an ignored SIGINT; a user's terminal has none.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        assert child.stdout.readline() == b"q0.05,q0.5,q0.95\n"
        yield child


@pytest.mark.slow
def test_closed_pipe_exits_141_silently(predict_process):
    predict_process.stdout.close()
    assert (predict_process.stderr.read(), predict_process.wait()) == (b"", 141)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_interrupt_exits_130_with_one_line(predict_process, signal_number):
    predict_process.send_signal(signal_number)
    _, stderr = predict_process.communicate()
    assert (stderr, predict_process.returncode) == (b"fractile: interrupted\n", 130)
