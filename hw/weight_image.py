"""The weight image: the 32-bit words that load a model into a reloadable core.

An image consists of the layout signature, the contents of each weight memory, a checksum and the
model ID. Deployed cores check the signature and the checksum, so neither definition can change.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ..model.fixed_base import FixedPointModel
from ..model.quantization.loadable import LoadableParameters
from ..utils.errors import InputError
from .ir.memory_layout import WORD_BITS, WORD_MASK, MemoryLayout
from .model_id import compute_model_id

CHECKSUM_POLYNOMIAL = 0x04C11DB7  # the generator polynomial of CRC-32


@dataclass(frozen=True, eq=False)
class ImageLayout:
    """The weight memories, in image order, of a core that was generated for `initial_model`."""

    initial_model: FixedPointModel
    memories: tuple[MemoryLayout, ...]

    @property
    def weight_word_count(self) -> int:
        """The number of words between the signature and the checksum."""
        return sum(memory.word_count for memory in self.memories)

    @cached_property
    def signature(self) -> int:
        """The first word of every image for this core."""
        signature = compute_model_id(self.initial_model)
        for memory in self.memories:
            description = repr((list(memory.column_bits), memory.weight_indices.tolist()))
            signature = zlib.crc32(description.encode(), signature)
        return signature | 1  # never 0, which drivers send to terminate a truncated image

    def build_image(self, model: FixedPointModel) -> list[int]:
        """Return the words that load `model` into the core.

        Raises `InputError` if `model` differs from `initial_model` in anything but its loadable
        weights, or if a weight exceeds the range of its memory column.
        """
        weight_values = LoadableParameters.from_model(self.initial_model).extract_values(model)
        words = [word for memory in self.memories for word in memory.pack_words(weight_values)]
        model_id = compute_model_id(model)
        # Chosen so that the checksum of all words after the signature is 0.
        checksum_word = _multiply_by_x(compute_checksum(words)) ^ _divide_by_x(model_id)
        return [self.signature, *words, checksum_word, model_id]


def require_image_layout(layout: ImageLayout | None) -> ImageLayout:
    """Return `layout`. Raises `InputError` if it is None, as for a core that is not reloadable."""
    if layout is None:
        raise InputError("this core's weights are constants: generate it with --reloadable")
    return layout


def compute_checksum(words: Iterable[int]) -> int:
    """Return the state of a multiple-input signature register (MISR) after `words`.

    The register shifts once per word, at one LUT per bit. A CRC shifts once per bit, so
    `amaranth.lib.crc` would give another value, and need a wide XOR tree for each bit.
    """
    checksum = 0
    for word in words:
        checksum = _multiply_by_x(checksum) ^ word
    return checksum


def _multiply_by_x(value: int) -> int:
    """Shift the register once: multiply by x in GF(2), modulo the polynomial."""
    feedback = CHECKSUM_POLYNOMIAL if value >> (WORD_BITS - 1) else 0
    return ((value << 1) & WORD_MASK) ^ feedback


def _divide_by_x(value: int) -> int:
    """Invert `_multiply_by_x`."""
    if value & 1:
        value ^= CHECKSUM_POLYNOMIAL | (1 << WORD_BITS)
    return value >> 1
