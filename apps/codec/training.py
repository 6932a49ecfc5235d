"""Trains a codec of either scheme on recordings of 16-bit samples."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from ...utils.arrays import Ints
from ...utils.errors import InputError
from ...utils.progress import track_progress
from ..validation import check_integer
from .adaptive.training import compute_mean_cepstrum, train_coder
from .codec import SUPPORTED_BITS, Codec
from .paper.kernel import FRACTION_BITS
from .paper.training import train_prototypes
from .quality import FRAME_LENGTH, truncate_to_frames
from .stream import validate_samples

DEFAULT_NEURONS = 16
DEFAULT_PAPER_NEURONS = 32
MAX_NEURONS = 256
MAX_CONTEXT = 8
MAX_SEED = 2**32 - 1  # as in scikit-learn
MIN_LVQ_RATE = 2**-FRACTION_BITS  # the least positive value of its fixed-point format

_MIN_TRAINING_SAMPLES = 5 * FRAME_LENGTH
# Training uses at most 64 segments of 2 s at 8 kHz, so its time and memory are bounded.
_SEGMENT_LENGTH = 100 * FRAME_LENGTH
_MAX_SEGMENTS = 64


def train_adaptive_codec(
    recordings: Iterable[ArrayLike], sample_rate: int, neurons: int = DEFAULT_NEURONS, seed: int = 0
) -> Codec:
    """Train a codec of the adaptive scheme, for all of `SUPPORTED_BITS`.

    Parameters
    ----------
    recordings : iterable of 1-D integer arrays
        16-bit samples, one array per channel or block.
    rate : int
        The sample rate, in Hz.
    neurons : int
        The size of the network, in [1, `MAX_NEURONS`].
    seed : int
        The same recordings and seed give the same codec.

    Raises
    ------
    InputError
        If a parameter is out of range, or the recordings are silent or too short.
    """
    _check_sample_rate_and_seed(sample_rate, seed)
    check_integer("neurons", neurons, 1, MAX_NEURONS)
    segments = _select_segments(recordings)
    with threadpool_limits(1):  # the result must not depend on the number of BLAS threads
        mean_cepstrum = compute_mean_cepstrum(np.concatenate(segments))
        coders = [
            train_coder(segments, mean_cepstrum, bits, neurons, seed)
            for bits in track_progress(SUPPORTED_BITS, "Training")
        ]
    return Codec(sample_rate, tuple(coders))


def train_paper_codec(
    recordings: Iterable[ArrayLike],
    sample_rate: int,
    neurons: int = DEFAULT_PAPER_NEURONS,
    seed: int = 0,
    context: int = 1,
    lvq_rate: float = 1e-3,
) -> Codec:
    """Train a codec of the paper's scheme.

    Parameters
    ----------
    recordings, rate, seed
        As for the adaptive scheme.
    neurons : int
        The number of prototypes, in [2, `MAX_NEURONS`].
    context : int
        The number of past decoded samples that the network sees, in [1, `MAX_CONTEXT`].
    lvq_rate : float
        The learning rate of the prototypes during coding: 0, or in [`MIN_LVQ_RATE`, 1].

    Raises
    ------
    InputError
        If a parameter is out of range, or the recordings are silent or too short.
    """
    _check_sample_rate_and_seed(sample_rate, seed)
    check_integer("neurons", neurons, 2, MAX_NEURONS)
    check_integer("context", context, 1, MAX_CONTEXT)
    if not (lvq_rate == 0 or MIN_LVQ_RATE <= lvq_rate <= 1):
        raise InputError(f"lvq_rate must be 0 or in [{MIN_LVQ_RATE:.3g}, 1], got {lvq_rate:g}")
    segments = _select_segments(recordings)
    return Codec(
        sample_rate, prototypes=train_prototypes(segments, neurons, context, lvq_rate, seed)
    )


def _check_sample_rate_and_seed(sample_rate: int, seed: int) -> None:
    check_integer("the sample rate", sample_rate, 1)
    check_integer("seed", seed, 0, MAX_SEED)


def _select_segments(recordings: Iterable[ArrayLike]) -> list[Ints]:
    """Return non-silent segments of complete frames, evenly spaced over the recordings."""
    segments: list[Ints] = []
    stride, candidate_count = 1, 0
    for recording in recordings:
        if np.ndim(recording) == 0:
            raise InputError(
                f"recordings must contain arrays, got {recording!r}: pass [samples], not samples"
            )
        samples = validate_samples(recording)
        for start in range(0, len(samples), _SEGMENT_LENGTH):
            segment = truncate_to_frames(samples[start : start + _SEGMENT_LENGTH])
            if len(segment) == 0 or np.ptp(segment) == 0:
                continue
            if candidate_count % stride == 0:
                segments.append(segment.copy())
            candidate_count += 1
            if len(segments) > _MAX_SEGMENTS:
                segments, stride = segments[::2], 2 * stride
    sample_count = sum(len(segment) for segment in segments)
    if sample_count < _MIN_TRAINING_SAMPLES:
        raise InputError(
            f"the recordings are silent or too short: training needs {_MIN_TRAINING_SAMPLES} "
            f"non-silent samples in recordings of at least {FRAME_LENGTH}, got {sample_count}"
        )
    return segments
