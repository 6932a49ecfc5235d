"""An encoder or decoder of the paper's scheme."""

import numpy as np

from ....model.fixed import FixedModel
from ....utils.arrays import Ints
from ..stream import FULL_SCALE, Stream
from .kernel import NetworkTables, Neurons, process_block
from .parameters import Prototypes


class PaperStream(Stream):
    """One channel of the paper's scheme, which starts from `prototypes`."""

    def __init__(self, prototypes: Prototypes, bits: int) -> None:
        super().__init__(bits)
        network = prototypes.network
        weights, _, bias, _ = network.gate.score.kernel_arguments
        locations = network.head.location.bias >> network.head.location.shift
        self._prototypes = prototypes
        self._tables = _build_network_tables(network, bits)
        self._initial_neurons = Neurons(prototypes.points, weights, bias, locations)
        self._encoder_state = self._make_initial_state()
        self._decoder_state = self._make_initial_state()

    def _make_initial_state(self) -> tuple[Neurons, Ints]:
        neurons = Neurons(*(array.copy() for array in self._initial_neurons))
        return neurons, np.zeros(len(self._prototypes.gains), np.int64)

    def _process_block(self, samples: Ints, codes: Ints, is_encoder: bool) -> None:
        neurons, point = self._encoder_state if is_encoder else self._decoder_state
        process_block(
            self._tables,
            self._initial_neurons,
            neurons,
            self._prototypes.gains,
            self._prototypes.learning_rate,
            point,
            samples,
            codes,
            is_encoder,
        )


def _build_network_tables(network: FixedModel, bits: int) -> NetworkTables:
    gate, head = network.gate, network.head
    _, product_shifts, _, score_shift = gate.score.kernel_arguments
    cell_center_codes = np.arange(1, 2 << bits, 2) << head.level.bits - bits - 1
    return NetworkTables(
        input_limits=np.array([stage.saturation_limits for stage in gate.inputs]),
        input_centers=np.array([stage.centre for stage in gate.inputs]),
        product_shifts=product_shifts,
        score_shift=score_shift,
        exp_table=gate.exp_table,
        score_fraction_bits=gate.fraction_bits,
        sigmoid_table=head.sigmoid_table,
        sigmoid_shift=head.shift,
        grid_bits=head.grid.bits,
        location_fraction_bits=head.fraction_bits,
        inverse_scales=head.inverse_scale,
        cell_levels=head.calibration(cell_center_codes),
        position_by_sample=head.cumulative.warp(np.arange(-FULL_SCALE, FULL_SCALE)),
        sample_by_grid_code=head.unwarp(np.arange(head.grid.high + 1)),
    )
