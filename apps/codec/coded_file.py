"""Coded files: a header followed by densely packed codes. docs/codec.md has the layout."""

import math
import os
import struct
import zlib
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile

from ...model import serialization
from ...utils.arrays import Ints
from ...utils.atomic import PathLike, check_output_path, replace_file_atomically
from ...utils.errors import InputError
from ...utils.progress import log, track_progress
from . import audio
from .codec import Codec

FORMAT_VERSION = 1
_MAGIC = b"FRCD"
_CODEC_ID_BYTES = 16
_CRC_BYTES = 4
_HEADER_FIELDS = struct.Struct(f"<4sBBHIQ{_CODEC_ID_BYTES}sI")
HEADER_BYTES = _HEADER_FIELDS.size + _CRC_BYTES
_MAX_WAV_BYTES = (1 << 32) - 64  # WAV stores its size in 32 bits; larger files are written as RF64


class Header(NamedTuple):
    """The header of a coded file."""

    bits: int  # per sample
    channel_count: int
    sample_rate: int  # in Hz
    frame_count: int  # samples per channel
    codec_id: bytes  # the start of the codec's digest
    payload_crc: int  # CRC-32 of the packed codes

    def to_bytes(self) -> bytes:
        """Return the header as stored, including its own CRC."""
        fields = _HEADER_FIELDS.pack(_MAGIC, FORMAT_VERSION, *self)
        return fields + zlib.crc32(fields).to_bytes(_CRC_BYTES, "little")

    def compute_payload_size(self, frame_count: int) -> int:
        """Return the number of bytes that the codes of `frame_count` frames occupy."""
        return (frame_count * self.channel_count * self.bits + 7) // 8


def encode_file(input_path: PathLike, output_path: PathLike, codec: Codec, bits: int) -> Header:
    """Encode each channel of the recording `input_path` at `bits` bits per sample.

    Writes `output_path` atomically, and returns its header. Raises `InputError` if the recording
    is unreadable, `bits` is unsupported, or the output would overwrite the input.
    """
    check_output_path(output_path, input_path)
    with audio.open_recording(input_path) as recording:
        encoders = [codec.stream(bits) for _ in range(recording.channels)]
        if recording.samplerate != codec.sample_rate:
            log.warning(
                "The codec was trained at %d Hz, but the recording has %d Hz",
                codec.sample_rate,
                recording.samplerate,
            )
        frame_count = payload_crc = 0
        with (
            replace_file_atomically(output_path) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            file.seek(HEADER_BYTES)
            block_count = math.ceil(recording.frames / audio.BLOCK_LENGTH)
            for block in track_progress(
                audio.read_blocks(recording, input_path), "Encoding", block_count
            ):
                codes = [encoder.encode(block[:, i]) for i, encoder in enumerate(encoders)]
                payload = _pack_codes(np.column_stack(codes), bits)
                file.write(payload)
                frame_count += len(block)
                payload_crc = zlib.crc32(payload, payload_crc)
            header = Header(
                bits,
                recording.channels,
                recording.samplerate,
                frame_count,
                _compute_codec_id(codec),
                payload_crc,
            )
            file.seek(0)
            file.write(header.to_bytes())
    return header


def decode_file(input_path: PathLike, output_path: PathLike, codec: Codec) -> Header:
    """Decode the coded file `input_path` to the 16-bit WAV file `output_path`.

    Returns the header. Raises `InputError` if the file is truncated, has a corrupt header or needs
    another codec. Corrupt codes cause only a warning, because the decoder recovers from them.
    """
    check_output_path(output_path, input_path)
    name = repr(str(input_path))
    if not os.path.isfile(input_path):
        raise InputError(f"there is no file {name}")
    with open(input_path, "rb") as file:
        header = _read_header(file, name)
        codec_id = _compute_codec_id(codec)
        if header.codec_id != codec_id:
            raise InputError(
                f"{name} needs the codec with ID {header.codec_id.hex()[:8]}, got "
                f"{codec_id.hex()[:8]}: decode it with the codec that encoded it"
            )
        try:
            with (
                replace_file_atomically(output_path) as temporary_path,
                _create_wav(temporary_path, header) as recording,
            ):
                payload_crc = _decode_payload(file, header, codec, recording)
        except soundfile.LibsndfileError as error:
            raise InputError(f"cannot write {str(output_path)!r}: {error.error_string}") from error
    if payload_crc != header.payload_crc:
        log.warning("%s has corrupt codes: the signal is briefly distorted after each", name)
    return header


def _create_wav(path: PathLike, header: Header) -> soundfile.SoundFile:
    byte_count = 2 * header.frame_count * header.channel_count
    return soundfile.SoundFile(
        os.fsencode(path),
        "w",
        header.sample_rate,
        header.channel_count,
        "PCM_16",
        format="WAV" if byte_count <= _MAX_WAV_BYTES else "RF64",
    )


def _decode_payload(
    file: BinaryIO, header: Header, codec: Codec, recording: soundfile.SoundFile
) -> int:
    """Decode the rest of `file` into `recording`, and return the CRC-32 of the bytes read."""
    decoders = [codec.stream(header.bits) for _ in range(header.channel_count)]
    payload_crc = 0
    for start in track_progress(range(0, header.frame_count, audio.BLOCK_LENGTH), "Decoding"):
        frame_count = min(audio.BLOCK_LENGTH, header.frame_count - start)
        payload = file.read(header.compute_payload_size(frame_count))
        payload_crc = zlib.crc32(payload, payload_crc)
        codes = _unpack_codes(payload, header.bits, frame_count * header.channel_count)
        codes = codes.reshape(frame_count, header.channel_count)
        samples = [decoder.decode(codes[:, i]) for i, decoder in enumerate(decoders)]
        recording.write(np.column_stack(samples).astype(np.int16))
    return payload_crc


def _compute_codec_id(codec: Codec) -> bytes:
    return serialization.compute_digest(codec)[:_CODEC_ID_BYTES]


def _read_header(file: BinaryIO, name: str) -> Header:
    """Read the header, and check its version, its CRC and the size of the file."""
    data = file.read(HEADER_BYTES)
    if not data:
        raise InputError(f"{name} is empty")
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise InputError(f"{name} is not a coded file: create one with `fractile codec encode`")
    if len(data) < HEADER_BYTES:
        raise InputError(f"{name} is truncated within its header")
    _, version, *fields = _HEADER_FIELDS.unpack_from(data)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name} has the newer format {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade Fractile"
        )
    header = Header(*fields)
    if header.to_bytes() != data:
        raise InputError(f"{name} has a corrupt header: its checksum does not match")
    actual_size = os.fstat(file.fileno()).st_size
    expected_size = HEADER_BYTES + header.compute_payload_size(header.frame_count)
    if actual_size != expected_size:
        problem = "truncated" if actual_size < expected_size else "too long"
        raise InputError(
            f"{name} is {problem}: expected {expected_size:,} bytes, got {actual_size:,}"
        )
    return header


def _pack_codes(codes: Ints, bits: int) -> bytes:
    bit_rows = np.unpackbits(codes.astype(np.uint8).reshape(-1, 1), axis=1)
    return np.packbits(bit_rows[:, -bits:]).tobytes()


def _unpack_codes(payload: bytes, bits: int, code_count: int) -> Ints:
    code_bits = np.unpackbits(np.frombuffer(payload, np.uint8), count=code_count * bits)
    return code_bits.reshape(-1, bits) @ (1 << np.arange(bits)[::-1])
