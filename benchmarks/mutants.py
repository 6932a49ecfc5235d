"""Measures the share of faults in a core that a default `verify` detects.

    python benchmarks/mutants.py DIR [--each 100]

DIR is an output directory of `generate`. Each mutant is its core.v with one small change. All logic
mutants share one compiled build, and first get the directed queries, which a default `verify` sends
on every machine. A mutant that passes gets a long run of other queries: it is missed if that run
detects it, and inert if not. Mutants of table entries go through `verify` itself.
"""

import argparse
import random
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fractile.hw.folder import CORE_FILE_NAME, read_design
from fractile.sim.backends.compiled_bench import CompiledBench
from fractile.sim.session import VerificationSession
from fractile.sim.stimulus.directed import select_directed_queries
from fractile.sim.stimulus.scoreboard import Scoreboard
from fractile.sim.verify import verify
from fractile.utils.errors import CheckError

KINDS = ("table", "weight", "comparison", "handshake")
RESULTS = ("caught", "missed", "inert")
SELECTOR_BITS = 16

_IDENTIFIER = r"\\\S+|(?<!')\b[A-Za-z_]\w*"
_STATEMENT = re.compile(rf"^ *(?:assign )?({_IDENTIFIER}) +<?= (.*);$", re.MULTILINE)
_TABLE_ENTRY = re.compile(r"_table_\d+\[\d+\] = (\d+'h\w+);")
# Not the zeros that only extend an operand.
_LITERAL = re.compile(r"\b(?!(?<=\{ )\d+'h0+,)(\d+)'h([0-9a-f]+)\b")
_ARITHMETIC = {" + ": " - ", " - ": " + "}
_COMPARISONS = {" >= ": " > ", " > ": " >= ", " <= ": " < ", " < ": " <= ", " == ": " != "}
_REDUCTIONS = {"(& ": "(| ", "(| ": "(& "}  # a comparison with a constant is made of these
_LOGIC = {" & ": " | ", " | ": " & ", " != ": " == ", "~ ": "", " ? ": " & 1'h0 ? "}
_OPERATOR_REPLACEMENTS = {
    "weight": _ARITHMETIC,
    "comparison": _COMPARISONS | _REDUCTIONS,
    "handshake": _ARITHMETIC | _COMPARISONS | _LOGIC,
}


class Mutant(NamedTuple):
    """Replaces the characters from `start` to `end` of the Verilog with `text`."""

    start: int
    end: int
    text: str

    def apply(self, verilog: str) -> str:
        return verilog[: self.start] + self.text + verilog[self.end :]

    def format_line(self, verilog: str) -> str:
        """Return the changed line."""
        return self.apply(verilog)[verilog.rfind("\n", 0, self.start) :].split("\n")[1].strip()


def _find_control_signals(verilog: str) -> set[str]:
    """Return the signals that the handshake and `last` depend on, except the queue's contents."""
    inputs = {name: re.findall(_IDENTIFIER, value) for name, value in _STATEMENT.findall(verilog)}
    signals, pending = set(), ["query_ready", "answer_valid", "answer_last", "stage_last"]
    while pending:
        if (name := pending.pop()) not in signals:
            signals.add(name)
            pending += inputs.get(name, [])
    return signals


def _flip_literal_bits(verilog: str, span: tuple[int, int], rng: random.Random) -> Iterator[Mutant]:
    """Yield one mutant for each literal in `span`, with a random bit flipped."""
    for literal in _LITERAL.finditer(verilog, *span):
        bits, value = int(literal[1]), int(literal[2], 16)
        yield Mutant(*literal.span(), f"{bits}'h{value ^ 1 << rng.randrange(bits):x}")


def generate_mutants(verilog: str, kind: str, rng: random.Random) -> Iterator[Mutant]:
    """Yield one mutant for each position in `verilog` that allows a change of this `kind`."""
    if kind == "table":
        for entry in _TABLE_ENTRY.finditer(verilog):
            yield from _flip_literal_bits(verilog, entry.span(1), rng)
        return
    control_signals = _find_control_signals(verilog)
    replacements = _OPERATOR_REPLACEMENTS[kind]
    operator_pattern = re.compile("|".join(map(re.escape, replacements)))
    for statement in _STATEMENT.finditer(verilog):
        if (statement[1] in control_signals) != (kind == "handshake"):
            continue
        operators = list(operator_pattern.finditer(verilog, *statement.span(2)))
        for operator in operators:
            yield Mutant(*operator.span(), replacements[operator[0]])
        if operators:  # the literal is a constant, or the low bits of a shifted term
            yield from _flip_literal_bits(verilog, statement.span(2), rng)


def merge_mutants(verilog: str, mutants: list[Mutant], module: str, query_bits: int) -> str:
    """Return a module `mutants`. Extra top bits of its `query_data` select a mutant, 0 for none."""

    def insert_alternatives(statement: re.Match[str]) -> str:
        (start, end), alternatives = statement.span(2), ""
        for selector, mutant in enumerate(mutants, 1):
            if start <= mutant.start < end:
                changed = verilog[start : mutant.start] + mutant.text + verilog[mutant.end : end]
                alternatives += f"mutant == {selector} ? ({changed} ) : "
        return f"{verilog[statement.start() : start]}{alternatives}({statement[2]} );"

    text = _STATEMENT.sub(insert_alternatives, verilog)
    # Each stage's module gets the selector through one more port.
    selector = f"wire [{SELECTOR_BITS - 1}:0] mutant"
    text = re.sub(rf"(?m)^module {module}_\w+ \($", rf"\g<0> input {selector},", text)
    text = re.sub(rf"(?m)^ +{module}_\w+ \w+ \($", r"\g<0> .mutant(mutant),", text)
    text = re.sub(rf"module {module}\b", "module mutants", text)
    top_bit = query_bits + SELECTOR_BITS - 1
    text = re.sub(r"\[\d+:0\] query_data\b", f"[{top_bit}:0] query_data", text)
    bits = f"query_data[{top_bit}:{query_bits}]"  # the bench inverts the data between queries
    return text.replace(");\n", f");\n  {selector} = query_valid ? {bits} : ~{bits};\n", 1)


