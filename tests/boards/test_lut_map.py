"""The rule that maps truth tables to LUTs keeps the logic, and leaves other selections alone."""

import pytest
from amaranth.hdl import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from fractile.boards.build import write_lut_mapping
from fractile.hw.export.verilog import convert_to_verilog
from fractile.hw.ir.bits import read_truth_tables
from fractile.utils.tools import run_yosys


class Tables(wiring.Component):
    address: In(5)
    data: In(16)
    result: Out(5)

    def elaborate(self, platform):
        m = Module()
        mapped = [
            read_truth_tables([0x6339, 0x05A7], self.address[:4]),
            read_truth_tables([0b1001], self.address[:2]),
        ]
        unmapped = [
            read_truth_tables([0xCAFE1234], self.address),
            (self.data >> self.address[:4])[0],
        ]
        m.d.comb += self.result.eq(Cat(*mapped, *unmapped))
        return m


@pytest.mark.slow
@pytest.mark.parametrize(("command", "cell"), [("synth_ice40", "$lut"), ("synth_ecp5", "LUT4")])
def test_generated_truth_tables_become_equivalent_luts(tmp_path, command, cell):
    (tmp_path / "tables.v").write_text(convert_to_verilog(Tables(), "tables"))
    output = run_yosys(
        f"read_verilog tables.v; {write_lut_mapping(tmp_path, command)}\n"
        f"select -assert-count 3 t:{cell}; techmap -wb -map +/lattice/common_sim.vh t:LUT4\n"
        "rename tables mapped; read_verilog tables.v; miter -equiv -flatten tables mapped miter\n"
        "sat -prove trigger 0 -verify miter",
        tmp_path,
    )
    assert "no model found: SUCCESS!" in output
