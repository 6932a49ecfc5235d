"""Converts a float network to a fixed-point model, with word lengths chosen from the data."""

import logging
from collections.abc import Mapping
from copy import replace
from typing import Any, Protocol, cast, overload

from numpy.typing import ArrayLike

from ...utils.arrays import Floats, TableLike
from ...utils.errors import InputError
from ...utils.progress import log
from ..fixed import FixedModel
from ..fixed_base import FixedPointModel
from ..fixed_classifier import FixedClassifier
from ..floating.classifier import FloatClassifier
from ..floating.quantile_model import FloatModel
from ..formats import Field
from ..parameters import ClassHead, ClassParameters, Gate, Parameters, QuantileHead
from ..validation import validate_inputs
from .class_head import ClassHeadQuantizer
from .context import (
    MAX_DEFAULT_TOLERANCE,
    ActivationStatistics,
    QuantizationContext,
    compute_default_tolerance,
)
from .gate import ScoreGateQuantizer
from .input_groups import group_inputs
from .interfaces import GateQuantizer, HeadQuantizer
from .port_formats import check_format_ranges, resolve_formats
from .quantile_head import QuantileHeadQuantizer
from .synthetic_rows import extend_rows
from .word_lengths import (
    WordLengths,
    list_initial_word_lengths,
    minimize_word_lengths,
    parse_word_lengths,
)

DEFAULT_LEVEL_RANGE = (1e-4, 1 - 1e-4)

# The quantizer for each class of float gate and float head. A new kind is registered here.
_GATE_QUANTIZERS: dict[type, type[GateQuantizer[Any, Any]]] = {Gate: ScoreGateQuantizer}
_HEAD_QUANTIZERS: dict[type, type[HeadQuantizer[Any, Any]]] = {
    QuantileHead: QuantileHeadQuantizer,
    ClassHead: ClassHeadQuantizer,
}


class _FittedEstimator[P](Protocol):
    parameters_: P


@overload
def quantize(
    network: Parameters | FloatModel | _FittedEstimator[Parameters],
    X: TableLike,
    y: ArrayLike | None = None,
    bits: int | WordLengths | None = None,
    *,
    tolerance: float | None = None,
    formats: Mapping[str, Field] | None = None,
    level_range: tuple[float, float] = DEFAULT_LEVEL_RANGE,
    log_domain: bool = True,
) -> FixedModel: ...


@overload
def quantize(
    network: ClassParameters | FloatClassifier | _FittedEstimator[ClassParameters],
    X: TableLike,
    y: ArrayLike | None = None,
    bits: int | WordLengths | None = None,
    *,
    tolerance: float | None = None,
    formats: Mapping[str, Field] | None = None,
    level_range: tuple[float, float] = DEFAULT_LEVEL_RANGE,
    log_domain: bool = True,
) -> FixedClassifier: ...


@overload
def quantize(
    network: object,
    X: TableLike,
    y: ArrayLike | None = None,
    bits: int | WordLengths | None = None,
    *,
    tolerance: float | None = None,
    formats: Mapping[str, Field] | None = None,
    level_range: tuple[float, float] = DEFAULT_LEVEL_RANGE,
    log_domain: bool = True,
) -> FixedModel | FixedClassifier: ...


