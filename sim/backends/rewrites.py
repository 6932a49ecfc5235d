"""Text rewrites that keep a design's behaviour and shorten the build of its compiled simulation.

Yosys takes quadratic time in the number of initial values, and g++ in the length of a function.
CXXRTL emits a flat core as three functions with a statement per cell, and has no option to split
them, so `split_large_functions` has to edit its output. Text that does not have the expected form
is left unchanged, and only builds more slowly.
"""

import re
from pathlib import Path

_ZERO_INITIALIZER = re.compile(r"^( *reg [^=;]*) = \d+'h0+;", re.MULTILINE)
_TABLE_INITIALIZER = re.compile(r"initial begin\n((?: *(\w+)\[\d+\] = \d+'h[0-9a-f]+;\n)+) *end\n")
_TABLE_ENTRY = re.compile(r"(\w+)\[(\d+)\] = (\d+)'h(\w+);")

# Short enough for g++ to optimize quickly, and long enough that the calls cost nothing.
STATEMENTS_PER_FUNCTION = 100
_CPP_STATEMENT = re.compile(r".*?\n(?=\t// c|\tp_\w+ = wire|\t\tp_\w+\.curr = |\Z)", re.DOTALL)
_ATTRIBUTE_COMMENT = re.compile(r"^\s*// \\.*\n", re.MULTILINE)
_WIRE_COMMIT = re.compile(r"if \((p_\w+)\.commit\(observer\)\) changed = true;")
# reset(), eval() and commit(). The groups are the opening, the statements and the closing.
_FUNCTION_BODIES = (
    r"(::reset\(\) \{\n)(.*?)(^\tstatic const|^\})",
    r"(::eval\(.*?\n)(\t// c.*?)(^\treturn converged)",
    r"(bool changed = false;\n)(.*?)(^\t\treturn changed)",
)


def remove_initializers(verilog: str, work_directory: Path) -> str:
    """Return `verilog` without zero initializers, and with table contents in separate files.

    The result is valid only for CXXRTL, whose registers start at zero. The files are written to
    `work_directory`.
    """

    def move_table_to_file(initializer: re.Match[str]) -> str:
        memory_name, lines = initializer[2], []
        for name, address, bits, word in _TABLE_ENTRY.findall(initializer[1]):
            if name != memory_name or int(word, 16) >> int(bits):
                return initializer[0]
            lines.append(f"@{int(address):x} {word}\n")
        path = work_directory / f"table{initializer.start()}.hex"
        path.write_text("".join(lines))
        return f'initial $readmemh("{path.name}", {memory_name});\n'

    return _TABLE_INITIALIZER.sub(move_table_to_file, _ZERO_INITIALIZER.sub(r"\1;", verilog))


def split_large_functions(cpp: str) -> str:
    """Return CXXRTL's output with short functions. Only `run_cycle` in stepping.h can step it."""
    if "bool converged = true;" not in cpp:
        return cpp
    # The design settles in one pass, so every pass is a rising edge and no caller reads `changed`.
    cpp = _ATTRIBUTE_COMMENT.sub("", cpp).replace("if (posedge_p_clk)", "")
    cpp = _WIRE_COMMIT.sub(r"\1.curr = \1.next;", cpp)
    for pattern in _FUNCTION_BODIES:
        cpp = re.sub(pattern, _split_function, cpp, count=1, flags=re.DOTALL | re.MULTILINE)
    return cpp


def _split_function(function: re.Match[str]) -> str:
    opening, body, closing = function.groups()
    statements = _CPP_STATEMENT.findall(body)
    calls = []
    for start in range(0, len(statements), STATEMENTS_PER_FUNCTION):
        block = "".join(statements[start : start + STATEMENTS_PER_FUNCTION])
        calls.append(f"[&]() __attribute__((noinline)) {{\n{block}}}();\n")
    return opening + "".join(calls) + closing
