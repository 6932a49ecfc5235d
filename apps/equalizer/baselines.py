"""The equalizers that follow from a known channel: the Bayes equalizer and the best linear one."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from ...model.floating.classifier import FloatClassifier
from ...model.history import format_lagged_name
from ...model.parameters import ClassHead, ClassParameters, Column
from ...model.training.classification.batch import build_scaling_gate, replace_gate_network
from ...utils.arrays import Floats
from ..validation import check_integer
from .channel import Channel
from .delay_line import SYMBOL_COLUMN, get_tap_names
from .equalizer import Equalizer

_INPUT_MARGIN_STDS = 10  # the input range exceeds the states by this much noise
_MIN_ERROR_RATE = 1e-300  # keeps the logarithm finite


def build_bayes_equalizer(channel: Channel, taps: int = 4, delay: int = 1) -> Equalizer:
    """Return the equalizer of minimum error rate. It has one neuron per channel state."""
    _check_delay_line(channel, taps, delay)
    states, symbols = channel.enumerate_states(taps)
    noise_std = channel.noise_std
    bias_and_weights = np.vstack([-(states**2).sum(axis=1) / 2, states.T]) / noise_std**2
    limit = np.abs(states).max() + _INPUT_MARGIN_STDS * noise_std
    columns = tuple(Column(name, -limit, limit) for name in get_tap_names(taps))
    input_stage = build_scaling_gate(columns, np.zeros(taps), np.ones(taps))
    gate = replace_gate_network(input_stage, bias_and_weights, len(states))
    classes = np.searchsorted(channel.alphabet, symbols[:, delay])
    head = ClassHead(tuple(channel.alphabet.tolist()), classes)
    return Equalizer(
        FloatClassifier(ClassParameters(gate, head, (format_lagged_name(SYMBOL_COLUMN, delay),)))
    )


def compute_linear_error_rate(channel: Channel, taps: int = 4, delay: int = 1) -> float:
    """Return the exact symbol error rate of the best FIR filter and decision thresholds.

    They come from a local search that starts at the least-squares filter.
    """
    _check_delay_line(channel, taps, delay)
    states, symbols = channel.enumerate_states(taps)
    noise_std = channel.noise_std
    classes = np.searchsorted(channel.alphabet, symbols[:, delay])
    covariance = np.atleast_2d(np.cov(states.T, bias=True)) + noise_std**2 * np.eye(taps)
    initial_filter = np.linalg.solve(covariance, states.T @ symbols[:, delay] / len(states))
    class_means = np.bincount(classes, states @ initial_filter) / np.bincount(classes)
    initial_thresholds = (class_means[1:] + class_means[:-1]) / 2

    def compute_log_error_rate(parameters: Floats) -> float:
        coefficients, thresholds = parameters[:taps], parameters[taps:]
        edges = np.array([-np.inf, *np.sort(thresholds), np.inf])
        outputs = states @ coefficients
        output_std = noise_std * np.linalg.norm(coefficients)
        probability_below = ndtr((edges[classes] - outputs) / output_std)
        probability_above = ndtr((outputs - edges[classes + 1]) / output_std)
        return float(np.log((probability_below + probability_above).mean() + _MIN_ERROR_RATE))

    result = minimize(compute_log_error_rate, [*initial_filter, *initial_thresholds])
    return float(np.exp(result.fun))


def _check_delay_line(channel: Channel, taps: int, delay: int) -> None:
    check_integer("taps", taps, 1)
    check_integer("delay", delay, 0, taps + len(channel.impulse_response) - 2)
