"""Parameters as constants and in writable memories."""

import numpy as np
import pytest

from fractile.hw.ir.parameter_store import open_parameters
from fractile.hw.ir.schedule import Schedule
from fractile.hw.plan import Plan

LIMIT = 2**13  # three columns of 14 bits take two image words
TABLE = np.random.default_rng(0).integers(-LIMIT, LIMIT, (5, 3))


class TableParameters:
    """`TABLE` under the key "unit.table"."""

    values = np.append(0, TABLE)
    low = np.append(0, np.full(TABLE.size, -LIMIT))
    high = np.append(0, np.full(TABLE.size, LIMIT - 1))

    def get_indices(self, key):
        return {"unit.table": 1 + np.arange(TABLE.size).reshape(TABLE.shape)}[key]


def read_rows(schedule, address):
    """Read the row at `address` and row 2, from a copy of the array."""
    reader, (rows,) = open_parameters(schedule, "unit", {"table": TABLE.copy()})
    return [*reader.read_row(rows, 2), *reader.read_row(rows, address)]


def test_parameters_are_constants_by_default(make_circuit):
    circuit = make_circuit(read_rows, [(0, 4)], result_count=6)
    circuit.assert_computes(lambda address: [*TABLE[2], *TABLE[address]])
    assert circuit.datapath.weight_memories == []


@pytest.mark.parametrize("family", ["ecp5", "ice40"])
def test_image_replaces_initial_parameters(make_circuit, family):
    plan = Plan(family=family, clock_mhz=50, reloadable=True)
    circuit = make_circuit(read_rows, [(0, 4)], plan, TableParameters(), result_count=6)
    circuit.assert_computes(lambda address: [*TABLE[2], *TABLE[address]])

    layouts = [memory.layout for memory in circuit.datapath.weight_memories]
    assert [(layout.depth, layout.word_count) for layout in layouts] == [(8, 16), (1, 2)]
    table = ~TABLE
    image = [word for layout in layouts for word in layout.pack_words(np.append(0, table))]
    circuit.assert_computes(lambda address: [*table[2], *table[address]], image=image)


def test_column_of_index_zero_is_constant():
    schedule = Schedule(Plan(reloadable=True), TableParameters())
    reader, (rows,) = open_parameters(schedule, "unit", {"table": TABLE})
    rows[:, 1] = 0
    assert reader.read_row(rows, schedule.add_port(0, 4))[1] == 0


def test_unknown_key_is_an_error_and_no_key_is_a_constant():
    schedule = Schedule(Plan(reloadable=True), TableParameters())
    with pytest.raises(KeyError, match=r"unit\.other"):
        open_parameters(schedule, "unit", {"other": TABLE})
    reader, (rows,) = open_parameters(schedule, None, {"table": TABLE})
    assert reader.read_row(rows, 1) == TABLE[1].tolist()
