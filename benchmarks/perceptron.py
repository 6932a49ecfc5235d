"""The FPGA baseline: a quantile perceptron, trained with quantization and compiled by alkaid."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from alkaid.trace import FVArray, trace
from peer_verilog import assign_stages, generate_verilog

from fractile.model.metrics import LEVELS

_STEP_COUNT = 40_000
_BATCH_SIZE = 256
_LEARNING_RATE = 0.02  # constant for 60% of the steps, and then decaying to zero
_MEAN_UPDATE_RATE, _SQUARE_UPDATE_RATE = 0.1, 0.01  # Adam's 1 − β₁ and 1 − β₂

# Fraction bits, for signals of about unit variance.
_INPUT_FRACTION_BITS = _HIDDEN_FRACTION_BITS = 5
_OUTPUT_FRACTION_BITS = 6
_BIAS_FRACTION_BITS = 7
_UNQUANTIZED_FRACTION_BITS = 30

_OUTPUT_INTEGER_BITS = 3
_ACTIVATION_HEADROOM = 1.1  # over the largest activation on the training set
_MAX_LEVEL_INPUT = 1.9  # 4p − 2 at p = 0.975


def _round_to_bits(values, fraction_bits):
    return np.rint(values * 2.0**fraction_bits) / 2.0**fraction_bits


def _truncate_to_bits(values, fraction_bits):
    return np.floor(values * 2.0**fraction_bits) / 2.0**fraction_bits


@dataclass
class Perceptron:
    """ReLU layers, trained on the pinball loss with their quantization in the forward pass.

    It returns the 19 `LEVELS` in parallel, or with `has_level_input` takes p as one more input.
    The levels share one column of output weights, and an L1 penalty keeps their own weights
    sparse, which alkaid turns into few adders.
    """

    hidden_sizes: tuple[int, ...]
    weight_fraction_bits: int
    has_level_input: bool
    l1_penalty: float = 2e-5

    def __str__(self) -> str:
        sizes = "-".join(map(str, self.hidden_sizes))
        ports = "p in, 1 out" if self.has_level_input else "19 out"
        return f"{sizes} hidden, {self.weight_fraction_bits} fraction bits, {ports}"

    def fit(self, X, y, seed=0):
        """Train with Adam. The weights are quantized during the second half."""
        rng = np.random.default_rng(seed)
        self.input_mean, self.input_std = X.mean(axis=0), X.std(axis=0) + 1e-12
        self.target_mean, self.target_std = y.mean(), y.std()
        inputs, targets = self._scale_inputs(X), (y - y.mean()) / y.std()
        self.input_limits = inputs.min(axis=0), inputs.max(axis=0)

        # Each matrix has its biases as a last row. The last holds each level's own weights.
        sizes = [X.shape[1] + self.has_level_input, *self.hidden_sizes, 1]
        self.parameters = [
            rng.normal(0, fan_in**-0.5, (fan_in + 1, fan_out))
            for fan_in, fan_out in pairwise(sizes)
        ]
        output_count = 1 if self.has_level_input else len(LEVELS)
        self.parameters.append(np.zeros((sizes[-2] + 1, output_count)))
        means = [np.zeros_like(matrix) for matrix in self.parameters]
        squares = [np.zeros_like(matrix) for matrix in self.parameters]

        for step in range(_STEP_COUNT):
            rows, progress = rng.integers(len(targets), size=_BATCH_SIZE), step / _STEP_COUNT
            levels = rng.uniform(0.025, 0.975, (_BATCH_SIZE, 1)) if self.has_level_input else LEVELS
            layers = self._build_layers(quantized=progress > 0.5)
            gradients = self._compute_gradients(inputs[rows], targets[rows], levels, layers)
            learning_rate = _LEARNING_RATE * min(1.0, 2.5 * (1 - progress)) ** 2
            for matrix, gradient, mean, square in zip(
                self.parameters, gradients, means, squares, strict=True
            ):
                gradient[:-1] += self.l1_penalty * np.sign(matrix[:-1])
                mean += _MEAN_UPDATE_RATE * (gradient - mean)
                square += _SQUARE_UPDATE_RATE * (gradient**2 - square)
                matrix -= learning_rate * mean / (np.sqrt(square) + 1e-8)

        activations = self._compute_activations(self._expand_levels(inputs), self._build_layers())
        self.hidden_integer_bits = [
            np.floor(np.log2(_ACTIVATION_HEADROOM * hidden.max(axis=0) + 1e-9)) + 1
            for hidden in activations[1:-1]
        ]
        return self

    def predict(self, X):
        """Return the 19 levels of each row, from alkaid's bit-exact model of its hardware."""
        inputs = self._expand_levels(self._scale_inputs(X).clip(*self.input_limits))
        outputs = self.trace_logic().predict(inputs)
        return self.target_mean + self.target_std * outputs.reshape(len(X), -1)

    def generate_verilog(self) -> str:
        """Return the module `peer`, with a register after every operation."""
        return generate_verilog(assign_stages(self.trace_logic(), merges_gates=False))

    def _compute_gradients(self, inputs, targets, levels, layers):
        """Backpropagate the pinball loss, treating each rounding as the identity."""
        activations = self._compute_activations(self._append_level(inputs, levels), layers)
        error = ((activations[-1] > targets[:, None]) - levels) / activations[-1].size
        gradients = []
        for (weights, _), layer_input in zip(layers[::-1], activations[-2::-1], strict=True):
            gradients.insert(0, np.vstack([layer_input.T @ error, error.sum(axis=0)]))
            error = error @ weights.T * (layer_input > 0)
        gradients.insert(-1, gradients[-1].sum(axis=1, keepdims=True))  # of the shared column
        return gradients

    def _scale_inputs(self, X):
        return _round_to_bits((X - self.input_mean) / self.input_std, _INPUT_FRACTION_BITS)

    def _append_level(self, inputs, levels):
        if not self.has_level_input:
            return inputs
        return np.hstack([inputs, _round_to_bits(4 * levels - 2, _INPUT_FRACTION_BITS)])

    def _expand_levels(self, inputs):
        """Return the network inputs that give all `LEVELS` for each row."""
        if not self.has_level_input:
            return inputs
        levels = np.tile(LEVELS, len(inputs))[:, None]
        return self._append_level(inputs.repeat(len(LEVELS), axis=0), levels)

    def _build_layers(self, quantized=True):
        """Return the (weights, biases) of each layer. The output layer has one more bit."""
        fraction_bits = self.weight_fraction_bits if quantized else _UNQUANTIZED_FRACTION_BITS
        matrices = []
        for index, matrix in enumerate(self.parameters):
            is_output = index >= len(self.hidden_sizes)
            weights = _round_to_bits(matrix[:-1], fraction_bits + is_output)
            matrices.append(np.vstack([weights, _round_to_bits(matrix[-1:], _BIAS_FRACTION_BITS)]))
        *hidden, shared, per_level = matrices
        return [(matrix[:-1], matrix[-1]) for matrix in (*hidden, shared + per_level)]

    def _compute_activations(self, inputs, layers):
        activations = [inputs]
        for weights, biases in layers[:-1]:
            hidden = np.maximum(activations[-1] @ weights + biases, 0)
            activations.append(_truncate_to_bits(hidden, _HIDDEN_FRACTION_BITS))
        weights, biases = layers[-1]
        outputs = _truncate_to_bits(activations[-1] @ weights + biases, _OUTPUT_FRACTION_BITS)
        return [*activations, outputs]

    def trace_logic(self):
        magnitudes = np.abs(self.input_limits).max(axis=0)
        if self.has_level_input:
            magnitudes = np.append(magnitudes, _MAX_LEVEL_INPUT)
        integer_bits = np.floor(np.log2(magnitudes + 1e-9)).astype(int) + 1
        values = inputs = FVArray.from_kif(
            np.ones_like(integer_bits),
            integer_bits,
            np.full_like(integer_bits, _INPUT_FRACTION_BITS),
        )
        *hidden_layers, (output_weights, output_biases) = self._build_layers()
        for (weights, biases), bits in zip(hidden_layers, self.hidden_integer_bits, strict=True):
            hidden_bits = bits.clip(-_HIDDEN_FRACTION_BITS).astype(int)
            values = (values @ weights + biases).relu(hidden_bits, _HIDDEN_FRACTION_BITS)
        outputs = values @ output_weights + output_biases
        outputs = outputs.quantize(1, _OUTPUT_INTEGER_BITS, _OUTPUT_FRACTION_BITS)
        return trace(inputs, outputs, keep_dead_inputs=True)
