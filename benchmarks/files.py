"""Processor time of reading a table, and of `predict`, `evaluate` and `monitor`.

Usage: python benchmarks/files.py
"""

import logging
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fractile import flow
from fractile.flow.prediction_csv import format_csv_rows
from fractile.model.table import read_table
from fractile.model.table.example import make_example_table

ROW_COUNTS = (10, 1_000_000)
TRAINING_ROW_COUNT = 2000
STEPS = ("predict", "evaluate", "monitor")


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the user and system time of a call, with that of its child processes."""
    start = sum(os.times()[:4])
    function()
    return sum(os.times()[:4]) - start


def run_command(*arguments: object) -> None:
    command = [sys.executable, "-m", "fractile.cli", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def main(directory: Path) -> None:
    logging.disable(logging.WARNING)
    training, model_path = make_example_table(TRAINING_ROW_COUNT), directory / "fixed.npz"
    network = flow.fit(training, options=flow.FitOptions(gate="tables"))
    flow.quantize(network, training, output=model_path)
    for step in STEPS:  # fills Numba's cache
        getattr(flow, step)(model_path, training)
    for row_count in ROW_COUNTS:
        table, path = make_example_table(row_count, seed=1), directory / "table.csv"
        columns = {**table.X, table.target: table.y}
        path.write_text(",".join(columns) + "\n" + format_csv_rows(list(columns.values())))
        seconds = measure_seconds(partial(read_table, path, table.target))
        print(f"{row_count:,} rows: read_table {seconds:.2f} s")
        for step in STEPS:
            command_seconds = measure_seconds(partial(run_command, step, model_path, path))
            python_seconds = measure_seconds(partial(getattr(flow, step), model_path, columns))
            print(f"  {step}: command {command_seconds:.2f} s, Python {python_seconds:.2f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
