"""Recordings and coded files, through the command line."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile

from fractile.apps.codec.codec import Codec
from fractile.apps.codec.coded_file import HEADER_BYTES, decode_file, encode_file
from fractile.apps.codec.quality import compute_snr
from fractile.apps.codec.synthetic_speech import SPEECH_SAMPLE_RATE, synthesize_speech
from fractile.cli.main import main

SPEECH = synthesize_speech(2.5, seed=2)[:-3].astype(
    np.int16
)  # the codes do not end on a byte boundary
STORED_DIRECTORY = Path(__file__).with_name("stored")


@pytest.fixture
def run_codec(adaptive_codec, paper_codec, tmp_path, monkeypatch, capsys):
    """Return a function that runs `fractile codec ...`, and returns its status and stderr."""
    monkeypatch.chdir(tmp_path)
    adaptive_codec.save("a.codec")
    paper_codec.save("other.codec")
    soundfile.write("in.wav", SPEECH, SPEECH_SAMPLE_RATE)

    def run_command(arguments):
        return main(["codec", *shlex.split(arguments)]), capsys.readouterr().err

    status, _ = run_command("encode in.wav -o in.frc --codec a.codec --bits 3")
    assert status == 0
    return run_command


def encode_and_decode(run_codec, path, bits=3):
    assert run_codec(f"encode {path} -o x.frc --codec a.codec --bits {bits}")[0] == 0
    assert run_codec("decode x.frc -o x.wav --codec a.codec")[0] == 0
    return soundfile.read("x.wav", dtype="int16")


def flip_bit(data, byte_index):
    return data[:byte_index] + bytes([data[byte_index] ^ 2]) + data[byte_index + 1 :]


@pytest.mark.parametrize("bits", [2, 3, 4, 5])
def test_file_is_densely_packed_and_decodes_like_the_stream(run_codec, adaptive_codec, bits):
    samples, sample_rate = encode_and_decode(run_codec, "in.wav", bits)
    assert Path("x.frc").stat().st_size == HEADER_BYTES + (len(SPEECH) * bits + 7) // 8
    assert sample_rate == SPEECH_SAMPLE_RATE
    codes = adaptive_codec.stream(bits).encode(SPEECH)
    np.testing.assert_array_equal(samples, adaptive_codec.stream(bits).decode(codes))


@pytest.mark.parametrize("subtype", ["PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_wider_sample_formats_give_the_same_result(run_codec, subtype):
    soundfile.write("wide.wav", SPEECH / 32768, SPEECH_SAMPLE_RATE, subtype)
    actual, _ = encode_and_decode(run_codec, "wide.wav")
    expected, _ = encode_and_decode(run_codec, "in.wav")
    np.testing.assert_array_equal(actual, expected)


def test_channels_and_sample_rate_are_preserved(run_codec):
    soundfile.write("stereo.wav", np.column_stack([SPEECH, SPEECH[::-1]]), 44_100)
    stereo, sample_rate = encode_and_decode(run_codec, "stereo.wav")
    mono, _ = encode_and_decode(run_codec, "in.wav")
    assert sample_rate == 44_100
    np.testing.assert_array_equal(stereo[:, 0], mono)
    assert compute_snr(SPEECH[::-1].astype(int), stereo[:, 1].astype(int)) > 10


def test_recording_without_samples_round_trips(run_codec):
    soundfile.write("no_samples.wav", SPEECH[:0], SPEECH_SAMPLE_RATE)
    samples, _ = encode_and_decode(run_codec, "no_samples.wav")
    assert len(samples) == 0


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:10], "truncated"),
        (lambda data: data + b"x", "too long"),
        (lambda data: b"", "is empty"),
        (lambda data: b"RIFF" + data[4:], "not a coded file"),
        (lambda data: flip_bit(data, 4), "newer format 3"),
        (lambda data: flip_bit(data, 9), "corrupt header"),
    ],
)
def test_decode_rejects_invalid_file(run_codec, corrupt, message):
    Path("bad.frc").write_bytes(corrupt(Path("in.frc").read_bytes()))
    status, stderr = run_codec("decode bad.frc -o out.wav --codec a.codec")
    assert status == 2
    assert message in stderr
    assert not Path("out.wav").exists()


def test_decode_warns_about_corrupt_codes(run_codec):
    Path("bad.frc").write_bytes(flip_bit(Path("in.frc").read_bytes(), 500))
    status, stderr = run_codec("decode bad.frc -o out.wav --codec a.codec")
    assert status == 0
    assert "corrupt codes" in stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("decode in.frc -o out.wav --codec other.codec", "the codec that encoded it"),
        ("encode in.wav -o in.wav --codec a.codec", "in.wav"),
        ("encode in.wav -o a.codec --codec a.codec", "a.codec"),
        ("encode in.frc -o x --codec a.codec", "as a recording"),
        ("encode empty.wav -o x --codec a.codec", "is empty"),
        ("encode nan.wav -o x --codec a.codec", "not a finite number"),
        ("encode in.wav -o x --codec in.wav", "not a Fractile file"),
        ("train in.wav nan.wav -o x", "one sample rate"),
    ],
)
def test_commands_reject_invalid_input(run_codec, arguments, message):
    Path("empty.wav").touch()
    soundfile.write("nan.wav", [0, np.nan], 100, "FLOAT")
    status, stderr = run_codec(arguments)
    assert status == 2
    assert message in stderr
    assert not Path("x").exists()


@pytest.mark.parametrize("scheme", ["adaptive", "paper"])
def test_stored_codec_reproduces_stored_files(scheme, tmp_path):
    codec_path = STORED_DIRECTORY / f"{scheme}.codec"
    coded_path = STORED_DIRECTORY / f"{scheme}.frc"
    codec = Codec.load(codec_path)
    codec.save(tmp_path / "new.codec")
    assert (tmp_path / "new.codec").read_bytes() == codec_path.read_bytes()

    encode_file(STORED_DIRECTORY / "voice.wav", tmp_path / "new.frc", codec, 4)
    assert (tmp_path / "new.frc").read_bytes() == coded_path.read_bytes()

    decode_file(coded_path, tmp_path / "new.wav", codec)
    actual, _ = soundfile.read(tmp_path / "new.wav")
    expected, _ = soundfile.read(STORED_DIRECTORY / f"{scheme}.wav")
    np.testing.assert_array_equal(actual, expected)
