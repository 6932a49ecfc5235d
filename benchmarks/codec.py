"""Compares the codec with FFmpeg's G.726: SNR, speed, and recovery from bit errors.

python benchmarks/codec.py TRAIN_WAV TEST_WAV...
"""

import argparse
import subprocess
import time
from typing import NamedTuple

import numpy as np

from fractile.apps.codec import audio, quality
from fractile.apps.codec.codec import SUPPORTED_BITS
from fractile.apps.codec.training import train_adaptive_codec, train_paper_codec

FLIP_COUNT = 1000
MAX_SAMPLES = 10**7
TABLE_HEADER = (
    "| Bits | G.726 | Adaptive | One neuron | Paper | × real time | Recovered in 100 ms "
    "| Slowest recovery |\n" + "|---" * 8 + "|"
)


class RoundTrip(NamedTuple):
    codes: np.ndarray
    decoded: np.ndarray
    samples_per_second: float  # of the slower direction


def run_ffmpeg(arguments, data):
    command = ["ffmpeg", "-v", "error", *arguments.split()]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def run_g726(samples, sample_rate, bits):
    pcm, g726 = f"-f s16le -ar {sample_rate} -ac 1", f"-f g726 -code_size {bits}"
    coded = run_ffmpeg(f"{pcm} -i - -c:a g726 {g726} -", samples.astype("<i2").tobytes())
    decoded = run_ffmpeg(f"{g726} -sample_rate {sample_rate} -i - {pcm} -", coded)
    return np.frombuffer(decoded, "<i2")[: len(samples)].astype(np.int64)


def format_snrs(samples, decoded):
    overall = quality.compute_snr(samples, decoded)
    return f"{overall:.1f} / {quality.compute_segmental_snr(samples, decoded):.1f}"


def measure_round_trip(codec, bits, samples):
    codec.stream(bits).encode(samples[:10])  # loads the compiled kernel
    start_time = time.process_time()
    codes = codec.stream(bits).encode(samples)
    encoded_time = time.process_time()
    decoded = codec.stream(bits).decode(codes)
    seconds = max(encoded_time - start_time, time.process_time() - encoded_time)
    return RoundTrip(codes, decoded, len(samples) / seconds)


def measure_table_row(codecs, bits, samples, sample_rate):
    """Return the cells of one row. Speed and recovery are those of the first codec."""
    round_trips = [measure_round_trip(codec, bits, samples) for codec in codecs]

    def decode(codes):
        return codecs[0].stream(bits).decode(codes)

    recovery_times = quality.measure_recovery_times(
        samples, round_trips[0].codes, bits, decode, FLIP_COUNT, sample_rate
    )
    recovery_ms = recovery_times * 1000 / sample_rate
    return [
        str(bits),
        format_snrs(samples, run_g726(samples, sample_rate, bits)),
        *(format_snrs(samples, round_trip.decoded) for round_trip in round_trips),
        f"{round_trips[0].samples_per_second / sample_rate:.0f}",
        f"{np.mean(recovery_ms <= 100):.1%}",
        f"{recovery_ms.max():.0f} ms",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("training_path", metavar="TRAIN_WAV")
    parser.add_argument("test_paths", metavar="TEST_WAV", nargs="+")
    args = parser.parse_args()
    training_samples, training_rate = audio.read_first_channel(args.training_path, MAX_SAMPLES)
    codecs = [
        train_adaptive_codec([training_samples], training_rate),
        train_adaptive_codec([training_samples], training_rate, neurons=1),
        train_paper_codec([training_samples], training_rate),
    ]
    for path in args.test_paths:
        samples, sample_rate = audio.read_first_channel(path, MAX_SAMPLES)
        print(f"\n{path}: overall / segmental SNR in dB\n\n{TABLE_HEADER}")
        for bits in SUPPORTED_BITS:
            cells = measure_table_row(codecs, bits, samples, sample_rate)
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
