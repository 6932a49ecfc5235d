"""The area and clock of a plan, estimated from its scheduled datapath without synthesis."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...model.fixed_base import FixedPointModel
from ...model.formats import sum_field_bits
from ..core import build_datapath
from ..device import FAMILIES, Family
from ..ir.datapath import Datapath
from ..ir.pipeline import get_view_source
from ..ir.schedule import Node, NodeKind
from ..ir.shift_registers import find_shift_register_luts
from ..ir.tables import Rom, count_block_rams
from ..plan import Plan
from ..stream import MAX_LUT_RAM_FIFO_DEPTH, SKID_BUFFER_LATENCY_CYCLES, choose_answer_fifo

# The weights of the hard blocks in `Estimate.area`.
LUTS_PER_DSP = 200
LUTS_PER_BRAM = 300

# The cost of the answer queue and the flow control around the datapath.
_LUT_RAM_WORDS = 16  # the depth of one LUT RAM
_LUTS_PER_LUT_RAM_BIT = 2.2  # with its write port and read multiplexer
_LUTS_PER_POINTER_BIT = 12  # for all three counters and their comparators
_COUNTER_COUNT = 3  # read pointer, write pointer and occupancy
_MIN_LOGIC_LEVELS = 2  # of the flow control, which bounds the clock of any core

# An operation that exceeds the cycle's budget by itself is critical. If few are, timing-driven
# placement keeps their routes short, and they are assumed to need only part of the routing margin.
_MAX_CRITICAL_FRACTION = 1 / 3  # of the LUTs
_CRITICAL_MARGIN_FRACTION = 0.4
_SHARED_ROUTE_FACTOR = 1.7  # eight lanes of 11,000 LUTs in all routed at 196 MHz on the ECP5
_ROUNDING_NS = 1e-9


@dataclass(frozen=True)
class Estimate:
    """The estimated cost of a core. On iCE40, `luts` counts logic cells."""

    luts: int
    flipflops: int
    dsps: int
    brams: int
    fmax_mhz: float
    latency: int  # clock cycles
    luts_by_stage: dict[str, int]  # the LUTs of each stage
    largest_table_luts: int  # the most LUTs that one address drives

    @property
    def area(self) -> int:
        """All resources as one number, in LUTs."""
        return self.luts + LUTS_PER_DSP * self.dsps + LUTS_PER_BRAM * self.brams


class _ControlCost(NamedTuple):
    luts: float
    flipflops: int
    brams: int
    latency: int  # of the whole core, in clock cycles


def estimate_resources(model: FixedPointModel, plan: Plan) -> Estimate:
    """Schedule `model` under `plan`, and return the estimate for the whole core."""
    return estimate_datapath(build_datapath(model, plan), plan)


def estimate_datapath(datapath: Datapath, plan: Plan) -> Estimate:
    """Return the estimate for `plan.lanes` copies of `datapath`, with their flow control."""
    family, nodes, lanes = FAMILIES[plan.family], datapath.nodes, plan.lanes
    fanouts = Counter(source for node in nodes for source in node.inputs)
    stage_luts: dict[str, float] = dict.fromkeys([node.stage for node in nodes] + ["control"], 0.0)
    table_luts_by_address = Counter[Node]()
    shift_register_luts = find_shift_register_luts(nodes, family)
    flipflop_count = 0
    for node in nodes:
        if node in shift_register_luts:
            stage_luts[node.stage] += lanes * shift_register_luts[node]
            continue
        register_bits = max(node.bits - node.zero_bit_count, 0) if node.is_register else 0
        flipflop_count += lanes * register_bits
        if (
            family.flipflop_occupies_cell
            and register_bits
            and not node.luts
            and not _shares_cell(node, fanouts)
        ):
            stage_luts[node.stage] += lanes * register_bits
        else:
            stage_luts[node.stage] += lanes * node.luts
        if isinstance(node.logic, Rom):
            table_luts_by_address[get_view_source(node.inputs[0])] += round(node.luts)

    control = _estimate_control(datapath, plan)
    stage_luts["control"] += control.luts
    stage_luts = {stage: luts * family.synthesis_lut_ratio for stage, luts in stage_luts.items()}
    luts, fmax_mhz = round(sum(stage_luts.values())), _estimate_fmax(nodes, plan)
    if lanes > 1:
        fmax_mhz = min(fmax_mhz, _estimate_shared_control_fmax(family, luts))
    return Estimate(
        luts=luts,
        flipflops=round(family.synthesis_flipflop_ratio * (flipflop_count + control.flipflops)),
        dsps=lanes * sum(node.dsps for node in nodes),
        brams=lanes * sum(node.brams for node in nodes) + control.brams,
        fmax_mhz=fmax_mhz,
        latency=control.latency,
        luts_by_stage={stage: round(luts) for stage, luts in stage_luts.items() if luts >= 1},
        largest_table_luts=max(table_luts_by_address.values(), default=0),
    )


def _estimate_fmax(nodes: Sequence[Node], plan: Plan) -> float:
    """Return the highest clock of the scheduled `nodes`, in MHz."""
    family, margin_ns = FAMILIES[plan.family], plan.routing_margin_ns
    budget_ns = 1000 / plan.clock_mhz - family.register_delay_ns - margin_ns + _ROUNDING_NS
    critical_luts = sum(node.luts for node in nodes if node.delay_ns > budget_ns)
    has_few_critical = critical_luts <= _MAX_CRITICAL_FRACTION * sum(node.luts for node in nodes)
    critical_margin_ns = margin_ns
    if plan.interval == 1 and has_few_critical:
        critical_margin_ns *= _CRITICAL_MARGIN_FRACTION

    max_delay_ns = _MIN_LOGIC_LEVELS * family.lut_delay_ns
    for node in nodes:
        if node.dsps:  # a DSP block's delay already includes its routes
            max_delay_ns = max(max_delay_ns, node.delay_ns)
        elif not node.is_view:
            is_critical = node.kind is not NodeKind.MEMORY and node.delay_ns > budget_ns
            route_ns = critical_margin_ns if is_critical else margin_ns
            max_delay_ns = max(max_delay_ns, node.delay_ns + route_ns)
    return 1000 / (family.register_delay_ns + max_delay_ns)


def _estimate_shared_control_fmax(family: Family, lut_count: int) -> float:
    """Return the highest clock, in MHz, of flow control that spans lanes of `lut_count` in all."""
    route_ns = _SHARED_ROUTE_FACTOR * family.estimate_route_delay(lut_count)
    return 1000 / (family.register_delay_ns + family.lut_delay_ns + route_ns)


def _estimate_control(datapath: Datapath, plan: Plan) -> _ControlCost:
    """Return the cost of the answer queue and of the `valid` and `last` shift registers."""
    family = FAMILIES[plan.family]
    word_bits = plan.lanes * sum_field_bits(datapath.answer_fields) + 1  # with `last`
    if datapath.enable is not None:
        flipflops = 2 * (datapath.latency + word_bits)
        luts = flipflops if family.flipflop_occupies_cell else word_bits
        return _ControlCost(luts, flipflops, 0, datapath.latency + SKID_BUFFER_LATENCY_CYCLES)
    fifo = choose_answer_fifo(datapath.latency, plan.interval, family.has_lut_ram)
    depth, latency = fifo.depth, datapath.latency + fifo.latency
    shift_register_bits = 2 * -(-latency // plan.interval)
    flipflops = (
        shift_register_bits
        + (1 + fifo.has_output_register) * word_bits
        + _COUNTER_COUNT * depth.bit_length()
    )
    luts = _LUTS_PER_POINTER_BIT * depth.bit_length()
    if family.flipflop_occupies_cell:
        luts += shift_register_bits + word_bits
    if not family.has_lut_ram or depth > MAX_LUT_RAM_FIFO_DEPTH:
        return _ControlCost(luts, flipflops, count_block_rams(family, depth, word_bits), latency)
    ram_luts = -(-depth // _LUT_RAM_WORDS) * word_bits * _LUTS_PER_LUT_RAM_BIT
    return _ControlCost(luts + ram_luts, flipflops, 0, latency)


def _shares_cell(register: Node, fanouts: Counter[Node]) -> bool:
    """Return whether `register` is the only load of a LUT or DSP block, and so packs with it."""
    source = register.inputs[-1]
    return bool((source.luts or source.dsps) and not source.is_register and fanouts[source] == 1)
