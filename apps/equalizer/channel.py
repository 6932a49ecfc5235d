"""A simulated PAM channel."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ...utils.arrays import Floats, Ints
from ...utils.errors import InputError
from ..validation import check_integer

# The signal power is exact up to this many symbol sequences, and otherwise estimated from as many.
_MAX_POWER_SAMPLES = 1 << 16


@dataclass(frozen=True)
class Channel:
    """A FIR filter, a memoryless polynomial and additive white Gaussian noise, in that order.

    Parameters
    ----------
    snr_db : float
        The power of the noise-free samples over that of the noise, in dB.
    impulse_response : tuple of float
        The coefficients of the filter.
    polynomial : tuple of float
        The coefficients of the nonlinearity, constant term first.
    pam : int
        The number of symbols. They are 2 apart and centered on zero: ±1, ±3 and so on.

    Raises
    ------
    InputError
        If a value is NaN, `pam` is below 2, or the channel's output ignores its input.
    """

    snr_db: float
    impulse_response: tuple[float, ...] = (0.3482, 0.8704, 0.3482)
    polynomial: tuple[float, ...] = (0.0, 1.0)
    pam: int = 2

    def __post_init__(self) -> None:
        if not self.snr_db > -np.inf:
            raise InputError(f"snr_db must be a number above -inf, got {self.snr_db!r}")
        check_integer("pam", self.pam, 2)
        if not (np.isfinite(self.impulse_response).all() and np.any(self.impulse_response)):
            raise InputError(
                f"impulse_response must be finite and not all zero, got {self.impulse_response!r}"
            )
        if not (np.isfinite(self.polynomial).all() and np.any(self.polynomial[1:])):
            raise InputError(f"polynomial must be finite and not constant, got {self.polynomial!r}")

    @property
    def alphabet(self) -> Ints:
        """The symbols, in increasing order."""
        return np.arange(1 - self.pam, self.pam, 2)

    @property
    def noise_std(self) -> float:
        """The standard deviation of the noise."""
        if int(self.pam) ** len(self.impulse_response) <= _MAX_POWER_SAMPLES:
            samples, _ = self.enumerate_states(1)
        else:
            symbol_count = _MAX_POWER_SAMPLES + len(self.impulse_response)
            samples = self._distort(np.random.default_rng(0).choice(self.alphabet, symbol_count))
        return float(np.sqrt(np.mean(samples**2) / 10 ** (self.snr_db / 10)))

    def with_snr(self, snr_db: float) -> Channel:
        """Return the same channel at the signal-to-noise ratio `snr_db`."""
        return replace(self, snr_db=snr_db)

    def send(self, count: int, seed: int = 0) -> tuple[Floats, Ints]:
        """Transmit `count` random symbols. Return the received samples and the symbols."""
        check_integer("count", count, 1)
        rng = np.random.default_rng(seed)
        memory_length = len(self.impulse_response) - 1
        symbols = rng.choice(self.alphabet, count + memory_length)
        return self.transmit(symbols, rng), symbols[memory_length:]

    def transmit(self, symbols: Ints, rng: np.random.Generator) -> Floats:
        """Return a noisy sample for each of `symbols`, after those that fill the filter."""
        distorted = self._distort(symbols)
        return distorted + rng.normal(0, self.noise_std, len(distorted))

    def enumerate_states(self, taps: int) -> tuple[Floats, Ints]:
        """Return every noise-free content of a delay line, and the symbols that produce it.

        Both have one row per state, with the newest value first.
        """
        symbol_count = taps + len(self.impulse_response) - 1
        sequences = np.array(list(product(self.alphabet, repeat=symbol_count)))
        states = np.array([self._distort(sequence)[::-1] for sequence in sequences])
        return states, sequences[:, ::-1]

    def _distort(self, symbols: Ints) -> Floats:
        filtered = np.convolve(symbols, self.impulse_response, "valid")
        return np.asarray(np.polynomial.polynomial.polyval(filtered, self.polynomial))


CHANNELS = {"linear": Channel(15.0), "nonlinear": Channel(15.0, polynomial=(0.0, 1.0, 0.2, -0.1))}
