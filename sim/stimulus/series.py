"""The stimulus of a monitor: series with drift and faults, and its model's directed queries."""

from functools import singledispatch

import numpy as np

from ...model.adaptive.fixed import AdaptiveClassifier
from ...model.fixed_base import FixedPointModel
from ...model.monitor.fixed import FixedMonitor
from ...utils.arrays import Floats, Ints
from .coverage import Coverage, measure_coverage
from .learning import LearningSequence
from .random_queries import QuerySampler
from .sequence import QuerySequence

_OPENING_EPISODE_LENGTH = 24  # so that even a short run under Icarus has every kind of episode
_EPISODE_LENGTHS = (100, 1500)  # long enough for the accumulators to saturate
_OPENING_LONG_EPISODE_LENGTH = 300
_MAX_FAULT_SIZE = 40  # in standard deviations of the noise
_NOISE_BURST_FACTOR = 8
_EPISODE_KINDS = ("steady", "step", "ramp", "burst", "spikes", "alternating", "stuck", "random")


class SeriesSequence:
    """An endless series of samples. It has the interface of `QuerySequence`.

    Attributes:
        directed: Short episodes of every kind, long ones, and then samples that put each directed
            query of the model into the delay line. With `max_count`, it is truncated to that.
    """

    def __init__(
        self,
        model: FixedMonitor,
        X: Floats | None,
        random: np.random.Generator,
        max_count: int | None = None,
    ) -> None:
        self._model, self._random = model, random
        self._sampler = QuerySampler(model.predictor, X, random)
        self._low, self._high = np.array([(each.low, each.high) for each in model.query_fields]).T
        episodes = [
            self._generate_episode(kind, length)
            for length in (_OPENING_EPISODE_LENGTH, _OPENING_LONG_EPISODE_LENGTH)
            for kind in _EPISODE_KINDS
        ]
        if max_count is None or max_count > sum(map(len, episodes)):
            queries = QuerySequence(self._sampler, 1, max_count).directed
            episodes.append(self._expand_queries(queries))
        zeros = np.zeros((1, len(model.query_fields)), np.int64)
        self.directed = np.vstack([zeros, *episodes])[:max_count]

    def generate_block(self, start: int, count: int) -> Ints:
        """Return `count` samples from index `start`. Those after `directed` are drawn anew."""
        episodes = [self.directed[start : start + count]]
        while sum(map(len, episodes)) < count:
            kind = str(self._random.choice(_EPISODE_KINDS))
            length = int(self._random.integers(*_EPISODE_LENGTHS))
            episodes.append(self._generate_episode(kind, length))
        return np.vstack(episodes)[:count]

    def _generate_episode(self, kind: str, length: int) -> Ints:
        """Return samples whose target follows the model, plus a disturbance of this `kind`."""
        random, low, high = self._random, self._low, self._high
        if kind == "random":
            return random.integers(low, high, (length, len(low)), endpoint=True)
        if self._model.delay_line.max_lag:  # a series that jumps would be out of range throughout
            samples = np.resize(
                self._expand_queries(self._sampler.sample(1))[-1], (length, len(low))
            )
        else:
            samples = self._expand_queries(self._sampler.sample(length))
        tracker, target = self._model.tracker, self._model.query_fields[-1]
        typical_deviation = tracker.max_deviation / _MAX_FAULT_SIZE
        deviation = typical_deviation * 2.0 ** (tracker.correction_shift - tracker.target_shift)
        noise = deviation * random.normal(size=length)
        fault = deviation * random.uniform(-_MAX_FAULT_SIZE, _MAX_FAULT_SIZE)
        full_scale = target.high - target.low
        disturbance = {
            "steady": noise,
            "step": noise + fault,
            "ramp": noise + np.linspace(0, fault, length),
            "burst": _NOISE_BURST_FACTOR * noise,
            "spikes": noise + full_scale * random.choice([-1, 0, 0, 0, 0, 1], length),
            "alternating": full_scale * random.choice([-1, 1], length),
            "stuck": np.full(length, full_scale * np.sign(fault)),
        }[kind]
        samples[:, -1] = np.rint(samples[:, -1] + disturbance).clip(target.low, target.high)
        return samples

    def _expand_queries(self, queries: Ints) -> Ints:
        """Return `max_lag` + 1 samples for each query of the model, which end with its inputs."""
        model, max_lag = self._model, self._model.delay_line.max_lag
        fields, value = model.query_fields, model.head.value
        centres = value.decode(model.predictor.evaluate(queries)[:, :-1].mean(axis=1))
        samples = np.zeros((len(queries), max_lag + 1, len(fields)), np.int64)
        samples[:, :, -1] = fields[-1].encode(centres)[:, None]
        for codes, tap, field in zip(
            queries.T, model.delay_line.taps, model.gate.fields, strict=True
        ):
            sample_codes = fields[tap.sample_index].encode(field.decode(codes))
            samples[:, max_lag - tap.lag, tap.sample_index] = sample_codes
        return samples.reshape(-1, len(fields))


@singledispatch
def create_sequence(
    model: FixedPointModel,
    X: Floats | None,
    random: np.random.Generator,
    lanes: int,
    max_count: int | None,
) -> QuerySequence | SeriesSequence | LearningSequence:
    """Return the queries that verify `model`. `X` holds the user's rows, or is None."""
    return QuerySequence(QuerySampler(model, X, random), lanes, max_count)


@create_sequence.register
def _create_series_sequence(
    model: FixedMonitor,
    X: Floats | None,
    random: np.random.Generator,
    lanes: int,
    max_count: int | None,
) -> SeriesSequence:
    return SeriesSequence(model, X, random, max_count)


@create_sequence.register
def _create_learning_sequence(
    model: AdaptiveClassifier,
    X: Floats | None,
    random: np.random.Generator,
    lanes: int,
    max_count: int | None,
) -> LearningSequence:
    return LearningSequence(model, X, random, max_count)


@singledispatch
def measure_sequence_coverage(model: FixedPointModel, queries: Ints) -> Coverage:
    """Return what the start of a sequence from `create_sequence` exercises in the network."""
    return measure_coverage(model, queries)


@measure_sequence_coverage.register
def _measure_series_coverage(model: FixedMonitor, queries: Ints) -> Coverage:
    padding = queries[:1].repeat(model.delay_line.max_lag, axis=0)  # for a run within the warm-up
    inputs = model.delay_line.compute_inputs(np.vstack([padding, queries]), model.gate.fields)
    return measure_coverage(model.predictor, inputs)


@measure_sequence_coverage.register
def _measure_learning_coverage(model: AdaptiveClassifier, queries: Ints) -> Coverage:
    return measure_coverage(model.predictor, queries[:, : len(model.columns)])
