"""The host's driver, which sends queries to a board and returns only verified answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import numpy as np
import serial

from ..hw.model_id import compute_model_id
from ..model.fixed_base import FixedPointModel
from ..model.formats import pack_fields, sum_field_bits, unpack_fields
from ..utils.arrays import Ints
from ..utils.errors import CheckError, InputError
from .protocol import (
    BAUD,
    INFO_REQUEST,
    BitMatrix,
    DeviceInfo,
    Framing,
    decode_device_info,
    encode_load_request,
    has_dropped_data,
)

_MAX_ATTEMPTS = 8  # consecutive exchanges without a valid reply
_CHUNK_BYTES = 1024  # in flight at once: 90 ms, and within any system's receive buffer
_MAX_BATCH_BYTES = 4 * _CHUNK_BYTES  # of data bytes, so that one lost byte repeats little
_READ_TIMEOUT_S = 0.5  # for one chunk
_WRITE_TIMEOUT_S = 5
_MAX_QUERY_WAIT_BYTES = 8190  # 0.7 s for the core to answer one query
_MAX_LOAD_WAIT_BYTES = 15  # for the core to store one word of weights


class Port(Protocol):
    """The part of `serial.Serial` that the driver uses. `read` returns fewer bytes on a timeout."""

    def write(self, data: bytes, /) -> object: ...
    def read(self, size: int, /) -> bytes: ...


class Driver:
    """A connection to a board that holds `model`. `evaluate` replaces `model.evaluate`.

    If `weights` is given, the board's reloadable core is loaded with it first. The constructor
    and every method raise CheckError if the board does not reply, replies with corrupt data
    repeatedly, or holds another model.
    """

    def __init__(self, model: FixedPointModel, port: Port, weights: Sequence[int] = ()) -> None:
        self._port = port
        self._wait_byte_count = 0
        if weights:
            self.load(model, weights)
        else:
            self._attach_model(model, self._read_device_info(compute_model_id(model)))

    def load(self, model: FixedPointModel, weights: Sequence[int]) -> None:
        """Load `weights`, the weight image of `model`, into the board's reloadable core."""
        expected_model_id = compute_model_id(model)
        info = self._read_device_info(expected_model_id)
        if not info.reloadable:
            raise CheckError("the board's core has its weights built in: generate --reloadable")
        wait_byte_count = failure_count = 0
        while info.model_id != expected_model_id:
            if failure_count == _MAX_ATTEMPTS:
                raise CheckError(
                    f"the board refused the weights {_MAX_ATTEMPTS} times: check that they were "
                    "made for the core that it runs, and check the cable"
                )
            request = encode_load_request(weights, wait_byte_count)
            is_too_fast = has_dropped_data(request, self._exchange_bytes(request))
            if is_too_fast and wait_byte_count < _MAX_LOAD_WAIT_BYTES:
                wait_byte_count = 2 * wait_byte_count + 1
            else:
                failure_count += 1
            self._discard_input()
            info = self._read_device_info(expected_model_id)
        self._attach_model(model, info)

    def evaluate(self, codes: Ints) -> Ints:
        """Return the answer codes, (rows, answer fields), for `codes`, (rows, query fields)."""
        lane_count = self._framing.lane_count
        query_fields, answer_fields = self.model.query_fields, self.model.answer_fields
        rows = _unpack_bits(pack_fields(query_fields, codes), sum_field_bits(query_fields))
        rows = np.pad(rows, ((0, -len(rows) % lane_count), (0, 0)))
        transfers = rows.reshape(-1, lane_count * sum_field_bits(query_fields))
        transfers = np.pad(transfers, ((0, 0), (0, 1)), constant_values=1)  # sets `last`
        answers = self._send_queries(transfers)
        words = _pack_bits(answers[:, :-1].reshape(-1, sum_field_bits(answer_fields)))
        return unpack_fields(answer_fields, words[: len(codes)])

    def _attach_model(self, model: FixedPointModel, info: DeviceInfo) -> None:
        if info.reloadable and not info.model_id:
            raise CheckError("the board's last load of weights did not finish: load them again")
        expected_model_id = compute_model_id(model)
        if info.model_id != expected_model_id or not info.lane_count:
            raise CheckError(
                f"the board holds another model or design: its model ID is {info.model_id:08x}, "
                f"expected {expected_model_id:08x}"
            )
        self.model = model
        self._framing = Framing.from_model(model, info.lane_count, info.reloadable)

    def _read_device_info(self, expected_model_id: int) -> DeviceInfo:
        """Read until two replies agree, or three if unexpected, since they have no checksum."""
        received = b""
        replies = []
        for _ in range(_MAX_ATTEMPTS):
            reply = self._exchange_bytes(INFO_REQUEST)
            received += reply
            if len(reply) < len(INFO_REQUEST):
                continue
            info = decode_device_info(reply)
            replies.append(info)
            is_expected = info.model_id == expected_model_id and info.lane_count > 0
            if not is_expected:
                self._discard_input()
            if replies.count(info) == (2 if is_expected else 3):
                return info
        raise _create_link_error(received)

    def _send_queries(self, queries: BitMatrix) -> BitMatrix:
        """Return the answers, resending each query until its checksum is valid.

        The batch doubles after each success, and shrinks to a quarter after each failure.
        """
        framing = self._framing
        answers = np.zeros((len(queries), framing.answer_bits), np.uint8)
        max_batch_size = max(1, _MAX_BATCH_BYTES // framing.data_byte_count)
        pending = np.arange(len(queries))
        batch_size, failure_count = 1, 0
        while len(pending):
            batch = pending[:batch_size]
            request = framing.encode_request(queries[batch], self._wait_byte_count)
            reply = self._exchange_bytes(request)
            padded_reply = reply.ljust(len(request), b"\0")
            batch_answers, is_valid = framing.decode_reply(queries[batch], padded_reply)
            answers[batch[is_valid]] = batch_answers[is_valid]
            valid_count = np.count_nonzero(is_valid)
            pending[valid_count : len(batch)] = batch[~is_valid]
            pending = pending[valid_count:]
            if is_valid.all():
                batch_size, failure_count = min(2 * batch_size, max_batch_size), 0
                continue
            batch_size = max(1, batch_size // 4)
            if len(reply) == len(request):
                self._discard_input()
                can_wait_longer = self._wait_byte_count < _MAX_QUERY_WAIT_BYTES
                if can_wait_longer and framing.is_core_too_slow(reply, len(batch)):
                    self._wait_byte_count = 2 * self._wait_byte_count + 2
                    continue
            failure_count = 0 if is_valid.any() else failure_count + 1
            if failure_count == _MAX_ATTEMPTS:
                raise _create_link_error(reply)
        return answers

    def _exchange_bytes(self, request: bytes) -> bytes:
        """Return the reply to `request`, truncated at the first chunk that lost a byte."""
        reply = b""
        for start in range(0, len(request), _CHUNK_BYTES):
            chunk = request[start : start + _CHUNK_BYTES]
            reply += self._write_and_read(chunk, len(chunk))
            if len(reply) < start + len(chunk):
                break
        return reply

    def _discard_input(self) -> None:
        """Drop spurious bytes, which would misalign every later reply."""
        self._write_and_read(b"", _CHUNK_BYTES)

    def _write_and_read(self, data: bytes, read_size: int) -> bytes:
        try:
            self._port.write(data)
            return self._port.read(read_size)
        except OSError as error:
            raise CheckError(f"lost the board; was it unplugged? ({error})") from error


@contextmanager
def connect(model: FixedPointModel, device: str, weights: Sequence[int] = ()) -> Iterator[Driver]:
    """Open a serial port, and yield the driver of the board on it.

    Args:
        model: The model that the board must hold.
        device: The port, such as /dev/ttyUSB1 or COM3.
        weights: The weight image of `model`, to load into a reloadable core first.

    Raises:
        InputError: The port cannot be opened.
        CheckError: The board does not reply, or holds another model.
    """
    with open_port(device) as port:
        yield Driver(model, port, weights)


def open_port(device: str) -> serial.Serial:
    """Open the serial port `device` for a driver. Raises `InputError` if that fails."""
    try:
        return serial.Serial(
            device, BAUD, timeout=_READ_TIMEOUT_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
        )
    except serial.SerialException as error:
        raise InputError(f"cannot use the serial port {device!r}: {error}") from error


def _create_link_error(received: bytes) -> CheckError:
    if not received:
        return CheckError("the board does not answer: is it programmed, and is this its port?")
    return CheckError(
        f"the board's replies were corrupt in {_MAX_ATTEMPTS} consecutive attempts: "
        "check the cable, and that the board runs a bitstream made from this model"
    )


def _unpack_bits(words: list[int], bit_count: int) -> BitMatrix:
    byte_count = -(-bit_count // 8)
    data = np.frombuffer(b"".join(word.to_bytes(byte_count, "little") for word in words), np.uint8)
    return np.unpackbits(data.reshape(-1, byte_count), axis=1, count=bit_count, bitorder="little")


def _pack_bits(bits: BitMatrix) -> list[int]:
    rows = np.packbits(bits, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in rows]
