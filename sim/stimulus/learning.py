"""The stimulus of an adaptive classifier: its model's queries, with labels and without."""

from collections.abc import Sequence

import numpy as np

from ...hw.export.vectors import generate_random_codes
from ...model.adaptive.fixed import AdaptiveClassifier
from ...model.formats import Field
from ...utils.arrays import Floats, Ints
from .random_queries import QuerySampler
from .sequence import QuerySequence

_OPENING_QUERY_COUNT = 120  # so that even a short run under Icarus sees many updates
_LEARN_PROBABILITY = 0.9
_REPEAT_PROBABILITY = 0.002  # of starting a run, which moves a prototype all the way to its target
_RUN_TIME_CONSTANTS = 8
_MAX_RUN_LENGTH = 1000


class LearningSequence:
    """An endless sequence of queries. It has the interface of `QuerySequence`.

    Attributes:
        directed: Random queries that learn, then the directed queries of the initial model without
            learning, and then with the label of each one's class. With `max_count`, it is
            truncated to that.
    """

    def __init__(
        self,
        model: AdaptiveClassifier,
        X: Floats | None,
        random: np.random.Generator,
        max_count: int | None = None,
    ) -> None:
        self._model, self._random = model, random
        self._sampler = QuerySampler(model.predictor, X, random)
        zeros = np.zeros((1, len(model.query_fields)), np.int64)
        parts = [zeros, self._sample_queries(_OPENING_QUERY_COUNT)]
        if max_count is None or max_count > sum(map(len, parts)):
            inputs = QuerySequence(self._sampler, 1, max_count).directed
            ones = np.ones((len(inputs), 2), np.int64)
            controls = np.hstack([model.predictor.evaluate(inputs)[:, :1], ones])
            parts += [np.hstack([inputs, 0 * controls]), np.hstack([inputs, controls])]
        self.directed = np.vstack(parts)[:max_count]

    def generate_block(self, start: int, count: int) -> Ints:
        """Return `count` queries from index `start`. Those after `directed` are drawn anew."""
        directed = self.directed[start : start + count]
        queries = self._sample_queries(count - len(directed))
        run_length = min(_RUN_TIME_CONSTANTS << self._model.step_shift, _MAX_RUN_LENGTH)
        starts_run = self._random.random(len(queries)) < _REPEAT_PROBABILITY
        queries = queries.repeat(np.where(starts_run, run_length, 1), axis=0)
        return np.vstack([directed, queries])[:count]

    def _sample_queries(self, count: int) -> Ints:
        input_codes = self._sampler.sample(count)
        return append_random_controls(self._model.control_fields, input_codes, self._random)


def append_random_controls(
    control_fields: Sequence[Field], input_codes: Ints, random: np.random.Generator
) -> Ints:
    """Return queries with `input_codes`. Most of them learn, and half have a random label."""
    controls = generate_random_codes(control_fields, len(input_codes), random)
    controls[:, -1] = random.random(len(input_codes)) < _LEARN_PROBABILITY
    return np.hstack([input_codes, controls])
