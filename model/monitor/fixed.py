"""The fixed-point monitor, which is the specification of a core from `generate --monitor`."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, singledispatch
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from ...utils.arrays import Floats, Ints, TableLike
from ...utils.errors import InputError
from ..fixed import FixedModel
from ..fixed_base import FLAGS_FIELD, FixedPointModel
from ..formats import Field, compute_bit_width
from ..parameters import Column, Flag
from ..storage_keys import stored_as
from ..validation import validate_inputs, validate_levels
from .design import compute_correction_exponent, design_tracker
from .kernel import TrackerState
from .profiles import get_profile
from .samples import (
    DelayLine,
    design_delay_line,
    encode_sensors,
    encode_targets,
    list_sample_columns,
)
from .tracker import Tracker

DEFAULT_LEVELS = (0.001, 0.999)
MAX_PERSISTENCE = 65_535
STATUS_FIELDS = (Field("alarm", 1), Field("drift", 1), Field("warm_up", 1))


@dataclass(eq=False)
class MonitorState:
    """Everything that a monitor keeps between samples. `FixedMonitor.create_state` makes one.

    Attributes:
        history: The latest samples, at most one for each lag, shape (rows, query fields).
        tracker: The tracker's registers.
        is_frozen: While this is set, the corrections do not change.
    """

    history: Ints
    tracker: TrackerState
    is_frozen: bool = False


@stored_as("FixedMonitor")
@dataclass(frozen=True, eq=False)
class FixedMonitor(FixedModel):
    """A quantile model between a delay line and a tracker. `build_monitor` makes one.

    A query is one sample of each sensor and of the target. Its answer has the limits that were
    predicted before that target was seen, then `alarm`, `drift`, `warm_up` and `flags`. During the
    warm-up, every other field of an answer is 0.

    Attributes:
        delay_line: The formats of a sample, and the conversion to the model's inputs.
        tracker: The constants of the adaptation.
        is_static: Whether adaptation is always off, so that the limits are the model's quantiles.
    """

    delay_line: DelayLine = field(kw_only=True)
    tracker: Tracker = field(kw_only=True)
    is_static: bool = field(kw_only=True)

    @cached_property
    def predictor(self) -> FixedModel:
        """The model inside the monitor, which has its levels and no state."""
        return FixedModel(**_get_model_parts(self))

    @property
    def levels(self) -> tuple[float, ...]:
        """The level of each limit, in increasing order."""
        assert self.quantile_levels is not None
        return self.quantile_levels

    @property
    def sample_columns(self) -> tuple[Column, ...]:
        """The column of the data behind each query field."""
        return list_sample_columns(self)

    @cached_property
    def limit_fields(self) -> tuple[Field, ...]:
        """The format of each limit, which is wide enough for any state of the tracker."""
        value = self.head.value
        low, high = self.tracker.compute_limit_range(value.low, value.high)
        bits, scale = compute_bit_width(low, high), value.scale / 2**self.tracker.quantile_shift
        return tuple(
            Field(f"limit{index}", bits, low < 0, scale, value.offset, f"{self.target} q{level}")
            for index, level in enumerate(self.levels)
        )

    @property
    def query_fields(self) -> tuple[Field, ...]:
        return self.delay_line.fields

    @property
    def answer_fields(self) -> tuple[Field, ...]:
        return (*self.limit_fields, *STATUS_FIELDS, FLAGS_FIELD)

    def with_cdf(self) -> NoReturn:
        raise InputError("a monitor has no CDF: omit --cdf")

    def with_quantiles(self, levels: ArrayLike) -> NoReturn:
        raise InputError("the model is a monitor, whose levels are fixed: add --monitor")

    def create_state(self) -> MonitorState:
        """Return the state after a reset."""
        history = np.empty((0, len(self.query_fields)), np.int64)
        return MonitorState(history, self.tracker.create_state())

    def encode_samples(self, samples: TableLike) -> tuple[Ints, Ints]:
        """Return the query codes of rows that have the `sample_columns`, and each row's flags."""
        # Every step up to the gate works on whole columns, so the arrays are column-major.
        rows = np.asfortranarray(validate_inputs(samples, self.sample_columns))
        sensor_codes, flags = encode_sensors(self, rows)
        target, y = self.query_fields[-1], rows[:, -1]
        target_codes = encode_targets(target, y, -self.tracker.target_shift)
        is_clipped = np.abs(target.to_code_units(y) - target_codes) > 1
        flags = flags | is_clipped * int(Flag.OUT_OF_RANGE)
        return np.vstack([sensor_codes.T, target_codes]).T, flags

    def decode_limits(self, answers: Ints) -> Floats:
        """Return the limits of `answers` in the target's units, and NaN during the warm-up."""
        limits = self.limit_fields[0].decode(answers[:, : len(self.levels)])
        limits = self.source.snap_to_training_values(limits, self.head.value.scale)
        return np.where(self.get_column(answers, "warm_up")[:, None], np.nan, limits)

    def get_column(self, answers: Ints, name: str) -> Ints:
        """Return the codes of the answer field `name`."""
        return answers[:, [each.name for each in self.answer_fields].index(name)]

    def create_warm_up_answers(self, count: int) -> Ints:
        """Return `count` answers in which `warm_up` is 1, and every other field 0."""
        is_warm_up = [each.name == "warm_up" for each in self.answer_fields]
        return np.tile(np.array(is_warm_up, np.int64), (count, 1))

    def evaluate(self, queries: Ints) -> Ints:
        """Return the answers to `queries`, which are consecutive samples that follow a reset."""
        return self.step(self.create_state(), queries)

    def step(self, state: MonitorState, queries: Ints) -> Ints:
        """Return the answers to the next samples, and advance `state` in place."""
        samples = np.hstack([state.history.T, queries.T]).T
        max_lag = self.delay_line.max_lag
        state.history = samples[max(0, len(samples) - max_lag) :].copy()
        inputs = self.delay_line.compute_inputs(samples, self.gate.fields)
        predictions = self.predictor.evaluate(inputs)
        flags = predictions[:, -1]
        # A model with lags follows a slow fault by itself, until the level leaves its range.
        is_out_of_range = (flags & Flag.OUT_OF_RANGE != 0) * int(max_lag > 0)
        tracking = self.tracker.track(
            state.tracker,
            predictions[:, :-1],
            samples[max_lag:, -1],
            is_out_of_range,
            is_adapting=not (state.is_frozen or self.is_static),
        )
        columns = [*tracking.limits.T, tracking.alarm, tracking.drift, np.zeros_like(flags), flags]
        warm_up_answers = self.create_warm_up_answers(len(queries) - len(inputs))
        return np.hstack([warm_up_answers.T, columns]).T

    def _query_quantiles(self, *_: object) -> NoReturn:
        raise InputError("the core is a monitor, which takes samples: use `fractile monitor`")


