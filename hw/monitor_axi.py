"""A monitor behind AXI4-Lite: its counters, and the freeze, reset and restore of its state."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed

from ..model.monitor.fixed import FixedMonitor
from .axi_lite import AxiLite
from .axi_stream import AxiStreamInterface
from .core import Core
from .ir.datapath import Datapath
from .monitor.datapath import build_monitor_datapath, list_accumulator_names
from .plan import Plan
from .records import BUS_WORD_BYTES, Record
from .registers import MonitorControl

_DATA_BITS = 8 * BUS_WORD_BYTES
_COUNTED_FIELDS = {"ALARM_COUNT": "alarm", "DRIFT_COUNT": "drift"}


class AccessibleCore(Core):
    """The core of a monitor, with access to its state. core.v leaves that logic out.

    Attributes:
        freeze: Holds the accumulators.
        clear: Resets the state, but keeps the samples that are in flight.
        write_enables: One bit for each accumulator, which loads it with `write_data`.
        state: The accumulators, each in 32 bits.
    """

    def __init__(self, model: FixedMonitor, plan: Plan) -> None:
        self._monitor = model
        super().__init__(model, plan)
        word_count = len(list_accumulator_names(model))
        self.freeze = Signal()
        self.clear = Signal()
        self.write_data = Signal(_DATA_BITS)
        self.write_enables = Signal(word_count)
        self.state = Signal(_DATA_BITS * word_count)

    def _schedule_datapath(self) -> Datapath:
        return build_monitor_datapath(self._monitor, self.plan, has_state_access=True)

    def _add_datapath(self, m: Module, query: Value) -> Value:
        controls = self.freeze, self.clear, self.write_data, self.write_enables
        outputs = self.datapath.build(m, Cat(query, self.query_transfer, *controls))
        answer_bits = len(self.answer.payload)
        m.d.comb += self.state.eq(outputs[answer_bits:])
        return outputs[:answer_bits]


class MonitorAxiLite(AxiLite):
    """`AxiLite` with the further registers of a monitor, around its own `AccessibleCore`."""

    core: AccessibleCore

    def __init__(self, model: FixedMonitor, plan: Plan, streams: bool = False) -> None:
        super().__init__(AccessibleCore(model, plan), streams)
        self._restorable_ranges = model.tracker.restorable_ranges

    def _list_events(self, answers: AxiStreamInterface) -> dict[str, list[Value]]:
        events = super()._list_events(answers)
        (has_answer,) = events["ANSWER_COUNT"]
        offsets = {
            each.field.name: each.offset for each in Record(self.core.model.answer_fields).slots
        }
        for register_name, field_name in _COUNTED_FIELDS.items():
            events[register_name] = [has_answer & answers.tdata[8 * offsets[field_name]]]
        return events

    def _add_write_channels(self, m: Module, has_effect: Value, stalled: Value) -> None:
        core, bus = self.core, self.s_axi
        control_write = self._is_writing("MONITOR") & bus.wstrb[0]
        with m.If(control_write):
            m.d.sync += core.freeze.eq((bus.wdata & int(MonitorControl.FREEZE)).any())
        m.d.sync += core.clear.eq(control_write & (bus.wdata & int(MonitorControl.RESET)).any())

        # The data is stable for a cycle before `awready`, which keeps the comparators off its path.
        word, state_writes = Signal(signed(_DATA_BITS)), []
        m.d.comb += word.eq(bus.wdata)
        for index, (low, high) in enumerate(self._restorable_ranges):
            is_in_range = Signal(name=f"state_{index}_in_range")
            m.d.sync += is_in_range.eq((word >= low) & (word <= high))
            is_allowed = bus.wstrb.all() & core.freeze & is_in_range
            state_writes.append(self._is_writing("STATE", index) & is_allowed)
        m.d.sync += [core.write_enables.eq(Cat(state_writes)), core.write_data.eq(bus.wdata)]
        super()._add_write_channels(
            m, has_effect | Cat(control_write, *state_writes).any(), stalled
        )

    def _add_read_channels(self, m: Module, register_values: dict[str, Value]) -> None:
        control = Mux(self.core.freeze, int(MonitorControl.FREEZE), 0)
        super()._add_read_channels(
            m, register_values | {"MONITOR": control, "STATE": self.core.state}
        )
