"""The interface of a single-channel encoder or decoder, common to both schemes."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from ...model.validation import check_not_masked
from ...utils.arrays import Ints
from ...utils.errors import InputError

SAMPLE_BITS = 16
FULL_SCALE = 1 << SAMPLE_BITS - 1


class Stream(ABC):
    """Encodes or decodes one channel at `bits` bits per sample.

    The state carries over from call to call, so blocks may have any length. Encoding and decoding
    have separate states, so one stream can do both.
    """

    def __init__(self, bits: int) -> None:
        self.bits = bits

    def encode(self, samples: ArrayLike) -> Ints:
        """Return one code in [0, 2^`bits`) per sample.

        Raises `InputError` unless `samples` is a 1-D array of signed 16-bit integer values.
        """
        block = validate_samples(samples)
        codes = np.zeros_like(block)
        self._process_block(block, codes, is_encoder=True)
        return codes

    def decode(self, codes: ArrayLike) -> Ints:
        """Return one signed 16-bit sample per code.

        Raises `InputError` unless `codes` is a 1-D array of integers in [0, 2^`bits`).
        """
        block = _validate_integers("codes", codes, 0, (1 << self.bits) - 1)
        samples = np.zeros_like(block)
        self._process_block(samples, block, is_encoder=False)
        return samples

    @abstractmethod
    def _process_block(self, samples: Ints, codes: Ints, is_encoder: bool) -> None:
        """Decode `codes` into `samples`. An encoder first computes each code from its sample."""


def validate_samples(samples: ArrayLike) -> Ints:
    """Return an int64 copy of a 1-D array of 16-bit samples, or raise `InputError`."""
    return _validate_integers("samples", samples, -FULL_SCALE, FULL_SCALE - 1)


def round_to_samples(values: ArrayLike) -> Ints:
    """Round `values` to integers, and saturate them to the range of a 16-bit sample."""
    return np.rint(values).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int64)


def _validate_integers(name: str, values: ArrayLike, minimum: int, maximum: int) -> Ints:
    check_not_masked(values, name)
    array = np.asarray(values)
    requirement = f"{name} must be a 1-D array of integers from {minimum} to {maximum}"
    if array.ndim != 1:
        raise InputError(f"{requirement}, got shape {array.shape}")
    if array.size > 0:
        if array.dtype.kind not in "iu":
            raise InputError(f"{requirement}, got dtype {array.dtype}")
        if array.min() < minimum or array.max() > maximum:
            raise InputError(f"{requirement}, got values from {array.min()} to {array.max()}")
    return array.astype(np.int64)
