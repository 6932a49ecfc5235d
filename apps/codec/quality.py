"""Quality measures: signal-to-noise ratios, and the recovery time after a bit error."""

from collections.abc import Callable

import numpy as np

from ...utils.arrays import Bools, Floats, Ints

FRAME_LENGTH = 160  # samples: 20 ms at 8 kHz
_ROUNDING_ENERGY = FRAME_LENGTH / 12  # of the error in one frame from rounding to integers
_MIN_ACTIVE_ENERGY_RATIO = 1e-4  # a frame 40 dB below the mean counts as silence
_FRAME_SNR_RANGE_DB = (-10, 60)  # keeps a few extreme frames from dominating the mean
_RECOVERED_ENERGY_RATIO = 2  # 3 dB


def truncate_to_frames(signal: Ints) -> Ints:
    """Return `signal` without its incomplete last frame."""
    return signal[: len(signal) // FRAME_LENGTH * FRAME_LENGTH]


def find_active_frames(signal: Ints) -> Bools:
    """Return whether each complete frame has an energy less than 40 dB below the mean."""
    energies = _compute_frame_energies(signal)
    return energies > _MIN_ACTIVE_ENERGY_RATIO * energies.mean()


def compute_snr(original: Ints, decoded: Ints) -> float:
    """Return the signal-to-noise ratio in dB. An energy below 1 counts as 1."""
    signal_energy = max((original**2.0).sum(), 1)
    noise_energy = max((_compute_error(original, decoded) ** 2.0).sum(), 1)
    return float(10 * np.log10(signal_energy / noise_energy))


def compute_segmental_snr(original: Ints, decoded: Ints) -> float:
    """Return the mean SNR of the active frames in dB, with each clipped to [−10, 60]."""
    is_active = find_active_frames(original)
    signal_energies = _compute_frame_energies(original)[is_active]
    noise_energies = _compute_frame_energies(_compute_error(original, decoded))[is_active]
    snrs_db = 10 * np.log10(signal_energies / noise_energies.clip(1e-9))
    return float(np.clip(snrs_db, *_FRAME_SNR_RANGE_DB).mean())


def measure_recovery_times(
    original: Ints,
    codes: Ints,
    bits: int,
    decode: Callable[[Ints], Ints],
    flip_count: int,
    window_length: int,
) -> Ints:
    """Flip `flip_count` bits of `codes`, and return the recovery time after each, in samples.

    The decoder has recovered once its error stays within 3 dB of that of a clean decode, compared
    frame by frame over `window_length` samples. One call of `decode` covers many flips, which are
    `window_length` samples apart. `decode` must start from a reset state.
    """
    rng = np.random.default_rng(0)
    clean_error = decode(codes) - original
    stop = len(codes) - window_length
    recovery_times: list[int] = []
    while len(recovery_times) < flip_count:
        flip_indices = np.arange(rng.integers(min(window_length, stop)), stop, window_length)
        corrupted_codes = codes.copy()
        corrupted_codes[flip_indices] ^= 1 << rng.integers(bits, size=len(flip_indices))
        error = decode(corrupted_codes) - original
        for index in flip_indices:
            window = slice(index, index + window_length)
            energies = _compute_frame_energies(error[window]) + _ROUNDING_ENERGY
            clean_energies = _compute_frame_energies(clean_error[window]) + _ROUNDING_ENERGY
            distorted_frames = np.flatnonzero(energies > _RECOVERED_ENERGY_RATIO * clean_energies)
            recovery_times.append(FRAME_LENGTH * int(distorted_frames.max(initial=-1) + 1))
    return np.array(recovery_times[:flip_count])


def _compute_error(original: Ints, decoded: Ints) -> Ints:
    return decoded.astype(np.int64) - original  # the difference of two int16 arrays would wrap


def _compute_frame_energies(signal: Ints) -> Floats:
    return (truncate_to_frames(signal).reshape(-1, FRAME_LENGTH) ** 2.0).sum(axis=1)
