"""A self-checking Verilog testbench with its vectors, for any vendor's simulator."""

import math

import numpy as np

from ...model.formats import Field, pack_fields, sum_field_bits
from ...utils.arrays import Ints
from ..folder import Design
from .templating import render_template
from .vectors import generate_corner_codes, generate_random_codes

TESTBENCH_FILE_NAME = "bench.v"
VECTORS_FILE_NAME = "bench_vectors.hex"

# A deeply folded core gets fewer transfers, so that an event-driven simulator ends in seconds.
_CYCLE_BUDGET = 50_000
_MIN_TRANSFERS = 4
_MAX_TRANSFERS = 256
_TIMEOUT_MARGIN_CYCLES = 100  # longer than any run of the testbench's random pauses


def render_testbench_files(design: Design, latency: int) -> dict[str, str]:
    """Return the testbench and its vectors by file name, for a core with `latency` cycles."""
    model, plan = design.model, design.plan
    transfer_count = max(_MIN_TRANSFERS, min(_MAX_TRANSFERS, _CYCLE_BUDGET // plan.interval))
    query_fields = model.query_fields * plan.lanes
    answer_fields = model.answer_fields * plan.lanes
    vector_fields = (*query_fields, *answer_fields, Field("last", 1))
    vectors = pack_fields(vector_fields, _generate_vector_codes(design, transfer_count))
    digit_count = math.ceil(sum_field_bits(vector_fields) / 4)
    testbench = render_template(
        TESTBENCH_FILE_NAME,
        module_name=design.module_name,
        testbench_file_name=TESTBENCH_FILE_NAME,
        vectors_file_name=VECTORS_FILE_NAME,
        reloadable=plan.reloadable,
        transfer_count=transfer_count,
        query_bits=sum_field_bits(query_fields),
        answer_bits=sum_field_bits(answer_fields),
        timeout_cycles=latency + plan.interval + _TIMEOUT_MARGIN_CYCLES,
    )
    return {
        TESTBENCH_FILE_NAME: testbench,
        VECTORS_FILE_NAME: "".join(f"{vector:0{digit_count}x}\n" for vector in vectors),
    }


def _generate_vector_codes(design: Design, transfer_count: int) -> Ints:
    """Return one row per transfer: queries, expected answers, `last`. A quarter are corners."""
    fields, lane_count = design.model.query_fields, design.plan.lanes
    random = np.random.default_rng(0)
    corner_count = transfer_count // 4 * lane_count
    corners = generate_corner_codes(fields, corner_count, random)
    others = generate_random_codes(fields, transfer_count * lane_count - corner_count, random)
    queries = np.vstack([corners, others])
    answers = design.model.evaluate(queries)
    is_last = np.arange(transfer_count) % 3 == 1
    return np.column_stack(
        [queries.reshape(transfer_count, -1), answers.reshape(transfer_count, -1), is_last]
    )
