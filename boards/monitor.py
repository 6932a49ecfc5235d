"""The driver of a board that holds a monitor, whose state forbids sending a sample twice."""

import numpy as np

from ..model.monitor.fixed import FixedMonitor
from ..utils.arrays import Ints
from ..utils.errors import CheckError
from .driver import Driver, Port
from .protocol import BitMatrix

_WAIT_BYTE_COUNT = 6  # after each sample: 0.5 ms, which is 6,000 cycles at 12 MHz
_CHECKED_SAMPLE_COUNT = 100  # enough to show a state other than that after a reset


class MonitorDriver(Driver):
    """`evaluate` answers one whole series, on a board that was programmed just before.

    The link cannot reset the core, and it pushes the last answer out with a dummy sample. The
    first answers are therefore compared with those of the model after a reset.
    """

    def __init__(
        self, model: FixedMonitor, port: Port, wait_byte_count: int = _WAIT_BYTE_COUNT
    ) -> None:
        super().__init__(model, port)
        self._wait_byte_count = wait_byte_count

    def evaluate(self, codes: Ints) -> Ints:
        answers = super().evaluate(codes)
        expected = self.model.evaluate(codes[:_CHECKED_SAMPLE_COUNT])
        if not np.array_equal(answers[: len(expected)], expected):
            raise CheckError("the board's monitor has seen earlier samples: program it again")
        return answers

    def _send_queries(self, queries: BitMatrix) -> BitMatrix:
        request = self._framing.encode_request(queries, self._wait_byte_count)
        reply = self._exchange_bytes(request).ljust(len(request), b"\0")
        answers, is_valid = self._framing.decode_reply(queries, reply)
        if not is_valid.all():
            raise CheckError(
                "a reply of the board was corrupt or late, and a monitor cannot repeat a sample: "
                "check the cable, and program the board again"
            )
        return answers
