"""Reads recordings as blocks of 16-bit samples."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import soundfile

from ...utils.arrays import Ints
from ...utils.atomic import PathLike
from ...utils.errors import InputError
from ...utils.progress import log
from .stream import FULL_SCALE, round_to_samples

BLOCK_LENGTH = 16_000  # samples per channel; a multiple of 8, so a block's codes end on a byte


@contextmanager
def open_recording(path: PathLike) -> Iterator[soundfile.SoundFile]:
    """Open `path` for `read_blocks`. Raises `InputError` if it is missing, empty or unreadable."""
    name = repr(str(path))
    if not os.path.isfile(path):
        raise InputError(f"there is no file {name}")
    if os.path.getsize(path) == 0:
        raise InputError(f"{name} is empty")
    try:
        with (
            open(path, "rb") as file,
            soundfile.SoundFile(file.fileno(), closefd=False) as recording,
        ):
            yield recording
    except soundfile.LibsndfileError as error:
        raise InputError(f"cannot read {name} as a recording: {error.error_string}") from error


def read_blocks(recording: soundfile.SoundFile, path: PathLike) -> Iterator[Ints]:
    """Yield arrays of shape (at most `BLOCK_LENGTH`, channels), rounded to 16 bits.

    `path` names the recording in messages. Samples beyond full scale are clipped with a warning.
    NaN or infinity raises `InputError`.
    """
    clipped_count = 0
    while len(block := recording.read(BLOCK_LENGTH, always_2d=True)):
        if not np.isfinite(block).all():
            raise InputError(f"{str(path)!r} has a sample that is not a finite number")
        clipped_count += int(np.count_nonzero(np.abs(block) > 1))
        yield round_to_samples(block.clip(-1, 1) * FULL_SCALE)
    if clipped_count:
        log.warning("Clipped %d samples of %r that exceed full scale", clipped_count, str(path))


def read_common_sample_rate(paths: Sequence[PathLike]) -> int:
    """Return the recordings' common sample rate in Hz. Raises `InputError` if they differ."""
    path_by_rate: dict[int, str] = {}
    for path in paths:
        with open_recording(path) as recording:
            path_by_rate[recording.samplerate] = str(path)
    if len(path_by_rate) > 1:
        rates = " and ".join(f"{path!r} has {rate} Hz" for rate, path in path_by_rate.items())
        raise InputError(f"the recordings need one sample rate, but {rates}")
    return next(iter(path_by_rate))


def read_channel_blocks(paths: Sequence[PathLike]) -> Iterator[Ints]:
    """Yield each block of each channel of each recording, as a 1-D array."""
    for path in paths:
        with open_recording(path) as recording:
            for block in read_blocks(recording, path):
                yield from block.T


def read_first_channel(path: PathLike, max_samples: int) -> tuple[Ints, int]:
    """Return the start of the first channel, and its sample rate in Hz.

    `max_samples` is rounded up to a multiple of `BLOCK_LENGTH`.
    """
    with open_recording(path) as recording:
        blocks = islice(read_blocks(recording, path), math.ceil(max_samples / BLOCK_LENGTH))
        samples = np.concatenate([np.empty(0, np.int64), *(block[:, 0] for block in blocks)])
        return samples, recording.samplerate