@singledispatch
def has_state(model: FixedPointModel) -> bool:
    """Return whether an answer of `model` depends on earlier queries, so that it has one lane."""
    return False


has_state.register(FixedMonitor, lambda _: True)


def build_monitor(
    model: FixedPointModel,
    levels: ArrayLike | None = None,
    persistence: int | None = None,
    static: bool = False,
) -> FixedMonitor:
    """Return the monitor of a fixed-point quantile model.

    Args:
        model: The model. Of a monitor, the model inside it is used.
        levels: Two or more quantile levels, in any order. The outer two are the band. By default,
            the model's constant levels if it has any, or else `DEFAULT_LEVELS`.
        persistence: The consecutive samples outside the band that raise the alarm. By default,
            that of `model` if it is a monitor, or else 1.
        static: Turn adaptation off.

    Raises:
        InputError: If `model` is a classifier, or an argument is out of range.
    """
    if not isinstance(model, FixedModel):
        raise InputError("a monitor needs a quantile model, and this is a classifier")
    if levels is None:
        levels = model.quantile_levels or DEFAULT_LEVELS
    if persistence is None:
        persistence = model.tracker.persistence if isinstance(model, FixedMonitor) else 1
    increasing_levels = np.sort(validate_levels(levels))
    if len(increasing_levels) < 2:
        raise InputError(
            f"a monitor needs two or more levels, such as 0.001,0.999, got {increasing_levels[0]:g}"
        )
    if not isinstance(persistence, Integral) or not 1 <= persistence <= MAX_PERSISTENCE:
        raise InputError(
            f"persistence must be an integer in [1, {MAX_PERSISTENCE}], got {persistence!r}"
        )
    predictor = replace(FixedModel(**_get_model_parts(model)), answers_cdf=False)
    predictor = predictor.with_quantiles(increasing_levels)
    profile, value = get_profile(predictor.source), predictor.head.value
    delay_line = design_delay_line(predictor, compute_correction_exponent(profile, value))
    target = delay_line.fields[-1]
    return FixedMonitor(
        **_get_model_parts(predictor),
        delay_line=delay_line,
        tracker=design_tracker(profile, increasing_levels, value, target, int(persistence)),
        is_static=static,
    )


def _get_model_parts(model: FixedModel) -> dict[str, Any]:
    """Return the fields that `model` has as a plain `FixedModel`."""
    return {each.name: getattr(model, each.name) for each in fields(FixedModel)}
