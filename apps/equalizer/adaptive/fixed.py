"""The adaptive equalizer in integers, which is the specification of its hardware."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from ....model.adaptive.controls import OptionalLabels, encode_controls, list_control_fields
from ....model.fixed_base import FLAGS_FIELD
from ....model.floating.classifier import ClassPrediction
from ....model.formats import Field, compute_bit_width
from ....model.parameters import ClassHead, Flag
from ....utils.arrays import Ints
from ..delay_line import SYMBOL_COLUMN, align_symbols, validate_received
from .kernel import NO_PATTERN, EqualizerState, KernelConstants, score_and_learn

SCORE_STEP = 1 / 8  # in nats; twice this saves 6% of the LUTs, and loses up to 0.4 dB
MIN_STEP_SHIFT = 2  # with a larger step, an update that is one sample late would overshoot
_BASE_LOOP_CYCLES = 14  # of the hardware's loop, at its fastest clock, without the paths


@dataclass(frozen=True, eq=False)
class AdaptiveEqualizer:
    """An equalizer that tracks its channel. `Equalizer.quantize` makes one.

    A pattern is the `channel_taps` symbols that one sample depends on, and has one prototype. There
    is a neuron for each state of the delay line, which is one overlapping pattern for each tap.
    A query is a sample, `label`, `has_label` and `learn`. For each query, in this order::

        z             = sample >> sample_shift
        prototype_p   = accumulator_p >> fraction_bits
        e             = z − prototype_p, for each pattern p
        pattern score = score_table[max(e, ~e)], or its last entry; it moves along the taps
        symbol score  = the highest sum of a state's pattern scores, among the symbol's states
        decision      = the first symbol of highest score
        llr_b         = the highest score whose Gray code has 0 in bit b, minus that with 1

    `label`, or else the decision, completes the pattern p of an earlier sample. With `learn`, that
    update waits for `queue_length` queries. It then takes e from that sample, and one query later
    adds 2e + 1 to accumulator_p. The mean e is thus −1/2, around which max(e, ~e) is symmetric.

    Attributes:
        head: The symbol values, as the labels of one bank each.
        taps, delay: As in `Equalizer`.
        sample_format: The format of a sample.
        sample_shift: The bits by which z is coarser than a sample. It may be negative.
        channel_taps: The symbols in a pattern. Its lowest digit is the newest symbol's class.
        decision_lag: The tap whose pattern has the decided symbol as its newest.
        initial_accumulators: Their values after a reset, shape (patterns,).
        score_table: The logarithm of the noise density, in steps of `SCORE_STEP`, down to 0.
        step_shift: The base-2 logarithm of the time constant, in samples of one pattern.
    """

    head: ClassHead
    taps: int
    delay: int
    sample_format: Field
    sample_shift: int
    channel_taps: int
    decision_lag: int
    initial_accumulators: Ints
    score_table: Ints
    step_shift: int

    @property
    def symbol_count(self) -> int:
        """The number of symbol values."""
        return len(self.head.labels)

    @property
    def pattern_count(self) -> int:
        """The number of prototypes."""
        return len(self.initial_accumulators)

    @property
    def fraction_bits(self) -> int:
        """The bits of an accumulator below its prototype."""
        return self.step_shift + 1

    @property
    def accumulator_range(self) -> tuple[int, int]:
        """The values that an accumulator can reach: it follows z + 1/2 without overshoot."""
        low, high = self.scale_samples(np.array([self.sample_format.low, self.sample_format.high]))
        return int(low) << self.fraction_bits, (int(high) + 2 << self.fraction_bits) - 1

    @property
    def centre_tap(self) -> int:
        """The tap nearest to the middle of the line whose pattern has the decided symbol."""
        first_tap = self.decision_lag - self.channel_taps + 1
        return min(max(self.taps // 2, first_tap), self.decision_lag)

    @property
    def overlaps(self) -> tuple[Ints, Ints]:
        """The symbols that each pattern shares with the one before it, and with the one after."""
        patterns = np.arange(self.pattern_count)
        return patterns // self.symbol_count, patterns % (len(patterns) // self.symbol_count)

    @property
    def decided_classes(self) -> Ints:
        """The class of the decided symbol in each pattern of `centre_tap`."""
        digit_weight = self.symbol_count ** (self.decision_lag - self.centre_tap)
        return np.arange(self.pattern_count) // digit_weight % self.symbol_count

    @property
    def warm_up_count(self) -> int:
        """The queries after a reset that complete no pattern of a sample, and are not learned."""
        return max(self.delay + self.channel_taps - 1, self.decision_lag)

    @property
    def queue_length(self) -> int:
        """A power of two of queries that covers the cycles from a sample to its update."""
        selection_cycles = 2 * (self.symbol_count - 1).bit_length()  # to keep the best symbol
        path_length = max(self.centre_tap, self.taps - 1 - self.centre_tap)
        cycles = path_length * (1 + selection_cycles) + self.channel_taps * selection_cycles
        return 1 << (_BASE_LOOP_CYCLES + cycles).bit_length()

    @cached_property
    def query_fields(self) -> tuple[Field, ...]:
        """The sample, and then `label`, `has_label` and `learn`."""
        return self.sample_format, *list_control_fields(self.head.labels, SYMBOL_COLUMN)

    @cached_property
    def answer_fields(self) -> tuple[Field, ...]:
        """The decided symbol's index, the log-likelihood ratio of each of its bits, and flags."""
        max_score = self.taps * int(self.score_table[0])
        ratio_bits = compute_bit_width(-max_score, max_score)
        ratios = [
            Field(f"llr{bit}", ratio_bits, True, SCORE_STEP)
            for bit in range(self.head.gray_codes.shape[1])
        ]
        return Field("class_index", self.query_fields[1].bits), *ratios, FLAGS_FIELD

    def scale_samples(self, codes: Ints) -> Ints:
        """Return z for sample codes."""
        return codes << max(-self.sample_shift, 0) >> max(self.sample_shift, 0)

    def create_state(self) -> EqualizerState:
        """Return the state after a reset, in which all patterns have the same score."""
        no_update = np.array([NO_PATTERN, 0], np.int64)
        return EqualizerState(
            accumulators=self.initial_accumulators.copy(),
            pattern_scores=np.zeros((self.taps, self.pattern_count), np.int64),
            samples=np.zeros(self.decision_lag + 1, np.int64),
            queue=np.tile(no_update, (self.queue_length, 1)),
            pending_update=no_update,
            latest_pattern=np.zeros(1, np.int64),
            query_count=np.zeros(1, np.int64),
        )

    def step(self, state: EqualizerState, queries: Ints) -> Ints:
        """Return the answer codes for the next query codes, and advance `state` in place."""
        return self._build_answers(queries, self._compute_scores(state, queries))

    def answer(self, received: ArrayLike, symbols: OptionalLabels | None = None) -> ClassPrediction:
        """Return the class indices, probabilities, log-likelihood ratios and flags.

        Row t belongs to symbol t, so the last `delay` symbols have no row. Each call starts from a
        reset. It learns from `symbols`, and from the decision where that has None or has ended.

        Raises `InputError` unless `received` is a 1-D array of finite real numbers, and for
        `symbols` that are unknown.
        """
        queries, scores = self._score_series(received, symbols)
        answers = self._build_answers(queries, scores)
        probabilities = softmax(SCORE_STEP * scores, axis=1)
        log_ratios = self.answer_fields[1].decode(answers[:, 1:-1])
        return ClassPrediction(answers[:, 0], probabilities, log_ratios, answers[:, -1])

    def predict(
        self, received: ArrayLike, symbols: OptionalLabels | None = None
    ) -> NDArray[np.generic]:
        """Return the most probable symbol for each row of `answer`."""
        _, scores = self._score_series(received, symbols)
        return self.head.label_array[scores.argmax(axis=1)]

    def _score_series(
        self, received: ArrayLike, symbols: OptionalLabels | None
    ) -> tuple[Ints, Ints]:
        """Return the query and the scores of each decided symbol, starting from a reset."""
        codes = self.sample_format.encode(validate_received(received))
        labels = None if symbols is None else align_symbols(symbols, len(codes), self.delay)
        controls = encode_controls(self.head.labels, SYMBOL_COLUMN, len(codes), labels)
        queries = np.column_stack([codes, controls])
        scores = self._compute_scores(self.create_state(), queries)
        return queries[self.delay :], scores[self.delay :]

    def _compute_scores(self, state: EqualizerState, queries: Ints) -> Ints:
        constants = KernelConstants(
            self.score_table,
            *self.overlaps,
            self.decided_classes,
            self.symbol_count,
            self.centre_tap,
            self.fraction_bits,
            self.warm_up_count,
        )
        z, controls = self.scale_samples(queries[:, 0]), np.ascontiguousarray(queries[:, 1:])
        return score_and_learn(constants, state, z, controls)

    def _build_answers(self, queries: Ints, scores: Ints) -> Ints:
        ratios = [
            scores[:, ~has_bit].max(axis=1) - scores[:, has_bit].max(axis=1)
            for has_bit in self.head.gray_codes.T
        ]
        codes, label, has_label, _ = queries.T
        is_clipped = (codes == self.sample_format.low) | (codes == self.sample_format.high)
        is_out_of_range = is_clipped | has_label & (label >= self.symbol_count)
        flags = is_out_of_range * int(Flag.OUT_OF_RANGE)
        return np.column_stack([scores.argmax(axis=1), *ratios, flags])
