"""Reads parameters: from constant tables, or in a reloadable core from writable memories."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value

from ...model.formats import compute_bit_width
from ...utils.arrays import Ints
from .arithmetic import assume_range, extract_bits
from .folding import create_writable_memory
from .memory_layout import WORD_BITS, MemoryLayout
from .pipeline import align_inputs
from .schedule import MemoryLogic, Node, NodeKind, Operand, Schedule
from .tables import estimate_ram_cost, look_up_row

_ALWAYS_VALID = 1 << 60  # a cycle count beyond any schedule


class WritePort(NamedTuple):
    """The port through which the loader writes the words of an image."""

    enable: Value
    address: Value  # the index among the image's memory words
    data: Value


@dataclass(frozen=True, eq=False)
class WeightMemory(MemoryLogic):
    """A table of loadable parameters: registers if it has one row, else memories.

    Each 32-bit slice of the rows has its own memory, whose words are contiguous in the image.

    Attributes:
        layout: The parameter and the width of each entry.
        initial_values: The parameter vector that the memories hold after configuration.
        is_block_ram: Whether the memories are block RAM, and not LUT RAM.
    """

    name_suffix: ClassVar[str] = "_weights"

    layout: MemoryLayout
    initial_values: Ints
    is_block_ram: bool

    def build(
        self,
        m: Module,
        name: str,
        write_port: WritePort,
        base_address: int,
        read_address: Value | None = None,
    ) -> Value:
        """Add the table to `m`, and return the row at `read_address`, one cycle later.

        `base_address` is the write address of the first word, a multiple of the depth. A table of
        one row has no `read_address` and no latency.
        """
        depth, row_bits = self.layout.depth, self.layout.row_bits
        words = self.layout.pack_words(self.initial_values)
        address_bits = depth.bit_length() - 1
        slices = []
        for index, offset in enumerate(range(0, row_bits, WORD_BITS)):
            width, first_word = min(WORD_BITS, row_bits - offset), index * depth
            address_prefix = (base_address + first_word) >> address_bits
            is_written = write_port.enable & (write_port.address[address_bits:] == address_prefix)
            if read_address is None:
                register = Signal(width, name=f"{name}_{index}", init=words[index], reset_less=True)
                m.d.sync += register.eq(Mux(is_written, write_port.data, register))
                slices.append(register)
                continue
            initial_words = words[first_word : first_word + depth]
            memory = create_writable_memory(width, depth, self.is_block_ram, initial_words)
            m.submodules[f"{name}_{index}"] = memory
            write = memory.write_port()
            read = memory.read_port()
            m.d.comb += [
                write.addr.eq(write_port.address),
                write.data.eq(write_port.data),
                write.en.eq(is_written),
                read.addr.eq(read_address),
            ]
            slices.append(read.data)
        return Cat(slices)


@dataclass(frozen=True)
class ParameterReader:
    """Reads tables that are assembled from the arrays of `open_parameters`."""

    schedule: Schedule
    is_loadable: bool

    def read_row(self, rows: Ints, address: Operand) -> list[Operand]:
        """Return one operand per column of ``rows[address]``."""
        if self.is_loadable:
            return _read_loadable_row(self.schedule, rows, address)
        return look_up_row(rows, address)

    def read_value(self, values: Ints, address: Operand) -> Operand:
        """Return ``values[address]``."""
        return self.read_row(values[:, None], address)[0]


def open_parameters(
    schedule: Schedule, key_prefix: str | None, arrays: Mapping[str, np.ndarray]
) -> tuple[ParameterReader, list[Ints]]:
    """Return a reader, and for each of `arrays` an array from which to assemble its tables.

    If the parameters are constants, the returned arrays hold their values. If they are loadable,
    the arrays hold their indices in the parameter vector, where index 0 is the constant 0. So a
    caller may index them, stack them and set entries to 0, but must do no arithmetic on them.

    Args:
        schedule: Its `parameters` decide whether the core is reloadable.
        key_prefix: With a dot and an array's name, the key of that array among the loadable
            parameters. None for arrays that are constants even in a reloadable core.
        arrays: Integer-valued arrays, by name.

    Raises:
        KeyError: The core is reloadable, and has no parameter of such a key.
    """
    parameters = schedule.parameters
    if parameters is None or key_prefix is None:
        values = [array.astype(np.int64, copy=False) for array in arrays.values()]
        return ParameterReader(schedule, is_loadable=False), values
    indices = [parameters.get_indices(f"{key_prefix}.{name}") for name in arrays]
    return ParameterReader(schedule, is_loadable=True), indices


def _read_loadable_row(schedule: Schedule, indices: Ints, address: Operand) -> list[Operand]:
    parameters = schedule.parameters
    assert parameters is not None
    if isinstance(address, int):
        indices = indices[address : address + 1]
    lows = parameters.low[indices].min(axis=0).tolist()
    highs = parameters.high[indices].max(axis=0).tolist()
    stored_columns = [column for column, low in enumerate(lows) if low < highs[column]]
    widths = [compute_bit_width(lows[column], highs[column]) for column in stored_columns]
    layout = MemoryLayout(indices[:, stored_columns], tuple(widths))
    row = _add_table_node(schedule, layout, parameters.values, address)
    results: list[Operand] = [0] * len(lows)
    offset = 0
    for column, width in zip(stored_columns, widths, strict=True):
        field = extract_bits(row, offset, width, signed=lows[column] < 0)
        results[column] = assume_range(field, lows[column], highs[column])
        offset += width
    return results


def _add_table_node(
    schedule: Schedule, layout: MemoryLayout, initial_values: Ints, address: Operand
) -> Node:
    """Add the node that reads a packed row of loadable parameters."""
    family, row_bits = schedule.family, layout.row_bits
    high = (1 << row_bits) - 1
    if layout.depth == 1:
        table = WeightMemory(layout, initial_values, is_block_ram=False)
        return schedule.add_node(
            NodeKind.MEMORY, schedule.root, 0, 0, high, (), table,
            valid_cycle_count=_ALWAYS_VALID, luts=row_bits if family.flipflop_occupies_cell else 0,
        )  # fmt: skip
    assert isinstance(address, Node)
    loop, address_cycle, inputs, _ = align_inputs((address,), family.lut_delay_ns)
    slice_cost = estimate_ram_cost(family, layout.depth, min(row_bits, WORD_BITS))
    brams = slice_cost.brams * layout.words_per_row
    luts = slice_cost.luts * max(1, row_bits / WORD_BITS)
    table = WeightMemory(layout, initial_values, is_block_ram=brams > 0)
    return schedule.add_node(
        NodeKind.MEMORY, loop, address_cycle + 1, 0, high, inputs, table,
        delay_ns=slice_cost.delay_ns, luts=luts, brams=brams,
    )  # fmt: skip
