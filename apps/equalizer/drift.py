"""A channel whose taps drift, and the errors of equalizers on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...utils.arrays import Bools, Floats, Ints
from ...utils.errors import InputError
from .adaptive.fixed import AdaptiveEqualizer
from .baselines import build_bayes_equalizer
from .channel import Channel
from .delay_line import compute_tap_values
from .equalizer import Equalizer

BLOCK_LENGTH = 1000  # the symbols for which the taps are constant
_SEARCH_DISTANCES = np.arange(0.01, 2, 0.01)
_SEARCH_SYMBOL_COUNT = 10_000


@dataclass(frozen=True)
class DriftingChannel:
    """One `Channel` for each block of `BLOCK_LENGTH` symbols."""

    blocks: Sequence[Channel]

    @classmethod
    def from_endpoints(
        cls, start: Channel, end: Channel, drift_block_count: int, hold_block_count: int
    ) -> Self:
        """Return a channel whose taps move linearly from `start` to `end`, and then stay there."""
        responses = np.linspace(start.impulse_response, end.impulse_response, drift_block_count)
        blocks = [replace(start, impulse_response=tuple(response)) for response in responses]
        return cls(blocks + blocks[-1:] * hold_block_count)

    def send(self, seed: int) -> tuple[Floats, Ints]:
        """Transmit random symbols through every block. Return the samples and the symbols."""
        rng, first = np.random.default_rng(seed), self.blocks[0]
        memory_length = len(first.impulse_response) - 1
        symbols = rng.choice(first.alphabet, len(self.blocks) * BLOCK_LENGTH + memory_length)
        received = [
            block.transmit(symbols[index * BLOCK_LENGTH :][: BLOCK_LENGTH + memory_length], rng)
            for index, block in enumerate(self.blocks)
        ]
        return np.concatenate(received), symbols[memory_length:]

    def compare_equalizers(
        self, fixed: Equalizer, adaptive: AdaptiveEqualizer, seed: int
    ) -> dict[str, Bools]:
        """Return whether each symbol is decided wrongly, by the name of the equalizer.

        "Bayes" knows each block's taps. "Bayes − 1 dB" gets the same noise, amplified by 1 dB.
        """
        received, symbols = self.send(seed)
        noisier = DriftingChannel([block.with_snr(block.snr_db - 1) for block in self.blocks])
        return {
            "fixed": _find_errors(fixed.predict(received), symbols),
            "adaptive, own decisions": _find_errors(adaptive.predict(received), symbols),
            "adaptive, labels": _find_errors(adaptive.predict(received, symbols), symbols),
            "Bayes": self._find_bayes_errors(seed, fixed.taps, fixed.delay),
            "Bayes − 1 dB": noisier._find_bayes_errors(seed, fixed.taps, fixed.delay),
        }

    def _find_bayes_errors(self, seed: int, taps: int, delay: int) -> Bools:
        """Return whether the Bayes equalizer of each block errs, on each symbol that it decides."""
        received, symbols = self.send(seed)
        models = {each: build_bayes_equalizer(each, taps, delay).model for each in set(self.blocks)}
        rows = np.split(compute_tap_values(received, taps), len(self.blocks))
        decisions = [
            models[block].predict(block_rows)
            for block, block_rows in zip(self.blocks, rows, strict=True)
        ]
        return _find_errors(np.concatenate(decisions)[delay:], symbols)


def _find_errors(decisions: np.ndarray, symbols: Ints) -> Bools:
    """Return whether each of `decisions` differs from its symbol. The last ones have none."""
    return np.asarray(decisions != symbols[: len(decisions)])


def find_drift_endpoint(
    equalizer: Equalizer, start: Channel, direction: Sequence[float], error_rate: float
) -> Channel:
    """Return the first channel along `direction` on which `equalizer` has `error_rate` or more.

    The taps keep the energy of those of `start`. Raises `InputError` if there is no such channel.
    """
    response = np.array(start.impulse_response)
    for distance in _SEARCH_DISTANCES:
        moved = response + distance * np.asarray(direction)
        moved *= np.linalg.norm(response) / np.linalg.norm(moved)
        channel = replace(start, impulse_response=tuple(moved))
        received, symbols = channel.send(_SEARCH_SYMBOL_COUNT)
        if _find_errors(equalizer.predict(received), symbols).mean() >= error_rate:
            return channel
    raise InputError(f"no drift along direction={direction} reaches error_rate={error_rate}")
