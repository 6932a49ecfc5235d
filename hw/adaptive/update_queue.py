"""A delay of a constant number of queries, from the end of a datapath back to its start.

The delay is independent of the pipeline's depth, so neither the plan nor a gap changes a result.
"""

from collections.abc import Sequence

from amaranth.hdl import Const

from ..ir.folding import Ram
from ..ir.schedule import COUNTER_LUTS_PER_BIT, InfeasibleScheduleError, Node, NodeKind, Operand
from ..ir.tables import estimate_ram_cost
from ..monitor.registers import SampleRegisters

READ_LATENCY_CYCLES = 2  # the pointer, then the memory


class UpdateQueue:
    """One memory for each field of an update. Create it, use `outputs`, and then call `push`.

    Args:
        registers: Creates the registers that advance once per query.
        length: The delay in queries, a power of two.
        value_ranges: The minimum and the maximum of each field.
        cycle: The cycle of each query in which the read starts.

    Attributes:
        outputs: The fields that were pushed `length` queries earlier. They are undefined for the
            first `length` queries after a reset.
    """

    def __init__(
        self,
        registers: SampleRegisters,
        length: int,
        value_ranges: Sequence[tuple[int, int]],
        cycle: int,
    ) -> None:
        self._registers, self._length, self._read_cycle = registers, length, cycle
        schedule = registers.schedule
        self._write_address, *self._write_data = (
            schedule.add_node(NodeKind.FEEDBACK, schedule.root, cycle, *value_range)
            for value_range in [(0, length - 1), *value_ranges]
        )
        # The write registers change together, so a repeated write is harmless.
        write_enable = registers.add_logic(cycle, (0, 1), lambda: Const(1), [])
        read_address = self._add_pointer(cycle)
        self.outputs = []
        for data in self._write_data:
            cost = estimate_ram_cost(schedule.family, length, data.bits)
            ports = read_address, self._write_address, data, write_enable
            memory = schedule.add_node(
                NodeKind.MEMORY, schedule.root, cycle + READ_LATENCY_CYCLES, data.low, data.high,
                ports, Ram(data.bits, length, is_block_ram=cost.brams > 0),
                delay_ns=cost.delay_ns, luts=cost.luts, brams=cost.brams,
            )  # fmt: skip
            self.outputs.append(memory)

    def push(self, fields: Sequence[Operand]) -> None:
        """Store `fields` for each query.

        Raises:
            InfeasibleScheduleError: They are computed too late for their read.
        """
        registers = self._registers
        schedule = registers.schedule
        cycle, fields = registers.align(*fields)
        # A slot is written until the next query's write begins.
        max_cycle_count = (self._length - 1) * schedule.plan.interval
        if cycle - self._read_cycle >= max_cycle_count:
            raise InfeasibleScheduleError(
                f"an update takes {cycle - self._read_cycle} cycles, "
                f"but must take fewer than {max_cycle_count}"
            )
        schedule.feedback_registers[self._write_address] = self._add_pointer(cycle)
        for data, value in zip(self._write_data, fields, strict=True):
            schedule.feedback_registers[data] = registers.add_register(
                cycle, (data.low, data.high), lambda _, code: code, [value], reset_value=None
            )

    def _add_pointer(self, cycle: int) -> Node:
        """Return the number of queries since the reset, modulo the length."""
        luts = COUNTER_LUTS_PER_BIT * (self._length - 1).bit_length()
        return self._registers.add_register(
            cycle, (0, self._length - 1), lambda count: count + 1, [], luts=luts
        )
