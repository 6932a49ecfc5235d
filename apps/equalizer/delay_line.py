"""Turns a series of received samples into rows of delay-line taps."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from ...model.history import format_lagged_name, history
from ...model.validation import validate_numbers
from ...utils.arrays import Floats
from ...utils.errors import InputError
from ..validation import check_integer

type Symbols = Sequence[Hashable] | NDArray[np.generic]

SAMPLE_COLUMN = "received"
SYMBOL_COLUMN = "symbol"


def get_tap_names(tap_count: int, series: str = SAMPLE_COLUMN) -> list[str]:
    """Return the column names of the taps, newest first: `series`, `series[-1]` and so on."""
    return [format_lagged_name(series, lag) for lag in range(tap_count)]


def validate_received(received: ArrayLike) -> Floats:
    """Return `received` as floats, or raise `InputError` unless it is 1-D, real and finite."""
    if np.ndim(received) != 1:
        raise InputError(f"received must be a 1-D array, got shape {np.shape(received)}")
    if np.iscomplexobj(received):
        raise InputError("received must contain real numbers, got complex ones")
    return validate_numbers(received, SAMPLE_COLUMN)


def compute_tap_values(received: ArrayLike, tap_count: int) -> Floats:
    """Return the contents of the delay line after each sample, newest first. It starts at zero."""
    padded = np.append(np.zeros(tap_count), validate_received(received))
    return sliding_window_view(padded, tap_count)[1:, ::-1]


def align_symbols(symbols: Symbols, row_count: int, delay: int) -> NDArray[np.object_]:
    """Return the symbol that each of `row_count` delay lines decides, or None if it is unknown."""
    labels = np.full(row_count, None)
    known = symbols[: len(labels[delay:])]
    labels[delay : delay + len(known)] = known
    return labels


def build_training_rows(
    received: ArrayLike, symbols: Symbols, tap_count: int, delay: int
) -> tuple[dict[str, Floats], Symbols]:
    """Return each full delay line whose symbol is known, as columns, and those symbols.

    The row that ends with `received[t]` belongs to `symbols[t − delay]`. Raises `InputError` if a
    parameter is out of range or there is no such row.
    """
    check_integer("taps", tap_count, 1)
    check_integer("delay", delay, 0)
    samples = validate_received(received)
    start = max(tap_count - 1, delay)
    stop = min(len(samples), len(symbols) + delay)
    if stop <= start:
        raise InputError(
            f"{len(samples)} samples and {len(symbols)} symbols are too few for "
            f"taps={tap_count} and delay={delay}"
        )
    columns = history({SAMPLE_COLUMN: samples[start - tap_count + 1 : stop]}, tap_count - 1)
    return columns, symbols[start - delay : stop - delay]
