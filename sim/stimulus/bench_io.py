"""The input and the output of a stream bench, as plain values that can be sent to a simulator."""

from dataclasses import dataclass, field
from enum import IntEnum

# The files through which the cocotb bench receives a `Stimulus` and returns an `Outcome`.
JOB_FILE = "job.json"
OUTCOME_FILE = "outcome.json"
# At most this many transfers are repeated after a reset, so that any stale state shows.
RESET_TRANSFER_COUNT = 100


class Fault(IntEnum):
    """The reason that a bench stopped. `stream_bench.cpp` uses the same numbers."""

    NONE = 0
    MISMATCH = 1  # answer_data or answer_last differs from the expected value
    TIMEOUT = 2  # an answer did not arrive
    UNEXPECTED_ANSWER = 3  # an answer arrived without a query
    WITHDRAWN = 4  # answer_valid fell before the answer was accepted
    UNKNOWN_HANDSHAKE = 5  # query_ready or answer_valid is x or z
    RESET = 6  # any fault after a reset in mid-stream
    RELOAD = 7  # any fault during or after a reload of the weights


@dataclass(frozen=True)
class Stimulus:
    """A sequence of transfers. In each word, bit 0 is `last` and the data is above it.

    The expected answers are given, not computed by the bench, and each run starts from a reset.
    An answer may therefore depend on earlier queries.
    """

    queries: list[int]
    answers: list[int]  # the expected words
    gaps: list[int]  # idle cycles before each query
    stalls: list[int]  # cycles of back-pressure on each answer
    timeout_cycles: int  # exceeds the latency of any answer, without gaps and stalls

    def __getitem__(self, transfers: slice) -> Stimulus:
        return Stimulus(
            self.queries[transfers],
            self.answers[transfers],
            self.gaps[transfers],
            self.stalls[transfers],
            self.timeout_cycles,
        )


@dataclass
class Outcome:
    """What a bench observed up to its first fault, which is at transfer ``len(answered)``."""

    query_cycles: list[int] = field(default_factory=list)  # when each query was accepted
    answer_cycles: list[int] = field(default_factory=list)  # the cycle of each correct answer
    fault: int = Fault.NONE
    actual_bits: str = ""  # the mismatched word, most significant bit first; may hold x and z
    tables: dict[str, list[str]] = field(default_factory=dict)  # the bits of each word, by memory
