"""The AXI4-Lite register map, from which the hardware, the C header and the data sheet are made."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntFlag
from functools import singledispatch

from ..model.fixed_base import FixedPointModel
from ..model.monitor.fixed import FixedMonitor
from ..model.parameters import Flag
from .records import BUS_WORD_BYTES, Record

_FLAG_COUNTERS_ADDRESS = 0x14
_QUERY_ADDRESS = 0x40


class Status(IntFlag):
    """The bits of the STATUS register."""

    BUSY = 1  # a query is in flight
    DONE = 2  # ANSWER holds the answer to the last query
    LOADED = 4  # the core has a complete, valid set of weights


class Control(IntFlag):
    """The bits of the CONTROL register."""

    START = 1  # submit the record in QUERY
    CLEAR = 2  # set the counters to 0


class MonitorControl(IntFlag):
    """The bits of a monitor's MONITOR register."""

    FREEZE = 1  # hold the accumulators; the limits and the alarm go on
    RESET = 2  # return to the state after a reset; reads as 0


@dataclass(frozen=True)
class Register:
    """`word_count` words of 32 bits, starting at the byte offset `address`."""

    address: int
    access: str
    description: str
    word_count: int = 1

    @property
    def end_address(self) -> int:
        """The first byte offset after the register."""
        return self.address + BUS_WORD_BYTES * self.word_count


def build_register_map(model: FixedPointModel, reloadable: bool) -> dict[str, Register]:
    """Return the registers of a core for `model`, by name, in order of address."""
    registers = {
        "IDENTITY": Register(0x00, "read", "ID of the loaded model"),
        "STATUS": Register(0x04, "read", _describe_bits(Status)),
        "CONTROL": Register(0x08, "write", _describe_bits(Control)),
        "ANSWER_COUNT": Register(0x10, "read", "Number of answers"),
    }
    for index, flag in enumerate(Flag):
        address = _FLAG_COUNTERS_ADDRESS + BUS_WORD_BYTES * index
        description = f"Number of answers flagged {flag.name}"
        registers[f"{flag.name}_COUNT"] = Register(address, "read", description)
    if reloadable:
        registers["WEIGHT"] = Register(0x30, "write", "The next word of weights.bin")
        registers["LAST_WEIGHT"] = Register(0x34, "write", "The last word of weights.bin")
    query, answer = Record(model.query_fields), Record(model.answer_fields)
    answer_address = _QUERY_ADDRESS + query.size
    registers |= {
        "QUERY": Register(_QUERY_ADDRESS, "read, write", "The query record", query.word_count),
        "ANSWER": Register(answer_address, "read", "The answer record", answer.word_count),
    }
    return registers | _list_state_registers(model, registers["ANSWER"].end_address)


@singledispatch
def _list_state_registers(model: FixedPointModel, address: int) -> dict[str, Register]:
    """Return the registers, from `address` on, of a model that has a state."""
    return {}


@_list_state_registers.register
def _list_monitor_registers(model: FixedMonitor, address: int) -> dict[str, Register]:
    state_word_count = len(model.tracker.restorable_ranges)
    entries = {
        "ALARM_COUNT": ("read", "Number of answers with an alarm", 1),
        "DRIFT_COUNT": ("read", "Number of answers with drift", 1),
        "MONITOR": ("read, write", _describe_bits(MonitorControl), 1),
        "STATE": ("read, write", "The location, the scale and each offset", state_word_count),
    }
    return {
        name: Register(address + BUS_WORD_BYTES * index, *entry)
        for index, (name, entry) in enumerate(entries.items())
    }


def count_address_bits(registers: Mapping[str, Register]) -> int:
    """Return the width of a byte address that reaches all of `registers`."""
    return (max(register.end_address for register in registers.values()) - 1).bit_length()


def _describe_bits(flags: type[IntFlag]) -> str:
    return ", ".join(f"bit {index} {flag.name}" for index, flag in enumerate(flags))
