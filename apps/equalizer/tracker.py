"""Decision-directed tracking of a time-varying channel."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...model.floating.classifier import FloatClassifier
from ...model.training.classification.batch import (
    extract_network,
    prepend_bias_column,
    replace_gate_network,
)
from ...model.training.classification.cost import LabeledSamples, predict_classes
from ...model.training.classification.data_model import SufficientStatistics
from ...model.training.classification.online import extend_column_ranges
from ...model.training.classification.subclasses import summarize_subclasses
from ...model.validation import encode_classes
from ...utils.arrays import Floats
from ...utils.errors import InputError
from .delay_line import Symbols, build_training_rows, compute_tap_values, validate_received
from .equalizer import Equalizer

_UPDATE_INTERVAL = 64  # symbols; each update inverts a covariance matrix
_GLITCH_THRESHOLD = 8.0  # a row with a standardized tap beyond this is decided, but not learned
_MAX_STANDARDIZED_TAP = 1e6  # keeps the scores and the moments finite


class Tracker:
    """Equalizes a stream of samples, and adapts by using its own decisions as training symbols.

    The gradient of the loss is almost zero for a confident decision, so the tracker updates the
    generative model instead: the Gaussian of each subclass follows the samples assigned to it.

    Parameters
    ----------
    equalizer : Equalizer
        The initial equalizer.
    received, symbols : 1-D arrays
        The data that `equalizer` was fitted on.
    memory : int
        The time constant of the exponential forgetting, in symbols. At least 64.

    Raises
    ------
    InputError
        If `memory` is too short, a sample is invalid, or a symbol is unknown to `equalizer`.
    """

    def __init__(
        self, equalizer: Equalizer, received: ArrayLike, symbols: Symbols, memory: int = 2000
    ) -> None:
        if not memory >= _UPDATE_INTERVAL:
            raise InputError(f"memory must be at least {_UPDATE_INTERVAL} symbols, got {memory!r}")
        model = equalizer.model
        self._memory = memory
        self._parameters, self._labels = model.source, model.classes_
        self._network, self._layout = extract_network(self._parameters)

        columns, y = build_training_rows(received, symbols, equalizer.taps, equalizer.delay)
        inputs = prepend_bias_column(
            self._parameters.gate.scale_inputs(np.column_stack(list(columns.values())))
        )
        samples = LabeledSamples(
            inputs, encode_classes(y, model.labels, model.target), np.ones(len(inputs))
        )
        statistics = SufficientStatistics.from_samples(self._network, self._layout, samples)
        initial_weight = min(1, memory / len(inputs))
        self._statistics = SufficientStatistics(*(moment * initial_weight for moment in statistics))
        self._past_samples = validate_received(received)[-equalizer.taps :]
        self._pending_inputs = inputs[:0]  # decided, but not yet part of an update

    @property
    def equalizer(self) -> Equalizer:
        """The floating-point equalizer for the current state of the channel."""
        gate = replace_gate_network(self._parameters.gate, self._network, self._layout.keep)
        subclasses = summarize_subclasses(self._statistics, self._statistics, self._layout)
        parameters = replace(self._parameters, gate=gate, subclasses=subclasses)
        return Equalizer(FloatClassifier(parameters))

    def __call__(self, received: ArrayLike) -> NDArray[np.generic]:
        """Return one decision per sample, for the symbol `equalizer.delay` samples before it.

        `received` continues the samples of the previous call, or the training samples. The result
        does not depend on how a stream is split into calls. Raises `InputError` unless `received`
        is a 1-D array of finite real numbers.
        """
        pending_count = len(self._pending_inputs)
        inputs = np.vstack([self._pending_inputs, self._shift_in(validate_received(received))])
        weights = (np.abs(inputs).max(axis=1) < _GLITCH_THRESHOLD).astype(np.float64)
        classes = np.empty(len(inputs), np.int64)
        for start in range(0, len(inputs), _UPDATE_INTERVAL):
            block = slice(start, start + _UPDATE_INTERVAL)
            classes[block] = predict_classes(inputs[block] @ self._network, self._layout)
            if block.stop <= len(inputs):
                self._update_network(LabeledSamples(inputs[block], classes[block], weights[block]))
        self._pending_inputs = inputs[len(inputs) - len(inputs) % _UPDATE_INTERVAL :]
        return self._labels[classes[pending_count:]]

    def _shift_in(self, samples: Floats) -> Floats:
        """Advance the delay line, and return the standardized taps with a leading 1."""
        tap_count = len(self._past_samples)
        series = np.append(self._past_samples, samples)
        self._past_samples = series[-tap_count:]
        X = compute_tap_values(series, tap_count)[tap_count:]
        # The input ranges follow the channel, so that `equalizer` does not saturate its samples.
        gate = self._parameters.gate
        gate = replace(gate, columns=extend_column_ranges(gate.columns, X))
        self._parameters = replace(self._parameters, gate=gate)
        standardized = X @ gate.matrix.T + gate.offset
        return prepend_bias_column(
            np.clip(standardized, -_MAX_STANDARDIZED_TAP, _MAX_STANDARDIZED_TAP)
        )

    def _update_network(self, block: LabeledSamples) -> None:
        block_statistics = SufficientStatistics.from_samples(self._network, self._layout, block)
        decay = 1 - block.weight.sum() / self._memory
        moments = zip(self._statistics, block_statistics, strict=True)
        self._statistics = SufficientStatistics(*(decay * old + new for old, new in moments))
        self._network = self._statistics.to_network(self._layout)
