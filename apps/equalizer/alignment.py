"""Detects training data whose symbols are not aligned with the delay line."""

import numpy as np
from scipy.signal import correlate, correlation_lags
from scipy.stats import rankdata

from ...utils.arrays import Floats, Ints
from ...utils.errors import InputError
from .delay_line import Symbols

_MIN_PEAK_Z_SCORE = 6.0  # chance does not reach this at any lag
_MAX_NOISE_Z_SCORE = 4.5  # nor this at the few lags of the delay line
_MIN_VISIBLE_PEAK_RATIO = 0.5  # below this, the delay line sees only the fringe of a symbol
_MIN_ROWS_FOR_INDEPENDENCE = 1000  # fewer rows cannot tell a weak signal from none


def check_alignment(received: Floats, symbols: Symbols, tap_count: int, delay: int) -> None:
    """Raise `InputError` if the delay line does not contain the symbol that it has to decide.

    The test measures correlation, so strong interference can mislead it. Call it only to explain
    why an equalizer failed to learn.
    """
    lags, z_scores = _compute_correlation_z_scores(received, symbols)
    peak_lag = int(lags[z_scores.argmax()])
    visible_z_score = z_scores[(delay - tap_count < lags) & (lags <= delay)].max()
    if z_scores.max() > max(_MIN_PEAK_Z_SCORE, visible_z_score / _MIN_VISIBLE_PEAK_RATIO):
        if peak_lag >= 0:
            raise InputError(
                f"each symbol arrives {peak_lag} samples later in received, outside the delay line "
                f"of taps={tap_count} and delay={delay}: pass delay={peak_lag}"
            )
        raise InputError(
            f"each symbol arrives {-peak_lag} samples earlier in received than in symbols: "
            f"drop the first {delay - peak_lag} symbols"
        )
    row_count = min(len(received), len(symbols))
    if row_count >= _MIN_ROWS_FOR_INDEPENDENCE and visible_z_score < _MAX_NOISE_Z_SCORE:
        raise InputError(
            f"received ({len(received)} samples) is uncorrelated with symbols ({len(symbols)}): "
            "they must come from the same transmission, with one sample per symbol"
        )


def _compute_correlation_z_scores(received: Floats, symbols: Symbols) -> tuple[Ints, Floats]:
    """Return the lags, and the largest correlation with any symbol's indicator at each.

    The correlations are in standard errors. They use ranks, so that a glitch does not dominate.
    """
    ranks = rankdata(received)
    ranks -= ranks.mean()
    labels = np.asarray(symbols).ravel().astype(str)
    lags = correlation_lags(len(ranks), len(labels))
    z_scores = np.zeros(len(lags))
    for label in np.unique(labels):
        indicator = (labels == label) - np.mean(labels == label)
        standard_error = ranks.std() * indicator.std() * np.sqrt(min(len(ranks), len(labels)))
        if standard_error > 0:
            z_scores = np.maximum(z_scores, np.abs(correlate(ranks, indicator)) / standard_error)
    return lags, z_scores
