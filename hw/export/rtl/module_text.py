"""Reads the modules that Yosys's `write_verilog` emits, and writes them back in a fixed layout.

Yosys writes one declaration or one operator on each line, so this is no general Verilog parser.
A statement of any other form passes through as text.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

# Not the base of a literal, a system function, or the port name of a connection.
IDENTIFIER = re.compile(r"(?<![\w'$.])[A-Za-z_]\w*")

_MODULE = re.compile(r"^module (\w+)\((.*?)\);\n(.*?)^endmodule", re.MULTILINE | re.DOTALL)
_ITEM = re.compile(r"((?:  \(\*.*\n)*)(  \S.*\n(?:(?:   |  end|  \)).*\n)*)")
_DECLARATION = re.compile(
    r"  (input|output|inout|wire|reg)( signed)?(?: \[(\d+):0\])? (\w+)(?: = (\S+))?;\n"
)
_ASSIGNMENT = re.compile(r"  assign (\w+) = (.*);\n")
_REGISTER = re.compile(r"  always @\(posedge (\w+)\)\n +(\w+) <= (.*);\n")
_INSTANCE = re.compile(r"(?P<opening>  (?P<module>\w+) \w+ \(\n).*", re.DOTALL)
_CONNECTION = re.compile(r"    \.(\w+)\(.*\)")
_NUMBER = re.compile(r"(\d+)")


@dataclass
class Net:
    """A wire or a register. `direction` is empty unless it is a port."""

    width: int
    kind: str = "wire"
    direction: str = ""
    is_signed: bool = False
    initial_value: str | None = None
    attributes: list[str] = field(default_factory=list)


@dataclass
class ModuleText:
    """One Verilog module.

    Attributes:
        name: The name of the module.
        ports: The names of its ports, in order.
        nets: Its ports, wires and registers, by name.
        expressions: The value of each wire, and the next value of each register.
        clocks: The clock of each register in `expressions`.
        blocks: The text of everything else, such as memories and instances, in order.
    """

    name: str
    ports: list[str]
    nets: dict[str, Net] = field(default_factory=dict)
    expressions: dict[str, str] = field(default_factory=dict)
    clocks: dict[str, str] = field(default_factory=dict)
    blocks: list[str] = field(default_factory=list)


def parse_modules(verilog: str) -> dict[str, ModuleText]:
    """Return the modules of Yosys's output by name. Its banner is dropped."""
    modules = {}
    for name, ports, body in _MODULE.findall(verilog):
        module = modules[name] = ModuleText(name, IDENTIFIER.findall(ports))
        for attributes, item in _ITEM.findall(body):
            if declaration := _DECLARATION.fullmatch(item):
                _add_declaration(module, declaration, attributes)
            elif assignment := _ASSIGNMENT.fullmatch(item):
                module.expressions[assignment[1]] = assignment[2]
            elif register := _REGISTER.fullmatch(item):
                module.clocks[register[2]] = register[1]
                module.expressions[register[2]] = register[3]
            else:
                module.blocks.append(attributes + item)
    return modules


def _add_declaration(module: ModuleText, declaration: re.Match[str], attributes: str) -> None:
    keyword, signed, top_bit, name, initial_value = declaration.groups()
    net = module.nets.setdefault(name, Net(int(top_bit or 0) + 1))
    if keyword in ("wire", "reg"):
        net.kind, net.initial_value = keyword, initial_value
    else:
        # Operators have their own `$signed`, so only an interface needs the keyword.
        net.direction, net.is_signed = keyword, bool(signed)
    # `init` repeats the initializer of a register on each of its aliases.
    net.attributes += [line.strip() for line in attributes.splitlines() if "(* init " not in line]


def sort_instances(module: ModuleText, ports_by_module: Mapping[str, Sequence[str]]) -> None:
    """Put the instances of the given modules last, in that order and each with its port order."""
    instances = defaultdict[str, list[str]](list)
    other_blocks = []
    for block in module.blocks:
        instance = _INSTANCE.fullmatch(block)
        if not instance or instance["module"] not in ports_by_module:
            other_blocks.append(block)
            continue
        connections = {match[1]: match[0] for match in _CONNECTION.finditer(block)}
        lines = ",\n".join(connections[port] for port in ports_by_module[instance["module"]])
        instances[instance["module"]].append(f"{instance['opening']}{lines}\n  );\n")
    module.blocks = other_blocks + [block for name in ports_by_module for block in instances[name]]


def format_module(
    module: ModuleText, header: Sequence[str] = (), port_comments: Mapping[str, str] | None = None
) -> str:
    """Return the text of `module`, below the comment lines in `header`."""
    lines = [f"// {line}".rstrip() for line in header]
    lines.append(f"module {module.name} (")
    for name in module.ports:
        separator = "" if name == module.ports[-1] else ","
        comment = f"  // {port_comments[name]}" if port_comments and name in port_comments else ""
        lines.append(f"  {_format_declaration(name, module.nets[name])}{separator}{comment}")
    lines.append(");")
    names = sorted(module.nets, key=split_numbers)
    internal_names = [name for name in names if not module.nets[name].direction]
    driven_names = [name for name in names if name in module.expressions]
    sections = [
        [f"  {_format_declaration(name, module.nets[name])};" for name in internal_names],
        [block.rstrip("\n") for block in module.blocks],
        [
            f"  assign {name} = {module.expressions[name]};"
            for name in driven_names
            if name not in module.clocks
        ],
    ]
    for clock in sorted(set(module.clocks.values())):
        updates = [
            f"    {name} <= {module.expressions[name]};"
            for name in driven_names
            if module.clocks.get(name) == clock
        ]
        sections.append([f"  always @(posedge {clock}) begin", *updates, "  end"])
    body = "\n\n".join("\n".join(section) for section in sections if section)
    return "\n".join([*lines, body, "endmodule\n"])


def _format_declaration(name: str, net: Net) -> str:
    words = [*net.attributes, net.direction, net.kind, "signed" * net.is_signed]
    words += [f"[{net.width - 1}:0]" * (net.width > 1), name]
    if net.initial_value:
        words += ["=", net.initial_value]
    return " ".join(filter(None, words))


def split_numbers(name: str) -> list[int | str]:
    """Return a sort key under which ``sum_9`` precedes ``sum_10``."""
    return [int(part) if part.isdigit() else part for part in _NUMBER.split(name)]
