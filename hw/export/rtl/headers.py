"""The comments that document each module of core.v. None contains text from the user."""

import textwrap
from collections.abc import Iterator, Sequence

from ....model.formats import Field
from ....model.parameters import Flag
from ...core import Core
from ...ir.lowering import get_signal_name
from ...ir.partition import Stage
from ...ir.schedule import CONTROL_STAGE, Node

_COMMENT_WIDTH = 96

STAGE_FUNCTIONS = {
    CONTROL_STAGE: "Counts the cycles since reset, and makes the strobes that enable the registers "
    "of the other stages.",
    "history": "Keeps the earlier samples of each series, converts them to the formats of the "
    "inputs, and counts the samples of the warm-up.",
    "inputs": "Clamps each input to its range and flags it if it lay outside. Then centres it and "
    "applies its curve, or encodes its category as one-hot bits.",
    "novelty": "Projects the inputs, and flags a query that lies in none of the boxes that cover "
    "the training rows.",
    "project": "Computes the weighted sums of inputs that the comparators read besides the inputs.",
    "compare": "Compares each input or projection with its thresholds, which gives one bit each.",
    "tables": "Looks up each small table at the address that its comparators' bits form.",
    "sums": "Adds the tables' entries and a linear term, for each output of the table layer.",
    "scale": "Multiplies the inputs by a constant matrix and saturates them, which gives z.",
    "scores": "Computes the score of each neuron from z, or descends each bank's tree.",
    "paths": "Sums the scores of overlapping symbol patterns, and keeps each symbol's highest sum.",
    "learn": "Queues each query's update, and applies it a constant number of queries later.",
    "keep": "Selects the neuron with the highest score in each bank.",
    "exp": "Looks up each kept neuron's weight, exp(score - highest score), and sums the weights.",
    "locate": "Computes the location and the inverse scale of each kept neuron's distribution.",
    "level": "Maps the requested quantile level through the calibration curve.",
    "bisect": "Finds the grid code at which the mixture's CDF reaches the level, by bisection.",
    "logit": "Computes the quantile of the one kept neuron: location + scale * logit(level).",
    "cdf": "Evaluates the mixture's CDF at the query's target value.",
    "sum": "Sums the weights of the neurons of each class.",
    "argmax": "Selects the index of the most probable class.",
    "divide": "Divides each class's sum by the total, which gives its probability.",
    "ratios": "Computes the log-likelihood ratio of each bit of the class label.",
    "tracker": "Adapts the location, the scale and each level's offset, adds them to the "
    "quantiles, and raises alarm and drift. Its loops advance once per sample.",
    "output": "Converts the results to the answer's formats, packs the flags, and delays all "
    "fields to the same cycle.",
}


def describe_core(core: Core) -> list[str]:
    """Return the header of the top module: its function, timing, fields and stages."""
    plan, datapath = core.plan, core.datapath
    stage_names = ", ".join(stage.name for stage in datapath.stages)
    buffer_name = "answer FIFO" if datapath.enable is None else "skid buffer"
    return [
        *_wrap(
            "Function: answers a stream of queries. This module has the flow control and the "
            f"{buffer_name}, and instantiates the stages that follow it: {stage_names}."
        ),
        f"Rate: {plan.lanes} lane(s), each with one query every {plan.interval} cycle(s).",
        f"Latency: {core.latency} cycles from a query's transfer to its answer's.",
        "Formats: value = code * scale + offset. s12 is two's complement, and u12 is unsigned.",
        *_describe_fields("query_data", core.model.query_fields),
        *_describe_fields("answer_data", datapath.answer_fields),
        f"Flags: {', '.join(f'bit {flag.bit_length() - 1} {flag.name}' for flag in Flag)}.",
        *_wrap(
            "Names: <stage>_q_N is a register, _sum_N an adder, _table_N a ROM, _buffer_N and "
            "_weights_N are RAMs, and <net>_tN is a subexpression or the truth table of <net>."
        ),
    ]


def describe_stage(stage: Stage) -> list[str]:
    """Return the header of the module of `stage`: its function, latency and formats."""
    function = STAGE_FUNCTIONS.get(stage.name, f"The stage `{stage.name}` of the datapath.")
    lines = [f"Stage: {stage.name}", *_wrap(f"Function: {function}")]
    if stage.name == CONTROL_STAGE:
        return [*lines, "Latency: none, since it reads no query.", "Formats: see each port."]
    last_cycle = max(node.cycle for node in stage.outputs)
    input_cycles = [node.cycle for node in stage.inputs if not _is_strobe(node)]
    first_cycle = min([last_cycle, *input_cycles])
    return [
        *lines,
        f"Latency: {last_cycle - first_cycle} cycle(s), from its first input in cycle "
        f"{first_cycle} to its last output in cycle {last_cycle}.",
        "Formats: each port has its integer format, its range, and its cycle after the query.",
    ]


def describe_ports(stage: Stage) -> dict[str, str]:
    """Return the format, the range and the timing of each data port of `stage`, by name."""
    return {
        get_signal_name(node, name): _describe_node(node)
        for node, name in (stage.inputs | stage.outputs).items()
    }


def _is_strobe(node: Node) -> bool:
    return node.stage == CONTROL_STAGE and node.is_register


def _describe_node(node: Node) -> str:
    if _is_strobe(node):
        return "periodic strobe"
    text = f"{'s' if node.low < 0 else 'u'}{node.bits}, {node.low} to {node.high}"
    text += f", cycle {node.cycle}"
    if node.loop.iteration_count > 1:
        text += f", {node.loop.iteration_count} values {node.loop.period} cycle(s) apart"
    return text


def _describe_fields(port_name: str, fields: Sequence[Field]) -> Iterator[str]:
    """Yield a line for each field of lane 0."""
    low_bit = 0
    for field in fields:
        yield (
            f"  {port_name}[{low_bit + field.bits - 1}:{low_bit}] {field.name}: "
            f"{'s' if field.signed else 'u'}{field.bits}, "
            f"scale {field.scale:.10g}, offset {field.offset:.10g}"
        )
        low_bit += field.bits


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, _COMMENT_WIDTH, subsequent_indent="  ")
