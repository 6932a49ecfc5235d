"""The adaptive scheme in integer arithmetic. This is the specification of its hardware.

The network gives the quantiles of ``(sample − prediction) / scale``. The prediction is the sum of a
short-term part, from a cepstrum of the signal, and a long-term part, from its pitch. The cepstrum,
the pitch weights and the scale are leaky sums over past *codes*, and never depend on a decoded
sample. The effect of a corrupted code on the decoder therefore decays.

Every step is `_multiply_add` or `_dot_add`. A history has its newest value at index 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....model.integer import kernels
from ....utils.arrays import Ints
from ....utils.jit import jit_exact, jit_inline
from .parameters import (
    CEPSTRUM_LENGTH,
    CONTEXT_BITS,
    CONTEXT_NAMES,
    ENVELOPE_LEAD_SAMPLES,
    FRACTION_BITS,
    HISTORY_LENGTH,
    MAX_MEDIAN_OFFSET,
    MAX_WORD,
    MIN_SCALE,
    NEGATIVE_RECIPROCALS,
    ONE,
    PITCH_LAG_COUNT,
    PREDICTOR_ORDER,
    SERIES_DOUBLING_COUNT,
    SIGNAL_FRACTION_BITS,
    SQUARING_COUNT,
    WORD_BITS,
    Adaptation,
)

Words = NDArray[np.int32]


class NetworkTables(NamedTuple):
    """A network that selects one neuron, with its final stages as lookup tables."""

    score: tuple[Ints, Ints, Ints, int]  # the arguments of the affine map to the neurons' scores
    location: tuple[Ints, Ints, Ints, int]  # and of the map to their locations
    quantile_offsets: Ints  # (neurons, 2 · codes): at the edges and the centers of the cells
    location_fraction_bits: int
    residuals: Ints  # by grid code


class State(NamedTuple):
    """The state of one encoder or decoder."""

    cepstrum: Words  # (2, CEPSTRUM_LENGTH): the fast and the slow component
    pitch_weights: Words  # (PITCH_LAG_COUNT + 2,): padded with a zero at each end
    log_scale: Words  # (SCALE_COMPONENT_COUNT,)
    history: Words  # (4, HISTORY_LENGTH): decoded samples, excitation, code values, magnitudes


# Numba requires a named tuple, and the serializer a dataclass.
AdaptationTuple = NamedTuple("AdaptationTuple", list(Adaptation.__annotations__.items()))  # type: ignore[misc]


@jit_inline
def _saturate(value: int) -> int:
    return min(max(value, -MAX_WORD - 1), MAX_WORD)


@jit_inline
def _multiply_add(a: int, b: int, c: int) -> int:
    """Return a · b + c, saturated to a word."""
    return _saturate((np.int64(np.int32(a)) * np.int32(b) >> FRACTION_BITS) + c)


@jit_inline
def _dot_add(a: Words, b: Words, c: int) -> int:
    """Return Σ a · b + c over the length of `a`, saturated to a word."""
    for i in range(len(a)):
        c += a[i] * b[i] >> FRACTION_BITS
    return _saturate(c)


@jit_inline
def _compute_predictor(cepstrum: Words, predictor: Words) -> None:
    """Fill `predictor` with the first terms of the power series exp(−cepstrum)."""
    predictor[0] = ONE
    for m in range(1, PREDICTOR_ORDER + 1):
        total = 0
        for i in range(max(m - CEPSTRUM_LENGTH, 0), m):
            # Unsigned indices spare Numba the check for negative ones.
            total += predictor[np.uint64(i)] * cepstrum[np.uint64(m - 1 - i)] >> FRACTION_BITS
        predictor[m] = _multiply_add(_saturate(total), NEGATIVE_RECIPROCALS[m - 1], 0)


@jit_inline
def _compute_pitch_taps(adaptation: Adaptation, weights: Words, taps: Words) -> None:
    """Fill `taps` with the soft-thresholded pitch weights. Small weights are mostly noise."""
    neighbor_weight = adaptation.pitch_neighbor_weight
    gain, threshold = adaptation.pitch_gain, adaptation.pitch_threshold
    for i in range(PITCH_LAG_COUNT):
        smoothed = _multiply_add(weights[i], neighbor_weight, weights[i + 1])
        smoothed = _multiply_add(weights[i + 2], neighbor_weight, smoothed)
        emphasis = max(_multiply_add(smoothed, gain, -threshold), 0)
        taps[i] = _multiply_add(weights[i + 1], emphasis, 0)


@jit_inline
def _divide_by_voicing(value: int, voicing: int) -> int:
    """Approximate `value` / `voicing` by a geometric series, which stays bounded near zero."""
    ratio = max(_multiply_add(max(voicing, 0), -ONE, ONE), 0)
    for _ in range(SERIES_DOUBLING_COUNT):
        value = _multiply_add(value, ratio, value)
        ratio = _multiply_add(ratio, ratio, 0)
    return value


@jit_inline
def _compute_scale(scale_root: int, log_scale: int) -> int:
    scale = max(_multiply_add(log_scale, ONE >> SQUARING_COUNT, scale_root), 0)
    for _ in range(SQUARING_COUNT - 1):
        scale = _multiply_add(scale, scale, 0)
    return _multiply_add(scale, scale, MIN_SCALE)


@jit_inline
def _look_up_quantile(network: NetworkTables, neuron: int, location: int, level: int) -> int:
    """Return the residual at `level`: 2 c is the lower edge of cell c, and 2 c + 1 its center."""
    position = location + network.quantile_offsets[neuron, level]
    grid_code = position >> network.location_fraction_bits
    return network.residuals[min(max(grid_code, 0), len(network.residuals) - 1)]


@jit_inline
def _update_state(
    adaptation: Adaptation, state: State, past_values: Words, value: int, magnitude: int
) -> None:
    """Move the state along the gradient of the log-likelihood, which is a correlation."""
    fast, slow = state.cepstrum[0], state.cepstrum[1]
    for k in range(CEPSTRUM_LENGTH):
        step = _multiply_add(past_values[k], adaptation.cepstrum_step[k], 0)
        step = _multiply_add(step, value, 0)
        fast[k] = _multiply_add(fast[k], adaptation.cepstrum_decay[0], step)
        decayed = _multiply_add(slow[k], adaptation.cepstrum_decay[1], 0)
        slow[k] = _multiply_add(step, adaptation.slow_step_ratio, decayed)

    weights, decay = state.pitch_weights, adaptation.pitch_decay
    step = _multiply_add(value, adaptation.pitch_step, 0)
    for i in range(PITCH_LAG_COUNT):
        increment = _multiply_add(past_values[CEPSTRUM_LENGTH + i], step, 0)
        weights[i + 1] = _multiply_add(weights[i + 1], decay, increment)

    for i in range(len(state.log_scale)):
        increment = _multiply_add(magnitude, adaptation.scale_step[i], 0)
        state.log_scale[i] = _multiply_add(state.log_scale[i], adaptation.scale_decay[i], increment)


@jit_exact
def process_block(
    adaptation: Adaptation,
    network: NetworkTables,
    state: State,
    samples: Ints,
    codes: Ints,
    is_encoder: bool,
    trace: Ints,
) -> None:
    """Decode `codes` into `samples`. An encoder first computes each code from its sample.

    Unless `trace` is empty, an encoder writes one row to it per sample: the network's inputs, the
    prediction error and the scale.
    """
    sample_count, code_count = len(samples), len(adaptation.code_values)
    log_scale, score_map, location_map = state.log_scale, network.score, network.location
    # The histories grow towards index 0, so that no value has to be moved.
    history = np.empty((4, sample_count + HISTORY_LENGTH), np.int32)
    history[:, sample_count:] = state.history
    decoded, excitation, values, magnitudes = history[0], history[1], history[2], history[3]
    cepstrum = np.empty(CEPSTRUM_LENGTH, np.int32)
    predictor = np.empty(PREDICTOR_ORDER + 1, np.int32)
    taps = np.empty(PITCH_LAG_COUNT, np.int32)
    voicing_gains = np.full(PITCH_LAG_COUNT, adaptation.voicing_gain, np.int32)
    context, scores = np.empty(len(CONTEXT_NAMES), np.int64), np.empty_like(score_map[2])
    best_neuron, best_score = np.empty(1, np.int64), np.empty(1, np.int64)

    for t in range(sample_count):
        previous = sample_count - t  # the history index of the previous sample
        current = previous - 1
        pitch_start = previous + CEPSTRUM_LENGTH

        # The prediction and the scale.
        for k in range(CEPSTRUM_LENGTH):
            partial_sum = _saturate(adaptation.cepstrum_bias[k] + state.cepstrum[0, k])
            cepstrum[k] = _saturate(partial_sum + state.cepstrum[1, k])
        _compute_predictor(cepstrum, predictor)
        _compute_pitch_taps(adaptation, state.pitch_weights, taps)
        pitch_prediction = _dot_add(taps, excitation[pitch_start:], 0)
        filtered = _dot_add(predictor[1:], decoded[previous:], 0)
        prediction = _multiply_add(filtered, -ONE, pitch_prediction)
        voicing = _dot_add(taps, voicing_gains, 0)
        envelope = _divide_by_voicing(_dot_add(taps, magnitudes[pitch_start:], 0), voicing)
        fast_log_scale = _multiply_add(
            envelope, adaptation.envelope_gain, _saturate(log_scale[2] + log_scale[3])
        )
        scale = _compute_scale(
            adaptation.scale_root, _saturate(log_scale[0] + log_scale[1] + fast_log_scale)
        )

        # The network's neuron and location for this context.
        for j in range(3):
            context[j] = values[previous + j]
        context[3], context[4] = envelope, voicing
        context[5], context[6] = log_scale[2], log_scale[3]
        context[7] = _dot_add(taps, values[pitch_start:], 0)
        for j in range(len(context)):
            context[j] >>= WORD_BITS - CONTEXT_BITS
        for _ in range(2):
            kernels.apply_affine(
                score_map[0], score_map[1], score_map[2], score_map[3], context, scores
            )
            kernels.select_best_neurons(scores, best_neuron, best_score)
            neuron = best_neuron[0]
            location = kernels.compute_affine_output(
                location_map[0], location_map[1], location_map[2], location_map[3], context, neuron
            )
            median = _look_up_quantile(network, neuron, location, code_count)
            if abs(median) <= MAX_MEDIAN_OFFSET:
                break
            # Far from its training data, the network may place every cell on one side of the
            # signal. The resulting constant code would keep the context there indefinitely.
            context[:] = 0

        code = codes[t]
        if is_encoder:  # binary search for the cell that contains the sample
            sample = samples[t] << SIGNAL_FRACTION_BITS
            code, bit = 0, code_count >> 1
            while bit:
                edge = _look_up_quantile(network, neuron, location, 2 * (code + bit))
                # Branch-free, because the comparison is unpredictable.
                code += bit * (sample >= _multiply_add(edge, scale, prediction))
                bit >>= 1
            codes[t] = code
            if len(trace):
                trace[t, :-2], trace[t, -2], trace[t, -1] = context, sample - prediction, scale

        residual = _look_up_quantile(network, neuron, location, 2 * code + 1)
        decoded[current] = _multiply_add(residual, scale, prediction)
        rounded = _saturate(decoded[current] + (1 << SIGNAL_FRACTION_BITS - 1))
        samples[t] = rounded >> SIGNAL_FRACTION_BITS

        # The histories and the state.
        value, magnitude = adaptation.code_values[code], adaptation.code_magnitudes[code]
        excitation[current] = _multiply_add(
            pitch_prediction, adaptation.pitch_feedback, _multiply_add(residual, scale, 0)
        )
        values[current] = value
        magnitudes[current] = _multiply_add(fast_log_scale, adaptation.envelope_feedback, magnitude)
        for i in range(previous, previous + ENVELOPE_LEAD_SAMPLES):
            magnitudes[i] = _multiply_add(magnitude, adaptation.envelope_lead, magnitudes[i])
        _update_state(adaptation, state, values[previous:], value, magnitude)
    state.history[:] = history[:, :HISTORY_LENGTH]