class MutantBench:
    """Runs any of `mutants` in one compiled simulation."""

    def __init__(
        self, output_directory: Path, work_directory: Path, mutants: list[Mutant], long_run: int
    ) -> None:
        design = read_design(output_directory)
        session = VerificationSession(output_directory, design, work_directory)
        sampler, lanes = session.sequence.sampler, design.plan.lanes
        self.directed_run = session.create_scoreboard(session.sequence.directed)
        # Directed queries from another seed reach corners that random ones do not.
        other_directed = select_directed_queries(sampler)
        self.long_runs = [
            session.create_scoreboard(other_directed.repeat(lanes, axis=0)),
            session.create_scoreboard(sampler.sample(long_run * lanes)),
        ]
        self.query_bits = session.query_bits
        verilog = (output_directory / CORE_FILE_NAME).read_text()
        merged = merge_mutants(verilog, mutants, design.module_name, self.query_bits)
        (work_directory / "mutants.v").write_text(merged)
        widths = self.query_bits + SELECTOR_BITS, session.answer_bits
        self.bench = CompiledBench(work_directory, "mutants.v", "mutants", *widths)

    def is_detected(self, scoreboard: Scoreboard, selector: int) -> bool:
        queries = [word | selector << self.query_bits + 1 for word in scoreboard.stimulus.queries]
        outcome = self.bench(replace(scoreboard.stimulus, queries=queries))
        return scoreboard.find_mismatch(outcome) is not None


def is_table_mutant_detected(output_directory: Path, mutant: Mutant) -> bool:
    """Return whether a default `verify` detects `mutant`."""
    with TemporaryDirectory() as work_directory:
        copy = Path(shutil.copytree(output_directory, Path(work_directory, "mutant")))
        (copy / CORE_FILE_NAME).write_text(
            mutant.apply((output_directory / CORE_FILE_NAME).read_text())
        )
        try:
            verify(copy, queries=1)  # compares the tables too, and so usually suffices
            verify(copy)
        except CheckError:
            return True
    return False


def classify_mutants(
    output_directory: Path, count_per_kind: int, table_count: int, long_run: int, seed: int = 0
) -> Iterator[tuple[str, Mutant, str]]:
    """Yield the kind, the mutant and one of `RESULTS`, for a random sample of mutants."""
    verilog, rng, samples = (output_directory / CORE_FILE_NAME).read_text(), random.Random(seed), {}
    for kind in KINDS:
        population = list(generate_mutants(verilog, kind, rng))
        count = min(len(population), table_count if kind == "table" else count_per_kind)
        samples[kind] = rng.sample(population, count)
    table_mutants = samples.pop("table")
    logic_mutants = [(kind, mutant) for kind, sample in samples.items() for mutant in sample]
    with TemporaryDirectory() as work_directory:
        mutants = [mutant for _, mutant in logic_mutants]
        bench = MutantBench(output_directory, Path(work_directory), mutants, long_run)
    if any(bench.is_detected(run, 0) for run in (bench.directed_run, *bench.long_runs)):
        raise SystemExit("the unchanged core fails, so every mutant would count as caught")
    for selector, (kind, mutant) in enumerate(logic_mutants, 1):
        if bench.is_detected(bench.directed_run, selector):
            yield kind, mutant, "caught"
        elif any(bench.is_detected(run, selector) for run in bench.long_runs):
            yield kind, mutant, "missed"
        else:
            yield kind, mutant, "inert"
    for mutant in table_mutants:
        is_detected = is_table_mutant_detected(output_directory, mutant)
        yield "table", mutant, "caught" if is_detected else "missed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, metavar="DIR")
    parser.add_argument("--each", type=int, default=100, help="mutants of each kind of logic")
    parser.add_argument("--tables", type=int, default=10, help="mutants of table entries")
    parser.add_argument(
        "--long-run", type=int, default=1_000_000, help="random queries for a mutant that passes"
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    verilog = (args.output_directory / CORE_FILE_NAME).read_text()
    counts_by_kind: dict[str, Counter[str]] = {kind: Counter() for kind in (*KINDS, "all")}
    for kind, mutant, result in classify_mutants(
        args.output_directory, args.each, args.tables, args.long_run, args.seed
    ):
        print(f"{result:7}{kind:11}{mutant.format_line(verilog)}", flush=True)
        counts_by_kind[kind][result] += 1
        counts_by_kind["all"][result] += 1
    print("\n| Kind | Caught | Missed | Inert | Share caught |\n|---|---|---|---|---|")
    for kind, counts in counts_by_kind.items():
        caught, missed, inert = (counts[name] for name in RESULTS)
        share = f"{caught / (caught + missed):.1%}" if caught + missed else ""
        print(f"| {kind} | {caught} | {missed} | {inert} | {share} |")


if __name__ == "__main__":
    main()
