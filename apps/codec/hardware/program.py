"""The adaptive scheme as a `VectorProcessor` program. It mirrors `adaptive.kernel` step by step."""

import numpy as np

from ..adaptive.parameters import (
    CEPSTRUM_LENGTH,
    ENVELOPE_LEAD_SAMPLES,
    HISTORY_LENGTH,
    MAX_MEDIAN_OFFSET,
    MIN_SCALE,
    NEGATIVE_RECIPROCALS,
    ONE,
    PITCH_LAG_COUNT,
    PREDICTOR_ORDER,
    SCALE_COMPONENT_COUNT,
    SERIES_DOUBLING_COUNT,
    SIGNAL_FRACTION_BITS,
    SQUARING_COUNT,
    Coder,
)
from .assembler import REGION_WORDS, STRIDE_LOOKUP, Address, Opcode, Program


def build_program(coder: Coder, is_encoder: bool) -> Program:
    """Return the program of the encoder or of the decoder for `coder`."""
    return _ProgramBuilder(coder).build(is_encoder)


class _ProgramBuilder:
    """Holds the addresses of the variables. The level 2 c is the lower edge of cell c."""

    def __init__(self, coder: Coder) -> None:
        self.program = program = Program()
        self.adaptation, self.bits = coder.adaptation, coder.bits

        self.fast_cepstrum = program.allocate_vector(CEPSTRUM_LENGTH)
        self.slow_cepstrum = program.allocate_vector(CEPSTRUM_LENGTH)
        self.pitch_weights = program.allocate_vector(PITCH_LAG_COUNT + 2)
        self.log_scale = program.allocate_vector(SCALE_COMPONENT_COUNT)
        # A reset does not reload the memory, so the program clears the state and the histories.
        program.emit(Address(0), 0, 0, length=len(program.memory))
        program.emit(Address(REGION_WORDS), 0, 0, length=REGION_WORDS)
        program.loop_start = len(program.instructions)

        self.decoded = program.allocate_history(PREDICTOR_ORDER)
        self.excitation = program.allocate_history(HISTORY_LENGTH)
        self.values = program.allocate_history(HISTORY_LENGTH)
        self.magnitudes = program.allocate_history(HISTORY_LENGTH)
        self.taps = program.allocate_vector(PITCH_LAG_COUNT)  # also scratch space
        self.temporary = program.allocate_scalar()
        self.pitch_prediction = program.allocate_scalar()
        self.prediction = program.allocate_scalar()
        self.fast_log_scale = program.allocate_scalar()
        self.scale = program.allocate_scalar()

    def build(self, is_encoder: bool) -> Program:
        """Emit the loop that processes one sample."""
        emit = self.program.emit
        sample, level, residual = (self.program.allocate_scalar() for _ in range(3))
        self._emit_prediction()
        self._emit_scale_and_context()
        if is_encoder:
            emit(sample, 0, 0, opcode=Opcode.READ)
            self._emit_cell_search(sample, level)
            emit(level, level, ONE, opcode=Opcode.WRITE)
        else:
            emit(level, 0, 0, opcode=Opcode.READ)
        emit(residual, level, ONE, 1, opcode=Opcode.QUERY)
        emit(self.decoded[-1], residual, self.scale, self.prediction)
        if not is_encoder:
            rounding_offset = 1 << SIGNAL_FRACTION_BITS - 1
            emit(sample, self.decoded[-1], ONE, rounding_offset, opcode=Opcode.WRITE)

        # The last query had the level 2 c + 1, so these address the two entries of code c.
        entries = np.column_stack([self.adaptation.code_values, self.adaptation.code_magnitudes])
        code_table = self.program.allocate_table(entries.ravel())
        value = Address(code_table.start - 1, STRIDE_LOOKUP)
        magnitude = Address(code_table.start, STRIDE_LOOKUP)
        self._emit_history_update(residual, value, magnitude)
        self._emit_state_update(value, magnitude)
        return self.program

    def _emit_prediction(self) -> None:
        emit, adaptation, temporary = self.program.emit, self.adaptation, self.temporary
        cepstrum = self.taps
        predictor = self.program.allocate_table([ONE] + [0] * PREDICTOR_ORDER)
        cepstrum_bias = self.program.allocate_table(adaptation.cepstrum_bias)
        emit(cepstrum, cepstrum_bias, ONE, self.fast_cepstrum, CEPSTRUM_LENGTH)
        emit(cepstrum, cepstrum, ONE, self.slow_cepstrum, CEPSTRUM_LENGTH)
        for m in range(1, PREDICTOR_ORDER + 1):
            length = min(m, CEPSTRUM_LENGTH)
            reversed_cepstrum = cepstrum[length - 1 :: -1]
            emit(temporary, predictor[m - length :], reversed_cepstrum, 0, length, Opcode.DOT)
            emit(predictor[m], temporary, NEGATIVE_RECIPROCALS[m - 1])

        taps, weights, length = self.taps, self.pitch_weights, PITCH_LAG_COUNT
        emit(taps, weights, adaptation.pitch_neighbor_weight, weights[1:], length)
        emit(taps, weights[2:], adaptation.pitch_neighbor_weight, taps, length)
        emit(taps, taps, adaptation.pitch_gain, -adaptation.pitch_threshold, length, Opcode.RECTIFY)
        emit(taps, weights[1:], taps, 0, length)
        emit(self.pitch_prediction, taps, self.excitation[CEPSTRUM_LENGTH:], 0, length, Opcode.DOT)
        emit(temporary, predictor[1:], self.decoded, 0, PREDICTOR_ORDER, Opcode.DOT)
        emit(self.prediction, temporary, -ONE, self.pitch_prediction)

    def _emit_scale_and_context(self) -> None:
        emit, adaptation, temporary = self.program.emit, self.adaptation, self.temporary
        taps, log_scale, scale = self.taps, self.log_scale, self.scale
        voicing, envelope, echo, context_mask = (self.program.allocate_scalar() for _ in range(4))
        emit(voicing, taps, adaptation.voicing_gain, 0, PITCH_LAG_COUNT, Opcode.DOT)
        emit(envelope, taps, self.magnitudes[CEPSTRUM_LENGTH:], 0, PITCH_LAG_COUNT, Opcode.DOT)
        emit(echo, taps, self.values[CEPSTRUM_LENGTH:], 0, PITCH_LAG_COUNT, Opcode.DOT)

        # Divide the envelope by the voicing.
        emit(temporary, voicing, ONE, opcode=Opcode.RECTIFY)
        emit(temporary, temporary, -ONE, ONE, opcode=Opcode.RECTIFY)
        for _ in range(SERIES_DOUBLING_COUNT):
            emit(envelope, envelope, temporary, envelope)
            emit(temporary, temporary, temporary)

        emit(temporary, log_scale[2], ONE, log_scale[3])
        emit(self.fast_log_scale, envelope, adaptation.envelope_gain, temporary)
        emit(temporary, log_scale, ONE, self.fast_log_scale, 2, Opcode.DOT)
        emit(scale, temporary, ONE >> SQUARING_COUNT, adaptation.scale_root, opcode=Opcode.RECTIFY)
        for _ in range(SQUARING_COUNT - 1):
            emit(scale, scale, scale)
        emit(scale, scale, scale, MIN_SCALE)

        past_values = [self.values[lag] for lag in range(3)]
        context = [*past_values, envelope, voicing, log_scale[2], log_scale[3], echo]
        for address in context:
            emit(temporary, address, ONE, opcode=Opcode.PUSH)
        # There is no branch instruction. The mask is 1 if the median is within MAX_MEDIAN_OFFSET,
        # and otherwise 0: (2 · median / MAX_MEDIAN_OFFSET)² − 4 is then above 1/32.
        emit(temporary, 0, 0, 1 << self.bits, opcode=Opcode.QUERY)
        emit(temporary, temporary, 2 * ONE * ONE // MAX_MEDIAN_OFFSET)
        emit(temporary, temporary, temporary, -4 * ONE, opcode=Opcode.RECTIFY)
        emit(context_mask, temporary, -32 * ONE, ONE, opcode=Opcode.RECTIFY)
        for address in context:
            emit(temporary, address, context_mask, opcode=Opcode.PUSH)

    def _emit_cell_search(self, sample: Address, level: Address) -> None:
        """Emit a binary search that sets `level` to the lower edge of the sample's cell."""
        emit, temporary = self.program.emit, self.temporary
        emit(level, 0, 0)
        for bit_index in range(self.bits, 0, -1):
            step = 1 << bit_index
            emit(temporary, level, ONE, step, opcode=Opcode.QUERY)
            emit(temporary, temporary, self.scale, self.prediction)  # the edge
            emit(temporary, sample, -ONE, temporary, opcode=Opcode.RECTIFY)  # 0 if sample ≥ edge
            emit(temporary, temporary, -step * ONE, step, opcode=Opcode.RECTIFY)  # step or 0
            emit(level, level, ONE, temporary)

    def _emit_history_update(self, residual: Address, value: Address, magnitude: Address) -> None:
        emit, adaptation, magnitudes = self.program.emit, self.adaptation, self.magnitudes
        emit(self.temporary, residual, self.scale)
        emit(self.excitation[-1], self.pitch_prediction, adaptation.pitch_feedback, self.temporary)
        emit(self.values[-1], value, ONE)
        emit(magnitudes[-1], self.fast_log_scale, adaptation.envelope_feedback, magnitude)
        emit(magnitudes, magnitude, adaptation.envelope_lead, magnitudes, ENVELOPE_LEAD_SAMPLES)

    def _emit_state_update(self, value: Address, magnitude: Address) -> None:
        emit, allocate_table = self.program.emit, self.program.allocate_table
        adaptation, step = self.adaptation, self.taps

        fast, slow = self.fast_cepstrum, self.slow_cepstrum
        emit(step, self.values, allocate_table(adaptation.cepstrum_step), 0, CEPSTRUM_LENGTH)
        emit(step, step, value, 0, CEPSTRUM_LENGTH)
        emit(fast, fast, adaptation.cepstrum_decay[0], step, CEPSTRUM_LENGTH)
        emit(slow, slow, adaptation.cepstrum_decay[1], 0, CEPSTRUM_LENGTH)
        emit(slow, step, adaptation.slow_step_ratio, slow, CEPSTRUM_LENGTH)

        weights = self.pitch_weights[1:]
        emit(self.temporary, value, adaptation.pitch_step)
        emit(step, self.values[CEPSTRUM_LENGTH:], self.temporary, 0, PITCH_LAG_COUNT)
        emit(weights, weights, adaptation.pitch_decay, step, PITCH_LAG_COUNT)

        emit(step, magnitude, allocate_table(adaptation.scale_step), 0, SCALE_COMPONENT_COUNT)
        scale_decay = allocate_table(adaptation.scale_decay)
        emit(self.log_scale, self.log_scale, scale_decay, step, SCALE_COMPONENT_COUNT)
