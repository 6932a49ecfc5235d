"""Detects numeric columns that identify rows: timestamps, row counters and saved indices.

A model that takes one as an input fits its training rows well and fails on every later row. A
swept input is sorted too, so a monotonic column is not refused without further evidence.
"""

import re

import numpy as np

from ...utils.arrays import Floats
from ...utils.errors import InputError

_SAVED_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+")
_COUNTER_NAME = re.compile(
    r"((row|line|record|sample|frame|packet|entry|reading|run|trial|scan|serial|seq|sequence) ?)?"
    r"(|id|idx|index|no|nr|num|number|counter|#)|i|step|obs"
)
_TIME_NAME = re.compile(r".*\b(time|timestamp|date|datetime|epoch|unix|utc|ts)\b.*|.* at")
_ELAPSED_TIME_NAME = re.compile(
    r"(t|time|timestamp|ts|date|datetime|elapsed|elapsed time|uptime|millis|micros|ticks?)"
    r"( (s|sec|seconds|ms|us|ns|min|h))?"
)
_FREQUENCY_NAME = re.compile(r".*(freq|hz\b).*")

_MIN_ROWS = 10  # fewer rows can be sorted by chance
_MIN_MONOTONIC_FRACTION = 0.9  # allows for logs that were concatenated or slightly reordered
_MAX_SWEEP_ROWS = 500  # a longer run of consecutive integers is a counter, wherever it starts
_EPOCH_SECONDS_RANGE = (1e9, 2.2e9)  # the years 2001 to 2039
_MAX_LOG_SECONDS = 3.2e8  # ten years
_EPOCH_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)


@np.errstate(over="ignore")
def check_not_index_column(name: str, values: Floats, is_only_input: bool) -> None:
    """Raise `InputError` if the column `name` identifies rows instead of measuring something."""
    words, values = _split_words(name), values[~np.isnan(values)]
    if _SAVED_INDEX_NAME.fullmatch(name):
        content = "a saved row index"
    elif len(values) < _MIN_ROWS or values.min() == values.max():
        return
    elif _is_timestamp(words, values, is_only_input):
        content = "timestamps"
    elif _is_row_counter(words, values, is_only_input):
        content = "a row counter"
    else:
        return
    raise InputError(
        f"column {name!r} holds {content}, so later rows would lie outside the model's range: "
        f"leave it out with --ignore {name!r}, or list it in --inputs if it is a measurement"
    )


def _split_words(name: str) -> str:
    """Return a name in snake case, camel case or with punctuation as lower-case words."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-zD])", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def _is_timestamp(words: str, values: Floats, is_only_input: bool) -> bool:
    has_time_name = bool(_TIME_NAME.fullmatch(words))
    is_monotonic = _is_mostly_monotonic(values)
    if is_monotonic and not is_only_input and _ELAPSED_TIME_NAME.fullmatch(words):
        return True
    if not (has_time_name or is_monotonic) or _FREQUENCY_NAME.fullmatch(words):
        return False
    low, high = _EPOCH_SECONDS_RANGE
    for ticks_per_second in _EPOCH_TICKS_PER_SECOND:
        first, last = values.min() / ticks_per_second, values.max() / ticks_per_second
        if low <= first and last <= high:
            return has_time_name or bool(last - first <= _MAX_LOG_SECONDS)
    return _is_yyyymmdd(values)


def _is_yyyymmdd(values: Floats) -> bool:
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    is_valid = (year >= 1990) & (year < 2100) & (month >= 1) & (month <= 12)
    return bool(np.all(is_valid & (day >= 1) & (day <= 31) & (values % 1 == 0)))


def _is_row_counter(words: str, values: Floats, is_only_input: bool) -> bool:
    if np.any(values % 1):
        return False
    distinct_count = len(np.unique(values))
    if distinct_count < len(values):
        return False
    if words and _COUNTER_NAME.fullmatch(words):
        is_permutation = np.ptp(values) == distinct_count - 1
        return bool(is_permutation) or _is_mostly_monotonic(values)
    if is_only_input:  # a sweep over integer codes
        return False
    is_consecutive = np.mean(np.abs(np.diff(values)) == 1) >= _MIN_MONOTONIC_FRACTION
    return bool(is_consecutive and (values.min() in (0, 1) or len(values) > _MAX_SWEEP_ROWS))


def _is_mostly_monotonic(values: Floats) -> bool:
    steps = np.diff(values)
    steps = steps[steps != 0]
    if len(steps) < _MIN_ROWS - 1:
        return False
    return bool(max(np.mean(steps > 0), np.mean(steps < 0)) >= _MIN_MONOTONIC_FRACTION)
