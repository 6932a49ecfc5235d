"""Builds the stimulus for one run of a bench, and describes any mismatch in its outcome."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...hw.folder import Design
from ...model.formats import Field, pack_fields, unpack_fields
from ...utils.arrays import Bools, Ints
from .bench_io import Fault, Outcome, Stimulus
from .traffic import generate_traffic

LAST_FIELD = Field("last", 1)
# Covers the registers between the core's ports and its datapath.
TIMEOUT_MARGIN_CYCLES = 8

_RUN_FAULT_MESSAGES: dict[int, str] = {
    Fault.UNEXPECTED_ANSWER: "an answer arrived without a query",
    Fault.RESET: "after a reset in mid-stream, an answer was stale, wrong or missing",
    Fault.RELOAD: "a reload of the core's own weights stalled, or changed its answers",
}
_QUERY_FAULT_MESSAGES: dict[int, str] = {
    Fault.TIMEOUT: "got no answer",
    Fault.WITHDRAWN: "had its answer withdrawn before it was accepted",
    Fault.UNKNOWN_HANDSHAKE: "met an unknown bit in query_ready or answer_valid",
}


class Scoreboard:
    """The expected behaviour of `design` in one run from reset.

    Args:
        design: The design under test.
        queries: Query codes, shape (count, query fields). The count is a multiple of the lanes.
        expected: The answer codes for `queries`, in order.
        random: The source of the traffic.
        first_index: The number of the first query in messages.
    """

    def __init__(
        self,
        design: Design,
        queries: Ints,
        expected: Ints,
        random: np.random.Generator,
        first_index: int = 0,
    ) -> None:
        self.design = design
        self.queries = queries
        self.expected = expected
        self.first_index = first_index
        model, plan = design.model, design.plan
        traffic = generate_traffic(
            len(queries) // plan.lanes, design.latency, plan.interval, random
        )
        self.full_rate_count = traffic.full_rate_count
        self.stimulus = Stimulus(
            self._pack_words(model.query_fields, queries, traffic.is_last),
            self._pack_words(model.answer_fields, expected, traffic.is_last),
            traffic.gaps.tolist(),
            traffic.stalls.tolist(),
            timeout_cycles=design.latency + 2 * plan.interval + TIMEOUT_MARGIN_CYCLES,
        )

    def find_mismatch(self, outcome: Outcome) -> str | None:
        """Return a description of the first error in `outcome`, or None if it is correct."""
        transfer = len(outcome.answer_cycles)
        if outcome.fault == Fault.NONE:
            return self._find_timing_mismatch(outcome)
        if outcome.fault == Fault.MISMATCH:
            return self._describe_wrong_answer(transfer, outcome.actual_bits)
        if outcome.fault in _RUN_FAULT_MESSAGES:
            return _RUN_FAULT_MESSAGES[outcome.fault]
        row = min(transfer * self.design.plan.lanes, len(self.queries) - 1)
        return f"{self._describe_query(row)} {_QUERY_FAULT_MESSAGES[outcome.fault]}"

    def _pack_words(self, fields: tuple[Field, ...], codes: Ints, is_last: Bools) -> list[int]:
        transfers = np.column_stack([is_last, codes.reshape(len(is_last), -1)])
        return pack_fields((LAST_FIELD, *fields * self.design.plan.lanes), transfers)

    def _find_timing_mismatch(self, outcome: Outcome) -> str | None:
        sent_count, received_count = len(outcome.query_cycles), len(outcome.answer_cycles)
        if not sent_count == received_count == len(self.stimulus.queries):
            return f"{sent_count} transfers went in and {received_count} came out"
        latency = outcome.answer_cycles[0] - outcome.query_cycles[0]
        if latency != self.design.latency:
            return f"the latency is {latency} cycles, not the planned {self.design.latency}"
        expected_interval = self.design.plan.interval
        intervals = np.diff(outcome.answer_cycles[: self.full_rate_count])
        wrong_intervals = intervals[intervals != expected_interval]
        if len(wrong_intervals):
            return (
                f"answers came {wrong_intervals[0]} cycles apart, "
                f"not the planned {expected_interval}"
            )
        return None

    def _describe_wrong_answer(self, transfer: int, actual_bits: str) -> str:
        fields, lanes = self.design.model.answer_fields, self.design.plan.lanes
        first_row = transfer * lanes
        if not set(actual_bits) <= {"0", "1"}:
            bits = f"data {actual_bits[:-1]}, last {actual_bits[-1]}"
            return f"{self._describe_query(first_row)} got unknown bits: {bits}"
        data, last = divmod(int(actual_bits, 2), 2)
        for row, actual in enumerate(
            unpack_fields(fields * lanes, [data]).reshape(lanes, -1), first_row
        ):
            if (actual != self.expected[row]).any():
                return (
                    f"{self._describe_query(row)} got {_format_codes(fields, actual)}; "
                    f"the model gives {_format_codes(fields, self.expected[row])}"
                )
        return f"{self._describe_query(first_row)} got answer_last={last} for query_last={1 - last}"

    def _describe_query(self, row: int) -> str:
        codes = _format_codes(self.design.model.query_fields, self.queries[row])
        return f"query {self.first_index + row} ({codes})"


def _format_codes(fields: Sequence[Field], codes: Ints) -> str:
    return " ".join(f"{field.name}={code}" for field, code in zip(fields, codes, strict=True))


def find_table_mismatch(tables: Mapping[str, Sequence[int]], outcome: Outcome) -> str | None:
    """Describe the first difference between `tables` and the memories that the bench read."""
    for name, table in tables.items():
        actual = outcome.tables.get(name, [])
        if len(actual) != len(table):
            return f"the table {name} has {len(actual)} entries, not the model's {len(table)}"
        for address, (bits, entry) in enumerate(zip(actual, table, strict=True)):
            expected = f"{entry % (1 << len(bits)):0{len(bits)}b}"
            if bits != expected:
                return f"entry {address} of the table {name} is {bits}; the model gives {expected}"
    return None
