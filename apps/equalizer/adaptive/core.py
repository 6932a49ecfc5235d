"""The adaptive equalizer between two streams, and its plan."""

from dataclasses import replace

from amaranth.hdl import Cat, Module, Value

from ....boards.catalog import Board
from ....hw.device import FAMILIES
from ....hw.plan import Plan
from ....hw.planning.candidate import Candidate
from ....hw.planning.estimate import estimate_datapath
from ....hw.planning.planner import DeviceFullError, check_rate
from ....hw.signature import CoreSignature
from ....hw.stream import Pipeline
from ....model.formats import sum_field_bits
from .datapath import build_equalizer_datapath
from .fixed import AdaptiveEqualizer


class AdaptiveCore(Pipeline):
    """Computes `model.step` from a reset, bit for bit, and takes one sample in every cycle."""

    def __init__(self, model: AdaptiveEqualizer, plan: Plan) -> None:
        self._datapath = datapath = build_equalizer_datapath(model, plan)
        query_bits, answer_bits = map(sum_field_bits, (model.query_fields, model.answer_fields))
        signature = CoreSignature(query_bits, answer_bits)
        super().__init__(
            self._add_datapath, signature, datapath.latency, plan.interval, enable=datapath.enable
        )

    def _add_datapath(self, m: Module, query: Value) -> Value:
        return self._datapath.build(m, Cat(query, self.query_transfer))


def choose_adaptive_plan(model: AdaptiveEqualizer, board: Board, rate: float) -> Plan:
    """Return the plan at the family's default clock, or at the lowest higher one that gives `rate`.

    Raises:
        DeviceFullError: The equalizer does not fit `board`, or cannot reach `rate`.
        InputError: `rate` is not positive and finite.
    """
    check_rate(rate)
    family, clocks_mhz = FAMILIES[board.device.family], board.list_clocks_mhz(dsps=0)
    default_mhz = min(clocks_mhz, key=lambda mhz: abs(mhz - family.target_clocks_mhz[0]))
    min_mhz = max(default_mhz, rate / 1e6)
    clock_mhz = next((mhz for mhz in clocks_mhz if mhz >= min_mhz), min_mhz)

    def estimate_plan(plan: Plan) -> Candidate:
        estimate = estimate_datapath(build_equalizer_datapath(model, plan), plan)
        return Candidate(plan, estimate, board.device)

    plan = Plan(clock_mhz=clock_mhz, family=board.device.family)
    margin_ns = family.compute_routing_margin(estimate_plan(plan).estimate.luts)
    candidate = estimate_plan(replace(plan, routing_margin_ns=margin_ns))
    if not candidate.fits_device():
        raise DeviceFullError(
            f"the equalizer with channel_taps={model.channel_taps} and taps={model.taps} does not "
            f"fit: {candidate.describe_shortage()}"
        )
    max_mhz = min(candidate.estimate.fmax_mhz, clocks_mhz[-1])
    if rate > max_mhz * 1e6:
        raise DeviceFullError(
            f"{rate:,.0f} symbols a second are out of reach: about {max_mhz * 1e6:,.0f} would fit"
        )
    return candidate.plan
