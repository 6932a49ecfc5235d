"""Synthetic speech at 8 kHz, for the demo and for verifying hardware."""

import math

import numpy as np
from scipy.signal import lfilter

from ...utils.arrays import Floats, Ints
from .stream import round_to_samples

SPEECH_SAMPLE_RATE = 8000  # Hz
_SYLLABLE_LENGTH = 2000  # samples
_PITCH_RANGE_HZ = (90, 220)
_PITCH_GLIDE_RANGE = (0.85, 1.15)  # the pitch at the end of a syllable, over that at its start
_FORMANT_RANGES_HZ = np.array([(300, 800), (900, 2200), (2300, 3100)])
_FORMANT_POLE_RADIUS = 0.96  # a bandwidth of about 100 Hz
_GLOTTAL_POLE = 0.9  # gives the pulses the falling spectrum of voiced speech
_ASPIRATION_STD = 0.02  # relative to a pulse
_MAX_SYLLABLE_STD = 3000  # in sample units, like the next
_BACKGROUND_STD = 4


def synthesize_speech(seconds: float, seed: int = 0) -> Ints:
    """Return `seconds` of 16-bit synthetic speech, in which every fourth syllable is unvoiced."""
    rng = np.random.default_rng(seed)
    syllable_count = math.ceil(seconds * SPEECH_SAMPLE_RATE / _SYLLABLE_LENGTH)
    syllables = [_synthesize_syllable(rng, index % 4 < 3) for index in range(syllable_count)]
    signal = np.concatenate(syllables)[: round(seconds * SPEECH_SAMPLE_RATE)]
    return round_to_samples(signal + rng.normal(0, _BACKGROUND_STD, len(signal)))


def _synthesize_syllable(rng: np.random.Generator, is_voiced: bool) -> Floats:
    """Return a pulse train or noise, filtered by three random formants."""
    start_pitch_hz = rng.uniform(*_PITCH_RANGE_HZ)
    pitch_hz = start_pitch_hz * np.linspace(1, rng.uniform(*_PITCH_GLIDE_RANGE), _SYLLABLE_LENGTH)
    signal = rng.normal(0, _ASPIRATION_STD, _SYLLABLE_LENGTH)
    if is_voiced:
        pulses = np.diff(np.cumsum(pitch_hz / SPEECH_SAMPLE_RATE) // 1, prepend=0)
        signal += lfilter([1], [1, -_GLOTTAL_POLE], pulses - pulses.mean())
    radius = _FORMANT_POLE_RADIUS
    for angle in 2 * np.pi / SPEECH_SAMPLE_RATE * rng.uniform(*_FORMANT_RANGES_HZ.T):
        signal = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], signal)
    gain = _MAX_SYLLABLE_STD * 10 ** rng.uniform(-0.7, 0) / signal.std()  # 0 to 14 dB below
    return gain * signal * np.hanning(_SYLLABLE_LENGTH) ** 0.7
