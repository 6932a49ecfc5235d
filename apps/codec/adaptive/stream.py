"""An encoder or decoder of the adaptive scheme, in software."""

from dataclasses import replace

import numpy as np

from ....model.fixed import FixedModel
from ....model.formats import Field
from ....model.integer.interfaces import GateOutput
from ....model.integer.quantile_head import FixedQuantileHead
from ....utils.arrays import Floats, Ints
from ..stream import Stream
from .kernel import AdaptationTuple, NetworkTables, State, process_block
from .parameters import (
    CEPSTRUM_LENGTH,
    CONTEXT_BITS,
    CONTEXT_NAMES,
    HISTORY_LENGTH,
    PITCH_LAG_COUNT,
    RESIDUAL_BITS,
    SCALE_COMPONENT_COUNT,
    WORD_BITS,
    Adaptation,
    Coder,
    make_port_format,
)

_TRACE_WIDTH = len(CONTEXT_NAMES) + 2  # the context, the prediction error and the scale


class AdaptiveStream(Stream):
    """One channel of the adaptive scheme, with the parameters `coder`."""

    def __init__(self, coder: Coder) -> None:
        super().__init__(coder.bits)
        self._network = _build_network_tables(coder.network, self.bits)
        self._adaptation: Adaptation = AdaptationTuple(**vars(coder.adaptation))  # type: ignore[assignment]
        self._encoder_state, self._decoder_state = _make_initial_state(), _make_initial_state()

    def collect_training_data(self, samples: Ints) -> tuple[Floats, Floats]:
        """Encode `samples`, and return the context and the scaled residual of each."""
        trace = np.empty((len(samples), _TRACE_WIDTH), np.int64)
        self._run_kernel(samples.copy(), np.empty_like(samples), True, trace)
        contexts = make_port_format("context", CONTEXT_BITS).decode(trace[:, :-2])
        return contexts, trace[:, -2] / trace[:, -1]

    def _process_block(self, samples: Ints, codes: Ints, is_encoder: bool) -> None:
        self._run_kernel(samples, codes, is_encoder, np.empty((0, _TRACE_WIDTH), np.int64))

    def _run_kernel(self, samples: Ints, codes: Ints, is_encoder: bool, trace: Ints) -> None:
        state = self._encoder_state if is_encoder else self._decoder_state
        process_block(self._adaptation, self._network, state, samples, codes, is_encoder, trace)


def _make_initial_state() -> State:
    return State(
        cepstrum=np.zeros((2, CEPSTRUM_LENGTH), np.int32),
        pitch_weights=np.zeros(PITCH_LAG_COUNT + 2, np.int32),
        log_scale=np.zeros(SCALE_COMPONENT_COUNT, np.int32),
        history=np.zeros((4, HISTORY_LENGTH), np.int32),
    )


def _build_network_tables(network: FixedModel, bits: int) -> NetworkTables:
    head = network.head
    return NetworkTables(
        score=network.gate.score.kernel_arguments,
        location=(
            head.location.weights,
            head.location.product_shifts,
            head.location.bias,
            head.location.shift,
        ),
        quantile_offsets=_compute_quantile_offsets(head, bits),
        location_fraction_bits=head.fraction_bits,
        residuals=head.unwarp(np.arange(head.grid.high + 1)) << WORD_BITS - RESIDUAL_BITS,
    )


def _compute_quantile_offsets(head: FixedQuantileHead, bits: int) -> Ints:
    """Return each neuron's quantiles minus its location, at the edges and centers of the cells.

    They are the outputs of a copy of `head` whose locations all lie at the center of a grid that
    is too wide to saturate.
    """
    neuron_count, input_count = head.location.weights.shape
    wide_grid = Field("grid", 32)
    center = wide_grid.high // 2
    constant_location = replace(
        head.location,
        weights=np.zeros_like(head.location.weights),
        bias=np.full(neuron_count, center),
        shift=0,
    )
    centered_head = replace(head, location=constant_location, grid=wide_grid, fraction_bits=0)
    neurons = np.arange(neuron_count)[:, None]
    gate_output = GateOutput(
        np.zeros((neuron_count, input_count), np.int64), neurons, neurons, neurons
    )
    level_codes = np.arange(2 << bits)[None] << head.level.bits - bits - 1
    return centered_head.search(gate_output, level_codes) - center
