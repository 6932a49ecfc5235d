"""An equalizer that is trained on received samples and known symbols."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...model import PosteriorNetwork, quantize
from ...model.floating.classifier import Classifier, ClassPrediction, FloatClassifier
from ...model.formats import Field
from ...model.history import format_lagged_name, parse_lagged_name
from ...model.parameters import ClassParameters
from ...model.validation import encode_classes
from ...utils.errors import InputError
from ...utils.progress import log
from .adaptive.design import design_adaptive_equalizer
from .adaptive.fixed import AdaptiveEqualizer
from .adaptive.patterns import TrainingSeries
from .alignment import check_alignment
from .delay_line import (
    SAMPLE_COLUMN,
    SYMBOL_COLUMN,
    Symbols,
    build_training_rows,
    compute_tap_values,
    get_tap_names,
    validate_received,
)

_DEFAULT_SAMPLE_BITS = 10
_CODES_IN_TRAINING_RANGE = (1 << _DEFAULT_SAMPLE_BITS) - 4  # leaves a margin at both ends
_DEFAULT_TOLERANCE = 0.03  # of the log loss, which falls by 25% to 60% for each dB
_BANKS_PER_SYMBOL = 4  # the states beyond the nearest few add almost no probability
# A training error rate above this fraction of that of guessing triggers the alignment check.
_SUSPECT_ERROR_RATIO = 0.5
# Warn if the adaptive equalizer's training errors exceed factor · the trained one's + margin.
_SUSPECT_ERROR_FACTOR, _SUSPECT_ERROR_MARGIN = 2, 20


@dataclass(frozen=True, eq=False)
class Equalizer:
    """A floating-point or fixed-point classifier whose inputs are the taps of a delay line.

    Raises `InputError` unless `model` is a classifier of one series and its lags, newest first.

    Attributes:
        training_series: The end of the data of `fit`, from which an adaptive equalizer starts.
    """

    model: Classifier
    training_series: TrainingSeries | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.model, Classifier):
            raise InputError(f"model must be a classifier, got a {type(self.model).__name__}")
        names = [column.name for column in self.model.columns]
        if names != get_tap_names(len(names), names[0]):
            raise InputError(f"model must take one series and its lags, got the inputs {names}")

    @classmethod
    def fit(
        cls,
        received: ArrayLike,
        symbols: Symbols,
        taps: int = 4,
        delay: int = 1,
        **network_options: object,
    ) -> Self:
        """Train a floating-point equalizer.

        Parameters
        ----------
        received : 1-D array
            One real sample per symbol.
        symbols : 1-D array
            The transmitted symbols, starting at the same time as `received`.
        taps : int
            The length of the delay line.
        delay : int
            The decision delay: the line that ends with `received[t]` decides `symbols[t − delay]`.
        **network_options
            Parameters of `PosteriorNetwork`. Without `keep`, four neurons for each symbol value
            contribute to a decision; `keep=None` keeps them all.

        Raises
        ------
        InputError
            If a sample is not a finite real number, there are too few samples, or the symbols are
            not aligned with the delay line.
        """
        X, y = build_training_rows(received, symbols, taps, delay)
        # Adjacent rows share samples, but their symbols are independent: random folds are valid.
        network = PosteriorNetwork(gate="scores", novelty=False, ordered=False).set_params(
            **network_options
        )
        network.fit(X, y, target_name=format_lagged_name(SYMBOL_COLUMN, delay))
        parameters = network.parameters_
        model = FloatClassifier(
            parameters if "keep" in network_options else _limit_banks(parameters)
        )
        classes = encode_classes(y, model.labels, model.target)
        guessing_error_rate = 1 - np.bincount(classes).max() / len(classes)
        error_rate = np.mean(model.answer(X).classes != classes)
        if error_rate > _SUSPECT_ERROR_RATIO * guessing_error_rate:
            check_alignment(validate_received(received), symbols, taps, delay)
        start = max(taps - 1 - delay, 0)  # the index of the symbol of the first row
        samples = validate_received(received)[start : start + len(classes) + delay]
        return cls(model, TrainingSeries(samples, classes).copy_tail())

    @property
    def taps(self) -> int:
        """The length of the delay line."""
        return len(self.model.columns)

    @property
    def delay(self) -> int:
        """The number of samples between a symbol and its decision."""
        _, lag = parse_lagged_name(self.model.target)
        return lag

    def answer(self, received: ArrayLike) -> ClassPrediction:
        """Return the class indices, probabilities, log-likelihood ratios and flags.

        Row t belongs to symbol t, so the last `delay` symbols have no row. Raises `InputError`
        unless `received` is a 1-D array of finite real numbers.
        """
        return self.model.classify_rows(compute_tap_values(received, self.taps)[self.delay :])

    def predict(self, received: ArrayLike) -> NDArray[np.generic]:
        """Return the most probable symbol for each row of `answer`."""
        return self.model.classes_[self.answer(received).classes]

    @overload
    def quantize(
        self,
        received: ArrayLike,
        sample_format: Field | None = None,
        *,
        bits: int | Mapping[str, int] | None = None,
        tolerance: float | None = None,
    ) -> Equalizer: ...
    @overload
    def quantize(
        self,
        received: ArrayLike,
        sample_format: Field | None = None,
        *,
        adaptive: Literal[True],
        time_constant: int | None = None,
        channel_taps: int | None = None,
    ) -> AdaptiveEqualizer: ...
    def quantize(
        self,
        received: ArrayLike,
        sample_format: Field | None = None,
        *,
        bits: int | Mapping[str, int] | None = None,
        tolerance: float | None = None,
        adaptive: bool = False,
        time_constant: int | None = None,
        channel_taps: int | None = None,
    ) -> Equalizer | AdaptiveEqualizer:
        """Return the fixed-point equalizer.

        Parameters
        ----------
        received : 1-D array
            Typical samples, on which the word lengths are chosen.
        sample_format : Field, optional
            The format of every tap. The default is 10 signed bits over the training range, and
            with `adaptive` one more bit for twice that range.
        bits, tolerance
            Without `adaptive`: as in `fractile.model.quantize`, which also lists the errors. By
            default, rounding may add 3% to the log loss.
        adaptive : bool
            Whether the equalizer tracks the channel. It starts from `training_series`, or if there
            is none from `received` and this equalizer's decisions.
        time_constant : int, optional
            With `adaptive`, the samples that each prototype averages: a power of two from 4.
        channel_taps : int, optional
            With `adaptive`, the symbols that a sample depends on. By default it is measured.
        """
        fixed_options = {"bits": bits, "tolerance": tolerance}
        adaptive_options = {"time_constant": time_constant, "channel_taps": channel_taps}
        for name, value in (fixed_options if adaptive else adaptive_options).items():
            if value is not None:
                raise InputError(f"{name}={value} needs adaptive={not adaptive}")
        source, columns = self.model.source, self.model.columns
        if sample_format is None:
            low, high = min(tap.low for tap in columns), max(tap.high for tap in columns)
            scale, offset = (high - low) / _CODES_IN_TRAINING_RANGE, (high + low) / 2
            sample_bits = _DEFAULT_SAMPLE_BITS + adaptive
            sample_format = Field(SAMPLE_COLUMN, sample_bits, True, scale, offset)
        if adaptive:
            return self._build_adaptive(received, sample_format, time_constant, channel_taps)
        tolerance = _DEFAULT_TOLERANCE if tolerance is None else tolerance
        X = compute_tap_values(received, self.taps)[self.taps - 1 :]
        formats = {column.name: sample_format for column in columns}
        model = quantize(source, X, bits=bits, tolerance=tolerance, formats=formats)
        return replace(self, model=model)

    def _build_adaptive(
        self,
        received: ArrayLike,
        sample_format: Field,
        time_constant: int | None,
        channel_taps: int | None,
    ) -> AdaptiveEqualizer:
        samples = validate_received(received)
        series = self.training_series or TrainingSeries(samples, self.answer(samples).classes)
        adaptive = design_adaptive_equalizer(
            series,
            self.model.labels,
            self.taps,
            self.delay,
            sample_format,
            time_constant,
            channel_taps,
        )
        if self.training_series:
            trained_count, adaptive_count = (
                series.count_errors(each.answer(series.samples).classes)
                for each in (self, adaptive)
            )
            if adaptive_count > _SUSPECT_ERROR_FACTOR * trained_count + _SUSPECT_ERROR_MARGIN:
                log.warning(
                    "The adaptive equalizer makes %d errors on the training symbols, and this one "
                    "%d: the channel is longer than channel_taps=%d, or its noise is not white",
                    adaptive_count,
                    trained_count,
                    adaptive.channel_taps,
                )
        return adaptive


def _limit_banks(parameters: ClassParameters) -> ClassParameters:
    """Return `parameters` with `_BANKS_PER_SYMBOL`, since each bank needs its own exp table."""
    gate, head = parameters.gate, parameters.head
    bank_classes = head.bank_classes[: _BANKS_PER_SYMBOL * len(head.labels)]
    if not np.array_equal(np.resize(bank_classes, gate.keep), head.bank_classes):
        return parameters  # the symbols have unequal neuron counts, so a bank would mix them
    gate, head = replace(gate, keep=len(bank_classes)), replace(head, bank_classes=bank_classes)
    return replace(parameters, gate=gate, head=head)
