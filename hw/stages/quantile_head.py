"""The quantile head: a quantile of the kept neurons' mixture, and optionally its CDF."""

from collections.abc import Sequence

import numpy as np

from ...model.integer.quantile_head import FixedQuantileHead
from ...model.parameters import Flag
from ..ir.arithmetic import assume_range
from ..ir.comparator_bank import compare_outside_in_luts
from ..ir.divide import divide
from ..ir.logic import compare_less, reduce_or
from ..ir.schedule import Operand, Schedule
from .bisection_head import build_bisection_quantiles
from .closed_form_head import build_closed_form_quantiles
from .flags import Flags, pack_flags
from .gate import GateOutput
from .head import build_head
from .mixture import Mixture, build_mass, build_mixture
from .piecewise import build_piecewise_linear


@build_head.register
def build_quantile_head(
    head: FixedQuantileHead,
    schedule: Schedule,
    gate_output: GateOutput,
    arguments: Sequence[Operand],
) -> list[Operand]:
    """Return the quantile at each level, the CDF if there is a target value, and the flags.

    `arguments` has the level unless the head has constant ones, followed by a target value if the
    core answers the CDF.
    """
    levels: Sequence[Operand] = head.constant_level_codes.tolist() or arguments[:1]
    targets = arguments if head.constant_levels else arguments[1:]
    with schedule.enter_stage("locate"):
        mixture = build_mixture(schedule, head, gate_output)
    if head.closed_form:
        codes = build_closed_form_quantiles(schedule, head, gate_output, mixture, levels)
    else:
        codes = build_bisection_quantiles(schedule, head, gate_output, mixture, levels)
    with schedule.enter_stage("output"):
        flags = _add_head_flags(head, gate_output.flags, levels[0], codes)
        quantiles = [build_piecewise_linear(head.unwarp, code) for code in codes]
        flag_field = pack_flags(flags)
    with schedule.enter_stage("cdf"):
        cdfs = [_build_cdf(schedule, head, mixture, target) for target in targets]
    return [*quantiles, *cdfs, flag_field]


def _add_head_flags(
    head: FixedQuantileHead, gate_flags: Flags, level: Operand, codes: Sequence[Operand]
) -> Flags:
    """Also flag a `level` outside the supported range, and grid `codes` that are saturated."""
    flags = dict(gate_flags)
    is_unsupported = compare_outside_in_luts(level, *head.level_range)
    flags[Flag.OUT_OF_RANGE] = reduce_or([flags[Flag.OUT_OF_RANGE], is_unsupported])
    # Quantiles increase with the level, so only the two extreme levels need a comparator.
    order = np.argsort(head.constant_levels or [0])
    min_code, max_code = head.unsaturated_range
    lowest, highest = codes[order[0]], codes[order[-1]]
    if lowest is highest:
        is_saturated = compare_outside_in_luts(lowest, min_code, max_code)
    else:
        is_saturated = reduce_or([compare_less(lowest, min_code), compare_less(max_code, highest)])
    flags[Flag.SATURATED] = reduce_or([flags[Flag.SATURATED], is_saturated])
    return flags


def _build_cdf(
    schedule: Schedule, head: FixedQuantileHead, mixture: Mixture, target: Operand
) -> Operand:
    """Return the code of the probability that the target is at most `target`."""
    position = build_piecewise_linear(head.cumulative.warp, target)
    mass = build_mass(schedule, head, mixture, position)
    max_probability = int(head.sigmoid_table[-1])
    quotient = divide(mass, mixture.weight_sum, max_probability.bit_length())
    probability = assume_range(quotient, 0, max_probability)
    return build_piecewise_linear(
        head.cumulative.inverse_calibration, probability, "head.cumulative.unlevel"
    )
