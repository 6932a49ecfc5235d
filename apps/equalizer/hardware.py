"""The equalizer in hardware: a delay line in front of a classifier's core, or an adaptive core."""

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from numpy.typing import ArrayLike

from ...boards.catalog import Board, find_board
from ...flow.stream_modules import StreamModule, export_verified_modules
from ...hw.core import Core
from ...hw.plan import Plan
from ...hw.planning.planner import choose_plan
from ...hw.signature import CorePorts, CoreSignature
from ...hw.stream import Pipeline
from ...model.fixed_classifier import FixedClassifier
from ...model.formats import pack_fields, sum_field_bits
from ...utils.arrays import Floats
from ...utils.atomic import PathLike
from ...utils.errors import InputError
from .adaptive.core import AdaptiveCore, choose_adaptive_plan
from .adaptive.fixed import AdaptiveEqualizer
from .adaptive.stimulus import generate_test_queries
from .delay_line import compute_tap_values, validate_received
from .equalizer import Equalizer

_DEFAULT_RATE, _DEFAULT_ADAPTIVE_RATE = 120e6, 10e6  # symbols per second
_MIN_VERIFIED_SAMPLES = 4  # the first half of the run measures the interval between two answers
_MAX_VERIFIED_SAMPLES = 500  # bounds the time under cocotb
_TIMEOUT_MARGIN_CYCLES = 8


class EqualizerModule(CorePorts):
    """Shifts one sample per query into a delay line, and returns `core`'s answer for that line.

    After a reset, the line holds the code of the value 0.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        super().__init__(CoreSignature(core.model.gate.fields[0].bits, len(core.answer.payload)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.core = core = self._core
        model = core.model
        zero_codes, _ = model.gate.encode(np.zeros((1, len(model.columns))), model.columns)
        (zero_query,) = pack_fields(model.gate.fields, zero_codes)
        past_samples = Signal(
            sum_field_bits(model.gate.fields[1:]), init=zero_query >> len(self.query.payload)
        )
        taps = Cat(self.query.payload, past_samples)
        # The assignment drops the top bits, which hold the oldest sample.
        m.d.sync += past_samples.eq(Mux(core.query_transfer, taps, past_samples))
        m.d.comb += [
            core.query.payload.eq(taps),
            core.query.valid.eq(self.query.valid),
            self.query.ready.eq(core.query.ready),
            core.query_last.eq(self.query_last),
            self.answer_last.eq(core.answer_last),
        ]
        wiring.connect(m, core.answer, wiring.flipped(self.answer))
        return m


def generate(
    equalizer: Equalizer | AdaptiveEqualizer,
    received: ArrayLike,
    output_directory: PathLike,
    board: str = "ulx3s-85f",
    rate: float | None = None,
    route: bool = False,
    adaptive: bool = False,
) -> dict[str, dict[str, float]]:
    """Write equalizer.v and report.json, and return the report.

    Parameters
    ----------
    equalizer : Equalizer or AdaptiveEqualizer
        A fixed-point equalizer, from `Equalizer.quantize`.
    received : 1-D array
        Test samples. The module is simulated on up to the first 500. An adaptive one then gets
        random samples, and runs that drive its prototypes to their limits.
    output_directory : path
        Written only if the module matches the software under cocotb.
    board : str
        The board whose FPGA the module must fit.
    rate : float, optional
        The required symbols per second: by default 120 million, or 10 million if it adapts.
    route : bool
        Also place and route the module on the reference device of the board's family, and report
        its area and maximum clock frequency.
    adaptive : bool
        Generate the equalizer that `Equalizer.quantize` returns with `adaptive=True` for the same
        sample format. One that is adaptive already is generated as it is, whatever this says.

    Raises
    ------
    InputError
        If the taps do not share one fixed-point format, or `received` is too short.
    CheckError
        If the module differs from the software, does not fit, or misses `rate`.
    """
    samples = validate_received(received)[:_MAX_VERIFIED_SAMPLES]
    if len(samples) < _MIN_VERIFIED_SAMPLES:
        raise InputError(
            f"received must have at least {_MIN_VERIFIED_SAMPLES} samples, got {len(samples)}"
        )
    if adaptive and isinstance(equalizer, Equalizer):
        sample_format = _validate_fixed_point_model(equalizer).query_fields[0]
        equalizer = equalizer.quantize(received, sample_format, adaptive=True)
    if isinstance(equalizer, AdaptiveEqualizer):
        rate = _DEFAULT_ADAPTIVE_RATE if rate is None else rate
        module, plan = _build_adaptive_module(equalizer, samples, find_board(board), rate)
    else:
        rate = _DEFAULT_RATE if rate is None else rate
        module, plan = _build_fixed_module(equalizer, samples, find_board(board), rate)
    return export_verified_modules(output_directory, [module], plan, rate, route)


def _build_fixed_module(
    equalizer: Equalizer, samples: Floats, board: Board, rate: float
) -> tuple[StreamModule, Plan]:
    model = _validate_fixed_point_model(equalizer)
    codes, _ = model.gate.encode(compute_tap_values(samples, equalizer.taps), model.columns)
    # Prefer the clocks that leave less than two cycles per symbol, so the core is not folded.
    clocks_mhz = [mhz for mhz in board.clocks_mhz if mhz * 1e6 < 2 * rate] or board.clocks_mhz
    plan = choose_plan(model, board.device, rate, clocks_mhz, max_lanes=1)
    core = Core(model, plan)
    queries = pack_fields(model.query_fields[:1], codes[:, :1])
    answers = pack_fields(model.answer_fields, model.evaluate(codes))
    return _create_stream_module(EqualizerModule(core), core, queries, answers), plan


def _build_adaptive_module(
    model: AdaptiveEqualizer, samples: Floats, board: Board, rate: float
) -> tuple[StreamModule, Plan]:
    plan = choose_adaptive_plan(model, board, rate)
    core = AdaptiveCore(model, plan)
    codes = generate_test_queries(model, samples, np.random.default_rng(0))
    queries = pack_fields(model.query_fields, codes)
    answers = pack_fields(model.answer_fields, model.step(model.create_state(), codes))
    return _create_stream_module(core, core, queries, answers), plan


def _create_stream_module(
    component: CorePorts, core: Pipeline, queries: list[int], answers: list[int]
) -> StreamModule:
    timeout_cycles = core.latency + 2 * core.interval + _TIMEOUT_MARGIN_CYCLES
    return StreamModule(
        "equalizer", component, queries, answers, timeout_cycles, _MAX_VERIFIED_SAMPLES
    )


def _validate_fixed_point_model(equalizer: Equalizer) -> FixedClassifier:
    model = equalizer.model
    if isinstance(model, FixedClassifier):
        formats = {(tap.bits, tap.signed, tap.scale, tap.offset) for tap in model.gate.fields}
        if len(formats) == 1:
            return model
    raise InputError(
        "the taps of equalizer must share one fixed-point format: call `Equalizer.quantize` first"
    )
