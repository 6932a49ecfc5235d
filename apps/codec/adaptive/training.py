"""Trains the adaptive scheme at one bit rate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ....model.fixed import FixedModel
from ....model.floating.gate import select_neurons
from ....model.parameters import Column, Curve, Gate, Parameters, QuantileHead
from ....model.quantization.quantizer import quantize
from ....model.training.data.encoding import fit_encoding
from ....model.training.quantile.trainer import NetworkConfig, TrainingSet, train_network
from ....utils.arrays import Floats, Ints
from ..quality import FRAME_LENGTH, find_active_frames
from .parameters import (
    CONTEXT_BITS,
    CONTEXT_NAMES,
    RESIDUAL_BITS,
    SIGNED_CONTEXT_INDICES,
    Coder,
    make_port_format,
)
from .settings import SETTINGS_BY_BITS
from .stream import AdaptiveStream

_TRAINING_STEPS = 4000
_WEIGHT_DECAY = 0.5
_BASELINE_WIDTH = 0.7  # of a logistic distribution whose mean magnitude is about 1
_MAX_RESIDUAL = 16  # in scales; training clips larger residuals, which are outliers
# Whatever the network predicts disappears from the codes, and with it from the input of the
# adaptation. The learned head is therefore shrunk towards the baseline by this factor.
_HEAD_SHRINKAGE = 0.5
_WIDTH_NORMALIZATION_ROWS = 20_000  # enough to estimate how often each neuron is selected
_QUANTIZATION_ROWS = 4000  # the word lengths are fixed, so these rows only set the ranges
_SPECTRAL_FLOOR = 1e-3  # 30 dB below a frame's mean power, about where coding noise lies
_MAX_LOGIT = 20  # keeps the calibration curve strictly between 0 and 1

_RESIDUAL_FORMAT = make_port_format("residual", RESIDUAL_BITS)
_CONTEXT_FORMATS = {name: make_port_format(name, CONTEXT_BITS) for name in CONTEXT_NAMES}
_CONTEXT_COLUMNS = tuple(
    Column(name, *field.decode([field.low, field.high])) for name, field in _CONTEXT_FORMATS.items()
)
# The gate selects one neuron, so "weights" and "exp" are unused and get the minimum.
_WORD_LENGTHS = {f"x{index}": CONTEXT_BITS for index in range(len(CONTEXT_NAMES))} | {
    "weights": 2,
    "exp": 2,
    "scores": 12,
    "score_weights": 15,
    "slopes": 14,
    "locations": 16,
    "widths": 8,
    "sigmoid": 10,
    "grid": RESIDUAL_BITS,
}


def compute_mean_cepstrum(samples: Ints) -> Floats:
    """Return the mean cepstrum of the active frames. `samples` must consist of complete frames."""
    window = np.hanning(FRAME_LENGTH) / np.linalg.norm(np.hanning(FRAME_LENGTH))
    frames = samples.reshape(-1, FRAME_LENGTH)[find_active_frames(samples)]
    power = np.abs(np.fft.rfft(frames * window)) ** 2
    log_power = np.log(power + _SPECTRAL_FLOOR * power.mean(axis=1, keepdims=True) + 1)
    return np.fft.irfft(log_power.mean(axis=0))


def train_coder(
    segments: Sequence[Ints], mean_cepstrum: Floats, bits: int, neuron_count: int, seed: int
) -> Coder:
    """Encode `segments` with the baseline network, and train a network on the residuals.

    Each segment consists of complete frames, and `mean_cepstrum` is that of all segments.
    """
    settings = SETTINGS_BY_BITS[bits]
    levels = settings.compute_reconstruction_levels(bits)
    baseline = Coder(settings.build_adaptation(bits, mean_cepstrum), build_baseline_network(levels))
    X, y = _collect_training_data(baseline, segments, np.random.default_rng(seed))

    training_set = TrainingSet(X, y[:, None, None], np.ones(len(y)))
    encoding = fit_encoding(
        _CONTEXT_COLUMNS, X, np.ones(len(CONTEXT_NAMES), np.bool_), use_curves=False
    )
    config = NetworkConfig(neuron_count, 1, _TRAINING_STEPS, _WEIGHT_DECAY)
    network = train_network(config, encoding, training_set, seed)
    head = _shrink_head(network, X[:_WIDTH_NORMALIZATION_ROWS])
    fixed_network = _quantize_network(network.gate, head, X[:_QUANTIZATION_ROWS], levels)
    return replace(baseline, network=fixed_network)


def build_baseline_network(levels: Floats) -> FixedModel:
    """Return a one-neuron network that ignores the context and decodes the codes to `levels`."""
    input_count = len(CONTEXT_NAMES)
    zeros = np.zeros((1, input_count))
    gate = Gate(_CONTEXT_COLUMNS, np.eye(input_count), zeros[0], np.zeros(1), zeros, zeros, 1)
    head = QuantileHead(np.zeros((1, 1)), zeros[None], np.full((1, 1), _BASELINE_WIDTH))
    return _quantize_network(gate, head, zeros, levels)


def _collect_training_data(
    coder: Coder, segments: Sequence[Ints], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the contexts and scaled residuals of the active frames, in random order."""
    traces = [AdaptiveStream(coder).collect_training_data(segment) for segment in segments]
    is_active = np.repeat(find_active_frames(np.concatenate(segments)), FRAME_LENGTH)
    rows = rng.permutation(np.flatnonzero(is_active))
    X = np.concatenate([contexts for contexts, _ in traces])[rows]
    y = np.concatenate([residuals for _, residuals in traces])[rows]
    signs = rng.choice([-1, 1], len(y))  # another microphone may have the opposite polarity
    X[:, SIGNED_CONTEXT_INDICES] *= signs[:, None]
    return X, signs * y.clip(-_MAX_RESIDUAL, _MAX_RESIDUAL)


def _shrink_head(network: Parameters, X: Floats) -> QuantileHead:
    """Return the head shrunk towards the baseline, with the baseline's mean log width on `X`."""
    head = network.head
    selected_neurons, _ = select_neurons(network.gate, network.gate.scale_inputs(X))
    mean_width = np.exp(np.log(head.width[selected_neurons]).mean())
    width = _BASELINE_WIDTH * (head.width / mean_width) ** _HEAD_SHRINKAGE
    return QuantileHead(head.location * _HEAD_SHRINKAGE, head.slopes * _HEAD_SHRINKAGE, width)


def _quantize_network(gate: Gate, head: QuantileHead, X: Floats, levels: Floats) -> FixedModel:
    """Return the integer network, calibrated so that a baseline neuron decodes to `levels`."""
    half_indices = np.arange(2 * len(levels) - 1) / 2
    centers_and_edges = np.interp(half_indices, np.arange(len(levels)), levels)
    logits = (centers_and_edges / _BASELINE_WIDTH).clip(-_MAX_LOGIT, _MAX_LOGIT)
    probabilities = np.concatenate([[0], expit(logits), [1]])
    calibration = Curve(np.linspace(0, 1, len(probabilities)), probabilities)
    calibrated_head = replace(head, calibration=calibration, step=_RESIDUAL_FORMAT.scale)
    network: FixedModel = quantize(
        Parameters(gate, calibrated_head, (_RESIDUAL_FORMAT.name,)),
        X,
        bits=_WORD_LENGTHS,
        formats=_CONTEXT_FORMATS | {_RESIDUAL_FORMAT.name: _RESIDUAL_FORMAT},
        level_range=(calibration.x[1], calibration.x[-2]),
        log_domain=False,  # each cell's level needs the finer table of the linear head
    )
    return network
