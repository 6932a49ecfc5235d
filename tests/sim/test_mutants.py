import random
import runpy
from pathlib import Path

import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "mutants.py"))


def test_each_kind_has_mutants_that_change_one_line(generated_directory):
    verilog = (generated_directory / "core.v").read_text()
    for kind in BENCHMARK["KINDS"]:
        mutants = list(BENCHMARK["generate_mutants"](verilog, kind, random.Random(0)))
        assert len(mutants) >= 3
        for mutant in mutants[:: len(mutants) // 3]:
            lines = zip(verilog.splitlines(), mutant.apply(verilog).splitlines(), strict=True)
            changed_lines = [new.strip() for old, new in lines if new != old]
            assert changed_lines == [mutant.format_line(verilog)]


@pytest.mark.slow
def test_directed_queries_miss_no_mutant_of_a_sample(generated_directory):
    classified = BENCHMARK["classify_mutants"](generated_directory, 4, 1, long_run=20_000)
    results = [result for *_, result in classified]
    assert "missed" not in results and results.count("caught") >= 8