def quantize(
    network: object,
    X: TableLike,
    y: ArrayLike | None = None,
    bits: int | WordLengths | None = None,
    *,
    tolerance: float | None = None,
    formats: Mapping[str, Field] | None = None,
    level_range: tuple[float, float] = DEFAULT_LEVEL_RANGE,
    log_domain: bool = True,
) -> FixedPointModel:
    """Return the `FixedModel` or `FixedClassifier` of a trained network.

    Args:
        network: A fitted estimator, a float model from `load`, or their parameters.
        X: The rows on which ranges and errors are measured; normally the training rows. If they
            cover only part of the training set, its stored statistics supply the rest.
        y: Their targets. If given, the formats and the comparison with `network` are logged.
        bits: One word length for all signals, or some by signal name. The others are searched.
        tolerance: The loss that rounding may add, as a fraction of the float network's loss. The
            default grows with the number of training rows, from 5e-5 to 2e-3. It is 2e-3 for a
            quantile network that was fitted within `max_luts`.
        formats: Port formats of inputs and of the target, by column name. The format of a series
            also applies to its lags.
        level_range: The minimum and maximum level p that the core accepts.
        log_domain: Whether a quantile head adds logarithms. If not, it multiplies, in more area.

    Raises:
        InputError: If `network` is not a float network of one target, an argument is invalid,
            or a format does not cover the values of its column.
    """
    parameters = _get_parameters(network)
    gate_class = _GATE_QUANTIZERS[type(parameters.gate)]
    head_class = _HEAD_QUANTIZERS[type(parameters.head)]
    signals = {
        **head_class.list_signals(parameters, log_domain),
        **gate_class.list_signals(parameters.gate),
    }
    requested = parse_word_lengths(signals, bits)
    is_automatic = parameters.statistics is not None or not signals.keys() <= requested.keys()

    context = _create_context(parameters, X, tolerance, formats or {}, level_range, is_automatic)
    context = replace(context, log_domain=log_domain)
    gate_quantizer = gate_class(parameters.gate, context)
    head_quantizer = head_class(parameters, context)
    check_format_ranges(context.formats, parameters, context.given_rows, y)

    def build_model(word_lengths: WordLengths) -> FixedPointModel:
        gate = gate_quantizer.build_gate(word_lengths)
        return cast(FixedPointModel, head_quantizer.build_model(gate, word_lengths))

    word_lengths = {**gate_quantizer.list_preset_word_lengths(), **requested}
    if searched := signals.keys() - word_lengths.keys():
        initial_model = build_model(list_initial_word_lengths(signals, word_lengths))
        measure_errors = head_quantizer.create_error_measure()
        word_lengths = minimize_word_lengths(
            signals,
            word_lengths,
            lambda candidate: measure_errors(build_model(candidate)),
            context.tolerance,
            group_inputs(initial_model, context.rows, searched),
        )
    model = build_model(word_lengths)
    if y is not None:
        log_quantization_report(model, X, y)
    return model


def requantize[M: FixedPointModel](
    template: M, parameters: Parameters | ClassParameters, rows: Floats
) -> M:
    """Return `parameters` in the formats of `template`, whose scaling and curves they share."""
    activations = ActivationStatistics.from_rows(parameters.gate, rows)
    gate_quantizer = _GATE_QUANTIZERS[type(parameters.gate)]
    head_quantizer = _HEAD_QUANTIZERS[type(parameters.head)]
    gate = gate_quantizer.requantize(template.gate, parameters.gate, activations)
    head = head_quantizer.requantize(template, parameters, gate, activations)
    return cast(M, replace(cast(Any, template), gate=gate, head=head, source=parameters))


def log_quantization_report(model: FixedPointModel, X: TableLike, y: ArrayLike) -> None:
    """Log the format of each signal, and the comparison with the float network on `X` and `y`."""
    if not log.isEnabledFor(logging.INFO):
        return
    signals = model.describe_signals()
    name_width = max(len(name) for name, _ in signals)
    log.info("%s", "\n".join(f"  {name:{name_width}}  {text}" for name, text in signals))
    log.info("%s", model.compare(validate_inputs(X, model.columns), y))


def _get_parameters(network: object) -> Parameters | ClassParameters:
    if isinstance(network, FixedPointModel):
        raise InputError("the model is in fixed point already")
    if isinstance(network, FloatModel | FloatClassifier):
        network = network.source
    parameters = getattr(network, "parameters_", network)
    if not isinstance(parameters, Parameters | ClassParameters):
        raise InputError(
            f"only a fitted network can be quantized, not this {type(network).__name__}"
        )
    if len(parameters.targets) > 1:
        raise InputError("the hardware answers for one target column, and this model has several")
    return parameters


def _create_context(
    parameters: Parameters | ClassParameters,
    X: TableLike,
    tolerance: float | None,
    formats: Mapping[str, Field],
    level_range: tuple[float, float],
    is_automatic: bool,
) -> QuantizationContext:
    gate, statistics = parameters.gate, parameters.statistics
    formats = resolve_formats(
        formats, [*(column.name for column in gate.columns), *parameters.targets]
    )
    given_rows = validate_inputs(X, gate.columns)
    if not len(given_rows):
        raise InputError("quantizing needs at least one row of data")
    row_count = max(len(given_rows), statistics.row_count if statistics else 0)
    if tolerance is None:
        is_area_bounded = isinstance(parameters, Parameters) and parameters.is_area_bounded
        tolerance = (
            MAX_DEFAULT_TOLERANCE if is_area_bounded else compute_default_tolerance(row_count)
        )
    if not tolerance >= 0:
        raise InputError(f"the tolerance must be 0 or more, not {tolerance:g}")
    rows = extend_rows(gate, statistics, given_rows) if is_automatic else given_rows
    return QuantizationContext(
        given_rows=given_rows,
        rows=rows,
        row_count=row_count,
        activations=ActivationStatistics.from_rows(gate, rows, statistics),
        formats=formats,
        level_range=level_range,
        tolerance=tolerance,
        is_automatic=is_automatic,
    )
