"""Both schemes as streams of samples and codes."""

from dataclasses import replace

import numpy as np
import pytest

from fractile.apps.codec.codec import SUPPORTED_BITS
from fractile.apps.codec.quality import compute_snr, measure_recovery_times
from fractile.apps.codec.synthetic_speech import SPEECH_SAMPLE_RATE, synthesize_speech
from fractile.utils.errors import InputError

SPEECH = synthesize_speech(4, seed=1)  # not the training signal
SETTLING_SAMPLES = 2000


def encode_and_decode(codec, bits, samples):
    return codec.stream(bits).decode(codec.stream(bits).encode(samples))


def measure_snrs(codec):
    return np.array(
        [compute_snr(SPEECH, encode_and_decode(codec, bits, SPEECH)) for bits in SUPPORTED_BITS]
    )


def make_square_wave(half_period):
    return np.where(np.arange(SPEECH_SAMPLE_RATE) // half_period % 2, 32767, -32768)


def compute_lag_one_correlation(series):
    return np.corrcoef(series[1:], series[:-1])[0, 1]


def test_snr_increases_with_bits_and_adaptive_scheme_is_better(adaptive_codec, paper_codec):
    adaptive_snrs, paper_snrs = measure_snrs(adaptive_codec), measure_snrs(paper_codec)
    assert adaptive_snrs[0] > 14
    assert (np.diff(adaptive_snrs) > 3).all()
    assert (np.diff(paper_snrs) > 1).all()
    assert (adaptive_snrs > paper_snrs + 3).all()


@pytest.mark.parametrize("fixture_name", ["adaptive_codec", "paper_codec"])
def test_stream_output_is_independent_of_block_length(fixture_name, request):
    codec, boundaries = request.getfixturevalue(fixture_name), [0, 1, 2, 150, 5000]
    codes = codec.stream(3).encode(SPEECH)
    encoder, decoder = codec.stream(3), codec.stream(3)
    code_blocks = [encoder.encode(block) for block in np.split(SPEECH, boundaries)]
    sample_blocks = [decoder.decode(block) for block in np.split(codes, boundaries)]
    np.testing.assert_array_equal(np.hstack(code_blocks), codes)
    np.testing.assert_array_equal(np.hstack(sample_blocks), codec.stream(3).decode(codes))


def test_paper_codes_are_nearly_uniform_and_less_correlated_than_samples(paper_codec):
    codes = paper_codec.stream(2).encode(SPEECH)
    assert np.abs(np.bincount(codes) / len(codes) - 0.25).max() < 0.1
    assert compute_lag_one_correlation(codes) < compute_lag_one_correlation(SPEECH) - 0.2


@pytest.mark.parametrize("bits", SUPPORTED_BITS)
def test_decoder_recovers_from_bit_errors(adaptive_codec, bits):
    def decode(codes):
        return adaptive_codec.stream(bits).decode(codes)

    codes = adaptive_codec.stream(bits).encode(SPEECH)
    recovery_times = measure_recovery_times(SPEECH, codes, bits, decode, 100, SPEECH_SAMPLE_RATE)
    assert np.mean(recovery_times <= SPEECH_SAMPLE_RATE / 10) >= 0.9
    assert 0 < recovery_times.max() <= SPEECH_SAMPLE_RATE / 2


@pytest.mark.parametrize("bits", SUPPORTED_BITS)
def test_codec_handles_and_recovers_from_silence_and_full_scale(adaptive_codec, bits):
    square_wave = make_square_wave(20)
    signal = np.hstack([np.zeros(SPEECH_SAMPLE_RATE, int), square_wave, SPEECH])
    decoded = encode_and_decode(adaptive_codec, bits, signal)
    decoded_silence, decoded_square_wave, decoded_speech = np.split(
        decoded, [SPEECH_SAMPLE_RATE, 2 * SPEECH_SAMPLE_RATE]
    )
    assert np.abs(decoded_silence[SPEECH_SAMPLE_RATE // 4 :]).max() <= 8
    assert compute_snr(square_wave, decoded_square_wave) > 3
    baseline_snr = compute_snr(SPEECH, encode_and_decode(adaptive_codec, bits, SPEECH))
    snr = compute_snr(SPEECH[SETTLING_SAMPLES:], decoded_speech[SETTLING_SAMPLES:])
    assert snr > baseline_snr - 2


@pytest.mark.parametrize("sign", [-1, 1])
def test_extrapolating_network_cannot_latch_the_state(adaptive_codec, sign):
    coder = adaptive_codec.get_coder(3)
    head = coder.network.head
    weights = np.full_like(head.location.weights, sign * np.abs(head.location.weights).max())
    steep_head = replace(head, location=replace(head.location, weights=weights))
    steep_coder = replace(coder, network=replace(coder.network, head=steep_head))
    codec = replace(adaptive_codec, coders=(steep_coder,) * len(SUPPORTED_BITS))
    decoded = encode_and_decode(codec, 3, np.hstack([make_square_wave(100), SPEECH]))[
        SPEECH_SAMPLE_RATE:
    ]
    assert compute_snr(SPEECH[SETTLING_SAMPLES:], decoded[SETTLING_SAMPLES:]) > 10


def test_stream_rejects_invalid_bits_samples_and_codes(adaptive_codec):
    with pytest.raises(InputError, match="2 to 5 bits per sample, got 6"):
        adaptive_codec.stream(6)
    with pytest.raises(InputError, match="integers from -32768 to 32767, got dtype float64"):
        adaptive_codec.stream(2).encode([0.5])
    with pytest.raises(InputError, match="integers from 0 to 3, got values from 4 to 4"):
        adaptive_codec.stream(2).decode([4])


@pytest.mark.parametrize("fixture_name", ["adaptive_codec", "paper_codec"])
def test_one_stream_encodes_and_decodes_with_separate_states(fixture_name, request):
    codec = request.getfixturevalue(fixture_name)
    stream = codec.stream(3)
    blocks = [stream.decode(stream.encode(block)) for block in np.split(SPEECH[:4000], 25)]
    np.testing.assert_array_equal(np.hstack(blocks), encode_and_decode(codec, 3, SPEECH[:4000]))


def test_stream_rejects_masked_samples(adaptive_codec):
    with pytest.raises(InputError, match="row 2, column 'samples'"):
        adaptive_codec.stream(2).encode(np.ma.masked_equal([5, -9999, 7], -9999))
