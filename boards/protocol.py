"""The host's side of the serial protocol. `link.py` is the board's side.

The board replies to every byte with one byte, bit for bit, so it needs no buffer and cannot be
overrun. Bit 0 of a byte is its type, and bits 1 to 7 are payload, lowest first. A frame is

    data bytes     shift a query in, and the previous query's answer out
    READ bytes     start the core, and shift the checksum out
    one END byte   the last READ, after which the checksum is reset to the model ID

The checksum covers the answer together with the query that the core received, so the host detects
corruption in either direction.

The query register of a reloadable core has one more bit on top, which marks a word of weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..hw.model_id import compute_model_id
from ..hw.weight_image import WORD_BITS
from ..model.fixed_base import FixedPointModel
from ..model.formats import sum_field_bits
from ..utils.arrays import Bools

BAUD = 115_200
PAYLOAD_BITS = 7
READ = b"\x01"
END = b"\x81"
CRC_POLYNOMIAL = 0xEDB88320  # CRC-32, reflected
CHECKSUM_BITS = 32
CHECKSUM_BYTES = 5
LANE_COUNT_BITS = 10
LOAD_FRAME_BITS = WORD_BITS + 2  # a word of weights, its `last` bit, and the bit that marks it
INFO_REQUEST = (
    END + 6 * READ + END
)  # resets the checksum, and reads it and the rest of `DeviceInfo`

_PAYLOAD_MASK = (1 << PAYLOAD_BITS) - 1

type BitMatrix = NDArray[np.uint8]  # (frames, bits), lowest bit first


class DeviceInfo(NamedTuple):
    """What a board reports about its core. `model_id` is 0 while its weights are incomplete."""

    model_id: int
    lane_count: int
    reloadable: bool


def decode_device_info(reply: bytes) -> DeviceInfo:
    """Decode the board's reply to `INFO_REQUEST`."""
    word = sum((byte >> 1) << (PAYLOAD_BITS * index) for index, byte in enumerate(reply[1:]))
    upper_bits, model_id = divmod(word, 1 << CHECKSUM_BITS)
    flags, lane_count = divmod(upper_bits, 1 << LANE_COUNT_BITS)
    return DeviceInfo(model_id, lane_count, reloadable=bool(flags & 1))


def encode_load_request(words: Sequence[int], wait_byte_count: int = 0) -> bytes:
    """Return a frame for each of `words`, after one that terminates any interrupted load.

    The link reads a word from the top of its query register, so the frames have the same length
    for every core. `wait_byte_count` extra READ bytes give the core time to store each word.
    """
    frames = []
    for index, word in enumerate([0, *words]):
        is_last = index in (0, len(words))
        payload = (word | is_last << WORD_BITS | 1 << (WORD_BITS + 1)) << 1  # padded to 35 bits
        shifts = range(0, LOAD_FRAME_BITS, PAYLOAD_BITS)
        data = bytes((payload >> shift & _PAYLOAD_MASK) << 1 for shift in shifts)
        frames.append(data + READ * wait_byte_count + END)
    return b"".join(frames)


def has_dropped_data(request: bytes, reply: bytes) -> bool:
    """Return whether the board flagged a data byte that arrived while the core was busy."""
    return any(received & ~sent & 1 for sent, received in zip(request, reply, strict=False))


@dataclass(frozen=True)
class Framing:
    """The frame format of one core. `query_bits` and `answer_bits` cover all lanes and `last`."""

    model_id: int
    lane_count: int
    query_bits: int
    answer_bits: int
    reloadable: bool = False

    @classmethod
    def from_model(cls, model: FixedPointModel, lanes: int, reloadable: bool = False) -> Self:
        """Return the frame format of a core that runs `model` in `lanes` lanes."""
        query_bits = lanes * sum_field_bits(model.query_fields) + 1
        answer_bits = lanes * sum_field_bits(model.answer_fields) + 1
        return cls(compute_model_id(model), lanes, query_bits, answer_bits, reloadable)

    @property
    def register_bits(self) -> int:
        """The width of the link's query register, which must also hold a word of weights."""
        return max(self.query_bits + 1, LOAD_FRAME_BITS) if self.reloadable else self.query_bits

    @property
    def data_byte_count(self) -> int:
        """The number of data bytes in a frame."""
        return -(-max(self.register_bits, self.answer_bits) // PAYLOAD_BITS)

    def encode_request(self, queries: BitMatrix, wait_byte_count: int = 0) -> bytes:
        """Return a frame for each query, and one more that fetches the last answer.

        `wait_byte_count` extra READ bytes in each frame give a slow core time to answer.
        """
        padding_bits = PAYLOAD_BITS * self.data_byte_count - self.register_bits
        bits = np.pad(self._pad_to_register(queries), ((0, 1), (padding_bits, 0)))
        bits = bits.reshape(-1, self.data_byte_count, PAYLOAD_BITS)
        data = np.packbits(bits, axis=2, bitorder="little")[:, :, 0] << 1
        trailer = READ * (CHECKSUM_BYTES - 1 + wait_byte_count) + END
        return b"".join(row.tobytes() + trailer for row in data)

    def decode_reply(self, queries: BitMatrix, reply: bytes) -> tuple[BitMatrix, Bools]:
        """Return the answer to each query, and whether its checksum is valid.

        `reply` must be as long as the request that `encode_request` returned for `queries`.
        """
        query_count = len(queries)
        frames = np.frombuffer(reply, np.uint8).reshape(query_count + 1, -1, 1)[1:]
        bits = np.unpackbits(frames, axis=2, bitorder="little")[:, :, 1:].reshape(query_count, -1)
        data_bits = PAYLOAD_BITS * self.data_byte_count
        answers = bits[:, :data_bits]
        checksums = bits[:, data_bits : data_bits + CHECKSUM_BITS] @ (1 << np.arange(CHECKSUM_BITS))

        padding = ((0, 0), (0, data_bits - self.register_bits))
        registers = np.pad(self._pad_to_register(queries), padding)
        interleaved = np.stack([registers, answers], axis=2).reshape(query_count, -1)
        expected = np.full(query_count, self.model_id, np.int64)
        for bit in interleaved.T:
            expected = (expected >> 1) ^ (((expected ^ bit) & 1) * CRC_POLYNOMIAL)
        return answers[:, : self.answer_bits], checksums == expected

    def is_core_too_slow(self, reply: bytes, query_count: int) -> bool:
        """Return whether one of the first two frames began before the core had answered."""
        type_bits = np.frombuffer(reply, np.uint8).reshape(query_count + 1, -1)[:2] & 1
        is_aligned = type_bits[:, self.data_byte_count :].all()
        return bool(is_aligned and type_bits[:, 0].any())

    def _pad_to_register(self, queries: BitMatrix) -> BitMatrix:
        """Add zeros below each query, and above it the cleared mark of a reloadable core."""
        mark_bits = int(self.reloadable)
        low_bits = self.register_bits - self.query_bits - mark_bits
        return np.pad(queries, ((0, 0), (low_bits, mark_bits)))
